#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
# mypy: ignore-errors
"""Runs a compiled transformer block on two threads, each with a stream. Status 77: no PyTorch."""

import sys
import threading

try:
    import torch
except ImportError:
    sys.exit(77)


def block(x, up, down, scale, bias):
    normed = torch.nn.functional.layer_norm(x, x.shape[-1:], scale)
    scores = torch.softmax(normed @ normed.T / 16, -1)
    y = torch.nn.functional.gelu(scores @ normed @ up) @ down
    return (x + y * bias[:, None]).T.contiguous()


def main():
    torch.manual_seed(1)
    shapes = [(384, 256), (256, 512), (512, 256), (256,), (384,)]
    inputs = [torch.randn(shape).bfloat16().cuda() for shape in shapes]
    # Tuning by timing would launch other kernels under each tool.
    compiled = torch.compile(
        block, options={"triton.autotune_pointwise": False, "deterministic": True}
    )
    results = [compiled(*inputs).cpu()]

    def work():
        with torch.cuda.stream(torch.cuda.Stream()):
            results.append(compiled(*inputs).cpu())

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    print("checksum", [result.float().sum().item() for result in results])


main()
