"""Record each instruction of a workgroup, what it writes, and which stores its loads read."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numba
import numpy as np

from gcnsim.engine.emitter import Emitter, is_vector
from gcnsim.engine.observer import Observer
from gcnsim.engine.raw_memory import new_struct, struct_of, untouched_memory
from gcnsim.isa import EXEC, Flow, Instruction, Register
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import (
    address_of,
    at,
    compiled,
    copy_bytes,
    struct_at,
    trailing_zeros,
)
from gcnsim.semantics.state import LANES, WIDEST_ACCESS, Access, Wave, context_at
from gcnsim.semantics.types import Immediate, Row, i64, u32, u64

MOST_STEPS = 1 << 19
ADDRESS = "address"
_MOST_WORDS = 1 << 26
_STAMPED_BYTES = 1_048_573  # a prime, since stores come in strides
_INITIAL = (Register("s", 0, 24), Register("v", 0, 3), EXEC)

# A step is one instruction of one wave. `words` is where its results begin.
_STEP = struct_of("site", "wave", ("exec", "u8"), "words")
# A stamp names a stored byte by its step, its offset in the lane's data, and the lane.
_STAMP = struct_of("address", "stamp")
_RECORDER = struct_of(
    *("steps", "words", "stamps"),  # the addresses of the three tables
    *("step_count", "word_count"),
    "is_full",
    "current",  # the address of this step's results, or 0 once the tables are full
    *("watched", "last_stamp"),  # a byte's host address, and the last store to it
)
_STEP_BYTES, _STAMP_BYTES = _STEP.itemsize, _STAMP.itemsize
_recorder_at, _step_at, _stamp_at = (
    struct_at(numba.from_dtype(each)) for each in (_RECORDER, _STEP, _STAMP)
)


@compiled
def _stamp_of(recorder: Any, address: int) -> Any:
    return _stamp_at(recorder.stamps + address % _STAMPED_BYTES * _STAMP_BYTES)


@helper
def begin_step(wave: Wave, shared: Immediate, site: Immediate, words: Immediate) -> None:
    recorder = _recorder_at(shared)
    if recorder.step_count == MOST_STEPS or recorder.word_count + words > _MOST_WORDS:
        recorder.current, recorder.is_full = 0, 1
    if not recorder.is_full:
        step = _step_at(recorder.steps + recorder.step_count * _STEP_BYTES)
        step.site, step.wave, step.exec = site, wave.index, wave.exec
        step.words = recorder.word_count
        recorder.current = recorder.words + 4 * recorder.word_count
        recorder.step_count += 1
        recorder.word_count += words


@helper
def record_result(shared: Immediate, word: Immediate, result: Row, words: Immediate) -> None:
    recorder = _recorder_at(shared)
    if recorder.current:
        copy_bytes(recorder.current + 4 * word, address_of(result), 4 * words)


@helper
def record_addresses(
    wave: Wave, shared: Immediate, word: Immediate, byte: Immediate, stride: Immediate
) -> None:
    """Record the low half of each lane's address. One in scratch is 0, since frames differ."""
    recorder = _recorder_at(shared)
    frame = LANES * context_at(wave.context).frame_pitch
    for lane in range(LANES if recorder.current else 0):
        is_private = stride and 0 <= wave.pointers[lane] - wave.frame < frame
        address = 0 if is_private else wave.addresses[lane * stride] + byte
        at(u32, recorder.current)[word + lane] = u32(address)


@helper
def record_sources(wave: Wave, shared: Immediate, word: Immediate, byte: Immediate) -> None:
    """Record a row with the stamp of one byte of what each lane is about to read."""
    recorder = _recorder_at(shared)
    lanes = wave.lanes if recorder.current else u64(0)
    while lanes:
        lane = i64(trailing_zeros(lanes))
        lanes &= lanes - u64(1)
        entry = _stamp_of(recorder, wave.pointers[lane] + byte)
        if entry.address == wave.pointers[lane] + byte:
            at(u32, recorder.current)[word + lane] = entry.stamp


