"""What the HSA runtime gives a kernel: hidden arguments, the packet, the queue and user SGPRs."""

import math
import struct
from collections.abc import Callable

import numpy as np

from gcnsim.codeobject import Argument
from gcnsim.codeobject.descriptor import USER_SGPRS
from gcnsim.device.geometry import Geometry
from gcnsim.device.loader import LoadedKernel
from gcnsim.device.memory.buffers import Buffer, RuntimeAddresses
from gcnsim.engine.resources import Resources
from gcnsim.errors import LaunchError
from gcnsim.isa.processors import processor_named
from gcnsim.isa.processors.description import FlatScratch
from gcnsim.semantics.memory.addressing import ADD_THREAD_ID, SWIZZLE
from gcnsim.semantics.state import PRIVATE_APERTURE, SCRATCH_OFFSET, SHARED_APERTURE

_KERNARG = "the kernel arguments"
_PACKET = struct.Struct("<2H3H2x3I2I2Q16x")
# A kernel dispatch, with the barrier bit and system-scope acquire and release fences.
_PACKET_HEADER = 2 | 1 << 8 | 2 << 9 | 2 << 11
_QUEUE = struct.Struct("<64x2I184x")  # amd_queue_t, of which compiled code reads the apertures
# Components in order, 32-bit unsigned, interleaved by dword over 64 lanes.
_SCRATCH_FORMAT = 0xFAC | 4 << 12 | 4 << 15 | 1 << 19 | 3 << 21 | ADD_THREAD_ID
# ROCm's mg_info: the state of several grids' barrier, this grid's number, their count, work-items
# before it and in all, the state of its own barrier, and its workgroups.
_GRID_STATE = struct.Struct("<8x2I2Q8xI4x")
# Races are not followed through the runtime's buffers, and this one's atomics order the grid.
_GRID_STATE_ADDRESS = 48 << 30


def grid_state(geometry: Geometry) -> Buffer:
    """Return the memory through which a cooperative launch's workgroups meet."""
    data = _GRID_STATE.pack(0, 1, 0, math.prod(geometry.size), math.prod(geometry.groups) % 2**32)
    return Buffer("the grid's barrier", _GRID_STATE_ADDRESS, np.frombuffer(bytearray(data), "u1"))


class Abi:
    """The runtime's buffers and registers for a launch. Launches of one shape may share it."""

    def __init__(
        self,
        loaded: LoadedKernel,
        addresses: RuntimeAddresses,
        geometry: Geometry,
        resources: Resources,
        kernarg_size: int,
        scratch_skew: int = 0,
    ) -> None:
        kernel = loaded.info
        self._kernel, self._geometry, self._resources = kernel, geometry, resources
        self.addresses = addresses
        self.queue = addresses.constant(
            "the queue", _QUEUE.pack(SHARED_APERTURE >> 32, PRIVATE_APERTURE >> 32)
        )
        # Compilers widen a load past the last argument, by as much as a whole vector.
        self._padding = bytes(16 + -(kernarg_size + 16) % 64)
        self._kernarg_address = addresses.reserve(_KERNARG, kernarg_size + len(self._padding))
        packet = _PACKET.pack(
            _PACKET_HEADER,
            geometry.dimensions,
            *geometry.block,
            *geometry.size,
            resources.frame_size,
            resources.requested_lds,
            loaded.image.base + kernel.descriptor_address,
            self._kernarg_address,
        )
        self.packet = addresses.constant("the dispatch packet", packet)
        unskewed = addresses.reserve("scratch", resources.scratch_size)
        self.scratch_address, self.private_base = unskewed + scratch_skew, unskewed - SCRATCH_OFFSET
        self.user_sgprs = self._user_sgprs()
        values = self._hidden_values()
        hidden = [argument for argument in kernel.arguments or () if argument.hidden]
        self._fixed = [_filled(each, values[each.kind]) for each in hidden if each.kind in values]
        self._served = [each for each in hidden if each.kind not in values]

    def kernarg(self, explicit: bytearray, hidden_buffer: Callable[[str], int]) -> Buffer:
        """Build the kernarg segment. `hidden_buffer` gives the pointers that the host serves."""
        served = [_filled(argument, hidden_buffer(argument.kind)) for argument in self._served]
        segment = explicit + self._padding
        for place, data in self._fixed + served:
            segment[place] = data
        return Buffer(_KERNARG, self._kernarg_address, np.frombuffer(bytes(segment), np.uint8))

    def preloaded(self, kernarg: Buffer) -> dict[int, int]:
        """Return the arguments that hardware puts in SGPRs. Past their end it finds zeros."""
        offsets = self._kernel.descriptor.preloaded
        dwords = {sgpr: kernarg.array[offset : offset + 4] for sgpr, offset in offsets.items()}
        return {sgpr: int.from_bytes(dword.tobytes(), "little") for sgpr, dword in dwords.items()}

    def _user_sgprs(self) -> dict[int, int]:
        resources, scratch_address = self._resources, self.scratch_address
        records = min(resources.scratch_size, 0xFFFF_FFFF)
        scratch = _SCRATCH_FORMAT << 96 | records << 64 | SWIZZLE << 32 | scratch_address
        values = {
            "private_segment_buffer": scratch,
            "dispatch_ptr": self.packet.address,
            "queue_ptr": self.queue.address,
            "kernarg_segment_ptr": self._kernarg_address,
            "dispatch_id": 0,
            "flat_scratch_init": scratch_address,
            "private_segment_size": resources.frame_size,
        }
        for axis, count in zip("xyz", self._geometry.groups, strict=True):
            values[f"grid_workgroup_count_{axis}"] = count
        descriptor = self._kernel.descriptor
        if processor_named(descriptor.target.processor).family.flat_scratch is FlatScratch.OFFSET:
            values["flat_scratch_init"] = (
                resources.frame_size << 32 | scratch_address - self.private_base
            )
        return {
            first + n: values[name] >> 32 * n & 0xFFFF_FFFF
            for name, first in descriptor.user_sgprs.items()
            for n in range(USER_SGPRS[name])
            if first + n < descriptor.user_sgpr_count
        }

    def _hidden_values(self) -> dict[str, int]:
        geometry = self._geometry
        values = {
            "hidden_grid_dims": geometry.dimensions,
            "hidden_dynamic_lds_size": self._resources.requested_lds
            - self._kernel.descriptor.lds_size,
            "hidden_private_base": PRIVATE_APERTURE >> 32,
            "hidden_shared_base": SHARED_APERTURE >> 32,
            "hidden_queue_ptr": self.queue.address,
        }
        for n, axis in enumerate("xyz"):
            whole, remainder = divmod(geometry.size[n], geometry.block[n])
            values[f"hidden_block_count_{axis}"] = whole
            values[f"hidden_group_size_{axis}"] = geometry.block[n]
            values[f"hidden_remainder_{axis}"] = remainder
            values[f"hidden_global_offset_{axis}"] = geometry.offset[n]
        return values


def _filled(argument: Argument, value: int) -> tuple[slice, bytes]:
    offset, size = argument.offset, argument.size
    if value >> 8 * size:
        raise LaunchError(f"the metadata gives {argument.kind} only {size} bytes")
    return slice(offset, offset + size), value.to_bytes(size, "little")
