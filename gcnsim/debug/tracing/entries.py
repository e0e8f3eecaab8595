"""The entries of a trace, and their forms as text and as JSON."""

import itertools
import operator
from dataclasses import dataclass
from typing import Any

from gcnsim.isa.processors import LANES

TRACE_VERSION = 1
_EVERY_LANE = f"[{' '.join(['%x'] * LANES)}]"

ByLane = tuple[int | None, ...]
Written = int | ByLane


@dataclass(frozen=True)
class TracedStore:
    """A store of up to a dword a lane. Lanes that stored nothing have None in both lists."""

    space: str  # "mem", "lds" or "scratch", as in expressions
    size: int
    addresses: ByLane
    values: ByLane  # what memory holds after the instruction

    def __str__(self) -> str:
        kind = f".u{8 * self.size}" if self.size < 4 else ""
        where = _formula(self.addresses) or _shown(self.addresses)
        return f"{self.space}{where}{kind}={_shown(self.values)}"


@dataclass(frozen=True, slots=True)
class TraceEntry:
    """One instruction that one wave ran, and what it wrote."""

    wave: int
    pc: int
    location: str  # such as "vadd+0x2c"
    text: str
    exec: int  # before the instruction
    writes: dict[str, Written]  # by register: a dword, or one a lane with None for inactive lanes
    stores: tuple[TracedStore, ...]

    def __str__(self) -> str:
        registers = [f"{name}={_shown(value)}" for name, value in self.writes.items()]
        writes = " ".join([*registers, *map(str, self.stores)])
        return f"wave {self.wave}  {self.location:<15} {self.text:<43} {writes}".rstrip()

    def to_json(self) -> dict[str, Any]:
        """Return it as JSON. EXEC is text because many readers have no 64-bit integers."""
        return {
            "version": TRACE_VERSION,
            "wave": self.wave,
            "pc": self.pc,
            "location": self.location,
            "text": self.text,
            "exec": f"{self.exec:#018x}",
            "writes": self.writes,
            "stores": [dict(vars(store)) for store in self.stores],
        }


def _formula(addresses: ByLane) -> str | None:
    """Write evenly spaced addresses as "[0x100+4*lane]". Return None for others."""
    active = [(lane, address) for lane, address in enumerate(addresses) if address is not None]
    (first, start), (last, end) = active[0], active[-1]
    stride = (end - start) // max(last - first, 1)
    base = start - stride * first
    if any(address != base + stride * lane for lane, address in active):
        return None
    return f"[{base:#x}{stride:+}*lane]" if stride else f"[{base:#x}]"


def _shown(value: Written) -> str:
    if isinstance(value, int):
        return f"{value:x}"
    if None not in value and all(map(operator.ne, value, value[1:])):  # the common case's fast path
        return _EVERY_LANE % value
    runs = ((dword, len(list(run))) for dword, run in itertools.groupby(value))
    words = [
        ("-" if dword is None else f"{dword:x}") + (f"*{n}" if n > 1 else "") for dword, n in runs
    ]
    return f"[{' '.join(words)}]"
