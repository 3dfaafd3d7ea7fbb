#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: read_back.py BARE SPLICED. Checks each kernel of SPLICED, as nvdisasm reads it."""

import re
import subprocess
import sys
from typing import NamedTuple

LETS_OTHERS_RUN = ("BSSY", "BSYNC", "BREAK", "BMOV", "WARPSYNC", "YIELD", "NANOSLEEP")
# The hardware keeps the last two of a thread's registers.
RESERVED_REGISTERS = 2
TABLE = "__gpumap_table_v1"


class Insn(NamedTuple):
    guard: str
    name: str
    operands: str  # with each label as an instruction's index, after a #

    @property
    def target(self):
        # A RET's label is only what its register is added to.
        found = None if self.name.startswith("RET") else re.search(r"#(\d+)", self.operands)
        return found and int(found[1])


def read_code(text):
    labels, lines = {}, []
    for line in text.splitlines():
        if found := re.match(r"(\S+):$", line):
            labels[found[1]] = len(lines)
        elif found := re.match(r"\s+/\*\w+\*/\s+(@\S+ )?\s*([A-Z][\w.]*)(.*?) ?;", line):
            lines.append(found.groups(""))
    return [
        Insn(guard, name, re.sub(r"`\((\S+)\)", lambda m: f"#{labels[m[1]]}", operands).strip())
        for guard, name, operands in lines
    ]


def read(path):
    """Gives the code, the register count and the listed exits of each kernel."""
    listing = subprocess.run(["nvdisasm", path], capture_output=True, text=True, check=True).stdout
    parts = re.split(r"^\s*\.section\s+([^,\s]+).*$", listing, flags=re.MULTILINE)
    sections = dict(zip(parts[1::2], parts[2::2]))
    assert "?" not in listing and "INVALID" not in listing, "nvdisasm does not know an instruction"
    kernels = {}
    for record in sections[".nv.info"].split("nvinfo : ")[1:]:
        if found := re.match(r"EIATTR_REGCOUNT.*?@\((\S+)\).*?\.word\s+(\w+)", record, re.DOTALL):
            name, info = found[1], sections[".nv.info." + found[1]]
            exits = info.split("EIATTR_EXIT_INSTR_OFFSETS")[1].split("nvinfo")[0]
            exits = [int(word, 16) // 16 for word in re.findall(r"\.word\s+(\w+)", exits)]
            kernels[name] = read_code(sections[".text." + name]), int(found[2], 16), exits
    return kernels


def reach(code, first, end=0):
    """The instructions that can follow the one at `first`, not counting those below `end`."""
    seen, left = set(), [first]
    while left:
        if (at := left.pop()) in seen or at < end:
            continue
        seen.add(at)
        insn = code[at]
        kind = insn.name.split(".")[0]
        if kind in ("BRA", "CALL"):
            left.append(insn.target)
        if insn.guard or kind not in ("BRA", "EXIT", "RET") or insn.name.startswith("BRA."):
            left.append(at + 1)
        elif kind == "BRA" and "," in insn.operands:
            left.append(at + 1)
    return sorted(seen)


def uniforms_written(insn):
    if not (insn.name[0] == "U" or insn.name.startswith(("S2UR", "R2UR", "VOTEU", "REDUX"))):
        return set()
    written = set()
    # Results come first: predicates, or a register and then predicates.
    for operand in insn.operands.split(", "):
        if re.fullmatch(r"UP\d", operand) and not insn.name.endswith((".X", ".EX")):
            written.add(operand)
        elif found := re.fullmatch(r"UR(\d+)", operand):
            if written or "SETP" in insn.name:
                break
            written.add(operand)
            if re.search(r"\.(64|WIDE)", insn.name):
                written.add(f"UR{int(found[1]) + 1}")
        elif operand not in ("UPT", "URZ"):
            break
    return written


def check_alone(code, first, end):
    """Lanes that stay behind must find the warp's state as it was."""
    path = [code[at] for at in reach(code, first, end)]
    assert not [insn for insn in path if insn.name.startswith(LETS_OTHERS_RUN)]
    last_drain = max(at for at, insn in enumerate(path) if insn[:2] == ("@!PT ", "STL"))
    written = set().union(*map(uniforms_written, path[:last_drain]))
    restored = set().union(*map(uniforms_written, path[last_drain:]))
    assert written <= restored, f"{written - restored} are not restored"
    # Lanes may leave before anything is changed, and after all is put back.
    leaving = [
        at for at, insn in enumerate(path) if insn.name == "EXIT" or 0 < (insn.target or 0) < end
    ]
    assert leaving[-1] == len(path) - 1
    assert not any(map(uniforms_written, path[: max([0, *leaving[:-1]])]))


def check_notes(path):
    """Any lanes may run them together."""
    assert not [insn for insn in path if insn.target or "UR" in insn.operands]
    assert not [insn for insn in path if insn.operands.startswith("R1,")], "the stack pointer"
    writes = [
        insn.name.replace("REDG", "RED").removesuffix(".SYS")
        for insn in path
        if insn.name.startswith(("RED", "STG"))
    ]
    add, most = "RED.E.ADD.64.STRONG.GPU", "RED.E.MAX.64.STRONG.GPU"
    assert writes == [most, add, "STG.E.128", "STG.E.128", "STG.E.64", "STG.E.128", add, add], (
        writes
    )


def check_data(old, new):
    """The new code has the table's address in it, and reads none of the module's own constants."""
    old, new = (" ".join(insn.operands for insn in code) for code in (old, new))
    halves = set(re.findall(r"32@(lo|hi)\(+(\w+)", new))
    assert halves == {("lo", TABLE), ("hi", TABLE)}, halves
    constant = r"c\[0x[1-9]\]\[\w+\]"
    assert not set(re.findall(constant, old)) & set(re.findall(constant, new))
    assert not re.search(r"c\[0x[23]\]", new)


def check(bare, spliced):
    (old, old_registers, old_exits), (code, registers, exits) = bare, spliced
    changed = [at for at, insn in enumerate(old) if code[at] != insn]
    start, *leaving = changed
    assert leaving == old_exits and old[start].operands.startswith("R1,"), changed
    assert all(code[at].name == "BRA" and code[at].guard == old[at].guard for at in changed)
    (way_out,) = {code[at].target for at in leaving}
    assert exits == [at for at, insn in enumerate(code) if insn.name == "EXIT"]

    entry = reach(code, code[start].target, len(old))
    assert {code[at].target for at in entry if 0 < (code[at].target or 0) < len(old)} == {start + 1}
    assert way_out >= len(old) and not set(reach(code, way_out)) & set(entry)
    forks = [code[at].target for at in reach(code, way_out, way_out) if code[at].name == "BRA"]
    if forks:
        check_alone(code, forks[0], way_out)
    if code[start].target > len(old):
        check_notes([code[at] for at in reach(code, len(old))])

    check_data(old, code[len(old) :])
    used = [int(n) for insn in code for n in re.findall(r"\bR(\d+)", insn.operands)]
    assert max(used) < registers - RESERVED_REGISTERS
    assert old_registers <= registers <= max(old_registers, 32)


def main():
    bare, spliced = map(read, sys.argv[1:])
    assert bare and bare.keys() == spliced.keys()
    for name in bare:
        print(name)
        check(bare[name], spliced[name])


main()
