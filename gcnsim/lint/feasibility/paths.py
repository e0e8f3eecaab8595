"""Runs instructions on unknown registers, and gathers the conditions of the branches on the way.

A wave is modelled with two sorts of lane, even and odd, which is enough to take both sides of a
branch. A result that is not modelled is a new unknown.
"""

import copy
import operator
from collections.abc import Iterable

from gcnsim.isa import EXEC, SCC, VCC, Constant, Instruction, Operand, Register, Trait, Unit
from gcnsim.lint.feasibility.operations import (
    SCALAR_OPERATIONS,
    VECTOR_COMPARISONS,
    VECTOR_OPERATIONS,
    Formula,
)
from gcnsim.lint.feasibility.terms import (
    DWORD,
    QWORD,
    Conditions,
    Term,
    Value,
    apply,
    halves,
    joined,
    unknown,
)
from gcnsim.rules.registers import IGNORING_EXEC

# The unknowns that EXEC and the first VGPRs are as a wave starts.
ENTRY_EXEC = unknown(None, None, "exec", 0)
WORK_ITEM_IDS = [unknown(None, None, "v", index) for index in range(3)]
_OF_THE_LAUNCH = frozenset([ENTRY_EXEC, *WORK_ITEM_IDS])
_EVEN, _ODD = QWORD // 3, QWORD // 3 << 1
_ZERO_TESTS = {"vccz": VCC, "execz": EXEC}
# The register that a branch tests, and whether it is taken if that is not zero.
_BRANCHES = {
    "s_cbranch_scc0": (SCC, False),
    "s_cbranch_scc1": (SCC, True),
    "s_cbranch_vccz": (VCC, False),
    "s_cbranch_vccnz": (VCC, True),
    "s_cbranch_execz": (EXEC, False),
    "s_cbranch_execnz": (EXEC, True),
}


