"""Keeps a wave's outstanding loads, and works out what the wait counters prove about them."""

from typing import Any

import numba

from gcnsim.engine.raw_memory import struct_of
from gcnsim.rules.waits import LGKM_LIMIT, VM_LIMIT, Queue
from gcnsim.semantics.primitives import address_of, compiled, copy_bytes, struct_at, trailing_zeros
from gcnsim.semantics.types import i64, u64

MASK_WORDS = 10  # of a mask of slots
NONE = -1

# A USE says what an instruction reads and writes. Its first four fields are masks of slots folded
# into one word, with which one test clears nearly every instruction.
USE = struct_of(
    ("touched_vgprs", "u8"),  # read or written
    ("touched_sgprs", "u8"),
    ("written_vgprs", "u8"),
    ("written_sgprs", "u8"),  # and LDS
    "queue",  # a Queue
    "halves",  # which halves of its destination it writes
    ("reads", "u8", MASK_WORDS),  # the exact masks of slots
    ("writes", "u8", MASK_WORDS),
)
_FINISHED, _UNORDERED = -1 << 60, 1 << 60
_LOAD = struct_of(
    "use",  # the address of its USE
    "site",  # the number of its instruction
    ("lanes", "u8"),  # those that it loads
    "lds_address",  # of lane 0, if it loads into LDS
    "lds_stride",  # the bytes from there to lane 1's
    "vm_ticket",  # `vm_issued` as it issued, or _FINISHED
    "lgkm_ticket",  # `lgkm_issued` as it issued, or _FINISHED or _UNORDERED
)
_HEADER = struct_of(
    "count",  # of the loads that follow
    ("written_vgprs", "u8"),  # as in a USE, by any of the loads
    ("written_sgprs", "u8"),
    "vm_limit",  # the processor's highest vmcnt
    "vm_issued",  # how many accesses have issued that finish in order on vmcnt
    "lgkm_issued",  # the same for lgkmcnt
    ("indexed", USE),  # room to work out the USE of an operand that M0 displaces
)
_CAPACITY = VM_LIMIT + LGKM_LIMIT + 1
_HEADER_BYTES, _LOAD_BYTES = _HEADER.itemsize, _LOAD.itemsize
LOADS_BYTES = _HEADER_BYTES + _CAPACITY * _LOAD_BYTES  # the header, then the loads, oldest first

use_at, loads_at, _load_at = (struct_at(numba.from_dtype(each)) for each in (USE, _HEADER, _LOAD))


@compiled
def nth_load(loads: Any, n: int) -> Any:
    return _load_at(address_of(loads) + _HEADER_BYTES + n * _LOAD_BYTES)


@compiled
def may_conflict(writer: Any, use: Any) -> bool:
    """Test folded masks for a conflict. `writer` is one load's USE, or the header of all loads."""
    return writer.written_vgprs & use.touched_vgprs | writer.written_sgprs & use.touched_sgprs != 0


@compiled
def is_load(use: Any) -> bool:
    return use.written_vgprs | use.written_sgprs != 0


@compiled
def first_common(first: Any, second: Any) -> int:
    for word in range(MASK_WORDS):
        if first[word] & second[word]:
            return 64 * word + i64(trailing_zeros(first[word] & second[word]))
    return NONE


@compiled
def has_slot(mask: Any, slot: int) -> bool:
    return mask[slot >> 6] >> u64(slot & 63) & u64(1) != 0


@compiled
def forget_loads(loads: Any) -> None:
    loads.count = loads.written_vgprs = loads.written_sgprs = 0


@compiled
def _keep(loads: Any, load: Any) -> None:
    """Count the load that lies just past the last one."""
    loads.count += 1
    loads.written_vgprs |= use_at(load.use).written_vgprs
    loads.written_sgprs |= use_at(load.use).written_sgprs


@compiled
def waits_needed(loads: Any, load: Any) -> tuple[int, int]:
    """Return the highest vmcnt and lgkmcnt that prove a load finished. A limit means no wait."""
    vm = loads.vm_issued - load.vm_ticket
    vm = vm if vm < loads.vm_limit else VM_LIMIT
    return vm, min(max(loads.lgkm_issued - load.lgkm_ticket, 0), LGKM_LIMIT)


@compiled
def is_outstanding(loads: Any, load: Any) -> bool:
    vm, lgkm = waits_needed(loads, load)
    return vm < VM_LIMIT or lgkm < LGKM_LIMIT


@compiled
def wait(loads: Any, vmcnt: int, lgkmcnt: int) -> None:
    """Drop the loads that a wait for these counts proves finished."""
    count = loads.count
    forget_loads(loads)
    for n in range(count):
        load = nth_load(loads, n)
        vm, lgkm = waits_needed(loads, load)
        if vmcnt <= vm:
            load.vm_ticket = _FINISHED
        if lgkmcnt <= lgkm:
            load.lgkm_ticket = _FINISHED
        if vmcnt > vm or lgkmcnt > lgkm:
            if loads.count < n:
                copy_bytes(address_of(nth_load(loads, loads.count)), address_of(load), _LOAD_BYTES)
            _keep(loads, load)


@compiled
def count_access(loads: Any, use: Any, site: int, lanes: int) -> None:
    queue = use.queue
    loads.vm_issued += queue == Queue.MEMORY
    loads.lgkm_issued += queue == Queue.LDS
    if not is_load(use):
        return
    if loads.count == _CAPACITY:
        wait(loads, VM_LIMIT, LGKM_LIMIT)
        # Unordered loads can still fill the list, though no chip holds so many. One gives way.
        loads.count = min(loads.count, _CAPACITY - 1)
    load = nth_load(loads, loads.count)
    load.use, load.site, load.lanes = address_of(use), site, lanes
    load.vm_ticket = load.lgkm_ticket = _FINISHED
    if queue == Queue.MEMORY or queue == Queue.FLAT:
        load.vm_ticket = loads.vm_issued
    if queue != Queue.MEMORY:
        load.lgkm_ticket = _UNORDERED if queue == Queue.SCALAR else loads.lgkm_issued
    _keep(loads, load)
