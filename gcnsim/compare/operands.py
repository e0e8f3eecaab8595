"""Work out which registers an original instruction consumes, and where each side keeps them."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from gcnsim.compare.link import OPERAND, OPERANDS, Purpose
from gcnsim.engine.emitter import Constants, WaveConfig, is_vector
from gcnsim.engine.translate.lowering import is_skipped
from gcnsim.isa import EXEC, FLAT_SCRATCH, M0, MODE, Instruction, Register, Trait, Unit
from gcnsim.semantics.state import GPR_INDEXING, VSKIP, offset_of

_EVERY_BIT = 0xFFFF_FFFF
_HIGH_HALVES = ("s_lshr_b64", "v_lshrrev_b64")  # how unoptimised code takes a high half
_MASKING = tuple(f"s_{name}_b64" for name in ("and", "andn2", "or", "orn2", "xor"))


def use_by(instruction: Instruction) -> Purpose:
    if instruction.semantic in _MASKING:
        return Purpose.MASKS
    return Purpose.MOVES if _only_moves(instruction) else Purpose.COMPUTES


def _only_moves(instruction: Instruction) -> bool:
    """Say whether the instruction passes its values on without computing with them."""
    if access := instruction.access:
        is_copy_in_lds = (access.addressing, access.operation) == ("src2", "swap")
        return (
            access.kind == "store"
            or (access.kind, access.space) == ("load", "lds")
            or is_copy_in_lds
        )
    return Trait.MOVE in instruction.traits or instruction.semantic in _HIGH_HALVES


def place_of(config: WaveConfig, register: Register) -> int | None:
    return offset_of("mode") if register == MODE else config.place(register)


class Operands:
    """Makes the tables that compiled code compares by. `registers` names their entries."""

    def __init__(self, ours: WaveConfig, theirs: WaveConfig, has_flat_scratch: bool) -> None:
        self._ours, self._theirs, self._has_flat_scratch = ours, theirs, has_flat_scratch
        self._tables = Constants()
        self.registers: dict[Register, int] = {}
        self.reads = functools.cache(self._reads)  # code repeats itself

    def _reads(self, instruction: Instruction, mode: int) -> int:
        return self._table(self._masks(instruction, mode), use_by(instruction))

    def inputs(self, instructions: Sequence[Instruction], mode: int) -> int | None:
        """Return the table of what a stretch reads before writing it.

        There is none if a side lacks one of its registers, or keeps two of them in one place.
        """
        masks, written = dict[Register, int](), set[Register]()
        for instruction in instructions:
            for register, mask in self._masks(instruction, mode).items():
                if register not in written:
                    masks[register] = masks.get(register, 0) | mask
            written |= instruction.writes
        used = written | masks.keys()
        for config in (self._ours, self._theirs):
            if len({place_of(config, each) for each in used} - {None}) < len(used):
                return None
        return self._table(masks, Purpose.COMPUTES)

    def _masks(self, instruction: Instruction, mode: int) -> dict[Register, int]:
        skipped = is_skipped(instruction, mode)
        masks = dict.fromkeys(() if skipped else self._consumed(instruction, mode), _EVERY_BIT)
        if instruction.unit not in Unit.SCALAR:
            masks.setdefault(MODE, VSKIP | GPR_INDEXING)
        return masks

    def written(self, instruction: Instruction) -> int:
        return self._table(dict.fromkeys(instruction.writes, _EVERY_BIT), Purpose.MOVES)

    def _consumed(self, instruction: Instruction, mode: int) -> Iterable[Register]:
        reads = set(instruction.reads)
        if Trait.LANE_WRITE in instruction.traits:  # the other lanes only stay as they are
            reads -= instruction.writes
        if instruction.unit is Unit.FLAT and not self._has_flat_scratch:
            reads -= set(FLAT_SCRATCH.dwords())  # its place may hold a numbered SGPR
        # M0 chooses these registers, so a difference in one shows only in what is made from it.
        if instruction.indexed:
            file = "s" if instruction.unit is Unit.SALU else "v"
            reads = {each for each in reads if each.file != file}
        if mode & GPR_INDEXING and instruction.unit in Unit.VECTOR:
            reads = {each for each in reads if each.file != "v"} | {M0}
        return reads

    def _table(self, masks: dict[Register, int], use: Purpose) -> int:
        """Build one table. EXEC comes first, since it explains any other difference."""
        rows, vectors = [], 0
        for register in sorted(masks, key=lambda r: (is_vector(r), r.file != EXEC.file, r)):
            if ours := place_of(self._ours, register):
                # A register beyond the grant reads as the first of its file.
                theirs = place_of(self._theirs, register) or self._theirs.place(
                    self._theirs.first_of(register.file)
                )
                number = self.registers.setdefault(register, len(self.registers))
                rows.append((ours, theirs, masks[register], number))
                vectors += is_vector(register)
        header = np.array((len(rows) - vectors, vectors, use), OPERANDS)
        return self._tables.address(header.tobytes() + np.array(rows, OPERAND).tobytes())
