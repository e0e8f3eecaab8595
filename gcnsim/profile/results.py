"""The public `Profile` and `ProfilePair`."""

import math
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gcnsim.api.module import Kernel
from gcnsim.codeobject.names import short_name
from gcnsim.device.geometry import geometry_of
from gcnsim.device.options import LaunchOptions
from gcnsim.device.run import Run
from gcnsim.files import write_atomically
from gcnsim.profile import text
from gcnsim.profile.attribution import Counterpart, attribute, with_original_sources
from gcnsim.profile.bottleneck import find_bottleneck
from gcnsim.profile.listing import Entry, listing_of
from gcnsim.profile.trace import trace_of

if TYPE_CHECKING:
    from gcnsim.compare.address_map import AddressMap


class _Report(ABC):
    @property
    @abstractmethod
    def _sides(self) -> Mapping[str, "Profile"]:
        """By what the report calls each."""

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write a page that needs no other file, no network and no script."""
        from gcnsim.profile.page import page_of  # Jinja is slow to import

        write_atomically(Path(path), page_of(self).encode(errors="backslashreplace"))

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the waves' lifetimes in Chrome's JSON trace format, which Perfetto opens."""
        write_atomically(Path(path), trace_of(self._sides).encode())


class Profile(_Report):
    """Of one launch. Made by `gcnsim.profile`."""

    def __init__(self, kernel: Kernel, options: LaunchOptions, run: Run) -> None:
        assert run.timing is not None
        assert run.cycles is not None
        self._name, self._geometry = short_name(kernel.name), geometry_of(options, kernel.info)
        self._timing, self._cycles = run.timing, run.cycles
        self.run = run
        self.listing: Sequence[Entry] = listing_of(kernel, run.timing.instructions)
        self.bottleneck, self.explanation = find_bottleneck(
            run.timing, run.cycles, math.prod(self._geometry.groups), self.listing
        )

    def __repr__(self) -> str:
        return f"<Profile of {self._name}: {self._cycles:,} cycles>"

    def __str__(self) -> str:
        return "\n".join(text.of_profile(self))

    @property
    def source_lines(self) -> Mapping[str, int]:
        """Wave-cycles by "file:line", the hottest first. Empty unless it was built with -g."""
        cycles: Counter[str] = Counter()
        for entry in self.listing:
            if entry.source and entry.cycles:
                cycles[entry.source] += entry.cycles
        return dict(cycles.most_common())

    @property
    def _sides(self) -> Mapping[str, "Profile"]:
        return {self._name: self}


class ProfilePair(_Report):
    """Of two kernels on one launch. Made by `gcnsim.profile_pair`."""

    def __init__(self, original: Profile, other: Profile, address_map: "AddressMap | None") -> None:
        self.original, self.other = original, other
        self.overhead = other._cycles - original._cycles
        """The cycles by which `other` takes longer."""
        self.attribution: Sequence[Counterpart] | None = None
        """None unless `other` was instrumented from `original`."""
        if address_map:
            self.attribution = attribute(original.listing, other.listing, address_map)
            other.listing = with_original_sources(other.listing, self.attribution)

    def __repr__(self) -> str:
        return f"<ProfilePair of {self.original._name}: {self.overhead:+,} cycles>"

    def __str__(self) -> str:
        return "\n".join(text.of_pair(self))

    @property
    def _sides(self) -> Mapping[str, Profile]:
        return {"original": self.original, "other": self.other}
