"""Launch a kernel several times at one size, each time from the same state."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gcnsim.api.module import Kernel
from gcnsim.device.device import pinned_among
from gcnsim.device.options import LaunchOptions
from gcnsim.device.run import Run
from gcnsim.formats.launches import LaunchRequest
from gcnsim.formats.values import array_digest
from gcnsim.isa.processors import processor_named
from gcnsim.profile.scaling.protocols import HostProtocol
from gcnsim.timing import Machine

CYCLE_TOLERANCE = 0.01  # by which the slowest run may exceed the fastest


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """What the runs at one size cost. Counts are the first run's, and cycles the median."""

    n: int
    waves: int
    calls: int
    cycles: int
    original_cycles: int | None
    cycles_of_runs: Sequence[int]
    differences: Sequence[str]
    """What is not the same in all runs: "calls", "results" or "cycles"."""
    first: Run = field(repr=False)


class _Sample(NamedTuple):
    run: Run
    requests: Counter[Any]  # in whatever order they came
    calls: int
    results: list[str]


class Bench:
    """A kernel with its protocol, and the original from which it was made, if there is one."""

    def __init__(self, kernel: Kernel, original: Kernel | None, protocol: HostProtocol) -> None:
        self._kernel, self._original, self._protocol = kernel, original, protocol
        # Each launch starts from these, as a tool's counters would otherwise add up.
        self._variables: dict[Kernel, list[tuple[np.ndarray, np.ndarray]]] = {}

    def measure(self, n: int, request: LaunchRequest, runs: int) -> Measurement:
        """Only the first run is checked, which changes no cycle."""
        arrays = [each for each in request.arguments if isinstance(each, np.ndarray)]
        inputs = [(array, array.copy()) for array in arrays]

        def sample(kernel: Kernel, is_checked: bool) -> _Sample:
            for array, initial in *inputs, *self._variables_of(kernel):
                array[...] = initial
            return self._sample(kernel, n, request, is_checked)

        original = self._original and sample(self._original, False)
        samples = [sample(self._kernel, number == 0) for number in range(runs)]
        first, cycles = samples[0], [each.run.cycles or 0 for each in samples]
        differs = {
            "calls": any((s.calls, s.requests) != (first.calls, first.requests) for s in samples),
            "results": any(each.results != first.results for each in samples),
            "cycles": max(cycles) > (1 + CYCLE_TOLERANCE) * min(cycles),
        }
        assert first.run.timing
        return Measurement(
            n=n,
            waves=first.run.timing.counters["SQ_WAVES"],
            calls=first.calls,
            cycles=sorted(cycles)[len(cycles) // 2],
            original_cycles=original.run.cycles if original else None,
            cycles_of_runs=cycles,
            differences=[what for what in differs if differs[what]],
            first=first.run,
        )

    def _variables_of(self, kernel: Kernel) -> list[tuple[np.ndarray, np.ndarray]]:
        if kernel not in self._variables:
            kernel.start({})
            images = kernel.module.images
            own = [each.array for image in images.loaded for each in image.buffers]
            symbols = [*images.symbols.values()]
            own += [each.array for each in symbols if each not in pinned_among(symbols)]
            self._variables[kernel] = [(a, a.copy()) for a in own if a.flags.writeable]
        return self._variables[kernel]

    def _sample(self, kernel: Kernel, n: int, request: LaunchRequest, is_checked: bool) -> _Sample:
        chip = request.options.get("timing")
        default = processor_named(kernel.target.processor).default_machine
        options = request.options | LaunchOptions(
            timing=copy.copy(chip) if isinstance(chip, Machine) else Machine(default),
            services=self._protocol.services,
            check=is_checked and request.options.get("check"),
        )
        with self._protocol.serving(kernel.module, n) as served:
            run = kernel.launch(*request.arguments, **options)
        logged = (row.tobytes() for log in run.host_logs.values() for row in log)
        requests = served + Counter[Any]([*logged, *run.stdout.splitlines()])
        results = [array_digest(each) for each in request.arguments if isinstance(each, np.ndarray)]
        return _Sample(run, requests, served.total() + run.hostcalls, results)
