"""The structures in which compiled code sees a launch, each of its host threads and a workgroup."""

from enum import IntEnum
from typing import Any

import numba
import numpy as np

from gcnsim.engine.raw_memory import CACHE_LINE
from gcnsim.semantics.primitives import compiled, struct_at
from gcnsim.semantics.state import CONTEXT, Wave

UNUSED = -1  # for an SGPR that the kernel does not ask for

# The state that all workers share.
LAUNCH = np.dtype(
    [
        ("next_group", "i8"),  # the first workgroup that no worker has claimed
        ("apart", "u1", 2 * CACHE_LINE),  # padding, since every thread keeps writing `next_group`
        ("pause", "i8"),  # asks every worker to return to Python
        ("slept", "i8"),  # instructions since any wave did more than sleep and wait
        ("group_count", "i8"),  # workgroups in the grid
        ("groups", "i8", 3),  # workgroups along x, y and z
        ("block", "i8", 3),  # work-items of a workgroup along each
        ("size", "i8", 3),  # work-items; the last workgroup of a dimension may be smaller
        ("entry", "i8"),  # address of the record with which a wave starts
        ("initial", "i8"),  # address of the registers that every wave starts with
        ("register_bytes", "i8"),  # how many bytes of those the code can change
        ("wave_bytes", "i8"),  # size of a wave's block, with the observers' state
        ("waves_per_group", "i8"),  # in a full workgroup
        ("id_dimensions", "i8"),  # how many of the work-item ids x, y and z the kernel asks for
        ("group_id_sgprs", "i8", 3),  # the SGPR that receives each workgroup id, or UNUSED
        ("group_info_sgpr", "i8"),  # likewise for the workgroup's wave count and first-wave flag
        ("frame_offset_sgpr", "i8"),  # likewise for the wave's offset in scratch
        ("scratch", "i8"),  # host address of all resident waves' scratch
        ("scratch_address", "i8"),  # its device address
        ("frame_stride", "i8"),  # device bytes a lane from one wave's frame to the next
        ("turn", "i8"),  # instructions that a wave runs before the next one does
        ("backwards", "i8"),  # whether the last workgroup, and the last wave of each, go first
        ("group_budget", "i8"),  # instructions after which a workgroup counts as hung
    ]
)
# A worker is one host thread's share of a launch.
WORKER = np.dtype(
    [
        ("context", CONTEXT),  # what its waves point to
        ("places", "i8"),  # address of the GROUP addresses: first the resident ones, oldest first
        ("first_place", "i8"),  # this worker's first workgroup place on the device
        ("arena", "i8"),  # address of the memory for its workgroups
        ("group_bytes", "i8"),  # size of each there: a GROUP, its LDS and its waves
        ("snapshot", "i8"),  # address of room for a wave's registers, to see if it spins
        ("capacity", "i8"),  # how many workgroups the arena holds
        ("window", "i8"),  # how many workgroups it wants resident
        ("resident", "i8"),  # how many are resident
        ("next_group", "i8"),  # from this up to `claimed`, workgroups are its own to start
        ("claimed", "i8"),  # one past the last workgroup that it has claimed
        ("extra_claim", "i8"),  # how many more than one to claim next time
        ("cursor", "i8"),  # the position in `places` whose turn is next
        ("credit", "i8"),  # instructions owed to the oldest workgroup
        ("instructions", "i8"),  # how many it has run
        ("limit", "i8"),  # the count of instructions that it must not run past
        (
            "stall_timeout",
            "i8",
        ),  # instructions without a finished workgroup before the window grows
        ("last_change", "i8"),  # when a workgroup last finished, or the window grew
        ("progressed", "i8"),  # whether any wave did more than spin
        ("culprit", "i8"),  # a wave that faulted, or a GROUP that used up its budget
    ]
)
# A resident workgroup. Its LDS follows, and then its waves.
GROUP = np.dtype(
    [
        ("waves", "i8"),  # address of the first
        ("wave_count", "i8"),  # fewer than `waves_per_group` at the edge of the grid
        ("instructions", "i8"),  # that it has run, apart from turns in which it only waited
        ("activity", "i8"),  # an Activity
        ("padding", "u1", CACHE_LINE - 32),  # so that LDS starts on a cache line
    ]
)
GROUP_BYTES = GROUP.itemsize

launch_at, worker_at, group_at = (
    struct_at(numba.from_dtype(struct)) for struct in (LAUNCH, WORKER, GROUP)
)


class Activity(IntEnum):
    """What a workgroup did in its last turn. The busiest of its waves decides."""

    SPINNING = 0
    SLEEPING = 1
    WORKING = 2
    DONE = 3


@compiled
def group_of(wave: Wave) -> Any:
    return group_at(wave.lds - GROUP_BYTES)
