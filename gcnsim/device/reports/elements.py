"""Names the array element or the variable that lies at a device address."""

import numpy as np

from gcnsim.codeobject.names import short_name
from gcnsim.device.loader import Images, variables
from gcnsim.device.memory.buffers import Memory


def element_at(address: int, memory: Memory, images: Images) -> str:
    """Name an address, as in "element [3, 1] of argument 0 (c)"."""
    if image := images.holding(address):
        for symbol in variables(image.code):
            if 0 <= (offset := address - image.base - symbol.address) < symbol.size:
                return f"offset {offset} of the variable {short_name(symbol.name)}"
    buffer = memory.nearest(address)
    if buffer is None or not buffer.address <= address < buffer.end:
        return f"{address:#x}"
    array, offset = buffer.array, address - buffer.address
    if buffer in (*memory.user_buffers, *memory.pinned) and array.ndim and array.flags.c_contiguous:
        index = [*map(int, np.unravel_index(offset // array.itemsize, array.shape))]
        return f"element {index} of {buffer.name}"
    return f"offset {offset} of {buffer.name}"
