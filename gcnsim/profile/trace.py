"""Write waves' lifetimes in Chrome's JSON trace format, with a process for each compute unit."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from gcnsim.profile.summary import LaunchSummary

_Event = dict[str, Any]


def trace_of(sides: Mapping[str, LaunchSummary]) -> str:
    tracks = _Tracks()
    slices = [event for side, each in sides.items() for event in _slices(side, each, tracks)]
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": [*tracks.names, *slices]})


class _Tracks:
    """The numbers of the trace's named processes and threads."""

    def __init__(self) -> None:
        self.names: list[_Event] = []
        self._ids: dict[tuple[str, ...], int] = {}

    def of(self, process: str, thread: str) -> _Event:
        pid = self._id("process_name", process)
        return {"pid": pid, "tid": self._id("thread_name", process, thread)}

    def _id(self, kind: str, *path: str) -> int:
        if path not in self._ids:
            self._ids[path] = len(self._ids) + 1
            ids = {"pid": self._ids[path[:1]], "tid": self._ids[path]}
            self.names.append({"ph": "M", "name": kind, **ids, "args": {"name": path[-1]}})
        return self._ids[path]


def _slices(side: str, profile: LaunchSummary, tracks: _Tracks) -> Iterator[_Event]:
    timing = profile.timing

    def during(start: int, end: int, **details: Any) -> _Event:
        # Viewers count whole nanoseconds, and rounding must not make neighbours overlap.
        first, last = (round(n * timing.seconds / profile.cycles * 1e9) for n in (start, end))
        details |= {"start_cycle": start, "cycles": end - start}
        return {"ph": "X", "ts": first / 1000, "dur": (last - first) / 1000, "args": details}

    yield {
        "name": profile.name,
        **tracks.of(side, "launch"),
        **during(
            0, profile.cycles, bottleneck=profile.explanation, waves_left_out=timing.waves_left_out
        ),
    }
    # Slices of one thread must not overlap, so each SIMD has as many as it has waves at once.
    free_from: dict[tuple[int, int, int], int] = defaultdict(int)
    for wave in sorted(timing.waves, key=lambda wave: (wave.compute_unit, wave.simd, wave.start)):
        unit, simd = wave.compute_unit, wave.simd
        slot = next(n for n in itertools.count() if free_from[unit, simd, n] <= wave.start)
        free_from[unit, simd, slot] = wave.end
        yield {
            "name": f"workgroup {wave.workgroup}",
            **tracks.of(f"{side} (compute unit {unit:03})", f"SIMD {simd} slot {slot}"),
            **during(wave.start, wave.end, wave=wave.wave),
        }
