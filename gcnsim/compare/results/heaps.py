"""Find how two launches differ in what they leave in the heap of device malloc.

Only ROCm's allocator knows which parts of a slab are in use, so a slab is compared as a whole.
"""

import numpy as np

from gcnsim.compare.counterparts import Counterparts, Pairs
from gcnsim.compare.results.final_state import Difference, in_memory
from gcnsim.device.hostcall.heap import Heap
from gcnsim.device.memory.buffers import Buffer
from gcnsim.device.running import RunningDispatch


def in_heap(
    first: RunningDispatch, second: RunningDispatch, counterparts: Counterparts
) -> Difference | None:
    return next(in_memory(_blocks(first, second), counterparts), None)


def has_results_in_heap(running: RunningDispatch) -> bool:
    """Say whether an argument, an array or a module's data points into the heap."""
    if not (blocks := running.device.heap.blocks()):
        return False
    memory, images = running.memory, running.device.images
    data = (each for each in memory.buffers if each.writable and images.holding(each.address))
    for buffer in (running.kernarg, *memory.user_buffers, *data):
        aligned = buffer.bytes[-buffer.address % 8 :]
        words = aligned[: aligned.size // 8 * 8].view(np.uint64)
        if ((words >= blocks[0].address) & (words <= blocks[-1].end)).any():
            return True
    return False


def has_changed_heap(running: RunningDispatch, before: Heap) -> bool:
    """Say whether a run has changed a heap from which its results can be read."""
    old, new = before.blocks(), running.device.heap.blocks()
    return has_results_in_heap(running) and (
        len(old) != len(new)
        or not all(np.array_equal(a.array, b.array) for a, b in zip(old, new, strict=True))
    )


def _blocks(first: RunningDispatch, second: RunningDispatch) -> Pairs:
    for block in first.device.heap.blocks():
        if (theirs := second.memory.view(block.address, block.array.size)) is not None:
            yield block, Buffer(block.name, block.address, theirs)
