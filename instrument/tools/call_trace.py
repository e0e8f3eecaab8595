"""The call-trace tool, which records each wave's calls, the functions it enters and its returns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gcnsim import isa
from gcnsim.codeobject.names import short_name
from instrument.interface import Call, Count, KernelCode, Probes, Report, Results, Tool
from instrument.tools.common import WORKITEM, checked_capacity

_PROBES = Probes(Path(__file__).with_suffix(".cl"))
_CALLS = isa.Flow.CALL, isa.Flow.INDIRECT_CALL
_RECORD = np.dtype(
    [
        *((name, "<u4") for name in ("kernel_pc", "event")),
        ("workgroup", "<u4", (3,)),
        ("wave", "<u4"),
        ("lanes", "<u8"),
    ]
)


@dataclass(frozen=True)
class CalledFunction:
    """A function that the kernel may call, and how often a wave entered it."""

    name: str
    pc: int
    calls: int


@dataclass(frozen=True)
class TracedCall:
    """One entry of a wave into a function."""

    function: str
    depth: int  # 1 if the kernel itself called it
    location: str | None  # of the call; None for a tail call
    source: str | None
    lanes: int  # EXEC


@dataclass(frozen=True)
class WaveCalls:
    """The calls of one wave, in order."""

    workgroup: Sequence[int]
    wave: int
    calls: Sequence[TracedCall]


@dataclass(frozen=True)
class CallReport(Report):
    """The report of call-trace."""

    functions: Sequence[CalledFunction]
    waves: Sequence[WaveCalls]
    dropped: int  # calls for which the buffer had no room

    def summary(self) -> str:
        return f"{sum(each.calls for each in self.functions):,} calls, {self.dropped:,} dropped"

    def table(self) -> Iterator[Sequence[object]]:
        yield "function", "calls", "deepest", "called from"
        traced = defaultdict(list)
        for call in (call for wave in self.waves for call in wave.calls):
            traced[call.function].append(call)
        for each in (each for each in self.functions if each.calls):
            calls = traced[each.name]
            sites = {c.source or self.short(c.location or "+a tail call"): None for c in calls}
            deepest = max((call.depth for call in calls), default=None)
            yield short_name(each.name), each.calls, deepest, ", ".join(sites)


class CallTrace(Tool):
    """Record the functions that each wave calls, from where and how deep."""

    name = "call-trace"

    def __init__(self, capacity: int = 65536) -> None:
        self._capacity = checked_capacity(capacity)

    def instrument(self, kernel: KernelCode) -> object:
        own, *callees = kernel.functions
        records = kernel.variable("call_records", self._capacity, _RECORD, shared=True)
        used = kernel.variable("call_records_used", shared=True)
        counts = kernel.variable("call_counts", len(callees))
        points, events = [], list[Sequence[object]]()
        for number, function in enumerate(callees):
            kernel.insert(function.entry, Count(counts[number]))
            points.append(function.entry)
            events.append(("entry", function.name, function.pc))
        last_steps = {block.steps[-1] for block in kernel.blocks if not block.successors}
        for step in (step for step in kernel.steps if step.instruction.flow in _CALLS):
            points.append(step.before)
            events.append(("call", kernel.locate(step), kernel.source_line(step)))
            if step not in last_steps:
                points.append(step.after)
                events.append(("return",))
        for event, point in enumerate(points):
            arguments = records, self._capacity, used, own.pc, event, isa.EXEC, *WORKITEM
            kernel.insert(point, Call(_PROBES["record"], *arguments, lanes="first"))
        return own.pc, events

    def report(self, results: Results) -> CallReport:
        (kernel_pc, events), variables = results.facts, results.variables
        counts = zip(events, variables["call_counts"].tolist(), strict=False)
        functions = [CalledFunction(name, pc, calls) for (_, name, pc), calls in counts]
        records = variables["call_records"][: variables["call_records_used"][0]]
        by_wave = defaultdict(list)
        for _, event, workgroup, wave, lanes in records[records["kernel_pc"] == kernel_pc].tolist():
            by_wave[*workgroup.tolist()[::-1], wave].append((events[event], lanes))
        waves = [
            WaveCalls([x, y, z], wave, [*_calls(trace)])
            for (z, y, x, wave), trace in sorted(by_wave.items())
        ]
        dropped = sum(each.calls for each in functions) - sum(len(each.calls) for each in waves)
        return CallReport.of(results, functions, waves, dropped)


def _calls(trace: Iterable[tuple[Sequence[Any], int]]) -> Iterator[TracedCall]:
    depth, location, source = 0, None, None
    for (kind, *facts), lanes in trace:
        if kind == "entry":
            yield TracedCall(facts[0], depth, location, source, lanes)
        depth += {"call": 1, "entry": 0, "return": -1}[kind]
        location, source = facts if kind == "call" else (None, None)
