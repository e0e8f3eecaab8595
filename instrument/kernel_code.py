"""The view of one kernel that a tool inspects and inserts snippets into."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import numpy.typing as npt

from gcnsim.analysis.call_graph import CallGraph
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.graph import Block, Edge, Function, Loop, Point, Step, When
from gcnsim.analysis.liveness import Place
from gcnsim.codeobject import CodeObject, KernelInfo
from gcnsim.codeobject.instrumentation import CUT_SHORT, HOST_LOG
from gcnsim.errors import CodeObjectError
from gcnsim.isa import EXEC, Flow, Instruction, Register
from instrument.snippets.bodies import Body, body_of
from instrument.snippets.kinds import Count, Snippet, source_of
from instrument.snippets.values import Address, Variable, WaveVariable, array_shape

MISSED_CALLS = "missed_calls"  # a variable of each kernel that calls through pointers
_EVERY_FUNCTION = -1


@dataclass
class Plan:
    """What a tool has asked for in one kernel. `KernelCode` fills it in for the rewriter."""

    code: CodeObject
    info: KernelInfo
    graph: CallGraph
    snippets: dict[Point, list[Snippet]] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    replacements: dict[Place, Body] = field(default_factory=dict)
    wave_variables: int = 0

    def reserved_variable(self, name: str) -> Variable:
        variable = Variable(name, np.dtype(np.uint64), 1, self.info.name)
        return self.variables.setdefault(name, variable)


class KernelCode:
    """A kernel and each function that it may call. The kernel gets its own copy of those."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.name = plan.info.name
        self.target = plan.code.target.processor  # such as "gfx942", for `isa.build`
        self.functions: Sequence[Function] = [*plan.graph.functions.values()]  # its own is first
        self.entry = plan.graph.root.entry
        self.exit = Point(When.EXIT, _EVERY_FUNCTION, 0, 0)  # before each s_endpgm, in any function

    @cached_property
    def blocks(self) -> Sequence[Block]:
        return [block for function in self.functions for block in function.blocks]

    @cached_property
    def steps(self) -> Sequence[Step]:
        return [step for block in self.blocks for step in block.steps]

    @property
    def loops(self) -> Sequence[Loop]:
        return [loop for function in self.functions for loop in function.loops]

    def locate(self, place: Step | Block) -> str:
        """Name a place by its function and offset, such as "vadd+0x2c"."""
        step = place.steps[0] if isinstance(place, Block) else place
        return f"{self._plan.graph.functions[step.function].name}{step.pc - step.function:+#x}"

    def source_line(self, place: Step | Block) -> str | None:
        """Return a line such as "vadd.cl:14", or None unless the object was built with -g."""
        return self._plan.code.source_line(place.pc)

    def variable(
        self, name: str, count: int = 1, dtype: npt.DTypeLike = np.uint64, shared: bool = False
    ) -> Variable:
        """Declare an array in device memory. A `shared` one serves all kernels of the object."""
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise CodeObjectError(f"a variable's name is an identifier, and cannot be {name!r}")
        if name in (CUT_SHORT, HOST_LOG, MISSED_CALLS):
            raise CodeObjectError(f"the name {name} is reserved")
        if name in self._plan.variables:
            raise CodeObjectError(f"{self.name} already has a variable {name}")
        try:
            shape = array_shape(dtype, count)
        except (TypeError, ValueError):
            raise CodeObjectError(f"{name} cannot be {count!r} elements of {dtype!r}") from None
        variable = Variable(name, *shape, None if shared else self.name)
        return self._plan.variables.setdefault(name, variable)

    def wave_variable(self) -> WaveVariable:
        """Declare 64 bits that each wave has to itself."""
        self._plan.wave_variables += 1
        return WaveVariable(self.name, self._plan.wave_variables - 1)

    def host_log(self) -> Variable:
        """Return the variable in which the host puts the address of a function for hostcalls."""
        return self._plan.reserved_variable(HOST_LOG)

    def insert(self, point: Point | Edge, *snippets: Snippet) -> None:
        """Insert snippets. Those at one point run in the order in which they were inserted."""
        point = point.point if isinstance(point, Edge) else point
        if not isinstance(point, Point):
            raise CodeObjectError(
                "insert takes an edge, or a point such as block.entry or step.before,"
                f" not a {type(point).__name__}"
            )
        for snippet in snippets:
            self._check(snippet, point)
        for each in self._resolved(point):
            self._plan.snippets.setdefault(each, []).extend(snippets)

    def replace(self, step: Step, instructions: str | Iterable[Instruction] | None = None) -> None:
        """Put assembly text, instructions or nothing in a step's place. What they write stays."""
        if not isinstance(step, Step):
            raise CodeObjectError(f"replace takes a step, not a {type(step).__name__}")
        pc, old, function = step
        if self._steps_by_place.get((function, pc)) != step:
            raise Refusal("a step belongs to another kernel", pc)
        if not self.can_change(step):
            raise Refusal(f"{old} is a jump or a call, or finds the target of one", pc)
        if (function, pc) in self._plan.replacements:
            raise Refusal(f"{old} has already been replaced", pc)
        source = source_of(instructions or ())
        self._plan.replacements[function, pc] = body_of(source, str(self._plan.code.target))

    def can_change(self, step: Step) -> bool:
        """Say whether a step can be replaced, and whether a change to its result would count.

        Jumps and calls are made anew, and go straight to the target that the kernel computed.
        """
        return step.instruction.flow in (Flow.NEXT, Flow.BRANCH) and step not in self._for_targets

    @cached_property
    def _for_targets(self) -> set[Step]:
        found = set()
        for function in self.functions:
            for block in function.blocks:
                wanted: frozenset[Register] = frozenset()
                for step in reversed(block.steps):
                    reads, writes = step.instruction.reads, step.instruction.writes
                    is_jump = step is block.steps[-1] and block.fallthrough is None and block.target
                    if is_jump or function.callees.get(step.pc):
                        wanted = reads
                    elif wanted & writes:
                        found.add(step)
                        wanted = wanted - writes | reads
        return found

    @cached_property
    def _steps_by_place(self) -> dict[Place, Step]:
        return {(step.function, step.pc): step for step in self.steps}

    def _check(self, snippet: Snippet, point: Point) -> None:
        if not isinstance(snippet, Snippet):
            raise CodeObjectError(f"a snippet is a Count, a Call or a Code, not {snippet!r}")
        if isinstance(snippet, Count) and snippet.amount == "divergence":
            step = self._steps_by_place.get((point.function, point.pc))
            if not step or step.after != point or step.instruction.writes.isdisjoint(EXEC.dwords()):
                raise Refusal("divergence is counted only after a write to EXEC", point.pc)
        for value in snippet.values:
            if isinstance(value, Address) and value.step.before != point:
                raise Refusal("an Address is known only before its own instruction", value.step.pc)
            if isinstance(value, Variable | WaveVariable) and not self._owns(value):
                raise Refusal("a snippet uses a variable of another kernel")

    def _owns(self, variable: Variable | WaveVariable) -> bool:
        is_declared = isinstance(variable, WaveVariable) or variable.name in self._plan.variables
        return is_declared and variable.kernel in (self.name, None)

    @cached_property
    def _block_ending_at(self) -> dict[tuple[int, int], Block]:
        return {(block.steps[-1].function, block.steps[-1].pc): block for block in self.blocks}

    def _resolved(self, point: Point) -> Iterator[Point]:
        """Expand a point that stands for several, such as an exit, into those that get code."""
        when, function, pc, _ = point
        if function != _EVERY_FUNCTION and function not in self._plan.graph.functions:
            raise Refusal("a point belongs to another kernel", pc)
        if when is When.EXIT:
            for block in (each for each in self.blocks if not each.successors):
                last = block.steps[-1]
                ends_the_wave = function == _EVERY_FUNCTION and last.instruction.flow is Flow.END
                if ends_the_wave or (
                    function == last.function and last.instruction.flow is not Flow.TRAP
                ):
                    yield last.exit
        elif when is When.AFTER and (function, pc) in self._block_ending_at:
            block = self._block_ending_at[function, pc]
            if not block.successors:
                raise Refusal(f"nothing runs after {block.steps[-1].instruction}", pc)
            yield from [point] if block.target is None else (edge.point for edge in block.edges)
        else:
            yield point
