# SPDX-License-Identifier: MIT
"""Usage: visits.py GPUMAP [ROW...]

Times GPT-2's decoding step bare and on standby, before and after a visit by kerneltop, and finds
the longest step during the visits. Two processes of one kind differ a little, so there are several
of each, and they take turns. One run gives all three rows. Lines are as in records.h.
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

PROCESSES, TURNS, STEPS = 3, 7, 8


def work() -> None:
    """Takes as many steps as each line of stdin says: with 0, until the next line, and with a
    negative number, on any core."""
    import models
    import torch

    step = models.build("decode-eager")
    step()
    cores = os.sched_getaffinity(0)
    for count in map(int, sys.stdin):
        # Cores can differ by more than the cost that is to be measured.
        os.sched_setaffinity(0, {max(cores)} if count > 0 else cores)
        times: list[float] = []
        while (
            len(times) < abs(count) if count else not times or not select.select([0], [], [], 0)[0]
        ):
            start = time.perf_counter()
            result = step()
            torch.cuda.synchronize()
            times.append(1e3 * (time.perf_counter() - start))
        digest = hashlib.sha256(result.float().cpu().numpy()).hexdigest()
        print(json.dumps({"times": times, "digest": digest}), flush=True)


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


def time_steps(row: str, groups: list[dict[str, Worker]]) -> float:
    """Returns the bare step's median."""
    bare = []
    for group in groups * TURNS:
        digests = set()
        for variant, worker in group.items():
            worker.ask(STEPS)
            answer = worker.answer()
            digests.add(answer["digest"])
            put(row, variant, statistics.mean(answer["times"][1:]))
            bare += answer["times"] if variant == "bare" else []
        if len(digests) != 1:
            sys.exit("visits: a wrong result: the logits on standby are not the bare ones")
    return statistics.median(bare)


def visit(gpumap: str, worker: Worker) -> list[float]:
    """Returns the time of each step, from before the runner starts until after it has let go."""
    worker.ask(0)
    command = [
        gpumap,
        "run",
        "--json",
        "kerneltop",
        "-d",
        "100ms",
        "--pid",
        str(worker.process.pid),
    ]
    runner = subprocess.run(command, capture_output=True, text=True, check=False)
    worker.ask(1)
    times = worker.answer()["times"] + worker.answer()["times"]
    if runner.returncode or not json.loads(runner.stdout.splitlines()[-1])["complete"]:
        sys.exit(f"visits: kerneltop has missed launches:\n{runner.stderr}")
    return times


def measure(gpumap: str) -> None:
    prefixes: dict[str, list[str]] = {
        "bare": [],
        "control": [],
        "gpumap": [gpumap, "standby", "--"],
    }
    groups = [{name: Worker(prefixes[name]) for name in prefixes} for _ in range(PROCESSES)]
    workers = [worker for group in groups for worker in group.values()]
    for worker in workers:
        worker.ask(-STEPS)
    for worker in workers:
        worker.answer()
    put("attach", "bare", time_steps("standby", groups))
    visits = [visit(gpumap, group["gpumap"]) for group in groups]
    put("attach", "gpumap", max(ms for times in visits for ms in times))
    # The others catch up, so the next results also show whether the visited steps were right.
    for group, times in zip(groups, visits):
        for variant in "bare", "control":
            group[variant].ask(-len(times))
    for group in groups:
        for variant in "bare", "control":
            group[variant].answer()
    time_steps("visited", groups)
    for worker in workers:
        worker.process.stdin.close()
    if any(worker.process.wait() for worker in workers):
        sys.exit("visits: a worker has failed")


def main() -> None:
    if sys.argv[1] == "--work":
        work()
        return
    if not importlib.util.find_spec("torch"):
        print("visits: skipped: PyTorch is not installed", file=sys.stderr)
        sys.exit(4)
    # The first visit finds no cache.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GPUMAP_CACHE"] = os.environ["CUDA_CACHE_PATH"] = folder
        measure(sys.argv[1])


main()
