"""Gather the facts about a timed launch that every form of its report shows."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from gcnsim.api.module import Kernel
from gcnsim.codeobject.names import short_name
from gcnsim.device.geometry import geometry_of
from gcnsim.device.options import LaunchOptions
from gcnsim.device.run import Run
from gcnsim.profile.bottleneck import Evidence, find_bottleneck
from gcnsim.profile.listing import ListingEntry, listing_of


class LaunchSummary:
    """A timed launch, with its listing and its bottleneck."""

    def __init__(self, kernel: Kernel, options: LaunchOptions, run: Run) -> None:
        assert run.timing is not None
        assert run.cycles is not None
        self.name, self.geometry = short_name(kernel.name), geometry_of(options, kernel.info)
        self.timing, self.cycles = run.timing, run.cycles
        self.run = run
        self.listing: Sequence[ListingEntry] = listing_of(kernel, run.timing.instructions)
        evidence = Evidence(kernel, run, math.prod(self.geometry.groups), self.listing)
        self.bottleneck, self.explanation = find_bottleneck(evidence)

    @property
    def source_lines(self) -> Mapping[str, int]:
        """The wave-cycles of each "file:line", the hottest first. It is empty without -g."""
        cycles: Counter[str] = Counter()
        for entry in self.listing:
            if entry.source and entry.cycles:
                cycles[entry.source] += entry.cycles
        return dict(cycles.most_common())
