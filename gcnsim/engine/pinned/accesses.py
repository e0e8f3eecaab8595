"""The micro-ops that follow a wave's accesses to pinned memory, and notice when it waits there.

A *look* is a read that no cache can answer. It is *in vain* if the wave has looked at that address
before, has stored nothing since, and finds the same value.
"""

from dataclasses import InitVar, dataclass
from typing import Any

import numba

from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import MemoryAccess
from gcnsim.engine.observer import Observer, WaveSpace
from gcnsim.engine.pinned.table import (
    PinnedTable,
    find_span,
    host_has_changed,
    pinned_lanes,
    span_at,
    table_at,
)
from gcnsim.engine.raw_memory import struct_of
from gcnsim.isa import Instruction, Scope
from gcnsim.semantics.bits import has_lane, lane_bit
from gcnsim.semantics.control import stop
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import (
    acquire_release_fence,
    address_of,
    at,
    compare_and_swap,
    compiled,
    struct_at,
    trailing_zeros,
)
from gcnsim.semantics.state import (
    LANES,
    NEXT,
    Access,
    PointerLayout,
    Polling,
    Status,
    Wave,
    context_at,
)
from gcnsim.semantics.types import Flow, Immediate, Row, i64, u8, u32, u64

_LOOKS = struct_of(
    "anchor",  # the address to which a waiting loop would come back
    "value",  # a digest of what was there
    "misses",  # looks elsewhere since
    "most_misses",  # after which the anchor moves. This doubles, so a loop may scan any number
    "has_invalidated",  # whether the wave has emptied a cache since its last read
    ("lanes", "u8"),  # the wave's own two fields, while an access goes to the shadow
    "layout",
)
_looks_at = struct_at(numba.from_dtype(_LOOKS))


@compiled
def _lock(table: int) -> None:
    while not compare_and_swap(table, i64(0), 1):
        pass


@compiled
def _unlock(table: int) -> None:
    acquire_release_fence()
    table_at(table).lock = 0


@compiled
def _begin(wave: Wave, table: int, size: int, reads: bool) -> None:
    """Find the pinned lanes and take the lock for them. If they read, see what the host wrote."""
    lanes = pinned_lanes(wave, table)
    wave.pinned_lanes, wave.fresh_lanes = lanes, 0
    if not lanes:
        return
    _lock(table)
    wave.pinned_address = wave.addresses[trailing_zeros(lanes)]
    for lane in range(LANES):
        if has_lane(lanes, lane):
            span_at(find_span(table, wave.addresses[lane])).is_used = True
            if reads and host_has_changed(table, wave.addresses[lane], size, True):
                wave.fresh_lanes |= lane_bit(lane)
                table_at(table).host_has_written = True


@compiled
def _move_on(wave: Wave, looks: Any) -> None:
    wave.polling |= Polling.MOVED_ON
    looks.anchor = looks.misses = looks.most_misses = 0


@compiled
def _look(wave: Wave, table: int, looks: Any, size: int) -> None:
    wave.polling |= Polling.LOOKED
    address, value = wave.pinned_address, 0
    span = span_at(find_span(table, address))
    for n in range(min(size, span.end - address)):
        value = 257 * value + i64(at(u8, address + span.to_shadow)[n])
    if address == looks.anchor:
        is_in_vain = value == looks.value and not wave.fresh_lanes
        wave.polling |= (Polling.IN_VAIN if is_in_vain else Polling.MOVED_ON).value
        looks.value, looks.misses = value, 0
    elif looks.misses < looks.most_misses:
        looks.misses += 1
    else:
        looks.anchor, looks.value = address, value
        looks.misses, looks.most_misses = 0, 2 * looks.most_misses + 1


@compiled
def _end_read(wave: Wave, table: int, looks: Any, size: int, is_coherent: bool) -> None:
    wave.polling |= Polling.READ
    wave.changed_memory |= wave.fresh_lanes != 0  # so that no proof of a deadlock goes on
    if is_coherent or looks.has_invalidated:
        _look(wave, table, looks, size)
    looks.has_invalidated = False


@compiled
def _is_private(wave: Wave) -> bool:
    """Say whether an access goes to the wave's own scratch, as unoptimised loops' do."""
    offset = wave.addresses[trailing_zeros(wave.lanes) % u64(LANES)] - wave.frame_address
    return not wave.lanes or 0 <= offset < LANES * context_at(wave.context).frame_size


