"""Remember which inserted instruction last gave each register of a candidate its value.

A trampoline that saves a register and restores it has not changed it, so the signature is saved and
restored with it.
"""

from collections.abc import Set

import numpy as np

from gcnsim.compare.operands import place_of
from gcnsim.engine.emitter import Emitter, WaveConfig, is_vector
from gcnsim.engine.observer import Observer, WaveSpace
from gcnsim.engine.raw_memory import struct_view
from gcnsim.isa import EXEC, SCC, Flow, Instruction, Register, Trait
from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, at
from gcnsim.semantics.state import LANES, REGISTERS
from gcnsim.semantics.types import Immediate, Row, u32, u64

_DWORD = np.dtype([("value", "u4")])
_COPYING = Trait.MOVE | Trait.LANE_READ | Trait.LANE_WRITE | Trait.AGPR_MOVE
# Each register has three more places, `stride` bytes apart: its signature, its value when it was
# saved, and one more than its signature then, or 0 once it has been restored.


@helper
def note_save(register: Row, signature: Row, stride: Immediate, dwords: Immediate) -> None:
    saved, signed = (
        at(u32, address_of(signature) + stride),
        at(u32, address_of(signature) + 2 * stride),
    )
    for n in range(dwords):
        saved[n], signed[n] = register[n], signature[n] + u32(1)


@helper
def note_restore(
    register: Row, signature: Row, stride: Immediate, dwords: Immediate, lanes: u64
) -> None:
    saved, signed = (
        at(u32, address_of(signature) + stride),
        at(u32, address_of(signature) + 2 * stride),
    )
    for n in range(dwords):
        if signed[n] and saved[n] == register[n] and has_lane(lanes, n):
            signature[n], signed[n] = signed[n] - u32(1), u32(0)


def _saved_by(instruction: Instruction) -> set[Register]:
    """Return the registers of which an instruction keeps a copy."""
    operands = instruction.operands
    if instruction.access:
        is_store = instruction.access.kind == "store"
        sources = [operands.get(role) for role in ("vdata", "data0", "sdata") if is_store]
    elif instruction.semantic == "s_cselect_b32":
        sources = [SCC]
    elif "saveexec" in instruction.semantic:
        sources = [EXEC]
    else:
        sources = [operands.get("src0")] * bool(instruction.traits & _COPYING)
    return {dword for each in sources if isinstance(each, Register) for dword in each.dwords()}


def _may_restore(instruction: Instruction) -> bool:
    if instruction.access:
        return instruction.access.kind == "load"
    is_copy = instruction.traits & _COPYING or instruction.writes == {SCC}
    has_source = any(isinstance(each, Register) for each in instruction.sources)
    return bool(is_copy) and has_source and instruction.flow is Flow.NEXT


class Signatures(Observer):
    """The observer that signs the writes of the instructions that it is shown."""

    def __init__(self, config: WaveConfig, space: WaveSpace) -> None:
        self._config, self._stride = config, space.own_size - REGISTERS
        self._distance = space.reserve(3 * self._stride) - REGISTERS  # from a register to its own
        self.end = space.size  # a wave must start with zeros up to here
        self._sites: list[int] = []

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        self._sites.append(out.pc)
        with out.inserting_at(0):
            for register, place in self._places(_saved_by(instruction)):
                out.emit("note_save", *self._words(register, place))
            for register, place in self._places(instruction.writes):
                self._sign(out, instruction, register, place + self._distance)
        if _may_restore(instruction) and Trait.LANE_WRITE not in instruction.traits:
            for register, place in self._places(instruction.writes):
                lanes = out.scalar(EXEC) if is_vector(register) else out.constant(1)
                out.emit("note_restore", *self._words(register, place), lanes)

    def last_writer(self, candidate: int, register: Register, lane: int) -> int | None:
        if (place := place_of(self._config, register)) is None:
            return None
        site = struct_view(candidate + self._distance + place + 4 * lane, _DWORD)["value"]
        return self._sites[site - 1] if site else None

    def _places(self, registers: Set[Register]) -> list[tuple[Register, int]]:
        places = ((each, place_of(self._config, each)) for each in sorted(registers))
        return [(register, place) for register, place in places if place is not None]

    def _words(self, register: Register, place: int) -> tuple[int, ...]:
        return place, place + self._distance, self._stride, LANES if is_vector(register) else 1

    def _sign(self, out: Emitter, instruction: Instruction, register: Register, place: int) -> None:
        site = len(self._sites)
        if Trait.LANE_WRITE in instruction.traits:
            lane = out.scalar(instruction.sources[1])
            out.emit("v_writelane_b32", place, out.constant(site), lane)
        elif is_vector(register):
            out.emit("v_mov_b32", place, out.constant_row(site))
        else:
            out.emit("s_mov_b32", place, out.constant(site))
