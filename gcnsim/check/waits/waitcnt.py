"""The `waitcnt` check: a load's destination is read or overwritten before the load must be done.

After a report the wave goes on as if the missing wait were there, so one mistake is one finding.
"""

import struct
from functools import reduce
from operator import or_
from typing import Any

from gcnsim.check.log import SITE_BITS, report
from gcnsim.check.waits.counters import (
    MASK_WORDS,
    NONE,
    first_common,
    has_slot,
    is_outstanding,
    loads_at,
    may_conflict,
    nth_load,
    use_at,
    wait,
    waits_needed,
)
from gcnsim.engine.emitter import WaveConfig
from gcnsim.isa import Instruction, Register
from gcnsim.rules import waits
from gcnsim.rules.explanations import Explanation, Site
from gcnsim.rules.waits import BOTH_HALVES, LDS_SLOT, EarlyUse, Queue
from gcnsim.semantics.bits import has_lane, lane_bit
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, compiled, trailing_zeros
from gcnsim.semantics.state import ALL_LANES, LANES, Access, Wave, context_at
from gcnsim.semantics.types import Immediate, Row, i64, u32, u64

WAITCNT = 1 << SITE_BITS  # marks this check's reports, as it shares its reporters with `hazard`
lands_before = compiled(waits.lands_before)


def packed_use(
    instruction: Instruction, config: WaveConfig, displaced: frozenset[Register]
) -> bytes:
    """Pack an instruction's USE, without the `displaced` registers, whose numbers M0 changes."""
    queue, halves, reads, writes = waits.use_of(instruction, config, displaced)
    touched = _folded(reads | writes)
    writes |= waits.loads_into_lds(instruction) << LDS_SLOT
    masks = b"".join(each.to_bytes(8 * MASK_WORDS, "little") for each in (reads, writes))
    return struct.pack("<6Q", *touched, *_folded(writes), queue, halves) + masks


def _folded(mask: int) -> tuple[int, int]:
    *vectors, s0, s64 = struct.unpack(f"<{MASK_WORDS}Q", mask.to_bytes(8 * MASK_WORDS, "little"))
    return reduce(or_, vectors), s0 | s64


def explain_waitcnt(user: Instruction, load: Site, detail: int, config: WaveConfig) -> Explanation:
    conflict = EarlyUse(*struct.unpack("<4H", detail.to_bytes(8, "little")))
    return waits.explain_waitcnt(user, load, conflict, config)


@compiled
def _report(
    wave: Wave, loads: Any, load: Any, reporter: int, slot: int, is_write: bool, lanes: int
) -> None:
    vm, lgkm = waits_needed(loads, load)
    detail = slot | i64(is_write) << 16 | vm << 32 | lgkm << 48
    report(wave, reporter, WAITCNT | load.site, lanes, detail)
    wait(loads, vm, lgkm)


@compiled
def _report_latest_conflict(wave: Wave, loads: Any, use: Any, reporter: int, lanes: int) -> bool:
    """Report the latest load that conflicts with `use`, whose wait covers earlier loads too."""
    for n in range(loads.count - 1, -1, -1):
        load = nth_load(loads, n)
        loaded = use_at(load.use)
        if not may_conflict(loaded, use) or not is_outstanding(loads, load):
            continue
        is_scalar = loaded.queue == Queue.SCALAR
        common = load.lanes & lanes
        slot, is_write = first_common(loaded.writes, use.reads) if common else NONE, False
        # A vector instruction writes its SGPRs even when no lane is active.
        races = (common != 0 or is_scalar) and loaded.halves & use.halves != 0
        vm, lgkm = waits_needed(loads, load)
        if slot == NONE and races and not lands_before(vm, lgkm, use.queue):
            slot, is_write = first_common(loaded.writes, use.writes), True
        if slot != NONE:
            _report(wave, loads, load, reporter, slot, is_write, u64(0) if is_scalar else common)
            return True
    return False


@compiled
def check_use(wave: Wave, loads: Any, use: Any, reporter: int, lanes: int) -> None:
    """Report each outstanding load that conflicts with `use`."""
    while may_conflict(loads, use) and _report_latest_conflict(wave, loads, use, reporter, lanes):
        pass


@helper
def check_displaced_use(
    wave: Wave,
    state: Row,
    reporter: Immediate,
    lanes: u64,
    slot: Immediate,
    displacement: u32,
    count: Immediate,
    end: Immediate,
    is_write: Immediate,
) -> None:
    """Check an operand that M0 displaces. `end` is the slot after its register file's last."""
    loads = loads_at(address_of(state))
    use = loads.indexed
    use.queue, use.halves = Queue.NONE, BOTH_HALVES
    use.touched_vgprs = use.touched_sgprs = ALL_LANES
    for word in range(MASK_WORDS):
        use.reads[word] = use.writes[word] = 0
    mask = use.writes if is_write else use.reads
    for each in range(slot + displacement, min(slot + displacement + count, end)):
        mask[each >> 6] |= lane_bit(each & 63)
    check_use(wave, loads, use, reporter, lanes)


@helper
def note_lds_destination(wave: Wave, state: Row, stride: Immediate) -> None:
    loads = loads_at(address_of(state))
    load = nth_load(loads, loads.count - 1)
    lane = i64(trailing_zeros(wave.lanes)) % LANES  # only an active one has an address
    load.lds_address, load.lds_stride = wave.addresses[lane] - lane * stride, stride


@helper
def recount_if_in_lds(wave: Wave, state: Row, is_load: Immediate) -> None:
    """Count a flat access as one after all, if it was taken for a global one and reaches LDS."""
    loads, size, reaches = loads_at(address_of(state)), context_at(wave.context).lds_size, False
    for lane in range(LANES):
        reaches |= has_lane(wave.lanes, lane) and 0 <= wave.pointers[lane] - wave.lds < size
    loads.vm_issued -= reaches
    if reaches and is_load:
        load = nth_load(loads, loads.count - 1)
        load.vm_ticket, load.lgkm_ticket = loads.vm_issued, loads.lgkm_issued


@compiled
def _lanes_in_reach(wave: Wave, load: Any, size: int) -> int:
    """Return the lanes of the current access that touch what `load` writes to LDS."""
    lanes = u64(0)
    for lane in range(LANES):
        offset = wave.pointers[lane] - wave.lds - load.lds_address
        last = min((offset + size - 1) // load.lds_stride, LANES - 1)
        for writer in range(max(offset, 0) // load.lds_stride, last + 1):
            if has_lane(load.lanes, writer):
                lanes |= lane_bit(lane)
    return lanes & wave.lanes


@helper
def check_lds_use(
    wave: Wave, state: Row, reporter: Immediate, size: Immediate, access: Immediate
) -> None:
    """Report an access to LDS that touches what one of the wave's loads may still be writing."""
    loads = loads_at(address_of(state))
    if not has_lane(loads.written_sgprs, LDS_SLOT % 64):
        return
    for n in range(loads.count - 1, -1, -1):
        load = nth_load(loads, n)
        if has_slot(use_at(load.use).writes, LDS_SLOT) and is_outstanding(loads, load):
            lanes = _lanes_in_reach(wave, load, size)
            if lanes:
                _report(wave, loads, load, reporter, LDS_SLOT, access == Access.WRITE, lanes)
                return
