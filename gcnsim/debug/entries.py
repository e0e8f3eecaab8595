"""One instruction of a trace, as text and as JSON."""

import itertools
import operator
from dataclasses import dataclass
from typing import Any

from gcnsim.isa.hardware import LANES

TRACE_VERSION = 1
_EVERY_LANE = f"[{' '.join(['%x'] * LANES)}]"

Written = int | tuple[int | None, ...]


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

    def __str__(self) -> str:
        writes = " ".join(f"{name}={_shown(value)}" for name, value in self.writes.items())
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
        }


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
