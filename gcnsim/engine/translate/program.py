"""Translates a kernel's code into records, a block at a time, when a wave first reaches it."""

import threading
from collections.abc import Callable, Sequence

from gcnsim import isa
from gcnsim.engine.emitter import Constants, DeferredFault, Emitter, WaveConfig
from gcnsim.engine.float_environment import float_environment
from gcnsim.engine.ir import Label, MicroOp
from gcnsim.engine.observer import Block, Observer, WaveSpace
from gcnsim.engine.translate.fast_paths import add_fast_paths
from gcnsim.engine.translate.hot_code import HotCode
from gcnsim.engine.translate.linking import OpGroup, RecordLinker
from gcnsim.engine.translate.lowering import lower
from gcnsim.garbage import without_collection
from gcnsim.isa import Flow, Instruction
from gcnsim.semantics import HANDLERS
from gcnsim.semantics.state import TRANSLATED_MODE

# A function that returns the executable bytes from a device address on; none if it is not code.
Fetch = Callable[[int], bytes]

_LONGEST_BLOCK = 64  # instructions; a longer one would too often not fit in a wave's turn
_GOES_ON = Flow.NEXT, Flow.BRANCH


class Program:
    """A kernel's code as records, which grows as waves reach more of it.

    Code is translated from whatever address is jumped to, as hardware would fetch it, and
    separately for each setting of MODE. What cannot run becomes a record that faults.

    A block runs up to a jump or a branch's target. A conditional branch does not end it.
    """

    def __init__(
        self, config: WaveConfig, fetch: Fetch, space: WaveSpace, observers: Sequence[Observer] = ()
    ) -> None:
        self.config, self.fetch, self.space = config, fetch, space
        self.uses_agprs = self.makes_calls = False  # in what has been surveyed so far
        self._observers = observers
        self._constants = Constants()
        self._linker, self.hot_code = RecordLinker(self.is_code), HotCode(self._constants)
        self._surveyed: dict[int, Instruction] = {}
        self._leaders: set[int] = set()  # the addresses at which a block must begin
        self._refusals: list[DeferredFault] = []
        self._lock = threading.Lock()

    def record_at(self, pc: int, mode: int) -> int:
        """Return the address of the first record of the instruction at `pc`."""
        return self._record_for(Label(pc), mode & TRANSLATED_MODE)

    def record_behind(self, stub: int) -> int:
        """Return the block for which a wave has met a stub."""
        return self._record_for(*self._linker.stubs[stub])

    def entry(self, pc: int, mode: int) -> int:
        """Return the record with which a wave starts at `pc`."""
        first = self.record_at(pc, mode)
        out = Emitter(self.config, self._constants, pc, mode)
        for observer in self._observers:
            observer.enter(out)
        if not out.micro_ops:
            return first
        out.emit("s_branch", first)
        with self._lock:
            return self._linker.link([OpGroup(pc, out.micro_ops)], mode)[0]

    def pc_of(self, record: int) -> int:
        return self._linker.pcs[record]

    def refusal(self, number: int) -> DeferredFault:
        return self._refusals[number]

    def is_code(self, pc: int) -> bool:
        return pc in self._surveyed or (pc % 4 == 0 and bool(self.fetch(pc)))

    def _record_for(self, label: Label, mode: int) -> int:
        with self._lock:
            if (label, mode) not in self._linker.blocks:
                with without_collection(), float_environment():
                    self._translate(label, mode)
            return self._linker.blocks[label, mode]

    def _translate(self, label: Label, mode: int) -> None:
        if label.pc not in self._surveyed:
            self._survey(label.pc)
        block, ending = self._lower_block(label, mode)
        for observer in self._observers if block else ():
            observer.plan(block)
        groups = []
        for out, instruction in block:
            self._observe(out, instruction)
            if out.guards:
                groups.append(OpGroup(out.pc, out.guards))
            groups.append(OpGroup(out.pc, out.micro_ops, retires=True))
        self._linker.publish(
            label, mode, self.hot_code.link([*groups, *ending], self._linker, mode)
        )

    def _decode(self, pc: int) -> Instruction:
        return self._surveyed.get(pc) or isa.decode(
            self.fetch(pc), target=self.config.processor.name
        )

    def _survey(self, start: int) -> None:
        """Decode all that direct branches reach from `start`, and show it to the observers."""
        found: dict[int, Instruction] = {}
        pending = [start]
        while pending:
            pc = pending.pop()
            while pc not in found and pc not in self._surveyed:
                try:
                    found[pc] = instruction = self._decode(pc)
                except isa.DecodeError:
                    break
                if instruction.flow is not Flow.NEXT:
                    if (target := instruction.branch_target(pc)) is not None:
                        self._leaders.add(target)
                        pending.append(target)
                    self.makes_calls |= instruction.flow in (Flow.CALL, Flow.INDIRECT_CALL)
                    if instruction.flow not in _GOES_ON:
                        break
                pc += instruction.size
        self.uses_agprs = self.uses_agprs or any(map(self.config.reaches_agprs, {*found.values()}))
        for observer in self._observers:
            observer.survey(found)
        self._surveyed |= found

    def _lower_block(self, label: Label, mode: int) -> tuple[Block, list[OpGroup]]:
        """Return a block's instructions, and what follows them: a jump, a fault or nothing."""
        block, pc = Block(), label.pc
        while True:
            out = Emitter(self.config, self._constants, pc, mode, label.failures)
            try:
                lower(out, instruction := self._decode(pc))
            except (isa.DecodeError, DeferredFault) as error:
                fault = error if isinstance(error, DeferredFault) else DeferredFault(str(error))
                self._refusals.append(fault)
                refusal = MicroOp(HANDLERS["refuse"], (len(self._refusals) - 1,))
                return block, [OpGroup(pc, [refusal], retires=True)]
            block.append((out, instruction))
            if not out.falls_through:
                return block, []
            pc += instruction.size
            if pc in self._leaders or pc not in self._surveyed or len(block) == _LONGEST_BLOCK:
                self._leaders.add(pc)
                jump = MicroOp(HANDLERS["s_branch"], (Label(pc),))
                return block, [OpGroup(pc if self.is_code(pc) else out.pc, [jump])]

    def _observe(self, out: Emitter, instruction: Instruction) -> None:
        for observer in self._observers:
            observer.observe(out, instruction)
        if instruction.semantic == "ds_gws_barrier":  # last, so that each repeat uses up budget
            out.emit("await_grid", Label(out.pc))
        add_fast_paths(out, is_observed=bool(self._observers))
