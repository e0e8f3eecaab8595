"""The hostcall-trace tool, which reports each wave's path to the host as it runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gcnsim import isa
from instrument.interface import Call, KernelCode, Probes, Report, Results, Tool
from instrument.tools.common import WORKITEM

_PROBES = Probes(Path(__file__).with_suffix(".cl"))


@dataclass(frozen=True)
class Event:
    """A point at which waves call the host."""

    location: str  # a block's location, or "entry" or "exit"
    pc: int | None
    calls: int


@dataclass(frozen=True)
class WaveTrace:
    """The path of one wave."""

    workgroup: Sequence[int]
    wave: int
    events: Sequence[int]  # positions in the report's `events`, in the order of the calls
    lanes: Sequence[int]  # EXEC at each of those


@dataclass(frozen=True)
class HostcallReport(Report):
    """The report of hostcall-trace."""

    calls: int
    dropped: int  # calls that the host did not get, or did not keep
    events: Sequence[Event]
    waves: Sequence[WaveTrace]

    def summary(self) -> str:
        return f"{self.calls:,} calls from {len(self.waves):,} waves, {self.dropped:,} dropped"

    def table(self) -> Iterator[Sequence[object]]:
        yield "at", "calls"
        yield from ((self.short(each.location), each.calls) for each in self.events)


class HostcallTrace(Tool):
    """Have each wave call the host at its entry, at each block and at its exit."""

    name = "hostcall-trace"

    def instrument(self, kernel: KernelCode) -> object:
        function, dropped = kernel.host_log(), kernel.variable("dropped_calls")
        points = [kernel.entry, *(block.entry for block in kernel.blocks), kernel.exit]
        for event, point in enumerate(points):
            arguments = function, dropped, event, isa.EXEC, *WORKITEM
            kernel.insert(point, Call(_PROBES["trace"], *arguments, lanes="first"))
        blocks = [(kernel.locate(block), block.pc) for block in kernel.blocks]
        return [("entry", None), *blocks, ("exit", None)]

    def report(self, results: Results) -> HostcallReport:
        calls: Counter[int] = Counter()
        by_wave = defaultdict(list)
        for x, y, z, wave, event, lanes, _ in results.host_log.tolist():
            calls[event] += 1
            by_wave[z, y, x, wave].append((event, lanes))
        waves = [
            WaveTrace([x, y, z], wave, *map(list, zip(*trace, strict=True)))
            for (z, y, x, wave), trace in sorted(by_wave.items())
        ]
        events = [Event(at, pc, calls[n]) for n, (at, pc) in enumerate(results.facts)]
        dropped = int(results.variables["dropped_calls"][0])
        return HostcallReport.of(results, calls.total(), dropped, events, waves)
