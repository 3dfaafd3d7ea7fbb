# SPDX-License-Identifier: MIT
"""Usage: decoding.py VISITS [PROBE...]

Visits GPT-2 as it decodes on standby, with each probe in turn, and kills every tenth runner. Then
compares a visit's counts with torch.profiler's.
"""

import collections
import ctypes
import hashlib
import itertools
import json
import os
import random
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

TOKENS, LAYERS = 4, 4
MIB = 1 << 20
# By how much each may grow between the first ten visits and any later ten.
LEVEL = {"descriptors": 0, "threads": 0, "buffers": 0}
LEVEL |= {"heap": 4 * MIB, "resident": 16 * MIB, "device": 16 * MIB}


class HeapFigures(ctypes.Structure):
    _fields_ = (("words", ctypes.c_size_t * 10),)


def heap():
    """The bytes that malloc has handed out: hblkhd and uordblks."""
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = HeapFigures
    words = mallinfo2().words
    return words[4] + words[7]


def serve():
    """Decodes one text again and again. It answers a line of input between two texts."""
    import models
    import torch

    torch.manual_seed(1)
    torch.set_default_device("cuda")
    model, places = models.GPT2(LAYERS).bfloat16(), torch.arange(models.PLACES).view(1, -1)
    texts = collections.Counter()

    @torch.no_grad()
    def decode():
        word, digest = torch.zeros(1, 1, dtype=torch.long), hashlib.sha256()
        for place in torch.arange(TOKENS).view(-1, 1):
            logits = model(word, place, places <= place)
            word = logits.argmax(-1)
            digest.update(logits.float().cpu().numpy())
        texts[digest.hexdigest()] += 1

    def profile():
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
            decode()
        return [e.name for e in profiler.events() if e.device_type.name == "CUDA"]

    def device():
        free, total = torch.cuda.mem_get_info()
        return total - free

    answers = {"profile": profile, "device": device, "heap": heap, "decode": decode}
    decode()
    is_paused = False
    while True:
        if not is_paused and not select.select([0], [], [], 0)[0]:
            decode()
            continue
        command = sys.stdin.readline().strip()
        if not command:
            return
        is_paused |= command == "pause"
        print(json.dumps(answers.get(command, texts.copy)()), flush=True)


class Service:
    def __init__(self):
        self.process = subprocess.Popen(
            ["gpumap", "standby", "--", sys.executable, "-B", __file__, "--serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
        )
        self.folder = Path(f"/proc/{self.process.pid}")

    def ask(self, command):
        print(command, file=self.process.stdin)
        return json.loads(self.process.stdout.readline() or sys.exit("the service has ended"))

    def knock(self, probe, *options):
        command = ["gpumap", "run", "--json", probe, "--pid", str(self.process.pid), *options]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def is_visited(self):
        """Its door has a connection, besides the socket that listens."""
        return Path("/proc/net/unix").read_text().count(f"@gpumap-standby/{self.process.pid}/") > 1

    def device_memory(self):
        """Of the whole GPU where nvidia-smi has other pids, as in a container, or is not there."""
        query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,nounits"]
        lines = subprocess.check_output(query, text=True) if shutil.which(query[0]) else ""
        for pid, used in (line.split(", ") for line in lines.splitlines()):
            if pid == str(self.process.pid):
                return int(used) * MIB
        return self.ask("device")

    def holdings(self):
        """Once the last visit has let go, which takes a moment after a killed runner."""
        deadline = time.monotonic() + 30
        while self.is_visited() and time.monotonic() < deadline:
            time.sleep(0.01)
        return {
            "descriptors": len(os.listdir(self.folder / "fd")),
            "threads": len(os.listdir(self.folder / "task")),
            "buffers": (self.folder / "maps").read_text().count("memfd:"),
            "heap": self.ask("heap"),
            "resident": int((self.folder / "statm").read_text().split()[1])
            * os.sysconf("SC_PAGESIZE"),
            "device": self.device_memory(),
        }


def await_probes(runner):
    assert any("gpumap: probing" in line for line in runner.stderr), "the visit did not start"


def results(runner):
    out, err = runner.communicate(timeout=60)
    assert runner.returncode == 0, err
    *maps, summary = map(json.loads, out.splitlines())
    assert any(m["entries"] for m in maps) and not summary["problems"], (maps, err)
    return maps, [kernel for kernel in summary["kernels"] if kernel["launched"]]


def visit(service, number, probe):
    runner = service.knock(probe, "-d", "60ms")
    if number % 10 != 9:
        return results(runner)[1]
    # Half of them die while the probes are being made ready.
    if number % 20 == 9:
        await_probes(runner)
    else:
        time.sleep(random.Random(number).uniform(0.02, 0.1))
    runner.kill()
    runner.communicate()
    assert runner.returncode == -signal.SIGKILL, "it ended before it could be killed"
    return None


def compare_with_profiler(service):
    service.ask("pause")
    runner = service.knock("kerneltop")
    await_probes(runner)
    service.ask("decode")
    runner.send_signal(signal.SIGINT)
    ours = sorted(entry["value"]["launches"] for entry in results(runner)[0][0]["entries"])
    names = [name for name in service.ask("profile") if not name.startswith("Mem")]
    theirs = sorted(collections.Counter(names).values())
    for name, counts in ("kerneltop", ours), ("torch.profiler", theirs):
        print(f"# note: {name} has {sum(counts)} launches of {len(counts)} kernels")
    assert ours and ours == theirs, (ours, theirs)


def main(visits, probes):
    service, levels, killed, inside = Service(), [], 0, {}
    service.ask("status")
    print(f"# note: before any visit {service.holdings()}")
    start = time.monotonic()
    for number, probe in zip(range(visits), itertools.cycle(probes)):
        kernels = visit(service, number, probe)
        killed += kernels is None
        if kernels is not None:
            inside[probe] = f"{sum(kernel['inside'] for kernel in kernels)} of {len(kernels)}"
        if number % 10 == 9:
            levels.append(service.holdings())
            print(
                f"{number + 1} visits, {time.monotonic() - start:.1f} s: {levels[-1]}", flush=True
            )
    texts = service.ask("status")
    print(f"# note: {visits} visits, {killed} killed; kernels probed inside: {inside}")
    print(f"# note: {sum(texts.values())} texts, {len(texts)} distinct")
    print(f"# note: after ten visits {levels[0]}\n# note: at the end {levels[-1]}", flush=True)
    compare_with_profiler(service)
    assert len(service.ask("status")) == 1, "the output has changed"
    service.process.stdin.close()
    assert service.process.wait() == 0
    for name, slack in LEVEL.items():
        assert max(level[name] for level in levels) <= levels[0][name] + slack, f"{name} has grown"


if sys.argv[1] == "--serve":
    serve()
else:
    main(int(sys.argv[1]), sys.argv[2:] or ["kerneltop", "blockhist", "flame"])
