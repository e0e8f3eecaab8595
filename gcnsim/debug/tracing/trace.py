"""Run a launch, and list each instruction that chosen waves run at chosen pcs."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gcnsim import isa
from gcnsim.api.module import Kernel
from gcnsim.debug.criteria import ALL_WAVES, Criteria
from gcnsim.debug.probe import BREAKPOINT
from gcnsim.debug.replay import Script
from gcnsim.debug.residents import Resident
from gcnsim.debug.source.code import LoadedCode
from gcnsim.debug.source.locations import Locations
from gcnsim.debug.timeline import Timeline
from gcnsim.debug.tracing.entries import TracedStore, TraceEntry
from gcnsim.debug.tracing.stores import StoreRecorder
from gcnsim.debug.tracing.writes import RegisterWrites
from gcnsim.device.launch import Launch
from gcnsim.device.options import LaunchOptions
from gcnsim.device.run import Run
from gcnsim.semantics.state import TRANSLATED_MODE, Status

_BATCH = 256  # entries by which the run may be ahead of their reader
_FLUSH_INTERVAL = 1 << 21  # moments, after which a batch is handed over however few it has

Choice = int | str | range
Choices = Choice | Iterable[Choice]


class _Begun(NamedTuple):
    """An instruction whose results are not there yet."""

    wave: Resident
    number: int
    pc: int
    mode: int
    exec: int
    m0: int


class Trace:
    """An iterable of `TraceEntry`, made by `gcnsim.trace`. The kernel runs as it is read."""

    def __init__(
        self,
        kernel: Kernel,
        arguments: Sequence[Any],
        options: LaunchOptions,
        waves: Choices | None,
        pcs: Choices | None,
    ) -> None:
        self._script = script = Script(kernel, arguments, options)
        launch = script.launch
        self._waves, self._pcs = [ALL_WAVES], None
        if waves is not None:
            self._waves = [script.grid.numbers_in(each) for each in _several(waves)]
        if pcs is not None:
            locations = Locations(LoadedCode(launch.places.images), launch.kernel.image)
            entry = launch.kernel.entry
            self._pcs = {pc for each in _several(pcs) for pc in locations.covered(each, entry)}
        self._described = functools.cache(functools.partial(_describe, launch))
        self.run: Run | None = None  # the result, once the last entry has been read

    def __iter__(self) -> Iterator[TraceEntry]:
        """Yield the entries. A `KernelFault` is raised after the last one."""
        recorder = StoreRecorder(lambda pc: bool(self._waves_at(pc)))
        timeline = Timeline(self._script, recorder)
        replay, entries = timeline.replay, list[TraceEntry]()
        begun: _Begun | None = None

        def should_pause(reasons: int) -> bool:
            nonlocal begun
            if begun:
                entries.append(self._entry(begun, recorder.stores(begun.wave, replay.dispatch)))
            begun = None
            if reasons & BREAKPOINT:
                recorder.clear()
                wave = replay.current()
                before = (int(wave.state[name]) for name in ("mode", "exec", "m0"))
                begun = _Begun(wave, wave.number, replay.pc_of(wave), *before)
            replay.set_deadline(replay.now + 1 if begun else due)
            return len(entries) >= _BATCH or replay.now >= due

        try:
            while replay.outcome is None:
                due = replay.now + _FLUSH_INTERVAL
                criteria = Criteria(self._waves_at, deadline=replay.now + 1 if begun else due)
                with timeline.interruptible():
                    timeline.forward(criteria, should_pause)
                yield from entries
                entries.clear()
        finally:
            timeline.close()
        if begun:
            yield self._entry(begun, recorder.stores(begun.wave, replay.dispatch))
        if isinstance(replay.outcome, BaseException):
            raise replay.outcome
        self.run = replay.outcome

    def _waves_at(self, pc: int) -> list[range]:
        return self._waves if self._pcs is None or pc in self._pcs else []

    def _entry(self, begun: _Begun, stores: Iterable[TracedStore]) -> TraceEntry:
        pc, location, text, writes = self._described(begun.pc, begun.mode & TRANSLATED_MODE)
        is_cut_short = Status.OUT_OF_BOUNDS <= begun.wave.state["status"] <= Status.BAD_FORMAT
        values = {} if is_cut_short else writes.values(begun.wave.registers, begun.exec, begun.m0)
        return TraceEntry(begun.number, pc, location, text, begun.exec, values, tuple(stores))


def _describe(launch: Launch, pc: int, mode: int) -> tuple[int, str, str, RegisterWrites]:
    instruction = isa.decode(launch.places.images.fetch(pc), target=launch.config.processor.name)
    writes = RegisterWrites(instruction, launch.config, mode)
    return launch.places.relative(pc), launch.places.name(pc), str(instruction), writes


def _several(choices: Choices) -> list[Choice]:
    if isinstance(choices, str) or not isinstance(choices, Iterable):
        return [choices]
    return [choices] if isinstance(choices, range) and choices.step == 1 else list(choices)
