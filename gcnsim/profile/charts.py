"""Lay out the page's charts. A position is a fraction of an axis, from its low end."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from gcnsim.timing import Timing
from gcnsim.timing.results import UnitActivity

_MOST_TICKS = 5


class LogAxis:
    """A logarithmic axis of whole decades, with room around the values."""

    def __init__(self, values: Iterable[float]) -> None:
        exponents = list(map(math.log10, values))
        self._low, self._high = math.floor(min(exponents) - 0.3), math.ceil(max(exponents) + 0.3)
        self.least = 10.0**self._low

    def position(self, value: float) -> float:
        return (math.log10(value) - self._low) / (self._high - self._low)

    @property
    def ticks(self) -> list[float]:
        step = math.ceil((self._high - self._low) / _MOST_TICKS)
        return [10.0**exponent for exponent in range(self._low, self._high + 1, step)]


class Level(NamedTuple):
    """One level of the memory hierarchy on a roofline."""

    name: str
    bandwidth: float  # its peak, in bytes a second
    intensity: float  # the kernel's operations for each byte that it moved there


class Roofline(NamedTuple):
    """A kernel's roofline chart. Rates are in operations a second."""

    types: list[str]
    achieved: float
    peak: float  # for the kernel's mix of types
    levels: list[Level]
    x: LogAxis
    y: LogAxis


def roofline(timing: Timing) -> Roofline | None:
    """Build the chart, or return None if the kernel computes no floats or moves no bytes."""
    used = {kind: count for kind, count in timing.flops.items() if count}
    total, machine = sum(used.values()), timing.machine
    levels = [
        Level(name, machine.peak_bandwidth[name], total / moved)
        for name, moved in timing.traffic.items()
        if moved
    ]
    if not used or not levels:
        return None
    # The matrix unit works beside the vector unit, so the slower of the two sets the roof.
    least_seconds = max(
        sum(n / machine.peak_flops[kind] for kind, n in used.items() if ("mfma" in kind) == matrix)
        for matrix in (False, True)
    )
    achieved, peak = total / timing.seconds, total / least_seconds
    x = LogAxis(value for each in levels for value in (each.intensity, peak / each.bandwidth))
    return Roofline(list(used), achieved, peak, levels, x, LogAxis([achieved, peak]))


def time_ticks(cycles: int) -> range:
    """Return the ticks of a time axis, from zero and at a round step."""
    magnitude = 10 ** len(str(cycles // _MOST_TICKS)) // 10
    step = next(n * magnitude for n in (1, 2, 5, 10) if n * magnitude * _MOST_TICKS > cycles)
    return range(0, cycles + 1, step)


def activity_paths(activity: UnitActivity, shades: int) -> dict[int, str]:
    """Return an SVG path for each shade from 1 up, in intervals across and compute units down."""
    most, paths = max(map(max, activity.issued)), defaultdict[int, str](str)
    for unit, counts in enumerate(activity.issued):
        start = 0
        for shade, run in itertools.groupby(math.ceil(shades * count / most) for count in counts):
            length = len([*run])
            paths[shade] += f"M{start} {unit}h{length}v1h-{length}z"
            start += length
    return {shade: path for shade, path in sorted(paths.items()) if shade}
