"""Answer where a value in a trace came from: through registers, memory and control."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gcnsim.compare.results.slicing.trace import (
    ADDRESS,
    StepTrace,
    Stored,
    TracedSite,
    address_of_dword,
)
from gcnsim.engine.emitter import is_vector
from gcnsim.isa import EXEC, SCC, VCC, Constant, Flow, Instruction, Operand, Register, Trait, Unit
from gcnsim.semantics.state import LANES

EVERY_LANE = np.arange(LANES, dtype=np.uint64)
_MOST_DECISIONS = 500  # the last before a store
_MOST_ATOMICS = 64  # on one address, that are followed back
_MOST_COPIES = 64  # in a row, likewise
_DATA = "vdata", "sdata", "data0", "data1"
_ADDRESSING = "vaddr", "addr", "saddr", "sbase", "soffset"
_NO_DATA = ("exec", "mode", "flat_scratch")


class TracedValue(NamedTuple):
    """What a step wrote to one dword, as it concerns one lane. Of a mask, that is its bit."""

    step: int
    register: Register
    lane: int
    is_mask: bool = False


def bits_of(masks: np.ndarray | np.uint64) -> np.ndarray:
    """Spread each mask over a row of booleans."""
    return (np.asarray(masks)[..., np.newaxis] >> EVERY_LANE & np.uint64(1)).astype(np.bool)


def is_row(register: Register) -> bool:
    return is_vector(register) or register.file == ADDRESS


def _dwords(instruction: Instruction, roles: tuple[str, ...]) -> list[Register]:
    operands = (instruction.operands.get(role) for role in roles)
    return [dword for each in operands if isinstance(each, Register) for dword in each.dwords()]


class Dependences:
    """The dynamic dependences of a trace, each worked out when it is asked for."""

    def __init__(self, trace: StepTrace) -> None:
        self.trace, self.steps = trace, trace.steps
        self.steps_of = functools.cache(lambda wave: np.flatnonzero(self.steps["wave"] == wave))
        self._sites_writing = defaultdict[Register, list[int]](list)
        for number, site in enumerate(trace.sites):
            for register in site.results:
                self._sites_writing[register].append(number)
        self._writers = functools.cache(self._find_writers)
        self.copies: dict[TracedValue, set[TracedValue]] = {}  # through which each has passed
        self.inputs = functools.cache(self._inputs)

    def site(self, step: int) -> TracedSite:
        return self.trace.sites[self.steps["site"][step]]

    def wave(self, step: int) -> int:
        return int(self.steps["wave"][step])

    def active(self, step: int) -> np.ndarray:
        return bits_of(self.steps["exec"][step])

    def row(self, value: TracedValue) -> np.ndarray:
        """Return the value in every lane."""
        register, words = value.register, self._words(value.step, value.register)
        if is_row(register):
            return words[:LANES]
        if value.is_mask and register != SCC:
            low = self._words(value.step, Register(register.file, register.index & ~1))
            return bits_of(np.uint64(int(low[0]) | int(low[1]) << 32)).astype(np.uint32)
        return np.full(LANES, words[0])

    def stored(self, store: Stored) -> list[TracedValue]:
        """Return what a stored byte was made of. For an atomic, earlier stores count too."""
        values: list[TracedValue] = []
        found: Stored | None = store
        for _ in range(_MOST_ATOMICS):
            if not found or not (instruction := self.site(found.step).instruction):
                break
            data = _dwords(instruction, _DATA)
            is_atomic = instruction.access and instruction.access.kind == "atomic"
            data = data if is_atomic else data[found.offset // 4 :][:1]
            values += self._read_all(found.step, data, found.lane)
            found = next(self.sources(found.step, 0, found.lane), None) if is_atomic else None
        return values

    def address(self, step: int, dword: int, lane: int) -> list[TracedValue]:
        """Return the address of a dword of an access. A formatted one has none."""
        register = address_of_dword(dword)
        return [TracedValue(step, register, lane)] if register in self.site(step).results else []

    def sources(self, step: int, dword: int, lane: int) -> Iterator[Stored]:
        """Yield the traced stores from which a load took the ends of one of its dwords."""
        start = self.steps["words"][step] + lane
        rows = (row for pair in self.site(step).sources[dword : dword + 1] for row in pair)
        return filter(None, (Stored.of(int(self.trace.words[start + row])) for row in rows))

    def decisions(self, wave: int, lane: int, end: int) -> list[TracedValue]:
        """List the masks and flags by which branches and EXEC steered a lane before a step."""
        steps, found = self._steps_where(wave, _steers), []
        for step in steps[steps < end][-_MOST_DECISIONS:].tolist():
            instruction = self.site(step).instruction
            assert instruction
            if instruction.flow is Flow.BRANCH:
                found += self._read_all(step, _bits_read(instruction, lane), lane, is_mask=True)
            else:
                found.append(self._origin(TracedValue(step, EXEC.dwords()[lane // 32], lane, True)))
        return [*dict.fromkeys(found)]

    def global_stores(self, wave: int, lane: int) -> list[int]:
        """List the steps at which a lane stored to what may be global memory."""
        steps = self._steps_where(wave, _stores_globally)
        return steps[bits_of(self.steps["exec"][steps])[:, lane]].tolist()

    def _steps_where(self, wave: int, test: Callable[[Instruction], bool]) -> np.ndarray:
        passes = np.array([bool(s.instruction and test(s.instruction)) for s in self.trace.sites])
        steps = self.steps_of(wave)
        return steps[passes[self.steps["site"][steps]]]

    def _words(self, step: int, register: Register) -> np.ndarray:
        start = self.steps["words"][step] + self.site(step).results.get(register, 0)
        return self.trace.words[start:]

    def _find_writers(self, wave: int, register: Register, lane: int) -> np.ndarray:
        """List the steps of a wave that wrote a register, in that lane if it has lanes."""
        steps, sites = self.steps_of(wave), self.trace.sites
        rules = np.zeros(len(sites), np.int8)
        for number in self._sites_writing[register]:
            rules[number] = not is_vector(register) or _writes_lane(sites[number].instruction, lane)
        rules = rules[self.steps["site"][steps]]
        is_active = (self.steps["exec"][steps] >> np.uint64(lane) & np.uint64(1)).astype(np.bool)
        return steps[np.where(rules < 0, is_active, rules > 0)]

    def _last_write(self, step: int, register: Register, lane: int) -> int | None:
        writers = self._writers(self.wave(step), register, lane if is_vector(register) else 0)
        index = writers.searchsorted(step)
        return int(writers[index - 1]) if index else None

    def _content(self, step: int, operand: Operand, lane: int) -> int:
        """Return what an operand held in a lane as a step began."""
        if not isinstance(operand, Register):
            return operand.bits if isinstance(operand, Constant) else operand
        writer = self._last_write(step, operand, lane)
        return 0 if writer is None else int(self.row(TracedValue(writer, operand, lane))[lane])

    def _read_all(
        self, step: int, registers: list[Register], lane: int, is_mask: bool = False
    ) -> list[TracedValue]:
        writers = ((self._last_write(step, each, lane), each) for each in registers)
        return [
            self._origin(TracedValue(writer, register, lane, is_mask or register == SCC))
            for writer, register in writers
            if writer is not None
        ]

    def _origin(self, value: TracedValue) -> TracedValue:
        """Follow a value back through moves and spills, to the step that computed or fetched it."""
        (step, register, lane, is_mask), held_in, copies = value, value.lane, list[TracedValue]()
        while len(copies) < _MOST_COPIES and (source := self._copied(step, register, held_in)):
            if (writer := self._last_write(*source)) is None:
                break
            copies.append(TracedValue(step, register, held_in))
            step, (_, register, held_in) = writer, source
        is_half = register == SCC or register.index % 2 == lane // 32
        origin = TracedValue(step, register, lane, is_mask and is_half)
        origin = TracedValue(step, register, held_in) if is_vector(register) else origin
        self.copies.setdefault(origin, set()).update(copies)
        return origin

    def _copied(self, step: int, register: Register, lane: int) -> tuple[int, Register, int] | None:
        """If a step only copied a dword, return the step, register and lane that it was read at."""
        if not (instruction := self.site(step).instruction) or not instruction.destinations:
            return None
        destination, traits = instruction.destinations[0], instruction.traits
        if not isinstance(destination, Register) or register not in destination.dwords():
            return None
        dword = register.index - destination.index
        if instruction.access:
            return self._spilled(step, register, dword, lane)
        source = instruction.sources[0] if instruction.sources else None
        if not isinstance(source, Register) or source.count != destination.count:
            return None
        if Trait.LANE_READ in traits:
            lane = int(self.active(step).argmax())
            if Trait.LANE_SELECT in traits:
                lane = self._content(step, instruction.sources[1], 0) % LANES
        elif instruction.semantic.endswith(("saveexec_b64", "wrexec_b64")):
            return step, EXEC.dwords()[dword], lane
        elif Trait.LANE_WRITE not in traits and not _is_plain_move(instruction):
            return None
        return step, source.dwords()[dword], lane

    def _spilled(
        self, step: int, register: Register, dword: int, lane: int
    ) -> tuple[int, Register, int] | None:
        """A load is a copy if each lane gets back what it stored itself, at one step."""
        stores = [*self.sources(step, dword, lane)]
        if len(stores) != 2 or (stores[0].step, stores[0].lane) != (stores[1].step, lane):
            return None
        instruction = self.site(stores[0].step).instruction
        assert instruction
        assert instruction.access
        data = _dwords(instruction, _DATA)[stores[0].offset // 4 :][:1]
        if not data or instruction.access.kind != "store" or not is_vector(register):
            return None
        if (
            self._content(stores[0].step, data[0], lane)
            != self.row(TracedValue(step, register, lane))[lane]
        ):
            return None
        row = self.site(step).sources[dword][0] + self.steps["words"][step]
        stamps = self.trace.words[row:][:LANES][self.active(step)]
        is_own = (stamps % LANES == np.flatnonzero(self.active(step))).all()
        return (stores[0].step, data[0], lane) if is_own else None

    def _inputs(self, value: TracedValue) -> list[TracedValue]:
        """Return the values that one was computed from.

        A shuffle is followed in the lane that receives, which mostly leads to the same steps.
        """
        step, register, lane, is_mask = value
        if not (instruction := self.site(step).instruction):
            return []
        if instruction.access:
            if register.file == ADDRESS:
                return self._read_all(step, _dwords(instruction, _ADDRESSING), lane)
            found = self.address(step, dword := sorted(instruction.writes).index(register), lane)
            for store in self.sources(step, dword, lane):
                found += self.stored(store) + self.address(
                    store.step, store.offset // 4, store.lane
                )
            return [*dict.fromkeys(found)]
        if is_mask and instruction.unit in Unit.SCALAR and register != SCC:
            return self._read_all(step, _bits_read(instruction, lane), lane, is_mask=True)
        reads = {each for each in instruction.reads if each.file not in _NO_DATA}
        found = []
        if masks := _masks_in(instruction, lane):
            found = self._read_all(step, masks, lane, is_mask=True)
            reads -= {Register(m.file, m.index ^ other) for m in masks for other in (0, 1)}
        if masks and instruction.semantic == "v_cndmask_b32":
            is_set = self._content(step, masks[0], 0) >> lane % 32 & 1
            reads &= set(_dwords(instruction, ("src1" if is_set else "src0",)))
        return [*dict.fromkeys(self._read_all(step, sorted(reads), lane) + found)]


def _is_plain_move(instruction: Instruction) -> bool:
    is_move = instruction.traits & (Trait.MOVE | Trait.AGPR_MOVE) and len(instruction.sources) == 1
    is_modified = any(instruction.modifiers.values()) or instruction.indexed
    return bool(is_move) and instruction.flow is Flow.NEXT and not is_modified


def _writes_lane(instruction: Instruction | None, lane: int) -> int:
    """Return 1 if an instruction always writes a lane, 0 if it never does, and -1 if EXEC says."""
    if not instruction or instruction.unit is Unit.MATRIX:
        return 1
    if Trait.LANE_WRITE not in instruction.traits:
        return -1
    selector = instruction.sources[1]
    return not isinstance(selector, Constant) or selector.bits % LANES == lane


def _stores_globally(instruction: Instruction) -> bool:
    access = instruction.access
    return access is not None and access.kind != "load" and access.space not in ("lds", "scratch")


def _steers(instruction: Instruction) -> bool:
    return instruction.flow is Flow.BRANCH or not instruction.writes.isdisjoint(EXEC.dwords())


def _bits_read(instruction: Instruction, lane: int) -> list[Register]:
    """Return the dwords that hold a lane's bit of a scalar instruction's masks, and any flag."""
    return sorted(each for each in instruction.reads if each == SCC or each.index % 2 == lane // 32)


def _masks_in(instruction: Instruction, lane: int) -> list[Register]:
    """Return the dword with a lane's bit of the mask that a vector instruction reads, if any."""
    mask: Operand | None = VCC if Trait.READS_VCC in instruction.traits else None
    if Trait.MASK_IN in instruction.traits:
        mask = instruction.operands.get("src2", VCC)
    return [mask.dwords()[lane // 32]] if isinstance(mask, Register) else []
