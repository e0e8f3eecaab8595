"""One instruction of a trace, as text and as JSON."""

import itertools
import operator
from dataclasses import dataclass
from typing import Any

from gcnsim.isa.hardware import LANES

TRACE_VERSION = 1
_EVERY_LANE = f"[{' '.join(['%x'] * LANES)}]"

ByLane = tuple[int | None, ...]
Written = int | ByLane


@dataclass(frozen=True)
class Store:
    """Up to a dword from each lane. A lane that stored nothing has None for both."""

    space: str
    """As the debugger calls it: "mem", "lds" or "scratch"."""
    size: int
    addresses: ByLane
    values: ByLane
    """What is there after the instruction."""

    def __str__(self) -> str:
        kind = f".u{8 * self.size}" if self.size < 4 else ""
        where = _formula(self.addresses) or _shown(self.addresses)
        return f"{self.space}{where}{kind}={_shown(self.values)}"


@dataclass(frozen=True, slots=True)
class TraceEntry:
    wave: int
    pc: int
    location: str
    """Such as "vadd+0x2c"."""
    text: str
    exec: int
    """Before the instruction."""
    writes: dict[str, Written]
    """Dwords by register. A vector register has one for each lane, or None for one that was off."""
    stores: tuple[Store, ...]

    def __str__(self) -> str:
        registers = [f"{name}={_shown(value)}" for name, value in self.writes.items()]
        writes = " ".join([*registers, *map(str, self.stores)])
        return f"wave {self.wave}  {self.location:<15} {self.text:<43} {writes}".rstrip()

    def to_json(self) -> dict[str, Any]:
        """EXEC is text because many readers of JSON have no 64-bit integers."""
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
    """Such as "[0x100+4*lane]", if they are evenly spaced."""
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
    if None not in value and all(map(operator.ne, value, value[1:])):  # usual, and much quicker
        return _EVERY_LANE % value
    runs = ((dword, len(list(run))) for dword, run in itertools.groupby(value))
    words = [
        ("-" if dword is None else f"{dword:x}") + (f"*{n}" if n > 1 else "") for dword, n in runs
    ]
    return f"[{' '.join(words)}]"
