"""What a launch gives back."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gcnsim.errors import Error
from gcnsim.timing import Timing

_MOST_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something that would, or might, go wrong on hardware."""

    kind: str
    pc: int
    """The instruction at which it shows, as a disassembler prints its address."""
    related_pc: int | None
    """The other instruction involved, such as the load that was not waited for."""
    count: int
    """How many times waves met it."""
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


def ignored_in_words(findings: Sequence[Finding]) -> str:
    """Count ignored findings by kind, as in "3 findings ignored: 2 hazard, 1 waitcnt"."""
    kinds = Counter(finding.kind for finding in findings)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
    return f"{len(findings):,} finding{'s' * (len(findings) > 1)} ignored: {counts}"


@dataclass(frozen=True, kw_only=True)
class Run:
    """The result of a launch that ran to its end."""

    instructions: int
    """Wave-instructions executed."""
    stdout: str
    """What the kernel printed."""
    globals: Mapping[str, np.ndarray] = field(repr=False)
    """The device variables that the run used: the module's own, or copies in a comparison
    and for an instrumented kernel.
    """
    host_logs: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    """What an instrumented kernel sent to each of its host functions, by the variable's symbol."""
    hostcalls: int = field(default=0, repr=False)
    """How many calls waves made through ROCm's hostcall buffer."""
    counts: Mapping[int, int] | None = field(default=None, repr=False)
    """With `count=True`: how many times waves executed the instruction at each pc."""
    findings: Sequence[Finding] = ()
    ignored: Sequence[Finding] = ()
    """The findings that `ignore` set aside."""
    checked: Sequence[str] = ()
    """The kinds of finding that were looked for."""
    cycles: int | None = None
    """With `timing`: core cycles from the launch to the end of the last wave."""
    timing: Timing | None = field(default=None, repr=False)


class CheckError(Error):
    """A kernel ran to its end here, but has findings: on a GPU it could go wrong."""

    def __init__(self, run: Run, kernel: str) -> None:
        super().__init__(run, kernel)
        self.run, self.findings = run, run.findings

    def __str__(self) -> str:
        count = len(self.findings)
        heading = f"{self.args[1]} has {count:,} finding{'s' * (count > 1)}"
        firsts = {finding.kind: finding for finding in reversed(self.findings)}.values()
        shown = dict.fromkeys([*self.findings[:_MOST_SHOWN], *firsts])
        rest = [f"and {count - len(shown):,} more"] if count > len(shown) else []
        rest += [ignored_in_words(self.run.ignored)] if self.run.ignored else []
        advice = "check=True returns findings, and ignore= sets some aside"
        return "\n".join([heading, *map(str, shown), *rest, advice])
