"""The wait states that software must insert between instructions, for each family of processors.

They are those of each manual's two tables (4.5, and the last section of chapter 7). Where a table
is damaged, or asks for more than LLVM's GCNHazardRecognizer inserts, they are LLVM's.
"""

from enum import IntFlag, auto
from typing import NamedTuple

WaitStates = int | dict[int, int]  # a dict is by the passes of the MFMA that left the mark


class Hazard(IntFlag):
    """The causes of a mark: what an instruction did to a register."""

    VGPR_WRITE = auto()  # by the VALU
    AGPR_WRITE = auto()  # likewise
    SGPR_WRITE = auto()  # by the VALU, of VCC and EXEC too
    SALU_WRITE = auto()
    SETREG = auto()
    SETREG_VSKIP = auto()
    SETVSKIP = auto()
    WIDE_STORE = auto()  # it still reads its data in the next cycle
    DOT_WRITE = auto()
    TRANS_WRITE = auto()  # by a transcendental
    SHIFTED_WRITE = auto()  # of a result that SDWA or op_sel moves within the register
    # The rest are an MFMA's. SGEMM multiplies f32, DGEMM f64, and XDL all smaller types.
    XDL_WRITE = auto()
    SGEMM_WRITE = auto()
    DGEMM_WRITE = auto()
    XDL_READ_C = auto()
    SGEMM_READ_C = auto()


VALU_WRITE = Hazard.VGPR_WRITE | Hazard.AGPR_WRITE
MFMA_WRITE = Hazard.XDL_WRITE | Hazard.SGEMM_WRITE  # one unit does both, before CDNA3
MFMA_READ_C = Hazard.XDL_READ_C | Hazard.SGEMM_READ_C
OF_AN_MFMA = MFMA_WRITE | Hazard.DGEMM_WRITE | MFMA_READ_C


class Rule(NamedTuple):
    """The wait states that must follow a cause."""

    cause: Hazard
    wait_states: WaitStates
    forwarded: WaitStates | None = None  # in their place, if the very same registers are taken
    only_if_alike: bool = False  # results are forwarded only between instructions of one kind
    unless_rewritten: bool = False  # by the scalar unit, which waits for the VALU's write

    def after(self, passes: int, is_forwarded: bool = False) -> int:
        """Return the wait states after an instruction of so many passes."""
        states = self.forwarded if is_forwarded and self.forwarded is not None else self.wait_states
        return states if isinstance(states, int) else states.get(passes, 0)

    @property
    def reach(self) -> int:
        """The most wait states that it asks for."""
        states = self.wait_states
        return states if isinstance(states, int) else max(states.values())


_Table = dict[str, list[Rule]]  # by the role in which the second instruction uses a register


def _passes_plus(extra: int, after_two_passes: int | None = None) -> dict[int, int]:
    shortest = 2 + (extra if after_two_passes is None else after_two_passes)
    return {2: shortest} | {passes: passes + extra for passes in (4, 8, 16)}


def _dgemm(small: int, large: int) -> dict[int, int]:
    return {4: small, 8: large, 16: large}


_GFX8: _Table = {
    "early M0": [Rule(Hazard.SALU_WRITE, 1)],
    "setreg": [Rule(Hazard.SETREG, 2)],
    "getreg": [Rule(Hazard.SETREG | Hazard.SETVSKIP, 2)],
    "VSKIP": [Rule(Hazard.SETREG_VSKIP, 2)],
    "VALU result": [Rule(Hazard.WIDE_STORE, 1)],
    "zero test": [Rule(Hazard.SGPR_WRITE, 5)],
    "VCC's other name": [Rule(Hazard.SGPR_WRITE, 1)],
    "lane select": [Rule(Hazard.SGPR_WRITE, 4)],
    "implicit VCC": [Rule(Hazard.SGPR_WRITE, 4)],
    "DPP EXEC": [Rule(Hazard.SGPR_WRITE, 5)],
    "DPP source": [Rule(Hazard.VGPR_WRITE, 2)],
    "memory SGPR": [Rule(Hazard.SGPR_WRITE, 5)],
}
_GFX9_WITHOUT_MFMA = _GFX8 | {"relative M0": [Rule(Hazard.SALU_WRITE, 1)]}
_MATRIX_EXEC = [Rule(Hazard.SGPR_WRITE, 4, unless_rewritten=True)]
_CDNA1_C = [Rule(MFMA_WRITE, 2, forwarded=0, only_if_alike=True), Rule(Hazard.AGPR_WRITE, 1)]
_GFX9 = _GFX9_WITHOUT_MFMA | {
    "matrix EXEC": _MATRIX_EXEC,
    "matrix source": [Rule(Hazard.VGPR_WRITE, 2)],
    "MFMA factor": [Rule(MFMA_WRITE, 4), Rule(Hazard.AGPR_WRITE, 3)],
    "XDL C": _CDNA1_C,
    "SGEMM C": _CDNA1_C,
    "AGPR read": [Rule(MFMA_WRITE, {2: 4, 8: 10, 16: 18}), Rule(Hazard.AGPR_WRITE, 3)],
    "AGPR write": [Rule(MFMA_WRITE, {2: 1, 8: 7, 16: 15}), Rule(MFMA_READ_C, {2: 0, 8: 5, 16: 13})],
    "AGPR write's EXEC": _MATRIX_EXEC,
    "AGPR write's source": [Rule(Hazard.VGPR_WRITE, 2)],
}


