"""The public `Profile` and `ProfilePair`, which print and save their reports."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from gcnsim.files import write_atomically
from gcnsim.profile import text
from gcnsim.profile.attribution import Counterpart
from gcnsim.profile.summary import LaunchSummary
from gcnsim.profile.trace import trace_of


class _Report:
    def _sides(self) -> Mapping[str, LaunchSummary]:
        """Return the one or two launches, by what the report calls each."""
        raise NotImplementedError

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write a page that needs no other file, no network and no script."""
        from gcnsim.profile.page import page_of  # Jinja is slow to import

        write_atomically(Path(path), page_of(self, self._sides()).encode(errors="backslashreplace"))

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the waves' lifetimes in Chrome's JSON trace format, which Perfetto opens."""
        write_atomically(Path(path), trace_of(self._sides()).encode())


class Profile(LaunchSummary, _Report):
    """The profile of one launch. `gcnsim.profile` makes one."""

    def __repr__(self) -> str:
        return f"<Profile of {self.name}: {self.cycles:,} cycles>"

    def __str__(self) -> str:
        return "\n".join(text.of_profile(self))

    def _sides(self) -> Mapping[str, LaunchSummary]:
        return {self.name: self}


class ProfilePair(_Report):
    """The profiles of two kernels on the same input. `gcnsim.profile_pair` makes one."""

    def __init__(
        self, original: Profile, other: Profile, attribution: Sequence[Counterpart] | None
    ) -> None:
        self.original, self.other = original, other
        self.overhead = other.cycles - original.cycles
        self.attribution = attribution  # None unless `other` was instrumented from `original`

    def __repr__(self) -> str:
        return f"<ProfilePair of {self.original.name}: {self.overhead:+,} cycles>"

    def __str__(self) -> str:
        return "\n".join(text.of_pair(self._sides(), self.overhead, self.attribution))

    def _sides(self) -> Mapping[str, LaunchSummary]:
        return {"original": self.original, "other": self.other}
