"""A graph of single instructions, for code that may be broken.

`cfg.py` refuses what it cannot prove, as a rewriter must. This follows whatever hardware would
fetch, and records where it has to stop.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from weakref import WeakKeyDictionary

from gcnsim.analysis.cfg import ABORT
from gcnsim.analysis.constants import (
    FromPc,
    Known,
    Pointers,
    address_in,
    common,
    known_after,
    results_of,
)
from gcnsim.analysis.graph import CALLS
from gcnsim.analysis.registers import register_operand, sgpr
from gcnsim.codeobject import CodeObject
from gcnsim.isa import DecodeError, Flow, Instruction, Trait, Unit, decode

OFF_THE_END = -4  # stands for what follows a function, to which compilers send impossible paths
_JUMPS = (Flow.JUMP, Flow.INDIRECT_JUMP)
_FUNCTIONS: WeakKeyDictionary[CodeObject, tuple[set[int], set[int]]] = WeakKeyDictionary()


class FlowGraph:
    """The instructions that have been explored, by address, with where each can lead.

    `fetch` gives the bytes at an address. `code`, which lies at `base`, tells where functions end.
    """

    def __init__(
        self,
        fetch: Callable[[int], bytes],
        code: CodeObject,
        base: int = 0,
        pointers: Pointers | None = None,
    ) -> None:
        self._pointers = pointers or {}
        self.fetch, self.base, self._processor = fetch, base, code.target.processor
        self._starts, self._ends = _bounds_of_functions(code)
        self.instructions: dict[int, Instruction] = {}
        # A branch has the next address and then its target. A call has only the next address. An
        # address that holds no instruction has no successors, and no entry in `instructions`.
        self.successors: dict[int, tuple[int, ...]] = {OFF_THE_END: ()}
        self.callees: dict[int, int | None] = {}  # by call; None if it is not certain
        self.pc_relative: set[int] = set()  # the instructions that compute an address from the pc
        self.computed: set[int] = set()  # the addresses that those arrive at
        self._known: dict[int, Known] = {OFF_THE_END: {}}
        self._inlined: set[int] = set()

    def explore(self, entry: int) -> None:
        """Add all that `entry` can reach, callees included."""
        pending: list[tuple[int, Known]] = [(entry, {})]
        while pending:
            pc, known = pending.pop()
            if (before := self._known.get(pc)) is not None:
                if self._spins(pc, known):
                    continue
                known = common(before, known)
                if len(known) == len(before):
                    continue
            self._known[pc] = known
            try:
                instruction = self.instructions[pc] = self._decode(pc)
            except DecodeError:
                self.successors[pc] = ()
                continue
            if pc not in self._inlined:
                self.successors[pc] = self._successors(pc, instruction, known)
            if (callee := self.callees.get(pc)) is not None:
                pending.append((callee, {}))
            after = (
                {} if pc in self.callees else known_after(known, pc, instruction, self._pointers)
            )
            if after and after is not known:
                self._note_result(pc, instruction, known, after)
            pending += [(each, after) for each in self.successors[pc]]

    def is_jump(self, pc: int) -> bool:
        """Say whether the instruction always goes to one known place, other than by a call."""
        is_direct = self.instructions[pc].flow in _JUMPS and bool(self.successors[pc])
        return is_direct or pc in self._inlined

    def inline(self, call: int, returns: Collection[int]) -> None:
        """Take a call as a jump to its callee, and `returns` as jumps back."""
        callee = self.callees.pop(call)
        assert callee is not None
        self.successors.update(dict.fromkeys(returns, self.successors[call]))
        self.successors[call] = (callee,)
        self._inlined.update([call, *returns])

    def walk(
        self,
        starts: Iterable[int],
        is_stop: Callable[[int], object] = lambda _: False,
        parents: dict[int, int | None] | None = None,
    ) -> Iterator[int]:
        """Yield addresses breadth first, stepping over calls and going on from no stop.

        `parents` is filled with the address from which each was reached.
        """
        parents = {} if parents is None else parents
        queue = deque(dict.fromkeys(starts))
        for pc in queue:
            parents.setdefault(pc, None)
        while queue:
            yield (pc := queue.popleft())
            for each in () if is_stop(pc) else self.successors[pc]:
                if each not in parents:
                    parents[each] = pc
                    queue.append(each)

    def reachable(self, entries: Iterable[int]) -> set[int]:
        """Return the instructions that can run from these entries, with those of known callees."""
        seen: dict[int, int | None] = {}
        while entries:
            callees = [self.callees.get(pc) for pc in self.walk(entries, parents=seen)]
            entries = {each for each in callees if each is not None and each not in seen}
        return seen.keys() & self.instructions.keys()

    def _decode(self, pc: int) -> Instruction:
        return decode(b"" if pc % 4 else self.fetch(pc), target=self._processor)

    def _spins(self, pc: int, known: Known) -> bool:
        """Say whether a path comes to a jump with the jump's own address, and so leads nowhere.

        A long jump does that if it lands on the last instruction of another.
        """
        jump = self.instructions.get(pc)
        if not jump or jump.flow is not Flow.INDIRECT_JUMP:
            return False
        return address_in(known, jump.operands["src0"]) == pc

    def _successors(self, pc: int, instruction: Instruction, known: Known) -> tuple[int, ...]:
        flow, following = instruction.flow, self._unless_off_the_end(pc + instruction.size)
        if flow is Flow.NEXT or (flow is Flow.TRAP and instruction.simm16 != ABORT):
            return (following,)
        target = instruction.branch_target(pc)
        if flow in (Flow.INDIRECT_JUMP, Flow.INDIRECT_CALL):
            target = address_in(known, instruction.operands["src0"])
        if flow in CALLS:
            self.callees[pc] = target
            return (following,)
        if target is None:
            return ()
        return (target,) if flow in _JUMPS else (following, self._unless_off_the_end(target))

    def _note_result(self, pc: int, instruction: Instruction, known: Known, after: Known) -> None:
        computes = instruction.unit is Unit.SALU and Trait.MOVE not in instruction.traits
        if computes and FromPc in map(type, results_of(known, pc, instruction).values()):
            self.pc_relative.add(pc)
            last = register_operand(instruction, "sdst")
            if last.file == "s" and last.index % 2:  # the high half completes an address
                self.computed.add(address_in(after, sgpr(last.index - 1, 2)) or 0)

    def _unless_off_the_end(self, pc: int) -> int:
        """Tell the padding after a function from a trampoline that was put there."""
        if pc - self.base not in self._ends:
            return pc
        after = pc
        try:
            while after - self.base not in self._starts:
                if self._decode(after).semantic != "s_nop":
                    return pc
                after += 4
        except DecodeError:
            pass
        return OFF_THE_END


def path_to(pc: int, parents: dict[int, int | None]) -> list[int]:
    """Return the addresses by which a walk reached `pc`, from its start up to `pc` itself."""
    path = [pc]
    while (parent := parents[path[-1]]) is not None:
        path.append(parent)
    return path[::-1]


def _bounds_of_functions(code: CodeObject) -> tuple[set[int], set[int]]:
    """Return the addresses at which functions start, and those at which they end."""
    if code not in _FUNCTIONS:
        found = [each for each in code.symbols.values() if each.kind == "function"]
        ends = {each.address + each.size for each in found if each.size}
        _FUNCTIONS[code] = {each.address for each in found}, ends
    return _FUNCTIONS[code]
