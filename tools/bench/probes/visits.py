# SPDX-License-Identifier: MIT
"""Usage: visits.py GPUMAP [ROW...]

Times GPT-2's decoding step bare and on standby, before and after a visit by kerneltop, and finds
the longest step during the visits. One run gives all three rows. Lines are as in records.h.

The step is bound by the host, whose speed changes by far more than standby costs. So the model has
few layers, and several processes of each kind take short turns on one core. Two bare processes also
differ by a percent or two for as long as they live, so this is done with several sets of them.
"""

import hashlib
import importlib.util
import json
import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

LAYERS, TOKENS = 2, 8
SETS, PROCESSES, TURNS, STEPS = 4, 4, 40, 4


def work() -> None:
    """Takes as many steps as each line of stdin says, or with 0, until the next line."""
    import models
    import torch

    torch.manual_seed(1)
    torch.set_default_device("cuda")
    torch.set_grad_enabled(False)
    model, places = models.GPT2(LAYERS).bfloat16(), torch.arange(models.PLACES).view(1, -1)
    text = [(word, word[0]) for word in torch.arange(TOKENS).view(-1, 1, 1)]
    right = [model(word, place, places <= place) for word, place in text]
    print(
        json.dumps(hashlib.sha256(torch.cat(right).float().cpu().numpy()).hexdigest()), flush=True
    )
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for count in map(int, sys.stdin):
        times: list[float] = []
        while len(times) < count if count else not times or not select.select([0], [], [], 0)[0]:
            word, place = text[len(times) % TOKENS]
            start = time.perf_counter()
            logits = model(word, place, places <= place)
            torch.cuda.synchronize()
            end = time.perf_counter()
            if not torch.equal(logits, right[len(times) % TOKENS]):
                sys.exit("visits: a wrong result: a step's logits have changed")
            times.append(1e3 * (end - start))
        print(json.dumps(times), flush=True)


class Worker:
    def __init__(self, prefix: list[str]) -> None:
        self.process: Any = subprocess.Popen(
            [*prefix, sys.executable, "-B", __file__, "--work"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
        )

    def ask(self, steps: int) -> None:
        print(steps, file=self.process.stdin)

    def answer(self) -> Any:
        return json.loads(self.process.stdout.readline() or sys.exit("visits: a worker has failed"))


def put(row: str, variant: str, value: float) -> None:
    print(json.dumps({"type": "sample", "row": row, "of": variant, "value": value}), flush=True)


def time_steps(row: str, workers: list[tuple[str, Worker]]) -> float:
    """Returns the bare step's median. A sample is a turn, less its first step, with cold caches."""
    turns = []
    for variant, worker in workers * TURNS:
        worker.ask(STEPS)
        turns.append((variant, statistics.mean(worker.answer()[1:])))
    for variant, step in turns:
        put(row, variant, step)
    return statistics.median(step for variant, step in turns if variant == "bare")


def visit(gpumap: str, worker: Worker) -> float:
    """Returns the longest step, from before the runner starts until after it has let go."""
    worker.ask(0)
    pid = str(worker.process.pid)
    command = [gpumap, "run", "--json", "kerneltop", "-d", "100ms", "--pid", pid]
    runner = subprocess.run(command, capture_output=True, text=True, check=False)
    worker.ask(1)
    times = worker.answer() + worker.answer()
    if runner.returncode or not json.loads(runner.stdout.splitlines()[-1])["complete"]:
        sys.exit(f"visits: kerneltop has missed launches:\n{runner.stderr}")
    return max(times)


def measure(gpumap: str) -> float:
    """Times a new set of processes. Returns the longest step of its visits."""
    workers = [
        (variant, Worker([gpumap, "standby", "--"] if variant == "gpumap" else []))
        for variant in ("bare", "gpumap", "control") * PROCESSES
    ]
    if len({worker.answer() for _, worker in workers}) != 1:
        sys.exit("visits: a wrong result: the logits on standby are not the bare ones")
    for _, worker in workers:
        worker.ask(STEPS)
    for _, worker in workers:
        worker.answer()
    put("attach", "bare", time_steps("standby", workers))
    longest = max(visit(gpumap, worker) for variant, worker in workers if variant == "gpumap")
    time_steps("visited", workers)
    for _, worker in workers:
        worker.process.stdin.close()
    if any(worker.process.wait() for _, worker in workers):
        sys.exit("visits: a worker has failed")
    return longest


def main() -> None:
    if sys.argv[1] == "--work":
        work()
        return
    if not importlib.util.find_spec("torch"):
        print("visits: skipped: PyTorch is not installed", file=sys.stderr)
        sys.exit(4)
    # The first visit finds no cache.
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(GPUMAP_CACHE=folder, CUDA_CACHE_PATH=folder, PYTHONHASHSEED="0")
        put("attach", "gpumap", max(measure(sys.argv[1]) for _ in range(SETS)))


main()
