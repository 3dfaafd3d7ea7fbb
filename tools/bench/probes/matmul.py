# SPDX-License-Identifier: MIT
"""Times a Triton matmul of 4096^3, under `gpumap run matmul.bpf.o`. Lines are as in records.h."""

import json
import sys
from typing import Any

try:
    import torch
    import triton
    import triton.language as tl
except ImportError as error:
    print(f"matmul: skipped: {error}", file=sys.stderr)
    sys.exit(4)

SIZE, ROWS, COLUMNS, DEPTH = (tl.constexpr(n) for n in (4096, 128, 256, 64))
WARPS = 8
TURNS = 21
LAUNCHES = 10
GRID = (SIZE.value // COLUMNS.value, SIZE.value // ROWS.value)


@triton.jit
def tile(a: tl.tensor, b: tl.tensor, c: tl.tensor) -> None:
    row = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, SIZE, DEPTH):
        k = start + tl.arange(0, DEPTH)
        left = tl.load(a + row * SIZE + k[None, :])
        total = tl.dot(left, tl.load(b + k[:, None] * SIZE + column), total)
    tl.store(c + row * SIZE + column, total.to(tl.float16))


@triton.jit
def bare_matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor) -> None:
    tile(a, b, c)


@triton.jit
def probed_matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor) -> None:
    tile(a, b, c)


def multiply(kernel: Any, a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor, float]:
    """Returns the product, and the microseconds that each launch took."""
    c = torch.full_like(a, float("nan"))
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # The first is not timed: it keeps the GPU busy while the rest are queued.
    for launch in range(LAUNCHES + 1):
        kernel[GRID](a, b, c, num_warps=WARPS, num_stages=3)
        if not launch:
            start.record()
    end.record()
    end.synchronize()
    return c, 1e3 * start.elapsed_time(end) / LAUNCHES


def put(**record: object) -> None:
    print(json.dumps(record))


def main() -> None:
    a, b = torch.randn(2, SIZE.value, SIZE.value, device="cuda", dtype=torch.float16)
    right, _ = multiply(bare_matmul, a, b)
    torch.testing.assert_close(right, a @ b, atol=0.5, rtol=0.01)
    variants = [("bare", bare_matmul), ("control", bare_matmul), ("gpumap", probed_matmul)]
    for turn in range(TURNS + 1):
        for name, kernel in variants[turn % 3 :] + variants[: turn % 3]:
            product, time = multiply(kernel, a, b)
            if not torch.equal(product, right):
                sys.exit(f"matmul: the product of `{name}` is wrong")
            if turn:
                put(type="sample", row="triton", threads=0, of=name, value=time, scaled=0)
    launches = (TURNS + 1) * (LAUNCHES + 1)
    put(type="sum", map="hist", key=-1, value=launches * GRID[0] * GRID[1] * WARPS)


if __name__ == "__main__":
    main()
