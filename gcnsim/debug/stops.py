"""Breakpoints, their hits, and the reasons for which the debugger stops."""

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
    """A breakpoint or a watchpoint."""

    number: int
    what: str  # the location or the expression, as it was given
    wave: int | None
    condition: str | None
    enabled: bool = True
    waves: range = field(default=ALL_WAVES, repr=False)  # the waves that can hit it
    levels: Mapping[int, int | None] = field(default_factory=dict, repr=False)  # by pc; see Cursor
    watched: Storage | None = field(default=None, repr=False)  # None in a breakpoint
    on_read: bool = False  # whether a watchpoint is for reads


@dataclass(frozen=True)
class Hit:
    """One wave's hit of a breakpoint or a watchpoint."""

    breakpoint: Breakpoint
    wave: int
    pc: int  # for a watchpoint, the instruction that changed or read the value
    old: Any = None
    new: Any = None


@dataclass(frozen=True)
class Stop:
    """The reason why a movement ended, with what was found there."""

    reason: Reason
    hits: tuple[Hit, ...] = ()
    findings: tuple[Finding, ...] = ()  # those that first show at the next instruction
    fault: KernelFault | None = None
    run: Run | None = None  # the result, once the launch has ended
