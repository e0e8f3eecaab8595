"""What compiled code knows of a launch, of each host thread in it, and of a workgroup."""

from enum import IntEnum
from typing import Any

import numba
import numpy as np

from gcnsim.engine.raw_memory import CACHE_LINE
from gcnsim.semantics.primitives import compiled, struct_at
from gcnsim.semantics.state import CONTEXT, Wave

UNUSED = -1  # for an SGPR that the kernel does not ask for

# What all workers share.
LAUNCH = np.dtype(
    [
        ("next_group", "i8"),
        ("apart", "u1", 2 * CACHE_LINE),  # from that, which every thread keeps writing
        ("pause", "i8"),  # asks every worker to return to Python
        ("slept", "i8"),  # instructions since any wave did more than sleep and wait
        ("group_count", "i8"),
        ("groups", "i8", 3),
        ("block", "i8", 3),
        ("size", "i8", 3),  # work-items; the last workgroup of a dimension may be smaller
        ("entry", "i8"),  # the first record
        ("initial", "i8"),  # address of the registers that every wave starts with
        ("register_bytes", "i8"),  # how much of them the code can change
        ("wave_bytes", "i8"),
        ("waves_per_group", "i8"),
        ("id_dimensions", "i8"),
        ("group_id_sgprs", "i8", 3),
        ("group_info_sgpr", "i8"),
        ("frame_offset_sgpr", "i8"),
        ("scratch", "i8"),  # host address
        ("scratch_address", "i8"),
        ("frame_stride", "i8"),  # device bytes a lane from one wave's frame to the next
        ("turn", "i8"),  # instructions
        ("backwards", "i8"),  # whether the last workgroup, and the last wave of each, go first
        ("group_budget", "i8"),
    ]
)
WORKER = np.dtype(
    [
        ("context", CONTEXT),
        ("places", "i8"),  # address of the GROUP addresses: first the resident ones, oldest first
        ("first_place", "i8"),  # this worker's first workgroup place on the device
        ("arena", "i8"),
        ("group_bytes", "i8"),
        ("snapshot", "i8"),
        ("capacity", "i8"),
        ("window", "i8"),  # how many workgroups it wants resident
        ("resident", "i8"),
        ("next_group", "i8"),  # from this up to `claimed`, workgroups are its own to start
        ("claimed", "i8"),
        ("extra_claim", "i8"),
        ("cursor", "i8"),
        ("credit", "i8"),  # instructions owed to the oldest workgroup
        ("instructions", "i8"),
        ("limit", "i8"),  # never run past this many
        ("stall_timeout", "i8"),  # how long without a finished workgroup before it suspects a wait
        ("last_change", "i8"),  # when a workgroup last finished, or the window grew
        ("progressed", "i8"),  # whether any wave did more than spin
        ("culprit", "i8"),  # a wave that faulted, or a GROUP that used up its budget
    ]
)
# Followed by the workgroup's LDS, then its waves.
GROUP = np.dtype(
    {
        "names": ["waves", "wave_count", "instructions", "activity"],
        "formats": ["i8"] * 4,
        "itemsize": 64,
    }
)
GROUP_BYTES = GROUP.itemsize

launch_at, worker_at, group_at = (
    struct_at(numba.from_dtype(struct)) for struct in (LAUNCH, WORKER, GROUP)
)


class Activity(IntEnum):
    SPINNING = 0
    SLEEPING = 1
    WORKING = 2
    DONE = 3


@compiled
def group_of(wave: Wave) -> Any:
    return group_at(wave.lds - GROUP_BYTES)
