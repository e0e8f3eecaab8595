"""Find which registers an instruction wrote, and read what it left in them."""

from collections.abc import Iterable

import numpy as np

from gcnsim.check.usage import displaced_operands, gpr_index
from gcnsim.debug.storage import place_of
from gcnsim.debug.tracing.entries import Written
from gcnsim.engine.emitter import Constants, Emitter, WaveConfig, is_vector
from gcnsim.engine.translate.lowering import is_skipped, lower
from gcnsim.isa import SCC, Instruction, Register, Trait
from gcnsim.semantics.state import ALL_LANES, LANES, REGISTERS


class RegisterWrites:
    """The registers that one instruction writes under one setting of MODE."""

    def __init__(self, instruction: Instruction, config: WaveConfig, mode: int) -> None:
        out = Emitter(config, Constants(), 0, mode)
        lower(out, instruction)
        is_swap = Trait.SWAP in instruction.traits
        self._config = config
        self._ignores_exec = Trait.LANE_WRITE in instruction.traits or bool(instruction.matrix)
        self._displaced = [
            each for each in displaced_operands(out, instruction) if each.is_write or is_swap
        ]
        moved = {dword for each in self._displaced for dword in each.register.dwords()}
        written = () if is_skipped(instruction, mode) else sorted(instruction.writes - moved)
        self._fixed = self._placed(written)

    def values(self, registers: np.ndarray, exec_mask: int, m0: int) -> dict[str, Written]:
        """Read them from a wave's bytes afterwards, given EXEC and M0 as they were before."""
        places = self._fixed
        for register, _, position in self._displaced:
            index = register.index + (m0 if position is None else gpr_index(m0, position))
            places = self._placed(Register(register.file, index, register.count).dwords()) + places
        dwords, values = registers.view(np.uint32), dict[str, Written]()
        for name, first, by_lane in places:
            if not by_lane:
                values[name] = int(dwords[first])
            elif exec_mask == ALL_LANES or self._ignores_exec:
                values[name] = tuple(dwords[first : first + LANES].tolist())
            else:
                row = enumerate(dwords[first : first + LANES].tolist())
                values[name] = tuple(
                    dword if exec_mask >> lane & 1 else None for lane, dword in row
                )
        return values

    def _placed(self, dwords: Iterable[Register]) -> list[tuple[str, int, bool]]:
        """List each dword's name, index and kind. Writes beyond the grant are dropped."""
        return [
            ("scc" if dword == SCC else str(dword), (place - REGISTERS) // 4, is_vector(dword))
            for dword in dwords
            if (place := place_of(dword, self._config)) is not None
        ]
