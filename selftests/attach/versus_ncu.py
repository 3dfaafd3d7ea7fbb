#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: versus_ncu.py REGEX COMMAND...

Runs the command under Nsight Compute, coalesce and banks, and prints a line for each kernel whose
name has REGEX in it. The status is 1 if they disagree, and 77 if the command or Nsight Compute
cannot run here.
"""

import collections
import csv
import json
import re
import shutil
import subprocess
import sys
import tempfile

Counts = dict[str, collections.Counter[str]]

# Each of ours is the sum of some of Nsight Compute's.
KINDS = ("ld", "st", "atom", "red")
METRICS = {
    "requests": [f"l1tex__t_requests_pipe_lsu_mem_global_op_{kind}.sum" for kind in KINDS],
    "sectors": [f"l1tex__t_sectors_pipe_lsu_mem_global_op_{kind}.sum" for kind in KINDS],
    "atomic": [f"l1tex__t_sectors_pipe_lsu_mem_global_op_{kind}.sum" for kind in KINDS[2:]],
    "wavefronts": ["memory_l1_wavefronts_shared"],
    "ideal": ["memory_l1_wavefronts_shared_ideal"],
    "counted": ["l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"],
}


def plain(kernel: str) -> str:
    return re.sub(r"^void |[<(].*", "", kernel)


def from_ncu(regex: str, command: list[str]) -> Counts:
    counts: Counts = collections.defaultdict(collections.Counter)
    metrics = ",".join(name for names in METRICS.values() for name in names)
    with tempfile.NamedTemporaryFile("r") as log:
        ncu = ["ncu", "--clock-control", "none", "--csv", "--page", "raw", "--metrics", metrics]
        ncu += ["--kernel-name", f"regex:{regex}"]
        if subprocess.run([*ncu, "--log-file", log.name, *command], stdout=sys.stderr).returncode:
            sys.exit(77)
        for row in list(csv.DictReader(line for line in log if line.startswith('"')))[1:]:
            for ours, theirs in METRICS.items():
                total = sum(float(row[name].replace(",", "").split()[0]) for name in theirs)
                counts[plain(row["Kernel Name"])][ours] += int(total)
    for kernel in counts.values():
        kernel["conflicts"] = kernel["wavefronts"] - kernel["ideal"]
    return counts


def from_gpumap(command: list[str]) -> Counts:
    counts: Counts = collections.defaultdict(collections.Counter)
    for probe in ("coalesce", "banks"):
        run = ["gpumap", "run", "--json", probe, "--", *command]
        lines = subprocess.run(run, stdout=subprocess.PIPE, check=True).stdout.splitlines()
        for entry in json.loads(lines[0])["entries"]:
            kernel, value = counts[plain(entry["key"]["kernel"])], entry["value"]
            if probe == "coalesce":
                kernel.update(requests=value["requests"], sectors=value["moved"] // 32)
            else:
                kernel.update(wavefronts=value["wavefronts"], conflicts=value["conflicts"])
        for kernel in json.loads(lines[-1])["kernels"]:
            counts[plain(kernel["demangled"])]["partly"] |= kernel["inside"] and bool(
                kernel["reason"]
            )
    return counts


def main() -> None:
    if not shutil.which("ncu"):
        sys.exit(77)
    theirs, ours = from_ncu(sys.argv[1], sys.argv[2:]), from_gpumap(sys.argv[2:])
    status = 0 if theirs else 1
    for kernel, wanted in theirs.items():
        got = ours[kernel]
        # docs/memory.md says why colliding atomics and wgmma differ.
        slack = {
            "requests": 0,
            "sectors": 0.03 * wanted["atomic"],
            "wavefronts": (1 if got["partly"] else 0.01) * wanted["wavefronts"],
            "conflicts": 0.01 * wanted["conflicts"],
        }
        agree = all(abs(got[name] - wanted[name]) <= off for name, off in slack.items())
        pairs = (f"{name} {got[name]}/{wanted[name]}" for name in slack)
        print("agrees" if agree else "DIFFERS", kernel, *pairs, wanted["counted"])
        status |= not agree
    sys.exit(status)


if __name__ == "__main__":
    main()
