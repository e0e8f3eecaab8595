"""Translates a kernel's code into records when a wave first needs it."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gcnsim import isa
from gcnsim.engine.codegen import native
from gcnsim.engine.emitter import Constants, DeferredFault, Emitter, WaveConfig
from gcnsim.engine.float_environment import float_environment
from gcnsim.engine.ir import Ahead, Label, MicroOp
from gcnsim.engine.observer import Observer, WaveSpace
from gcnsim.engine.records import pack_record, record_size
from gcnsim.engine.translate.chains import chains
from gcnsim.engine.translate.fast_paths import add_fast_paths
from gcnsim.engine.translate.lowering import lower
from gcnsim.garbage import without_collection
from gcnsim.semantics import HANDLERS
from gcnsim.semantics.state import TRANSLATED_MODE

# A function that returns the executable bytes from a device address on; none if it is not code.
Fetch = Callable[[int], bytes]

_UNRESOLVED = Label, Ahead


class _Record(NamedTuple):
    pc: int
    op: MicroOp
    retires: bool


class Program:
    """A kernel's code as records, which grows as waves reach more of it.

    Code is translated from whatever address is jumped to, as hardware would fetch it, and
    separately for each setting of MODE. What cannot run becomes a record that faults.
    """

    def __init__(
        self, config: WaveConfig, fetch: Fetch, space: WaveSpace, observers: Sequence[Observer] = ()
    ) -> None:
        self.config, self.fetch, self.space = config, fetch, space
        self.uses_agprs = self.makes_calls = False  # in what has been translated so far
        self._observers = observers
        self._constants = Constants()
        self._chunks: list[np.ndarray] = []
        self._entries: dict[tuple[int, int], int] = {}  # by pc and mode
        self._pcs: dict[int, int] = {}  # by record
        self._refusals: list[DeferredFault] = []
        self._lock = threading.Lock()

    def record_at(self, pc: int, mode: int) -> int:
        """Return the address of the first record of the instruction at `pc`."""
        mode &= TRANSLATED_MODE
        with self._lock:
            if (pc, mode) not in self._entries:
                with without_collection(), float_environment():
                    self._link(*self._translate(pc, mode), mode)
            return self._entries[pc, mode]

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
            return self._link([_Record(pc, op, False) for op in out.micro_ops], {}, mode)

    def pc_of(self, record: int) -> int:
        return self._pcs[record]

    def refusal(self, number: int) -> DeferredFault:
        return self._refusals[number]

    def is_code(self, pc: int) -> bool:
        return pc % 4 == 0 and bool(self.fetch(pc))

    def _translate(self, start: int, mode: int) -> tuple[list[_Record], dict[int, int]]:
        """Lower all that direct branches reach from `start`, and index the records by pc."""
        records: list[_Record] = []
        places: dict[int, int] = {}
        pending = [start]

        def is_translated(pc: int) -> bool:
            return pc in places or (pc, mode) in self._entries

        while pending:
            pc = pending.pop()
            if is_translated(pc):
                continue
            while True:
                places[pc] = len(records)
                out, size = self._instruction(pc, mode)
                records += [_Record(pc, op, op is out.micro_ops[-1]) for op in out.micro_ops]
                labels = (
                    word for op in out.micro_ops for word in op.words if isinstance(word, Label)
                )
                pending += [label.pc for label in labels if self.is_code(label.pc)]
                if not out.falls_through:
                    break
                if is_translated(pc + size) or not self.is_code(pc + size):
                    records.append(
                        _Record(pc, MicroOp(HANDLERS["s_branch"], (Label(pc + size),)), False)
                    )
                    break
                pc += size
        return records, places

    def _instruction(self, pc: int, mode: int) -> tuple[Emitter, int]:
        out = Emitter(self.config, self._constants, pc, mode)
        try:
            instruction = isa.decode(self.fetch(pc), target=self.config.processor.name)
            lower(out, instruction)
        except (isa.DecodeError, DeferredFault) as error:
            refusal = error if isinstance(error, DeferredFault) else DeferredFault(str(error))
            out.micro_ops = [MicroOp(HANDLERS["refuse"], (len(self._refusals),))]
            self._refusals.append(refusal)
            out.falls_through = False
            return out, 0
        for observer in self._observers:
            observer.observe(out, instruction)
        if isa.Trait.WAVE_SYNC in instruction.traits:  # last, so that each repeat uses up budget
            out.emit("await_grid", Label(pc))
        if all(observer.allows_fast_paths for observer in self._observers):
            add_fast_paths(out)
        self.uses_agprs |= out.config.reaches_agprs(instruction)
        self.makes_calls |= instruction.flow in (isa.Flow.CALL, isa.Flow.INDIRECT_CALL)
        return out, instruction.size

    def _link(self, records: list[_Record], places: dict[int, int], mode: int) -> int:
        """Give the records memory, and return its address. A failure publishes nothing."""
        # A branch out of the code goes to a record of its own, so that the fault names the branch.
        targets: dict[tuple[int, Label], int] = {}
        for pc, op, _ in list(records):
            for label in (word for word in op.words if isinstance(word, Label)):
                if not self.is_code(label.pc):
                    targets[pc, label] = len(records)
                    records.append(_Record(pc, MicroOp(HANDLERS["leave_code"], (label.pc,)), False))

        handlers = [record.op.handler for record in records]
        sizes = [record_size(handler) for handler in handlers]
        chunk = np.empty(sum(sizes), np.uint8)
        addresses = (chunk.ctypes.data + np.cumsum([0, *sizes[:-1]])).tolist()

        def resolve(index: int, word: Label | Ahead) -> int:
            if isinstance(word, Ahead):
                return int(addresses[index + word.records])
            place = targets.get((records[index].pc, word), places.get(word.pc))
            return self._entries[word.pc, mode] if place is None else int(addresses[place])

        packed = []
        for n, chain in enumerate(chains(handlers, [record.retires for record in records])):
            _, (handler, words), retires = records[n]
            values = [resolve(n, w) if isinstance(w, _UNRESOLVED) else w for w in words]
            code = native.handler_address(handler)
            packed.append(pack_record(handler, code, values, retires, chain))
        chunk[:] = np.frombuffer(b"".join(packed), np.uint8)
        self._chunks.append(chunk)
        self._pcs.update(zip(addresses, (record.pc for record in records), strict=True))
        self._entries.update({(pc, mode): addresses[place] for pc, place in places.items()})
        return int(addresses[0])
