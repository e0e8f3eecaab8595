"""Remember which instruction last stored to some memory."""

from typing import Any, NamedTuple

import numba

from gcnsim.device.memory.buffers import Memory
from gcnsim.device.reports.places import Places, labelled
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.execute.dispatch import UNLIMITED
from gcnsim.engine.observer import Observer
from gcnsim.engine.raw_memory import struct_of, untouched_memory
from gcnsim.isa import Instruction
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import struct_at, trailing_zeros
from gcnsim.semantics.state import Access, Wave
from gcnsim.semantics.types import Immediate, i64, u32, u64

_ENTRIES = 65521  # a prime, since stores come in strides
# A host address in dwords, and who last stored there.
_ENTRY = struct_of("dword", "pc", "workgroup", "wave", "lane")
_ENTRY_BYTES = _ENTRY.itemsize
_entry_at = struct_at(numba.from_dtype(_ENTRY))


@helper
def log_stores(
    wave: Wave, table: Immediate, low: Immediate, high: Immediate, size: u32, pc: Immediate
) -> None:
    lanes = wave.lanes
    while lanes:
        lane = i64(trailing_zeros(lanes))
        lanes &= lanes - u64(1)
        start, end = max(wave.pointers[lane], low), min(wave.pointers[lane] + size, high)
        for dword in range(start >> 2, end + 3 >> 2 if start < end else 0):
            entry = _entry_at(table + dword % _ENTRIES * _ENTRY_BYTES)
            entry.dword, entry.pc, entry.lane = dword, pc, lane
            entry.workgroup, entry.wave = wave.workgroup, wave.index


class LastStore(NamedTuple):
    """The instruction and the lane that last stored to a dword."""

    pc: int
    workgroup: int
    wave: int
    lane: int

    def lines(self, label: str, places: Places) -> list[str]:
        who = places.wave(self.workgroup, self.wave)
        if places.has_lanes(self.pc):
            who += f" lane {self.lane}"
        return [places.line(label, self.pc), labelled("", who)]


def host_address(memory: Memory, address: int) -> int:
    byte = memory.view(address, 1)
    return 0 if byte is None else int(byte.ctypes.data)


class StoreLog(Observer):
    """Logs stores to the host addresses in `watched`. It may forget one, but invents none."""

    def __init__(self, watched: range = range(UNLIMITED)) -> None:
        self._table: Any = untouched_memory(_ENTRIES * _ENTRY_BYTES).view(_ENTRY)
        self._where = self._table.ctypes.data, watched.start, watched.stop

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        for access in out.accesses:
            if access.kind is not Access.READ:
                with out.after(access.translation):
                    out.emit("log_stores", *self._where, out.size_of(access), out.pc)

    def last_store(self, host: int) -> LastStore | None:
        dword, *store = self._table[(host >> 2) % _ENTRIES].tolist()
        return LastStore(*store) if dword and dword == host >> 2 else None
