"""What the user asks a debugger to stop for, and what it says when it has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from gcnsim.debug.criteria import ALL_WAVES
from gcnsim.debug.storage import Storage
from gcnsim.device.run import Finding, Run
from gcnsim.errors import KernelFault

Reason = Literal[
    "start", "step", "breakpoint", "watchpoint", "finding", "fault", "wave-end", "end", "interrupt"
]


@dataclass(eq=False)
class Breakpoint:
    """Or a watchpoint."""

    number: int
    what: str
    """The location or the expression, as it was given."""
    wave: int | None
    condition: str | None
    enabled: bool = True
    _waves: range = field(default=ALL_WAVES, repr=False)  # that can hit it
    _levels: Mapping[int, int | None] = field(default_factory=dict, repr=False)  # by pc
    _watched: Storage | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Hit:
    breakpoint: Breakpoint
    wave: int
    pc: int
    """For a watchpoint, that of the instruction which changed the value."""
    old: Any = None
    new: Any = None


@dataclass(frozen=True)
class Stop:
    reason: Reason
    hits: tuple[Hit, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Those that first show at the instruction which is about to run."""
    fault: KernelFault | None = None
    run: Run | None = None
    """At the end."""
