"""What a memory instruction does, as far as its encoding tells."""

import re
from functools import cache
from typing import Literal, NamedTuple

from gcnsim.isa.instruction import Instruction

Space = Literal["global", "flat", "scratch", "buffer", "lds", "scalar"]

_SPACES: dict[str, Space] = {
    "GLOBAL": "global",
    "FLAT": "flat",
    "SCRATCH": "scratch",
    "MUBUF": "buffer",
    "MTBUF": "buffer",
    "DS": "lds",
    "SMEM": "scalar",
}
_TRANSFER = re.compile(
    r"_(?P<kind>load|store)_(lds_)?"
    r"([us]?(?P<unit>byte|short|dword)(x(?P<count>\d+))?|format(?P<d16>_d16)?(_hi)?_(?P<xyzw>\w+))"
)
_UNITS = {"byte": 1, "short": 2, "dword": 4}
_WITHOUT_MEMORY = ("ds_nop", "ds_swizzle", "ds_permute", "ds_bpermute", "ds_gws", "ds_ordered")


class Access(NamedTuple):
    space: Space
    kind: Literal["load", "store", "atomic"]
    size: int
    """Bytes a lane, at each address. For a formatted access, those of its registers."""
    addresses: int = 1
    """2 for such as `ds_read2_b32`."""


def access_of(instruction: Instruction) -> Access | None:
    space = _SPACES.get(instruction.encoding)
    return space and _access(space, instruction.mnemonic)


@cache
def _access(space: Space, name: str) -> Access | None:
    if space == "lds":
        return None if name.startswith(_WITHOUT_MEMORY) else _in_lds(name)
    if "_atomic_" in name:
        return Access(space, "atomic", 8 if name.endswith("_x2") else 4)
    if not (parts := _TRANSFER.search(name)):
        return None
    if parts["unit"]:
        size = _UNITS[parts["unit"]] * int(parts["count"] or 1)
    else:
        size = len(parts["xyzw"]) * (2 if parts["d16"] else 4)
    return Access(space, "load" if parts["kind"] == "load" else "store", size)


def _in_lds(name: str) -> Access:
    bits = re.search(r"_[biuf](\d+)", name)
    size = int(bits[1]) // 8 if bits else 4
    addresses = 2 if name.startswith(("ds_read2", "ds_write2", "ds_wrxchg2")) else 1
    if name.startswith(("ds_read", "ds_write")) and "_src2_" not in name:
        return Access("lds", "load" if name.startswith("ds_read") else "store", size, addresses)
    return Access("lds", "atomic", size, addresses)
