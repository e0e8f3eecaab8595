"""What lockstep adds to the original: micro-ops that run each wave's candidate, and look at it."""

import numpy as np

from gcnsim.check.usage import lanes_used
from gcnsim.codeobject import Descriptor
from gcnsim.compare.candidate import is_ambient, runs_at_once, stretches_of
from gcnsim.compare.link import Purpose
from gcnsim.compare.maps.address_map import AddressMap
from gcnsim.compare.operands import Operands, use_by
from gcnsim.device.launch import Launch
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.observer import Block, Observer, WaveSpace
from gcnsim.isa import Instruction, Register, Unit, build
from gcnsim.isa.processors import processor_named
from gcnsim.isa.processors.description import FlatScratch
from gcnsim.semantics.state import GPR_INDEXING, ROW_BYTES, VSKIP, Status

_NOTHING = build("s_nop", 0)
_STOPS = {"s_barrier": Status.AT_BARRIER, "s_endpgm": Status.ENDED}


class Reference(Observer):
    """The observer that drives the candidate from the original's waves."""

    def __init__(
        self,
        first: Launch,
        second: Launch,
        space: WaveSpace,
        address_map: AddressMap,
        link: np.ndarray,
    ) -> None:
        self._map = address_map
        self.unread: set[int] = set()  # jumps and calls whose pointer the other does without
        self._covered: set[Emitter] = set()  # in the current block, those for which a guard meets
        self._link, self._their_config = int(link.ctypes.data), second.config
        self._candidate = space.reserve(8)
        descriptor, other = first.kernel.info.descriptor, second.kernel.info.descriptor
        self._given_to_candidate = [
            (ours, theirs, ROW_BYTES if register.file == "v" else 4)
            for register in sorted(_initial(other) - _initial(descriptor))
            if (ours := first.config.place(register)) and (theirs := second.config.place(register))
        ]
        # Before GFX9 each is told the size of its scratch, to which a rewriter may rightly add.
        sizes = _size_of_scratch(second), _size_of_scratch(first)
        self._sizes = sizes if all(sizes) else None
        has_flat_scratch = (
            "flat_scratch_init" in descriptor.user_sgprs or descriptor.starts_with_flat_scratch
        )
        self.operands = Operands(
            first.config, second.config, has_flat_scratch and first.resources.frame_size > 0
        )

    def enter(self, out: Emitter) -> None:
        out.emit("start_candidate", self._link, self._candidate)
        if self._sizes:
            out.emit("give_candidate", self._link, self._candidate, *self._sizes)
        # Correct code computes on undefined registers, so these must hold the same on both sides.
        for ours, theirs, size in self._given_to_candidate:
            out.emit("take_from_candidate", self._link, self._candidate, theirs, ours, size)

    def plan(self, block: Block) -> None:
        self._covered.clear()
        if block[0][0].failures_of(self) or block[0][0].mode & (GPR_INDEXING | VSKIP):
            return
        for stretch in stretches_of(block, self._map.is_met):
            outs, instructions = zip(*stretch, strict=True)
            is_compared = self._map.is_met(outs[-1].pc) and outs[-1].pc not in self.unread
            if is_compared and (reads := self.operands.inputs(instructions, outs[0].mode)):
                here = self._link, self._candidate, outs[0].pc
                outs[0].guard(self, "guard_stretch", *here, reads, len(outs))
                self._covered.update(outs)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        if not self._map.is_met(out.pc):
            return
        here = self._link, self._candidate, out.pc
        if runs_at_once(out, instruction):
            out.emit("bring_candidate", *here, Status.RUNNING)
            if is_ambient(instruction):
                self._share_result(out, instruction)
            elif instruction.writes and instruction.unit not in Unit.VECTOR:
                out.emit("compare_loaded", *here, self.operands.written(instruction))
        elif use_by(instruction) is Purpose.MASKS and out not in self._covered:
            out.emit("share_stale_mask", *here, self.operands.written(instruction))
        with out.inserting_at(0):
            if out not in self._covered:
                used = _NOTHING if out.pc in self.unread else instruction
                # DPP and the permutes take nothing from a lane that is not active.
                lanes = lanes_used(out, instruction)
                out.emit("meet_candidate", *here, self.operands.reads(used, out.mode), lanes)
            if instruction.semantic in _STOPS:
                out.emit("bring_candidate", *here, _STOPS[instruction.semantic])

    def _share_result(self, out: Emitter, instruction: Instruction) -> None:
        for register in instruction.writes:
            ours, theirs = out.config.place(register), self._their_config.place(register)
            if ours and theirs:
                out.emit("give_candidate", self._link, self._candidate, theirs, ours)


def _size_of_scratch(launch: Launch) -> int:
    """Return the place of the SGPR that starts with that size as part of FLAT_SCRATCH, or 0."""
    first = launch.kernel.info.descriptor.user_sgprs.get("flat_scratch_init")
    if first is None or launch.config.processor.family.flat_scratch is not FlatScratch.OFFSET:
        return 0
    return launch.config.place(Register("s", first + 1)) or 0


def _initial(descriptor: Descriptor) -> set[Register]:
    """Return the registers that hardware sets as a wave starts."""
    processor = processor_named(descriptor.target.processor)
    counts = {
        "s": descriptor.user_sgpr_count + len(descriptor.system_sgprs),
        "v": processor.id_registers(descriptor.workitem_id_dimensions),
    }
    return {Register(file, index) for file, count in counts.items() for index in range(count)}
