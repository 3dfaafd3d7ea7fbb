#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Three threads feed a small model in PyTorch, each on its stream.

With an argument, it runs under torch.profiler, and prints the copies and memsets that that saw.
"""

import json
import sys
import tempfile
import threading

try:
    import torch
except ImportError:
    sys.exit(77)

ROWS = {
    "Memcpy HtoD": "copy_to_device",
    "Memcpy DtoH": "copy_to_host",
    "Memcpy DtoD": "copy_on_device",
    "Memset": "fill",
}


def feed(width):
    layer = torch.nn.TransformerEncoderLayer(width, 4).cuda()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(10):
            batch = torch.ones(64, 8, width).pin_memory().cuda(non_blocking=True)
            loss = layer(batch.clone()).sum()
            loss.backward()
            loss.item()


def work():
    threads = [threading.Thread(target=feed, args=(width,)) for width in (64, 128, 256)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    torch.cuda.synchronize()


if not sys.argv[1:]:
    sys.exit(work())
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
    work()
own = {row: {"calls": 0, "bytes": 0} for row in ROWS.values()}
with tempfile.NamedTemporaryFile("r", suffix=".json") as file:
    profile.export_chrome_trace(file.name)
    with open(file.name) as trace:
        for event in json.load(trace)["traceEvents"]:
            if row := ROWS.get(event["name"].split(" (")[0]):
                own[row]["calls"] += 1
                own[row]["bytes"] += event["args"]["bytes"]
print(json.dumps({"type": "own", **own}))
