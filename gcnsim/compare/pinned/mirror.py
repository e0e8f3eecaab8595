"""Lets one host thread serve both sides of lockstep, where the original itself waits for it.

Only the original's accesses reach pinned memory. The candidate's copy of each goes to a *mirror*,
which holds the bytes that the original found. Lockstep has already compared their operands.
"""

from collections.abc import Iterator
from typing import Any

import numba
import numpy as np

from gcnsim.compare.link import is_in_probe
from gcnsim.compare.maps.address_map import AddressMap
from gcnsim.compare.verdict import Divergence
from gcnsim.device.running import RunningDispatch
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import MemoryAccess
from gcnsim.engine.observer import Observer
from gcnsim.engine.pinned.accesses import may_be_pinned
from gcnsim.engine.pinned.table import PinnedTable, pinned_lanes
from gcnsim.engine.raw_memory import struct_of
from gcnsim.isa import Instruction
from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import (
    address_of,
    copy_bytes,
    load,
    store,
    struct_at,
    trailing_zeros,
)
from gcnsim.semantics.state import LANES, WIDEST_ACCESS, Access, PointerLayout, Wave, offset_of
from gcnsim.semantics.types import Immediate, Row, i64, u32, u64

_MOST_ACCESSES = 16  # of one instruction
_MIRROR = struct_of(
    "owed",  # how many accesses the original has made, less those of the candidate
    ("lanes", "u8"),  # those of the original's access that were pinned, until the candidate's
    ("fresh_lanes", "u8"),
    ("dropped", "u8"),  # the candidate's own, during its access
    "is_in_use",  # by the candidate's current access
    ("bytes", "u1", LANES * WIDEST_ACCESS),
)
_BYTES = offset_of("bytes", _MIRROR)
_mirror_at = struct_at(numba.from_dtype(_MIRROR))


@helper
def fill_mirror(wave: Wave, address: Immediate, table: i64, size: u32, loads: Immediate) -> None:
    """Copy what the original is about to access. A load then reads the copy, as the other will."""
    lanes = pinned_lanes(wave, table)
    for lane in range(LANES if lanes else 0):
        if has_lane(lanes, lane):
            place, source = address + _BYTES + lane * WIDEST_ACCESS, wave.pointers[lane]
            if size == 8:  # of which the host must not be seen to write half
                store(u64, place, load(u64, source))
            elif size == 4:
                store(u32, place, load(u32, source))
            else:
                copy_bytes(place, source, i64(size))
            if loads:
                wave.pointers[lane], wave.layout = place, PointerLayout.LISTED