def _one_register_file(results: list[Rule], read_c: Hazard, dgemm_to_valu: int) -> _Table:
    """Make the rules that CDNA2 brought. `results` says when XDL's and SGEMM's can be used."""
    dot, same_dot = Rule(Hazard.DOT_WRITE, 3), Rule(Hazard.DOT_WRITE, 3, 0, only_if_alike=True)
    read = [*results, Rule(Hazard.DGEMM_WRITE, _dgemm(6, dgemm_to_valu))]
    written = [*results, Rule(Hazard.DGEMM_WRITE, _dgemm(6, 11)), Rule(read_c, _passes_plus(-1))]
    return _GFX9_WITHOUT_MFMA | {
        "matrix EXEC": _MATRIX_EXEC,
        "matrix source": [Rule(VALU_WRITE, 2)],
        "MFMA factor": read,
        "VALU read": [*read, dot],
        "dot addend": [*read, same_dot],
        "VALU write": [*written, same_dot],
        "memory read": [*results, Rule(Hazard.DGEMM_WRITE, _dgemm(9, 18)), dot],
    }


_DGEMM_C = Rule(Hazard.DGEMM_WRITE, _dgemm(4, 9), forwarded={4: 4})
_CDNA2 = _one_register_file([Rule(MFMA_WRITE, _passes_plus(3))], MFMA_READ_C, 11) | {
    "XDL C": [Rule(MFMA_WRITE, _passes_plus(0), forwarded=0)],
    "SGEMM C": [Rule(MFMA_WRITE, _passes_plus(0), forwarded=0)],
    "DGEMM C": [Rule(MFMA_WRITE, _passes_plus(1), forwarded=0), _DGEMM_C],
}


def _separate_units(later: int) -> _Table:
    """Make the rules of CDNA3. On CDNA4, XDL's results come one wait state `later`."""
    results = [
        Rule(Hazard.XDL_WRITE, _passes_plus(3 + later, after_two_passes=3)),
        Rule(Hazard.SGEMM_WRITE, _passes_plus(2)),
    ]
    table = _one_register_file(results, Hazard.XDL_READ_C, 11 + 8 * later)
    shifted = Rule(Hazard.SHIFTED_WRITE, 1)
    other_c = [
        Rule(Hazard.XDL_WRITE, _passes_plus(1 + later, after_two_passes=1), forwarded={2: 2}),
        Rule(Hazard.SGEMM_WRITE, _passes_plus(0), forwarded={2: 2}),
        _DGEMM_C._replace(wait_states=_dgemm(4, 9 + 8 * later)),
    ]
    return table | {
        **{role: [*table[role], shifted] for role in ("VALU read", "dot addend", "VALU write")},
        "XDL C": [Rule(Hazard.XDL_WRITE, _passes_plus(1 + later), forwarded={2: 2})],
        "SGEMM C": other_c,
        "DGEMM C": other_c,
        "VALU result": [Rule(Hazard.WIDE_STORE, 2)],
        "other unit's read": [Rule(Hazard.TRANS_WRITE, 1)],
        "VALU constant": [Rule(Hazard.SGPR_WRITE, 2, unless_rewritten=True)],
        "lane read": [Rule(Hazard.VGPR_WRITE, 1)],
        "lane swap": [Rule(Hazard.VGPR_WRITE, 2)],
        "lane EXEC": [Rule(Hazard.SGPR_WRITE, 4, unless_rewritten=True)],
    }


# The rules of each family that `Processor.hazard_rules` names.
RULES = {
    "gfx8": _GFX8,
    "gfx9": _GFX9,
    "cdna2": _CDNA2,
    "cdna3": _separate_units(later=0),
    "cdna4": _separate_units(later=1),
}
