"""Edit a code object in place, and the counts of an s_waitcnt."""

import io
import re

from elftools.elf.elffile import ELFFile

import gcnsim
from gcnsim.codeobject.descriptor import PRELOAD_HEADER

LIMITS = {"vmcnt": 63, "lgkmcnt": 15}


def offset_of(code, name):
    """Where a kernel's first instruction is in the file. Preloading skips a header."""
    elf = ELFFile(io.BytesIO(code))
    (symbol,) = elf.get_section_by_name(".dynsym").get_symbol_by_name(name)
    (offset,) = elf.address_offsets(symbol["st_value"])
    is_preloaded = gcnsim.load(code)[name].info.descriptor.preloaded
    return offset + PRELOAD_HEADER * bool(is_preloaded)


def patched(code, offset, replacement):
    return code[:offset] + replacement + code[offset + len(replacement) :]


def counts_of(waitcnt):
    named = {name: int(count) for name, count in re.findall(r"(\w+)\((\d+)\)", str(waitcnt))}
    return {counter: named.get(counter, limit) for counter, limit in LIMITS.items()}


def with_counts(waitcnt, counts):
    vm, lgkm, others = counts["vmcnt"], counts["lgkmcnt"], waitcnt.simm16 & 0x70
    return waitcnt.replace(simm16=vm & 15 | vm >> 4 << 14 | lgkm << 8 | others)
