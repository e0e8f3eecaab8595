"""What `lint` gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gcnsim.device.run import Finding, ignored_in_words

KINDS = (
    *("waitcnt", "hazard", "register-grant", "lds-race", "metadata"),
    *("illegal-instruction", "branch-target", "code-object"),  # a launch faults, or is refused
)
# Why something was not followed, with the words for one such place and for several.
REASONS = {
    "indirect-jump": ("jump to an unknown address", "jumps to unknown addresses"),
    "indirect-call": ("call of an unknown address", "calls of unknown addresses"),
    "function-end": ("path off a function's end", "paths off a function's end"),
    "indexing": (
        "instruction under M0 indexing or VSKIP",
        "instructions under M0 indexing or VSKIP",
    ),
    "lds-load": ("load into LDS", "loads into LDS"),
    "unproved": ("suspect that was not proved", "suspects that were not proved"),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class LintReport(Sequence[Finding]):
    """A sequence of findings, which also says what was covered and what could not be followed."""

    findings: tuple[Finding, ...]
    ignored: tuple[Finding, ...]
    """The findings that `ignore` set aside."""
    kernels: int
    instructions: int
    """How many were checked. A callee counts once for each kernel that calls it."""
    unfollowed: Mapping[str, tuple[str, ...]] = field(repr=False)
    """The places at which lint could not tell, such as "vadd+0x2c", by the reason."""

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, index: Any) -> Any:
        return self.findings[index]

    def __eq__(self, other: object) -> bool:
        """It equals any sequence of the same findings, so that `report == []` means clean."""
        return isinstance(other, Sequence) and self.findings == tuple(other)

    def __str__(self) -> str:
        return "\n".join([*map(str, self.findings), *self.summary()])

    def summary(self) -> list[str]:
        """Return the lines that follow the findings."""
        found = _counted(len(self), "finding") if self else "no findings"
        covered = _counted(self.kernels, "kernel"), _counted(self.instructions, "instruction")
        gaps = [
            f"{len(places):,} {REASONS[reason][len(places) > 1]}"
            for reason, places in self.unfollowed.items()
        ]
        return [
            "{} in {} and {}".format(found, *covered),
            f"not followed: {', '.join(gaps)}" if gaps else "every path was followed",
            *([ignored_in_words(self.ignored)] if self.ignored else []),
        ]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