class SymbolicWave:
    """A wave's registers at some point of a path, and what must hold for it to get there."""

    def __init__(self) -> None:
        self.conditions = Conditions((), dict.fromkeys(WORK_ITEM_IDS, 0))
        self.gave_up = False  # whether the last `assume` failed only after a search
        # By dword. A VGPR has its even lanes' value in the low half, and its odd lanes' above.
        self._values: dict[Register, Value] = {}
        self._origins: dict[Register, int] = {}  # when each of the others became unknown
        self._epoch: int | None = None  # and when all did
        self._clock = 0
        # A VGPR's value holds only in the lanes of all the masks under which it was computed.
        self._masks: dict[Register, frozenset[Value]] = {}

    def fork(self) -> "SymbolicWave":
        twin = copy.copy(self)
        vars(twin).update((k, v.copy()) for k, v in vars(self).items() if isinstance(v, dict))
        return twin

    def assume(self, condition: Value) -> bool:
        """Go on only where a value is not zero, and say whether that was shown to be possible."""
        found = self.conditions.assuming(condition)
        self.conditions = found or self.conditions
        self.gave_up = not found and not isinstance(condition, int)
        return found is not None

    def goes(self, branch: Instruction, is_taken: bool) -> Value:
        """Return the condition under which a branch goes one way. No debugger is attached."""
        if branch.semantic not in _BRANCHES:
            return not is_taken
        register, if_set = _BRANCHES[branch.semantic]
        return apply(bool if if_set == is_taken else operator.not_, self.read(register))

    def lanes_of(self, instruction: Instruction) -> Value:
        """Return the lanes in which an instruction would now use its registers."""
        if instruction.unit in IGNORING_EXEC:
            return QWORD
        if Trait.LANE_SELECT in instruction.traits:
            return apply(_selected_lane, self.read(instruction.operands["src1"]))
        mask = self.read(EXEC)
        return apply(_first_lane, mask) if Trait.LANE_READ in instruction.traits else mask

    def in_each_lane(self, register: Register) -> tuple[Value | None, frozenset[Value]]:
        """Return a VGPR's value if only work-item ids decide it, and the masks of its lanes."""
        value = self._by_lanes(register)[0]
        return value if _is_of_the_launch(value) else None, self._masks_of([register])

    def _masks_of(self, registers: Iterable[Register]) -> frozenset[Value]:
        return frozenset([self.read(EXEC)]).union(*(self._masks.get(r, ()) for r in registers))

    def forget(self, registers: Iterable[Register]) -> None:
        self._clock += 1
        for register in registers:
            self._values.pop(register, None)
            self._masks.pop(register, None)
            self._origins[register] = self._clock

    def forget_all(self) -> None:
        self._clock += 1
        self._values, self._origins, self._masks, self._epoch = {}, {}, {}, self._clock

    def run(self, instruction: Instruction, is_displaced: bool) -> None:
        """Run an instruction. One that M0 displaces may write any register of its file."""
        results: dict[Register, Value] = {}
        if is_displaced:
            file = "s" if instruction.unit is Unit.SALU else "v"
            self.forget([each for each in self._values if each.file == file])
        elif instruction.unit is Unit.SALU:
            results = self._scalar_results(instruction)
        elif instruction.unit is Unit.VALU and _is_plain(instruction):
            results = self._vector_results(instruction)
        elif instruction.access and instruction.unit is Unit.SMEM:
            results = self._arguments(instruction)
        masks = {each: self._masks_of(instruction.reads) for each in results if each.file == "v"}
        self.forget(instruction.writes)
        self._masks |= masks
        for register, value in results.items():
            self._write(register, value)

    def read(self, operand: Operand) -> Value:
        """Return a scalar operand's value, or the first 64 bits of it."""
        if not isinstance(operand, Register):
            return operand.bits if isinstance(operand, Constant) else operand
        if operand.file in _ZERO_TESTS:
            return apply(operator.not_, self.read(_ZERO_TESTS[operand.file]))
        dwords = [self._dword(each) for each in operand.dwords()[:2]]
        return joined(*dwords) if len(dwords) > 1 else dwords[0]

    def _dword(self, register: Register) -> Value:
        if (value := self._values.get(register)) is None:
            origin, file, index = self._origins.get(register), register.file, register.index
            if file == "v":
                value = unknown(self._epoch, origin, file, index)
            else:  # a mask is one unknown, so that the search can change it as a whole
                value = halves(unknown(self._epoch, origin, file, index // 2))[index % 2]
            value = apply(operator.and_, value, 1) if register == SCC else value
            self._values[register] = value
        return value

    def _write(self, register: Register, value: Value) -> None:
        values = halves(value) if register.count == 2 else [value]
        self._values.update(zip(register.dwords(), values, strict=True))

    def _scalar_results(self, instruction: Instruction) -> dict[Register, Value]:
        if not (operation := SCALAR_OPERATIONS.get(instruction.semantic)):
            return {}
        target, sources = instruction.operands.get("sdst"), [*instruction.sources]
        if isinstance(sources[-1], int) and instruction.semantic.endswith("i32"):
            sources[-1] = (sources[-1] ^ 0x8000) - 0x8000 & DWORD
        named = dict(zip("ab", sources, strict=False))
        named |= {"old": target or 0, "scc": SCC, "exec_mask": EXEC}

        def value_of(formula: Formula) -> Value:
            return apply(formula.compute, *(self.read(named[each]) for each in formula.parameters))

        results = {SCC: value_of(operation.scc)} if operation.scc else {}
        if operation.result and isinstance(target, Register):
            results[target] = result = value_of(operation.result)
            if "exec_mask" in operation.result.parameters:
                saved = self.read(EXEC) if "saveexec" in instruction.semantic else result
                results |= {target: saved} | {EXEC: result}
            if SCC in instruction.writes:
                results.setdefault(SCC, apply(bool, result))
        return results

    def _arguments(self, load: Instruction) -> dict[Register, Value]:
        """Take what a cached scalar load reads as fixed, so that it is the same if read again."""
        target, offset = load.operands.get("sdata"), load.modifiers["offset"]
        if not isinstance(target, Register) or not load.writes or load.scope:
            return {}
        base = [self.read(each) for each in load.sources if isinstance(each, Register)]
        dwords = enumerate(target.dwords(), offset // 4)
        return {each: halves(unknown("load", *base, n // 2))[n % 2] for n, each in dwords}

    def _vector_results(self, instruction: Instruction) -> dict[Register, Value]:
        name, target = instruction.semantic, next(iter(instruction.destinations), None)
        if not isinstance(target, Register):
            return {}
        if name == "v_mov_b32":
            return {target: joined(*self._by_lanes(instruction.sources[0]))}
        if name == "v_readfirstlane_b32":
            even, odd = self._by_lanes(instruction.sources[0])
            return {target: apply(of_first_lane, even, odd, self.read(EXEC))}
        compare, compute = VECTOR_COMPARISONS.get(name), VECTOR_OPERATIONS.get(name)
        if not compare and not compute and name != "v_cndmask_b32":
            return {}
        evens, odds = zip(*map(self._by_lanes, instruction.sources), strict=True)
        if compare:
            mask = apply(_mask, apply(compare, *evens), apply(compare, *odds), self.read(EXEC))
            return dict.fromkeys([target, *[EXEC] * (Trait.CMPX in instruction.traits)], mask)
        if not compute:
            return {target: joined(apply(_if_even, *evens), apply(_if_odd, *odds))}
        # Arithmetic on other unknowns would only make conditions harder to meet.
        is_known = all(map(_is_of_the_launch, evens))
        return {target: joined(apply(compute, *evens), apply(compute, *odds))} if is_known else {}

    def _by_lanes(self, operand: Operand) -> tuple[Value, Value]:
        """Return an operand's value in the even lanes, and in the odd ones."""
        if not isinstance(operand, Register) or operand.file != "v":
            return self.read(operand), self.read(operand)
        dwords = [halves(self._dword(each)) for each in operand.dwords()]
        if len(dwords) == 1:
            return dwords[0]
        return joined(dwords[0][0], dwords[1][0]), joined(dwords[0][1], dwords[1][1])


def _is_of_the_launch(value: Value) -> bool:
    return not isinstance(value, Term) or value.unknowns <= _OF_THE_LAUNCH


def _is_plain(instruction: Instruction) -> bool:
    is_modified = any(instruction.modifiers.values())
    return not is_modified and instruction.form.suffix not in ("_sdwa", "_dpp")


def _selected_lane(lane: int) -> int:
    return 1 << lane % 64


def _first_lane(mask: int) -> int:
    return mask & -mask or 1


def of_first_lane(even: int, odd: int, mask: int) -> int:
    return _if_even(odd, even, _first_lane(mask))


def _if_even(otherwise: int, value: int, mask: int) -> int:
    return value if mask & _EVEN else otherwise


def _if_odd(otherwise: int, value: int, mask: int) -> int:
    return value if mask & _ODD else otherwise


def _mask(even: int, odd: int, active: int) -> int:
    return (_EVEN * even | _ODD * odd) & active
