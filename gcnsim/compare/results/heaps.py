"""Find how two launches differ in what they leave in the heap of device malloc.

Only ROCm's allocator knows which parts of a slab are in use, so a slab is compared as a whole.
"""

import numpy as np

from gcnsim.compare.counterparts import Counterparts, Pairs
from gcnsim.compare.results.final_state import Difference, in_memory
from gcnsim.device.memory.buffers import Buffer
from gcnsim.device.running import RunningDispatch


def in_heap(
    first: RunningDispatch, second: RunningDispatch, counterparts: Counterparts
) -> Difference | None:
    return next(in_memory(_blocks(first, second), counterparts), None)


def has_results_in_heap(
    first: RunningDispatch, second: RunningDispatch, counterparts: Counterparts
) -> bool:
    """Say whether an argument, an array or a variable of the original points into the heap."""
    if not (blocks := first.device.heap.blocks()):
        return False
    variables = (ours for ours, _ in counterparts.variables(first.memory, second.memory))
    for buffer in (first.kernarg, *first.memory.user_buffers, *variables):
        words = buffer.bytes[: buffer.bytes.size // 8 * 8].view(np.uint64)
        if ((words >= blocks[0].address) & (words <= blocks[-1].end)).any():
            return True
    return False


def _blocks(first: RunningDispatch, second: RunningDispatch) -> Pairs:
    for block in first.device.heap.blocks():
        if (theirs := second.memory.view(block.address, block.array.size)) is not None:
            yield block, Buffer(block.name, block.address, theirs)
