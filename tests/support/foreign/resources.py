"""Gives inserted code registers, scratch and an argument, in the descriptor and the metadata."""

import struct

from gcnsim.isa import FLAT_SCRATCH, Register
from tests.support.foreign.elf import align
from tests.support.foreign.program import UnsupportedError

SPILL_SLOTS = 4  # dwords of scratch a lane
_OWN_SGPRS, _OWN_VGPRS, _SPECIAL_SGPRS = 12, 3, 6
# LLVM's AMDGPUUsage: scratch, kernarg size, entry, RSRC1, RSRC2 and the enabled user SGPRs.
_DESCRIPTOR = struct.Struct("<4xII4xq24xIIH6x")
_USER_SGPR_SIZES = 4, 2, 2, 2, 2, 2, 1
_KERNARG_POINTER, _FLAT_SCRATCH_INIT, _DYNAMIC_STACK = 3, 5, 11  # bits of the last field


class Resources:
    """What the rewritten kernel asks for. Its own registers lie above all of the original's."""

    def __init__(self, binary, name):
        self._binary = binary
        self._address = next(s.address for n, s, _ in binary.symbols() if n == f"{name}.kd")
        self._old = binary.read(self._address, _DESCRIPTOR.size)
        self.frame, self._kernarg, entry, *bits = _DESCRIPTOR.unpack(self._old)
        self._rsrc1, self._rsrc2, self._enabled = bits
        self.entry = self._address + entry
        kernels = binary.metadata["amdhsa.kernels"] if binary.metadata else []
        self._record = next((each for each in kernels if each[".symbol"] == f"{name}.kd"), {})
        self.has_fixed_frame = not self._enabled >> _DYNAMIC_STACK & 1
        self.takes_arguments = bool(self._record and self._enabled >> _KERNARG_POINTER & 1)

    def allocate(self, program, choices):
        self._choices = choices
        self._kernarg = self._record.get(".kernarg_segment_size", self._kernarg)
        # The library's functions return through s[30:31], and a wave starts with up to 21 SGPRs.
        least = 32 if choices.library else self._initial_sgprs + 3
        s = align(max(least, *(each.index + 1 for each in program.registers("s"))), 2)
        v = max(3, self._record.get(".vgpr_count", 4 * (self._rsrc1 % 64 + 1)))
        self._sgprs, self._vgprs = s + _OWN_SGPRS + _SPECIAL_SGPRS, v + _OWN_VGPRS
        waves = -(-self._record.get(".max_flat_workgroup_size", 256) // 256)  # on each SIMD
        if self._sgprs > 108 or waves * align(self._vgprs, 4) > 256:
            raise UnsupportedError("it leaves too few registers")
        pairs = (Register("s", s + n, 2) for n in range(0, 8, 2))
        self.pointer, self.link, self.saved_exec, self.buffer = pairs
        self.saved_scc, self.count, self.spare, self.saddr = Register("s", s + 8, 4).dwords()
        *self.vectors, self.lanes = Register("v", v, _OWN_VGPRS).dwords()

    def prologue(self, out):
        """Set up scratch, move the initial SGPRs back, and load the added argument."""
        if self._choices.scratch:
            init, end = self._user_sgpr(_FLAT_SCRATCH_INIT), self._initial_sgprs
            shift = 0 if self._enabled >> _FLAT_SCRATCH_INIT & 1 else 2
            wave_offset = Register("s", end + shift - self._rsrc2 % 2)
            out.op("s_add_u32", FLAT_SCRATCH.dwords()[0], Register("s", init), wave_offset)
            out.op("s_addc_u32", FLAT_SCRATCH.dwords()[1], Register("s", init + 1), 0)
            for n in range(init, end) if shift else ():
                out.op("s_mov_b32", Register("s", n), Register("s", n + shift))
            out.op("s_mov_b32", self.saddr, align(self.frame, 4))
        if self._choices.argument:
            kernarg = Register("s", self._user_sgpr(_KERNARG_POINTER), 2)
            out.op("s_load_dwordx2", self.buffer, kernarg, offset=align(self._kernarg, 8))
            out.op("s_waitcnt", 0)

    def write(self, entry):
        frame, kernarg, rsrc2, enabled = self.frame, self._kernarg, self._rsrc2, self._enabled
        if self._choices.scratch:
            frame = align(frame, 4) + 4 * SPILL_SLOTS
            rsrc2 = (rsrc2 | 1) + (0 if enabled >> _FLAT_SCRATCH_INIT & 1 else 2 << 1)
            enabled |= 1 << _FLAT_SCRATCH_INIT
        if self._choices.argument:
            kernarg = align(kernarg, 8) + 8
            place = {".offset": kernarg - 8, ".size": 8, ".address_space": "global"}
            self._record[".args"].append(place | {".value_kind": "global_buffer"})
        sgprs = 108 if self._choices.every_sgpr else self._sgprs
        vgpr_field = max((self._vgprs - 1) // 4, self._rsrc1 % 64)
        rsrc1 = self._rsrc1 & ~0x3FF | (sgprs - 1) // 8 << 6 | vgpr_field
        new = _DESCRIPTOR.pack(frame, kernarg, entry - self._address, rsrc1, rsrc2, enabled)
        self._binary.write(self._address + 4, new[4:])
        self._record |= {
            ".private_segment_fixed_size": frame,
            ".kernarg_segment_size": kernarg,
            ".sgpr_count": sgprs,
            ".vgpr_count": self._vgprs,
        }

    def _user_sgpr(self, bit):
        return sum(size for n, size in enumerate(_USER_SGPR_SIZES[:bit]) if self._enabled >> n & 1)

    @property
    def _initial_sgprs(self):
        """The user SGPRs, then the workgroup's ids and information, then the wave's offset."""
        return (self._rsrc2 >> 1 & 31) + (self._rsrc2 & 0x781).bit_count()