@compiled
def _aim(wave: Wave, table: int, at_shadow: bool) -> None:
    for lane in range(LANES if wave.pinned_lanes else 0):
        if has_lane(wave.pinned_lanes, lane):
            address = wave.addresses[lane]
            span = span_at(find_span(table, address))
            wave.pointers[lane] = address + (span.to_shadow if at_shadow else span.to_host)


@helper
def start_looks(state: Row) -> None:
    looks = _looks_at(address_of(state))
    looks.anchor = looks.misses = looks.most_misses = looks.has_invalidated = 0


@helper
def note_invalidation(state: Row) -> None:
    _looks_at(address_of(state)).has_invalidated = True


@helper
def note_pinned_load(
    wave: Wave, table: Immediate, state: Row, size: u32, is_coherent: Immediate
) -> None:
    _begin(wave, table, i64(size), True)
    if wave.pinned_lanes:
        _end_read(wave, table, _looks_at(address_of(state)), i64(size), is_coherent != 0)
        _unlock(table)


@helper
def enter_shadow(wave: Wave, table: Immediate, state: Row, size: u32, reads: Immediate) -> None:
    """Send a write to the shadow first. A copy made afterwards could hold the host's reply."""
    looks = _looks_at(address_of(state))
    _begin(wave, table, i64(size), reads != 0)
    looks.lanes, looks.layout = wave.lanes, wave.layout
    wave.lanes, wave.layout = wave.pinned_lanes, PointerLayout.LISTED
    _aim(wave, table, True)


@helper
def leave_shadow(wave: Wave, table: Immediate, state: Row) -> None:
    looks = _looks_at(address_of(state))
    wave.lanes, wave.layout = looks.lanes, looks.layout
    _aim(wave, table, False)


@helper
def note_pinned_write(
    wave: Wave, table: Immediate, state: Row, size: u32, returns: Immediate
) -> None:
    looks = _looks_at(address_of(state))
    if wave.pinned_lanes and returns:
        _end_read(wave, table, looks, i64(size), True)
    elif not _is_private(wave):
        _move_on(wave, looks)
    if wave.pinned_lanes:
        _unlock(table)


@helper
def yield_if_in_vain(wave: Wave) -> Flow:
    return stop(wave, Status.SLEEPING) if wave.polling & Polling.IN_VAIN else NEXT


def may_be_pinned(access: MemoryAccess) -> bool:
    return access.space not in ("lds", "scratch")


def is_coherent(instruction: Instruction) -> bool:
    """Say whether an access bypasses the caches. An atomic counts if it returns a value."""
    if instruction.access and instruction.access.kind == "atomic":
        return bool(instruction.destinations)
    return instruction.scope >= Scope.DEVICE


@dataclass
class PinnedAccesses(Observer):
    """Keeps the shadow of pinned memory, and tells the scheduler of waves that wait there.

    Only a launch that can reach such memory has this observer, and any two are equal. It follows
    all others but the timing model's, so its micro-ops lie next to an access's move.
    """

    space: InitVar[WaveSpace]

    def __post_init__(self, space: WaveSpace) -> None:
        self.table, self._state = PinnedTable(), space.reserve(_LOOKS.itemsize)

    def enter(self, out: Emitter) -> None:
        out.emit("start_looks", self._state)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        if instruction.invalidates:
            out.emit("note_invalidation", self._state)
        accesses = [*filter(may_be_pinned, out.accesses)]
        for access in accesses:
            self._follow(out, access, is_coherent(instruction))
        if any(access.kind is not Access.WRITE for access in accesses):
            out.emit("yield_if_in_vain")

    def _follow(self, out: Emitter, access: MemoryAccess, coherent: bool) -> None:
        shared, size = (self.table.address, self._state), out.size_of(access)
        if access.kind is Access.READ:
            with out.after(access.move):
                out.emit("note_pinned_load", *shared, size, coherent)
            return
        is_atomic = access.kind is Access.ATOMIC
        with out.before(access.move):
            out.emit("enter_shadow", *shared, size, is_atomic)
            out.emit(access.move.handler, *access.move.words)
            out.emit("leave_shadow", *shared)
        with out.after(access.move):
            out.emit("note_pinned_write", *shared, size, is_atomic and coherent)
