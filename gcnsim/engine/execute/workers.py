"""The structures in which compiled code sees a launch, each of its host threads and a workgroup."""

from enum import IntEnum
from typing import Any

import numba

from gcnsim.engine.raw_memory import CACHE_LINE, struct_of
from gcnsim.semantics.primitives import compiled, struct_at
from gcnsim.semantics.state import CONTEXT, Wave

UNUSED = -1  # for an SGPR that the kernel does not ask for
JUST_POLLED = 2  # a launch's `polled` in the slice in which a wave waits. Each new slice halves it

# The state that all workers share.
LAUNCH = struct_of(
    "next_group",  # the first workgroup that no worker has claimed
    ("apart", "u1", 2 * CACHE_LINE),  # padding, since every thread keeps writing `next_group`
    "pause",  # asks every worker to return to Python
    "slept",  # instructions since any wave did more than sleep and wait
    "polled",  # whether a wave has waited on pinned memory, in this slice or the one before
    "is_impatient",  # whether they have waited for so long that more workgroups should start
    "group_count",  # workgroups in the grid
    ("groups", "i8", 3),  # workgroups along x, y and z
    ("block", "i8", 3),  # work-items of a workgroup along each
    ("size", "i8", 3),  # work-items; the last workgroup of a dimension may be smaller
    "entry",  # address of the record with which a wave starts
    "initial",  # address of the registers that every wave starts with
    "register_bytes",  # how many bytes of those the code can change
    "wave_bytes",  # size of a wave's block, with the observers' state
    "waves_per_group",  # in a full workgroup
    "id_dimensions",  # how many of the work-item ids x, y and z the kernel asks for
    "packs_ids",  # whether they share v0
    ("group_id_sgprs", "i8", 3),  # the SGPR that receives each workgroup id, or UNUSED
    "group_info_sgpr",  # likewise for the workgroup's wave count and first-wave flag
    "frame_offset_sgpr",  # likewise for the wave's offset in scratch
    "frame_address_sgpr",  # likewise for the pair that receives its address there
    "scratch",  # host address of all resident waves' scratch
    "scratch_address",  # its device address
    "frame_stride",  # device bytes a lane from one wave's frame to the next
    "turn",  # instructions that a wave runs before the next one does
    "backwards",  # whether the last workgroup, and the last wave of each, go first
    "group_budget",  # instructions after which a workgroup counts as hung
)
# A worker is one host thread's share of a launch.
WORKER = struct_of(
    ("context", CONTEXT),  # what its waves point to
    "places",  # address of the GROUP addresses: first the resident ones, oldest first
    "first_place",  # this worker's first workgroup place on the device
    "arena",  # address of the memory for its workgroups
    "group_bytes",  # size of each there: a GROUP, its LDS and its waves
    "snapshot",  # address of room for a wave's registers, to see if it spins
    "capacity",  # how many workgroups the arena holds
    "window",  # how many workgroups it wants resident
    "resident",  # how many are resident
    "next_group",  # from this up to `claimed`, workgroups are its own to start
    "claimed",  # one past the last workgroup that it has claimed
    "extra_claim",  # how many more than one to claim next time
    "cursor",  # the position in `places` whose turn is next
    "credit",  # instructions owed to the oldest workgroup
    "instructions",  # how many it has run
    "earlier_cycles",  # that a program's earlier launches have put on the clock
    "waited",  # how many of those only passed the time until the host should answer
    "limit",  # the count of instructions that it must not run past
    "stall_timeout",  # instructions without a finished workgroup before the window grows
    "last_change",  # when a workgroup last finished, or the window grew
    "progressed",  # whether any wave did more than spin
    "worked",  # whether any did more than spin, sleep or wait
    "culprit",  # a wave that faulted, or a GROUP that used up its budget
)
# A resident workgroup. Its LDS follows, and then its waves.
GROUP = struct_of(
    "waves",  # address of the first
    "wave_count",  # fewer than `waves_per_group` at the edge of the grid
    "instructions",  # that it has run, apart from turns in which it only waited
    "activity",  # an Activity
    ("padding", "u1", CACHE_LINE - 32),  # so that LDS starts on a cache line
)
GROUP_BYTES = GROUP.itemsize

launch_at, worker_at, group_at = (
    struct_at(numba.from_dtype(struct)) for struct in (LAUNCH, WORKER, GROUP)
)


class Activity(IntEnum):
    """What a workgroup did in its last turn. The busiest of its waves decides."""

    SPINNING = 0
    SLEEPING = 1
    WAITING = 2  # on pinned memory
    WORKING = 3
    DONE = 4


@compiled
def group_of(wave: Wave) -> Any:
    return group_at(wave.lds - GROUP_BYTES)
