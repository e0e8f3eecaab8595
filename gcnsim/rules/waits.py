"""The `waitcnt` rules: what a load leaves outstanding, and which wait proves it finished.

Nothing is assumed to finish until it must have. A load has finished on a counter after a wait for
zero, or after a wait for n if at least n later accesses cannot overtake it: were it outstanding,
they would be too, and the counter would be above n.
"""

from collections.abc import Collection, Iterable
from enum import IntEnum
from typing import NamedTuple

from gcnsim.isa import Instruction, Register, Trait, Unit
from gcnsim.isa.processors import MOST_LGKMCNT, MOST_VMCNT
from gcnsim.rules.explanations import Explanation, Mention, Site
from gcnsim.rules.registers import WaveRegisters

# An access stalls while its counter is full, so a wait for these is no wait. A processor with a
# narrower vmcnt has a lower limit of its own, and a count that reaches that becomes VM_LIMIT.
VM_LIMIT, LGKM_LIMIT = MOST_VMCNT, MOST_LGKMCNT

# Whatever a load can write has a slot, and a set of slots is a mask.
FIRST_SLOTS = {"v": 0, "a": 256, "s": 512}
FIRST_SGPR_SLOT, LDS_SLOT = FIRST_SLOTS["s"], 639
LOW_HALF, HIGH_HALF, BOTH_HALVES = 1, 2, 3


class Queue(IntEnum):
    """The counter on which an access counts, and the order in which such accesses finish."""

    NONE = 0
    MEMORY = 1  # in order, on vmcnt
    LDS = 2  # in order, on lgkmcnt
    FLAT = 3  # on both, but it may leave at once the one that its addresses do not need
    SCALAR = 4  # in any order, on lgkmcnt


_QUEUES = {
    Unit.VMEM: Queue.MEMORY,
    Unit.LDS: Queue.LDS,
    Unit.FLAT: Queue.FLAT,
    Unit.SMEM: Queue.SCALAR,
}


Counts = tuple[int, int]  # the highest vmcnt and lgkmcnt that prove a load finished
NO_WAIT = VM_LIMIT, LGKM_LIMIT
FIRST_COUNTS = {  # just after a load
    Queue.MEMORY: (0, LGKM_LIMIT),
    Queue.FLAT: (0, 0),
    Queue.LDS: (VM_LIMIT, 0),
    Queue.SCALAR: (VM_LIMIT, 0),
}


def after_wait(counts: Counts, waited: Counts) -> Counts:
    vm, lgkm = counts
    return VM_LIMIT if waited[0] <= vm else vm, LGKM_LIMIT if waited[1] <= lgkm else lgkm


def after_access(counts: Counts, load: Queue, access: Queue, vm_limit: int) -> Counts:
    """Raise a load's counts for a later access, if that cannot overtake it."""
    vm, lgkm = counts
    if access is Queue.MEMORY:
        return vm + 1 if vm + 1 < vm_limit else VM_LIMIT, lgkm
    if access is Queue.LDS and load is not Queue.SCALAR:
        return vm, min(lgkm + 1, LGKM_LIMIT)
    return counts


class SlotUse(NamedTuple):
    """The slots that an instruction reads and writes."""

    queue: Queue
    halves: int  # which halves of its destination it writes
    reads: int
    writes: int


def queue_of(instruction: Instruction) -> Queue:
    """Where flat is the only way to global memory, compilers count on its being in order there."""
    if Trait.MOSTLY_GLOBAL in instruction.traits:
        return Queue.MEMORY
    return _QUEUES.get(instruction.unit, Queue.NONE)


def counts_of(waitcnt: Instruction) -> tuple[int, int]:
    """Return the vmcnt and lgkmcnt of an s_waitcnt."""
    counters = waitcnt.form.dialect.wait_counters
    vm, lgkm = counters.counts(waitcnt.simm16)
    return vm if vm < counters.limits[0] else VM_LIMIT, lgkm


def lands_before(vm: int, lgkm: int, queue: int) -> bool:
    """Say whether a load that needs these waits must finish before one that joins `queue` now."""
    if queue == Queue.MEMORY:
        return lgkm == LGKM_LIMIT
    return queue == Queue.LDS and vm == VM_LIMIT


def slot_of(register: Register, grant: WaveRegisters) -> int | None:
    """Return a register's slot, or None if no load can write it."""
    file, index = register.file, register.index
    if file in FIRST_SLOTS:
        return FIRST_SLOTS[file] + index if grant.grants(register) else None
    is_special = file in grant.processor.registers.below_top
    return FIRST_SGPR_SLOT + grant.number_of(file) + index if is_special else None


def loads_into_lds(instruction: Instruction) -> bool:
    access = instruction.access
    return bool(access and access.kind == "load" and instruction.moves_through_lds)


def use_of(
    instruction: Instruction, grant: WaveRegisters, displaced: Collection[Register] = ()
) -> SlotUse:
    """Find an instruction's slots, without the `displaced` registers, whose numbers M0 changes."""

    def mask(registers: Iterable[Register]) -> int:
        slots = {slot_of(register, grant) for register in registers if register not in displaced}
        return sum(1 << slot for slot in slots if slot is not None)

    access, queue = instruction.access, queue_of(instruction)
    reads, writes, halves = mask(instruction.reads), mask(instruction.writes), BOTH_HALVES
    if writes and access and access.half is not None:
        # Such a load spares the other half by not writing it, so it reads only its address.
        sources = (each.dwords() for each in instruction.sources if isinstance(each, Register))
        reads &= ~writes | mask(dword for dwords in sources for dword in dwords)
        if (queue is Queue.LDS or not grant.sram_ecc) and access.components < 2:
            halves = HIGH_HALF if access.half else LOW_HALF
    return SlotUse(queue, halves, reads, writes)


class EarlyUse(NamedTuple):
    """A use of an outstanding load's slot, and the highest counts that prove the load finished."""

    slot: int
    is_write: bool
    vm: int  # a limit means no wait
    lgkm: int


def explain_waitcnt(
    user: Instruction, load: Site, conflict: EarlyUse, grant: WaveRegisters
) -> Explanation:
    slot, is_write, vm, lgkm = conflict
    what, loader = name_of_slot(slot, user, grant), load.instruction.mnemonic
    if is_write:
        summary = f"{user.mnemonic} writes {what}, which an earlier {loader} may yet overwrite"
    else:
        summary = f"{user.mnemonic} reads {what} while {loader} may still be loading it"
    counts = [f"vmcnt({vm})"] * (vm < VM_LIMIT) + [f"lgkmcnt({lgkm})"] * (lgkm < LGKM_LIMIT)
    fix = f"wait for the load first: s_waitcnt {' '.join(counts)}"
    return Explanation("waitcnt", summary, [Mention("loaded", load)], fix)


def name_of_slot(slot: int, user: Instruction, grant: WaveRegisters) -> str:
    if slot == LDS_SLOT:
        return "LDS"
    if slot < FIRST_SGPR_SLOT:
        return f"v{slot}" if slot < FIRST_SLOTS["a"] else f"a{slot - FIRST_SLOTS['a']}"
    named = (each for each in sorted(user.reads | user.writes) if slot_of(each, grant) == slot)
    return str(next(named, Register("s", slot - FIRST_SGPR_SLOT)))
