# SPDX-License-Identifier: MIT
# mypy: ignore-errors
"""A square matrix product. Triton reads a kernel's source from its file."""

import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, size: tl.constexpr, tile: tl.constexpr):
    rows = tl.program_id(0) * tile + tl.arange(0, tile)
    columns = tl.program_id(1) * tile + tl.arange(0, tile)
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, size, tile):
        inner = start + tl.arange(0, tile)
        left = tl.load(a + rows[:, None] * size + inner[None, :])
        right = tl.load(b + inner[:, None] * size + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * size + columns[None, :], total.to(tl.float16))
