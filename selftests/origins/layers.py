#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Two functions in PyTorch that launch the same kernels, from two threads and then in a graph.

torch.profiler runs beside gpumap, and the last line has what it measured for each.
"""

import json
import sys
import threading

try:
    import torch
except ImportError:
    sys.exit(77)


def light(x):
    for _ in range(10):
        y = (x @ x).relu()
    return y


def heavy(x):
    for _ in range(30):
        y = (x @ x).relu()
    return y


def replay(graph):
    graph.replay()


def run(function, argument, stream):
    with torch.cuda.stream(stream), torch.cuda.nvtx.range(function.__name__):
        for _ in range(10):
            function(argument)


def kernels_by_stream(profile):
    streams = {}
    for event in profile.profiler.kineto_results.events():
        if event.device_type().name == "CUDA" and not event.name().startswith("Mem"):
            streams.setdefault(event.device_resource_id(), []).append(event)
    return [events for events in streams.values() if any("clamp" in e.name() for e in events)]


x = torch.randn(2048, 2048, device="cuda")
graph = torch.cuda.CUDAGraph()
(x @ x).relu()
with torch.cuda.graph(graph):
    for _ in range(5):
        (x @ x).relu()
torch.cuda.synchronize()
jobs = [(replay, graph), (light, x), (heavy, x)]
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
    threads = [threading.Thread(target=run, args=(*job, torch.cuda.Stream())) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    torch.cuda.synchronize()

own = {}
for (function, _), events in zip(jobs, sorted(kernels_by_stream(profile), key=len), strict=True):
    theirs = [event for event in events if "__gpumap" not in event.name()]
    own[function.__name__] = {
        "launches": len(theirs),
        "ns": sum(event.duration_ns() for event in theirs),
        "line": function.__code__.co_firstlineno + (1 if function is replay else 2),
    }
print(json.dumps({"type": "own", **own}))
