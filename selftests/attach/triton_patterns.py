#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
# mypy: ignore-errors
"""Usage: triton_patterns.py [float32 | bfloat16]

As patterns.cu, in Triton. The status is 77 if a package is missing.
"""

import hashlib
import sys

try:
    import torch
    import triton
    import triton.language as tl
    from triton_matmul import matmul
except ImportError:
    sys.exit(77)


@triton.jit
def softmax(source, result, columns):
    at = tl.arange(0, 1024)
    row = tl.program_id(0) * columns + at
    x = tl.load(source + row, mask=at < columns, other=-float("inf"))
    e = tl.exp(x - tl.max(x, 0))
    tl.store(result + row, e / tl.sum(e, 0), mask=at < columns)


@triton.jit
def every(source, result, step: tl.constexpr):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    x = tl.load(source + at * step)  # sectors of every
    tl.store(result + at, x + 1)


@triton.jit
def turns(source, result):
    down, across = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    start = tl.program_id(0) * 4096
    x = tl.load(source + start + down * 64 + across)
    tl.store(result + start + across * 64 + down, x * 2)


@triton.jit
def picks(source, result):
    at = tl.arange(0, 1024)
    x = tl.load(source + tl.program_id(0) * 1024 + at)
    y = tl.gather(x, at * 32 % 1024, 0)  # banks of picks
    tl.store(result + tl.program_id(0) * 1024 + at, y)


@triton.jit
def divides(source, result, bad):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    below = tl.where(at == bad, 0.0, 2.0)
    tl.store(result + at, tl.load(source + at) * below / below)  # the first NaN


@triton.jit
def spreads(source, result):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(result + at, tl.load(source + at) + tl.load(source + at // 2))  # a later NaN


def report(tensor: torch.Tensor) -> None:
    print("checksum", hashlib.sha256(tensor.cpu().view(torch.uint8).numpy()).hexdigest())


def main() -> None:
    torch.manual_seed(1)
    x = torch.randn(512, 512)
    source, result = x.cuda(), torch.zeros(512, 512).cuda()
    softmax[(256,)](source, result, 781)
    for step in (2, 8):
        every[(64,)](source, result, step)
    turns[(64,)](source, result)
    report(result)
    picks[(256,)](source, result)
    report(result)
    a, c = x.half().cuda(), torch.empty(512, 512, dtype=torch.half, device="cuda")
    matmul[(8, 8)](a, a, c, size=512, tile=64, num_warps=4)
    report(c)
    for kind in ("float32", "bfloat16"):
        a = x.to(getattr(torch, kind)).cuda()
        b, c = torch.empty_like(a), torch.empty_like(a)
        divides[(256,)](a, b, 12345 if kind in sys.argv else -5)
        spreads[(256,)](b, c)
    torch.cuda.synchronize()


main()
