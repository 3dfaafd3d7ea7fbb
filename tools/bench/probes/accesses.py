# SPDX-License-Identifier: MIT
"""Usage: accesses.py gpumap|ncu ROW..., under that tool, which is to take only the probed_ kernels.

Times a Triton softmax and matmul whose accesses are counted. Lines are as in records.h.
"""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import matmul
from matmul import LAUNCHES, TURNS, put, tl, torch, triton

ROWS, COLUMNS = 16384, tl.constexpr(4096)
WIDTH = 16  # bytes that Triton has a thread access at once
NCU_TURNS = 5


@triton.jit
def soften(source: tl.tensor, result: tl.tensor) -> None:
    at = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    x = tl.load(source + at)
    e = tl.exp(x - tl.max(x, 0))
    tl.store(result + at, e / tl.sum(e, 0))


@triton.jit
def bare_softmax(source: tl.tensor, result: tl.tensor) -> None:
    soften(source, result)


@triton.jit
def probed_softmax(source: tl.tensor, result: tl.tensor) -> None:
    soften(source, result)


class Work(NamedTuple):
    launch: Callable[[Any, torch.Tensor], object]  # takes a kernel, and where its result goes
    bare: Any
    probed: Any
    right: torch.Tensor
    tolerance: float
    moved: int  # bytes of global memory in each launch


def softmax_work() -> Work:
    x = torch.randn(ROWS, COLUMNS.value, device="cuda")
    return Work(
        lambda kernel, y: kernel[(ROWS,)](x, y, num_warps=8),
        *(bare_softmax, probed_softmax, x.softmax(1), 1e-7, 2 * x.nbytes),
    )


def matmul_work() -> Work:
    size, grid = matmul.SIZE.value, matmul.GRID
    a, b = torch.randn(2, size, size, device="cuda", dtype=torch.float16)
    moved = (grid[0] + grid[1] + 1) * a.nbytes
    return Work(
        lambda kernel, c: kernel[grid](a, b, c, num_warps=matmul.WARPS, num_stages=3),
        *(matmul.bare_matmul, matmul.probed_matmul, a @ b, 0.5, moved),
    )


def time_on_gpu(work: Work, kernel: Any, result: torch.Tensor) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # The first is not timed: it keeps the GPU busy while the rest are queued.
    for launch in range(LAUNCHES + 1):
        work.launch(kernel, result)
        if not launch:
            start.record()
    end.record()
    end.synchronize()
    return 1e3 * start.elapsed_time(end) / LAUNCHES


def time_on_host(work: Work, kernel: Any, result: torch.Tensor) -> float:
    """Nsight Compute does its work inside the launch."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    work.launch(kernel, result)
    torch.cuda.synchronize()
    return 1e6 * (time.perf_counter() - start)


def run(row: str, work: Work, under_ncu: bool) -> None:
    variants = [("bare", work.bare), ("control", work.bare), ("gpumap", work.probed)]
    variants = [("ncu", work.probed)] if under_ncu else variants
    for turn in range((NCU_TURNS if under_ncu else TURNS) + 1):
        for name, kernel in variants[turn % 3 :] + variants[: turn % 3]:
            result = torch.full_like(work.right, float("nan"))
            value = (time_on_host if under_ncu else time_on_gpu)(work, kernel, result)
            if not torch.allclose(result, work.right, atol=work.tolerance, rtol=0.01):
                sys.exit(f"{row}: the result of `{name}` is wrong")
            if turn:
                put(type="sample", row=row, threads=0, of=name, value=value, scaled=0)


def main() -> None:
    moved = 0
    for row in sys.argv[2:]:
        work = softmax_work() if row.endswith("softmax") else matmul_work()
        run(row, work, sys.argv[1] == "ncu")
        moved += work.moved * (TURNS + 1) * (LAUNCHES + 1)
    if sys.argv[2].startswith("coalesce"):
        put(type="sum", map="accesses", key=-1, member="moved", value=moved)
    else:
        put(type="sum", map="accesses", key=-1, member="global", value=moved // WIDTH)


main()
