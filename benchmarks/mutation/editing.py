"""Edit a code object in place, and the counts of an s_waitcnt."""

import io
import re

from elftools.elf.elffile import ELFFile

import gcnsim

LIMITS = {"vmcnt": 63, "lgkmcnt": 15}


def offset_of(code, name):
    """Where a kernel's first instruction is in the file."""
    (offset,) = ELFFile(io.BytesIO(code)).address_offsets(gcnsim.load(code)[name].info.entry)
    return offset


def patched(code, offset, replacement):
    return code[:offset] + replacement + code[offset + len(replacement) :]


def counts_of(waitcnt):
    named = {name: int(count) for name, count in re.findall(r"(\w+)\((\d+)\)", str(waitcnt))}
    return {counter: named.get(counter, limit) for counter, limit in LIMITS.items()}


def with_counts(waitcnt, counts):
    vm, lgkm, others = counts["vmcnt"], counts["lgkmcnt"], waitcnt.simm16 & 0x70
    return waitcnt.replace(simm16=vm & 15 | vm >> 4 << 14 | lgkm << 8 | others)