@helper
def mirror_atomic(wave: Wave, address: Immediate, old: Row, size: Immediate) -> None:
    for lane in range(LANES if wave.pinned_lanes else 0):
        for dword in range(size // 4):
            place = address + _BYTES + lane * WIDEST_ACCESS + 4 * dword
            store(u32, place, old[dword * LANES + lane])


@helper
def mirror_scalars(wave: Wave, address: Immediate, loaded: Row, size: Immediate) -> None:
    copy_bytes(address + _BYTES, address_of(loaded), size if wave.pinned_lanes else 0)


@helper
def offer_mirror(wave: Wave, address: Immediate) -> None:
    mirror = _mirror_at(address)
    mirror.lanes, mirror.fresh_lanes = wave.pinned_lanes, wave.fresh_lanes
    mirror.owed += wave.pinned_lanes != 0


@helper
def aim_at_mirror(wave: Wave, address: Immediate, link: Immediate) -> None:
    mirror = _mirror_at(address)
    mirror.is_in_use = mirror.lanes != 0 and not is_in_probe(link, wave)
    for lane in range(LANES if mirror.is_in_use else 0):
        if has_lane(mirror.lanes, lane):
            wave.pointers[lane] = address + _BYTES + lane * WIDEST_ACCESS
            wave.layout = PointerLayout.LISTED


@helper
def hide_mirrored(wave: Wave, address: Immediate) -> None:
    """Keep the access from the observer of pinned memory, which skips lanes that are dropped."""
    mirror = _mirror_at(address)
    if mirror.is_in_use:
        mirror.dropped, wave.dropped = wave.dropped, wave.dropped | mirror.lanes


@helper
def take_scalars(address: Immediate, loaded: Row, size: Immediate) -> None:
    copy_bytes(address_of(loaded), address + _BYTES, size if _mirror_at(address).is_in_use else 0)


@helper
def leave_mirror(wave: Wave, address: Immediate) -> None:
    """Let the checks see the access as the original's was."""
    mirror = _mirror_at(address)
    if mirror.is_in_use:
        wave.dropped = mirror.dropped
        wave.pinned_address = wave.addresses[trailing_zeros(mirror.lanes)]
        wave.pinned_lanes, wave.fresh_lanes = mirror.lanes, mirror.fresh_lanes
        mirror.owed, mirror.lanes = mirror.owed - 1, 0


class Mirrors:
    """A mirror for each access of an instruction, and the observer of each side."""

    def __init__(self, address_map: AddressMap, link: np.ndarray) -> None:
        self._mirrors: Any = np.zeros(_MOST_ACCESSES, _MIRROR)
        self.table = np.zeros((), np.int64)  # the address of the original's PinnedTable
        self.of_reference = _Showing(self)
        self.of_candidate = _Reflecting(self, address_map, int(link.ctypes.data))

    def watch(self, table: PinnedTable | None) -> None:
        """Take the original's table, which exists only once it has been translated."""
        self.table[()] = table.address if table else 0

    def accesses(self, out: Emitter) -> Iterator[tuple[MemoryAccess, int]]:
        for number, access in enumerate(filter(may_be_pinned, out.accesses)):
            yield access, self._mirrors[number:].ctypes.data

    def doubt(self, first: RunningDispatch, second: RunningDispatch) -> Divergence | None:
        """Say why the two may have told the host different things, unless they cannot have."""
        assert first.pinned
        for buffer in first.memory.pinned:
            is_direct = second.pinned and second.pinned.is_used(buffer.address)
            if is_direct and first.pinned.is_used(buffer.address):
                message = (
                    f"inserted or changed code uses {buffer.name}, and so does the original;"
                    " it is shared with the host, so the effect cannot be compared"
                )
                return Divergence(kind="pinned", message=message, buffer=buffer.name)
        if self._mirrors["owed"].any():
            message = "the second kernel has no copy of one of the original's pinned accesses"
            return Divergence(kind="pinned", message=message)
        return None


class _Showing(Observer):
    def __init__(self, mirrors: Mirrors) -> None:
        self._mirrors = mirrors

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        for access, mirror in self._mirrors.accesses(out):
            if not access.is_fused:
                words = self._mirrors.table.ctypes.data, out.size_of(access)
                with out.before(access.move):
                    out.emit("fill_mirror", mirror, *words, access.kind is Access.READ)
            with out.after(access.move):
                if access.result is not None and (access.is_fused or access.kind is Access.ATOMIC):
                    name = "mirror_scalars" if access.is_fused else "mirror_atomic"
                    out.emit(name, mirror, access.result, access.size)
                out.emit("offer_mirror", mirror)


class _Reflecting(Observer):
    def __init__(self, mirrors: Mirrors, address_map: AddressMap, link: int) -> None:
        self._mirrors, self._map, self._link = mirrors, address_map, link

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        span = self._map.span_of(out.pc, instruction.size)
        is_met = out.accesses and span.old_size and self._map.is_met(span.old_address)
        if not is_met or not self._map.is_copy(span, instruction):
            return
        for access, mirror in self._mirrors.accesses(out):
            with (out.before if access.is_fused else out.after)(access.translation):
                out.emit("aim_at_mirror", mirror, self._link)
            with out.before(access.move):
                out.emit("hide_mirrored", mirror)
            with out.after(access.move):
                if access.is_fused and access.result is not None:
                    out.emit("take_scalars", mirror, access.result, access.size)
                out.emit("leave_mirror", mirror)
