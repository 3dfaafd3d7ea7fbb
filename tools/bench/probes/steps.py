# SPDX-License-Identifier: MIT
"""Usage: steps.py GPUMAP ROW...

Times GPT-2's steps bare, under torch.profiler and under probes. Each has a process of its own, and
they take turns. A row is a model and a probe, such as decode-kerneltop; or cold or warm, for the
time until the first token. Lines are as in records.h.
"""

import contextlib
import hashlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

MODELS = {
    "train": "train-eager",
    "decode": "decode-eager",
    "replay": "decode-graph",
}
# These probes say where a launch came from, so they stand beside the profiler with its stacks on.
WITH_STACKS = ("flame", "ranges", "hostcalls")
TURNS, STEPS, START_TURNS = 15, 4, 3


def run_on(cores: list[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


def work(variant: str) -> None:
    """Takes a few steps of each model that stdin names, and prints their time and digest."""
    import models
    import torch

    profile, activity = torch.profiler.profile, torch.profiler.ProfilerActivity
    profilers: dict[str, Any] = {
        "profiler": lambda: profile(activities=[activity.CUDA]),
        "stacks": lambda: profile(activities=[activity.CPU, activity.CUDA], with_stack=True),
    }
    built, cores = {}, sorted(os.sched_getaffinity(0))
    for name in map(str.strip, sys.stdin):
        if name in built:
            # Eager steps are bound by the host, whose cores differ by more than a probe costs.
            run_on(cores[-2:])
        else:
            run_on(cores)
            built[name] = models.build(name)
        with profilers.get(variant, contextlib.nullcontext)(), torch.cuda.nvtx.range(name):
            built[name]()
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(STEPS):
                result = built[name]()
            torch.cuda.synchronize()
            ms = 1e3 * (time.perf_counter() - start) / STEPS
        result = result.float().cpu()
        value = result.item() if not result.dim() else hashlib.sha256(result.numpy()).hexdigest()
        print(json.dumps([ms, value]), flush=True)


class Worker:
    def __init__(self, gpumap: str, variant: str, folder: str) -> None:
        self.report = Path(folder, variant)
        command = [sys.executable, __file__, "--work", variant]
        if variant not in ("bare", "control", "profiler", "stacks"):
            command = [gpumap, "run", "--json", "-o", str(self.report), variant, "--", *command]
        self.process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )

    def ask(self, model: str) -> None:
        print(model, file=self.process.stdin)

    def answer(self) -> Any:
        return json.loads(self.process.stdout.readline() or sys.exit("steps: a worker has failed"))

    def finish(self) -> None:
        self.process.stdin.close()
        if self.process.wait():
            sys.exit("steps: a worker has failed")
        if not self.report.exists():
            return
        summary = json.loads(self.report.read_text().splitlines()[-1])
        launched = [kernel for kernel in summary["kernels"] if kernel["launched"]]
        if not summary["complete"] or not launched or not all(k["inside"] for k in launched):
            sys.exit(f"steps: {self.report.name} has not probed every kernel inside")


def put(row: str, variant: str, value: float) -> None:
    print(json.dumps({"type": "sample", "row": row, "of": variant, "value": value}), flush=True)


def check(model: str, values: list[Any], bare: list[Any]) -> None:
    """Training sums its gradients in no fixed order, so two runs' losses drift apart."""
    value, wanted = values[-1], bare[len(values) - 1]
    if isinstance(value, str):
        is_right = value == wanted
    else:
        is_right = abs(value - wanted) < (0.05 * wanted if len(values) == 1 else bare[0])
    if not is_right:
        sys.exit(f"steps: a wrong result: {model} gives {value}, and not {wanted}")


def columns_of(probe: str) -> dict[str, str]:
    """Names the worker that fills each column of a row."""
    profiler = "stacks" if probe in WITH_STACKS else "profiler"
    return {"bare": "bare", "control": "control", "profiler": profiler, "gpumap": probe}


def time_model(model: str, probes: list[str], workers: dict[str, Worker]) -> None:
    variants = dict.fromkeys(variant for probe in probes for variant in columns_of(probe).values())
    for variant in variants:
        workers[variant].ask(MODELS[model])
    values = {variant: [workers[variant].answer()[1]] for variant in variants}
    for variant in variants:
        check(model, values[variant], values["bare"])
    for turn in range(TURNS):
        times = {}
        for variant in variants:
            # The profiler takes seconds to digest what it has recorded.
            if turn % 3 and variant in ("profiler", "stacks"):
                continue
            workers[variant].ask(MODELS[model])
            times[variant], value = workers[variant].answer()
            values[variant].append(value)
            check(model, values[variant], values["bare"])
        for probe in probes:
            for column, variant in columns_of(probe).items():
                if variant in times:
                    put(f"{model}-{probe}", column, times[variant])


def time_steps(gpumap: str, rows: list[list[str]], folder: str) -> None:
    variants = {variant for _, probe in rows for variant in columns_of(probe).values()}
    workers = {variant: Worker(gpumap, variant, folder) for variant in variants}
    for model in dict.fromkeys(model for model, _ in rows):
        time_model(model, [probe for name, probe in rows if name == model], workers)
    for worker in workers.values():
        worker.finish()


def time_start(gpumap: str, variant: str, folder: str) -> float:
    start = time.perf_counter()
    worker = Worker(gpumap, variant, folder)
    worker.ask(MODELS["decode"])
    worker.answer()
    seconds = time.perf_counter() - start
    worker.finish()
    return seconds


def time_starts(gpumap: str, folder: str) -> None:
    time_start(gpumap, "bare", folder)
    for _ in range(START_TURNS):
        os.environ["GPUMAP_CACHE"] = os.environ["CUDA_CACHE_PATH"] = tempfile.mkdtemp(dir=folder)
        bare = time_start(gpumap, "bare", folder)
        for row in "cold", "warm":
            put(row, "bare", bare)
            put(row, "gpumap", time_start(gpumap, "kerneltop", folder))


def main() -> None:
    gpumap, *rows = sys.argv[1:]
    if gpumap == "--work":
        work(rows[0])
        return
    if not importlib.util.find_spec("torch"):
        print("steps: skipped: PyTorch is not installed", file=sys.stderr)
        sys.exit(4)
    os.environ.update(PYTHONDONTWRITEBYTECODE="1", PYTHONHASHSEED="0")
    with tempfile.TemporaryDirectory() as folder:
        if any("-" in row for row in rows):
            time_steps(gpumap, [row.split("-") for row in rows if "-" in row], folder)
        if any("-" not in row for row in rows):
            time_starts(gpumap, folder)


main()