@helper
def stamp_stores(wave: Wave, shared: Immediate, offset: Immediate, size: u32) -> None:
    recorder, lanes = _recorder_at(shared), wave.lanes
    while lanes:
        lane = i64(trailing_zeros(lanes))
        lanes &= lanes - u64(1)
        for byte in range(size):
            address = wave.pointers[lane] + byte
            within = (recorder.step_count - 1) * WIDEST_ACCESS + (offset + byte) % WIDEST_ACCESS
            entry = _stamp_of(recorder, address)
            entry.address, entry.stamp = address, within * LANES + lane
            if address == recorder.watched:
                recorder.last_stamp = entry.stamp


def address_of_dword(number: int) -> Register:
    """Return the stand-in for a register that holds the address of one dword of an access."""
    return Register(ADDRESS, number)


class Stored(NamedTuple):
    """A byte that a lane stored: the one at `offset` in its data."""

    step: int
    offset: int
    lane: int

    @classmethod
    def of(cls, stamp: int) -> "Stored | None":
        """Unpack a stamp. Step 0 is a wave's start, so no true stamp is 0."""
        within, lane = divmod(stamp, LANES)
        return cls(*divmod(within, WIDEST_ACCESS), lane) if stamp else None


@dataclass
class TracedSite:
    """An instruction, or with None a wave's start, and the layout of its steps' results."""

    pc: int
    instruction: Instruction | None
    results: dict[Register, int] = field(default_factory=dict)  # the word at which each begins
    # For each dword that it reads from memory, the rows with the stamps of its first and last byte.
    sources: list[tuple[int, int]] = field(default_factory=list)


class StepTrace(Observer):
    """Records a run of one workgroup, until its memory is full."""

    def __init__(self, watched: int) -> None:
        """`watched` is the host address of a byte whose last store is wanted."""
        self.sites: list[TracedSite] = []
        self._steps = untouched_memory(MOST_STEPS * _STEP_BYTES).view(_STEP)
        self.words = untouched_memory(4 * _MOST_WORDS).view(np.uint32)
        self._stamps = untouched_memory(_STAMPED_BYTES * _STAMP_BYTES)
        self._recorder = new_struct(
            _RECORDER,
            steps=self._steps.ctypes.data,
            words=self.words.ctypes.data,
            stamps=self._stamps.ctypes.data,
            watched=watched,
        )

    @property
    def steps(self) -> np.ndarray:
        return self._steps[: self._recorder["step_count"]]

    @property
    def is_full(self) -> bool:
        return bool(self._recorder["is_full"])

    @property
    def last_store(self) -> Stored | None:
        return Stored.of(int(self._recorder["last_stamp"]))

    def enter(self, out: Emitter) -> None:
        self._record(out, None, [dword for each in _INITIAL for dword in each.dwords()])

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        self._record(out, instruction, sorted(instruction.writes))

    def _record(
        self, out: Emitter, instruction: Instruction | None, writes: list[Register]
    ) -> None:
        shared, words, offset = self._recorder.ctypes.data, 0, 0
        self.sites.append(site := TracedSite(out.pc, instruction))
        for access in out.accesses:
            with out.after(access.translation):
                for start in range(0, access.size, 4):
                    site.results[address_of_dword(len(site.results))] = words
                    out.emit("record_addresses", shared, words, start, access.space != "scalar")
                    words += LANES
                if access.is_fused:
                    continue
                for start in range(0, access.size if access.kind is not Access.WRITE else 0, 4):
                    site.sources.append((words, words + LANES))
                    for byte in (start, min(start + 4, access.size) - 1):
                        out.emit("record_sources", shared, words, byte)
                        words += LANES
                if access.kind is not Access.READ:
                    out.emit("stamp_stores", shared, offset, out.size_of(access))
                    offset += access.size
        for register in writes:
            if place := out.config.place(register):
                site.results[register], size = words, LANES if is_vector(register) else 1
                if not instruction or instruction.flow is Flow.NEXT:
                    out.emit("record_result", shared, words, place, size)
                words += size
        with out.inserting_at(0):
            out.emit("begin_step", shared, len(self.sites) - 1, words)
