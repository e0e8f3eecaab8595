"""How a program's launches are to be checked, instrumented, timed and saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from gcnsim.api.module import Kernel
from gcnsim.codeobject import CodeObject, Target
from gcnsim.codeobject.names import matching
from gcnsim.device.options import LaunchOptions
from gcnsim.device.run import Run
from gcnsim.timing import Machine

# The kinds of finding that only a whole program has. Its host may also have two of the others.
HOST_KINDS = ("use-after-free", "bad-free", "bad-copy", "stream-race")


class ToolReport(Protocol):
    """What a tool says of one kernel."""

    def to_json(self) -> dict[str, Any]: ...


class Instrumenter(Protocol):
    """A tool. The `instrument` package, which builds on this one, supplies it."""

    def rewrite(self, code: CodeObject, kernels: Sequence[str]) -> CodeObject: ...

    def report(self, kernel: Kernel, run: Run) -> ToolReport: ...


@dataclass(frozen=True, kw_only=True)
class ProgramSettings:
    """The options of `gcnsim exec`."""

    target: Target | None = None
    compiler: str | None = None
    checks: bool | Sequence[str] = True
    ignore: Sequence[str] = ()
    lists_leaks: bool = False
    kernels: Sequence[str] = ()  # to check, instrument and time; by default all
    launches: Sequence[range] = ()  # likewise, by their numbers from 1
    tool: Instrumenter | None = None
    verifies: bool = False
    timing: bool | Machine = False
    saves: Mapping[int, Path] = field(default_factory=dict)
    options: LaunchOptions = field(default_factory=LaunchOptions)  # for every launch
    keeps_launches: bool = False  # for the JSON

    def chooses_kernel(self, symbol: str) -> bool:
        return not self.kernels or any(matching(name, [symbol]) for name in self.kernels)

    def chooses_launch(self, number: int) -> bool:
        return not self.launches or any(number in each for each in self.launches)
