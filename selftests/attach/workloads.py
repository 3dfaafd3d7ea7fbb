#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Programs as people write them. Each prints a checksum of its result's bits.

Usage: workloads.py NAME. The status is 77 if a package is missing.
"""

import collections
import hashlib
import importlib.util
import json
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any


def need(name: str) -> Any:
    if not importlib.util.find_spec(name):
        sys.exit(77)
    return importlib.import_module(name)


def report(array: Any) -> None:
    print("checksum", hashlib.sha256(array.tobytes()).hexdigest(), flush=True)


def triton_matmul() -> None:
    """512 x 512 in tiles of 64: 64 blocks of 128 threads, three times."""
    torch = need("torch")
    need("triton")
    matmul = importlib.import_module("triton_matmul").matmul
    torch.manual_seed(1)
    a, b = (torch.randn(512, 512).half().cuda() for _ in range(2))
    c = torch.empty_like(a)
    for _ in range(3):
        matmul[(8, 8)](a, b, c, size=512, tile=64, num_warps=4)
    report(c.cpu().numpy())


def compiled_model() -> None:
    """Two Triton kernels of Inductor's around a matrix product of cuBLAS's."""
    torch = need("torch")
    torch.manual_seed(1)
    nn = torch.nn
    model = nn.Sequential(nn.GELU(), nn.Linear(256, 256), nn.LayerNorm(256)).cuda()
    # Inductor would time several launch shapes, and may choose another each run.
    compiled = torch.compile(model, options={"triton.autotune_pointwise": False})
    x = torch.randn(64, 256).cuda()
    with torch.no_grad():
        for _ in range(3):
            y = compiled(x)
    report(y.cpu().numpy())


def cupy_kernel() -> None:
    """16 blocks of 256 threads, three times."""
    cupy, numpy = need("cupy"), need("numpy")
    saxpy = cupy.RawKernel(
        """extern "C" __global__ void saxpy(float a, const float *x, float *y, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) y[i] += a * x[i];
        }""",
        "saxpy",
    )
    x, y = (cupy.asarray(numpy.linspace(0, k, 4000, dtype="f4")) for k in (1, 7))
    for _ in range(3):
        saxpy((16,), (256,), (numpy.float32(0.3), x, y, numpy.int32(4000)))
    report(y.get())


def numba_kernel() -> None:
    """16 blocks of 256 threads, three times. $LINEINFO asks for line information."""
    numpy = need("numpy")
    need("numba_cuda")
    # numba-cuda 0.30 still uses this name, which NumPy 2.5 has dropped.
    numpy.row_stack = numpy.vstack
    cuda = need("numba.cuda")

    def double(x: Any) -> None:
        x[cuda.grid(1)] *= 2

    kernel = cuda.jit(lineinfo="LINEINFO" in os.environ)(double)
    x = cuda.to_device(numpy.linspace(0, 1, 4096, dtype="f4"))
    for _ in range(3):
        kernel[16, 256](x)
    report(x.copy_to_host())


def cudnn_attention() -> None:
    """cuDNN compiles this kernel with NVRTC as it runs."""
    torch = need("torch")
    attention = importlib.import_module("torch.nn.attention")
    torch.manual_seed(1)
    q, k, v = (torch.randn(2, 4, 256, 64).half().cuda() for _ in range(3))
    with attention.sdpa_kernel(attention.SDPBackend.CUDNN_ATTENTION):
        result = torch.nn.functional.scaled_dot_product_attention(q, k, v)
    report(result.cpu().numpy())


def jax_function() -> None:
    """One fused kernel, three times."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax, numpy = need("jax"), need("numpy")
    if jax.default_backend() != "gpu":
        sys.exit(77)
    step = jax.jit(lambda x: jax.numpy.tanh(x) * 1.5 + x)
    x = jax.device_put(numpy.linspace(0, 1, 4096, dtype="f4"))
    for _ in range(3):
        x = step(x)
    report(numpy.asarray(x))


def take_steps(names: list[str]) -> None:
    numpy, models = need("numpy"), importlib.import_module("models")
    results = []
    for name in names:
        step = models.build(name, layers=2)
        # A later loss shows what the earlier steps did to the weights.
        results += [step().float().flatten().cpu().numpy() for _ in range(3)]
    report(numpy.concatenate(results))


def profiled(work: Callable[[], None]) -> None:
    """Writes what torch.profiler saw to $PROFILE, if that is set."""
    torch, path = need("torch"), os.environ.get("PROFILE")
    if not path:
        work()
        return
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as p:
        work()
    p.export_chrome_trace(path)
    with open(path, encoding="utf-8") as file:
        events = json.load(file)["traceEvents"]
    kernels: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for e in events:
        if e.get("cat") == "kernel" and not e["name"].startswith("__gpumap_"):
            threads = math.prod(e["args"]["grid"] + e["args"]["block"])
            kernels[e["name"]].update(launches=1, threads=threads, time=round(1e3 * e["dur"]))
    with open(path, "w", encoding="utf-8") as file:
        json.dump({"type": "profile", "kernels": kernels}, file)


def models() -> None:
    """Those that the other arguments name."""
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    need("torch").use_deterministic_algorithms(True)
    need("torchvision")
    profiled(lambda: take_steps(sys.argv[2:]))


SPIN = """
__device__ long now() { long t; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t)); return t; }
#define SPIN(name, us) \\
    extern "C" __global__ void name() { for (long t = now(); now() - t < us * 1000;); }
"""


def spins() -> None:
    """Kernels of 2, 5, 20 and 200 us: on a stream, in a graph, and from four threads' streams."""
    cupy = need("cupy")
    lengths, ways = (2, 5, 20, 200), ("stream", "graph", "threads")
    module = cupy.RawModule(
        code=SPIN + "".join(f"SPIN({way}_{us}, {us})\n" for way in ways for us in lengths)
    )
    kernels = {way: [module.get_function(f"{way}_{us}") for us in lengths] for way in ways}

    def launch(way: str) -> Any:
        with cupy.cuda.Stream(non_blocking=True) as stream:
            if way == "graph":
                stream.begin_capture()
            for kernel in kernels[way] * 25:
                kernel((8,), (128,), ())
            return stream.end_capture() if way == "graph" else stream.synchronize()

    def work() -> None:
        graph = launch("graph")
        for _ in range(int(os.environ.get("SPIN_ROUNDS", "8"))):
            launch("stream")
            graph.launch()
            cupy.cuda.Device().synchronize()
            threads = [threading.Thread(target=launch, args=["threads"]) for _ in range(4)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            time.sleep(0.05)

    profiled(work)
    print("checksum 0")


def worker() -> None:
    """One launch of PyTorch's own, for torchrun to start several of."""
    torch = need("torch")
    report(torch.ones(1000).cuda().neg().cpu().numpy())


WORKLOADS: dict[str, Callable[[], None]] = {
    "triton": triton_matmul,
    "compile": compiled_model,
    "cupy": cupy_kernel,
    "numba": numba_kernel,
    "attention": cudnn_attention,
    "jax": jax_function,
    "models": models,
    "spins": spins,
    "worker": worker,
}

if __name__ == "__main__":
    WORKLOADS[sys.argv[1]]()
