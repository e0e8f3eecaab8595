"""Step a copy of a halted wave one instruction at a time, and leave all memory as it is."""

import ctypes
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gcnsim import isa
from gcnsim.engine.codegen import native
from gcnsim.engine.codegen.native import C_FUNCTION, callback_address
from gcnsim.engine.emitter import Constants, DeferredFault, Emitter, WaveConfig, is_vector
from gcnsim.engine.execute.halts import HaltedWave
from gcnsim.engine.float_environment import float_environment
from gcnsim.engine.ir import Label, MemoryAccess
from gcnsim.engine.observer import WaveSpace
from gcnsim.engine.records import pack_record
from gcnsim.engine.translate.lowering import lower
from gcnsim.engine.translate.program import Fetch
from gcnsim.semantics.state import (
    BOUNCE,
    CONTEXT,
    JUMP,
    JUMP_CACHE_ENTRIES,
    LANES,
    NEXT,
    STOP,
    WAVE,
    WIDEST_ACCESS,
    Access,
    PointerLayout,
    Request,
    Status,
)


def _copy_of(address: int, size: int) -> np.ndarray:
    return np.frombuffer(bytearray(ctypes.string_at(address, size)), np.uint8)


class Stepper:
    """An interpreter for a copy of a wave. A branch's target word is simply its pc."""

    def __init__(self, config: WaveConfig, fetch: Fetch, halted: HaltedWave) -> None:
        self.config, self.pc, self._fetch = config, halted.pc, fetch
        self._block = _copy_of(halted.address, WaveSpace(config).own_size)
        self._wave: Any = self._block[: WAVE.itemsize].view(WAVE)[0]
        self._wave["status"] = Status.RUNNING
        self._constants = Constants()
        self._jumps = np.zeros(JUMP_CACHE_ENTRIES, JUMP)
        self._host = C_FUNCTION(self._serve)
        self._context: Any = (
            _copy_of(int(self._wave["context"]), CONTEXT.itemsize).view(CONTEXT).reshape(())
        )
        self._context["jumps"] = self._jumps.ctypes.data
        self._context["host"] = callback_address(self._host)
        self._wave["context"] = self._context.ctypes.data
        sizes = {"lds": self._context["lds_size"], "frame": LANES * self._context["frame_pitch"]}
        if not self._context["frame_size"]:
            del sizes["frame"]
        self._private = [self._take_copy(field, int(size)) for field, size in sizes.items()]

    def value(self, register: isa.Register) -> np.ndarray | None:
        """Return a copy of a scalar register's dwords, or of a vector register's lanes."""
        place = self.config.place(register)
        size = 4 * (LANES if is_vector(register) else register.count)
        return None if place is None else self._block[place : place + size].view(np.uint32).copy()

    @property
    def addresses(self) -> list[int]:
        """The addresses of the last instruction's last access, for each lane that took part."""
        lanes = int(self._wave["lanes"])
        return [int(self._wave["addresses"][lane]) for lane in range(LANES) if lanes >> lane & 1]

    @float_environment()
    def step(self) -> isa.Instruction | None:
        """Run one instruction and return it, or None if the wave ends or faults. Barriers pass."""
        out = Emitter(self.config, self._constants, self.pc, int(self._wave["mode"]))
        try:
            instruction = isa.decode(self._fetch(self.pc), target=self.config.processor.name)
            lower(out, instruction)
        except (isa.DecodeError, DeferredFault):
            return None
        self.pc += instruction.size
        self._wave["lanes"] = 0
        writes = {
            out.index_of(each.move): each for each in out.accesses if each.kind != Access.READ
        }
        for index, (handler, words) in enumerate(out.micro_ops):
            if index in writes:
                self._divert_writes(writes[index])
            address = native.handler_address(handler)
            values: list[Any] = [word.pc if isinstance(word, Label) else word for word in words]
            packed = pack_record(handler, address, values)
            record = self._constants.address(packed)
            following = C_FUNCTION(address)(self._block.ctypes.data, record)
            if self._wave["status"] >= Status.ENDED:
                return None
            if following not in (STOP, record + len(packed)):
                self.pc = following
        return instruction

    def _serve(self, _: int, request: int) -> int:
        self._wave["reply"] = self._wave["request_pc"] if request == Request.TRANSLATE else NEXT
        return 0

    def _take_copy(self, field: str, size: int) -> np.ndarray:
        copy = _copy_of(int(self._wave[field]), size)
        self._wave[field] = copy.ctypes.data
        return copy

    def _divert_writes(self, access: MemoryAccess) -> None:
        """Point a write at the bounce buffers, unless it goes to the copy of LDS or scratch."""
        wave = self._wave
        size = access.size if access.kind is Access.ATOMIC else 0  # that it reads first
        private = [range(*byte_bounds(copy)) for copy in self._private]
        wave["layout"] = PointerLayout.LISTED
        for lane, pointer in enumerate(wave["pointers"].tolist()):
            if int(wave["lanes"]) >> lane & 1 and not any(pointer in span for span in private):
                bounce = self._block.ctypes.data + BOUNCE + lane * WIDEST_ACCESS
                ctypes.memmove(bounce, pointer, size)
                wave["pointers"][lane] = bounce
