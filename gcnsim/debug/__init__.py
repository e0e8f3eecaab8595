"""Look inside a run: step through it, trace it, or try a few lines of assembly."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Unpack

from gcnsim.api.module import Kernel
from gcnsim.device.options import LaunchOptions
from gcnsim.isa.processors import DEFAULT_TARGET

if TYPE_CHECKING:  # these import numba
    from gcnsim.debug.debugger import Debugger
    from gcnsim.debug.snippets import AssemblyResult
    from gcnsim.debug.tracing.trace import Choices, Trace

__all__ = ["debug", "run_assembly", "trace"]


def debug(kernel: Kernel, *arguments: Any, **options: Unpack[LaunchOptions]) -> "Debugger":
    """Launch on one thread and on copies of the arguments, and stop at the first instruction."""
    from gcnsim.debug.debugger import Debugger

    return Debugger(kernel, arguments, options)


def trace(
    kernel: Kernel,
    *arguments: Any,
    waves: "Choices | None" = None,
    pcs: "Choices | None" = None,
    **options: Unpack[LaunchOptions],
) -> "Trace":
    """Launch on one thread and on copies of the arguments, and yield each instruction that runs.

    `waves` and `pcs` filter the trace. Each takes one or several numbers, ranges, or texts such as
    "4..7", "vadd", "vadd.cl:5" or "vadd+0x10..vadd+0x2c".
    """
    from gcnsim.debug.tracing.trace import Trace

    return Trace(kernel, arguments, options, waves, pcs)


def run_assembly(
    text: str,
    registers: Mapping[str, Any] = MappingProxyType({}),
    *,
    check: bool | Sequence[str] = True,
    ignore: Sequence[str] = (),
    ulp: int = 0,
    target: str = DEFAULT_TARGET,
    max_instructions: int | None = None,
) -> "AssemblyResult":
    """Run instructions on one wave, and return its registers afterwards: `outcome["v1.f32"]`.

    `registers` sets some first. An array for a pair of SGPRs is a buffer, which they point at.
    """
    from gcnsim.debug.snippets import run_snippet

    options = LaunchOptions(check=check, ignore=ignore, ulp=ulp, max_instructions=max_instructions)
    return run_snippet(text, registers, target, options)
