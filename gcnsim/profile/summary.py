"""Gather the facts about a timed launch that every form of its report shows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from gcnsim.api.module import Kernel
from gcnsim.codeobject.names import short_name
from gcnsim.device.run import Run
from gcnsim.profile.bottleneck import find_bottleneck
from gcnsim.profile.causes import CostlyFault, Diagnosis
from gcnsim.profile.evidence import Evidence
from gcnsim.profile.listing import ListingEntry, listing_of
from gcnsim.timing.results import InstructionCost, total_cost

if TYPE_CHECKING:
    from gcnsim.profile.rerun import Rerun


class LaunchSummary:
    """A timed launch, with its listing and its bottleneck."""

    def __init__(self, kernel: Kernel, rerun: "Rerun", run: Run) -> None:
        assert run.timing is not None
        assert run.cycles is not None
        self.name, self.geometry = short_name(kernel.name), rerun.launch.geometry
        self.timing, self.cycles = run.timing, run.cycles
        self.run = run
        self.listing: Sequence[ListingEntry] = listing_of(kernel, run.timing.instructions)
        evidence = Evidence(kernel, run, rerun.launch, self.listing)
        diagnosis = Diagnosis(evidence, rerun.cycles_without)
        self.total = evidence.total
        self.causes: Sequence[CostlyFault] = diagnosis.causes
        self.bottleneck, self.explanation = diagnosis.verdict(find_bottleneck(evidence))

    @property
    def lines(self) -> Mapping[str, InstructionCost]:
        """The cost of each "file:line", the hottest first. It is empty without -g."""
        entries = defaultdict(list)
        for entry in self.listing:
            if entry.source and entry.cycles:
                entries[entry.source].append(entry)
        costs = ((line, total_cost(members)) for line, members in entries.items())
        return dict(sorted(costs, key=lambda item: -item[1].cycles))

    @property
    def source_lines(self) -> Mapping[str, int]:
        """The wave-cycles of each of `lines`."""
        return {line: cost.cycles for line, cost in self.lines.items()}
