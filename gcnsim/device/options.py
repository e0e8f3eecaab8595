"""The keywords of a launch."""

import numbers
import operator
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from gcnsim.errors import LaunchError
from gcnsim.suggestions import suggestion
from gcnsim.timing import Machine

Extent = int | Sequence[int]

_HOST_TIMEOUT, _FOR_EVER = 10.0, 1e9  # seconds
_MOST_THREADS = 1024
_WIDEST_NUMBER = 128  # bits; Python refuses to print far wider ones


class LaunchOptions(TypedDict, total=False):
    """The keywords of `Kernel.launch`, and of everything else that launches."""

    grid: Extent | None
    """Workgroups, as in HIP."""
    block: Extent
    """Work-items in a workgroup."""
    global_size: Extent | None
    """Work-items, as in OpenCL: in place of `grid`, and not always a multiple of `block`."""
    global_offset: Extent | None
    shared: int
    """Bytes of dynamic LDS."""
    stack: int | None
    """Bytes of scratch a lane, where that is more than the kernel's fixed size."""
    cooperative: bool
    """Whether the workgroups, which must all be resident at once, may meet at `grid.sync()`."""
    threads: int | None
    max_instructions: int | None
    count: bool
    services: Mapping[int, Callable[..., Any]] | None
    """Python functions that answer hostcalls, by service number."""
    host_timeout: float | None
    """Seconds for which all waves may wait on pinned memory, before the launch counts as hung."""
    check: bool | Sequence[str] | None
    """By default findings raise `CheckError`. True, the kinds to check or "all" returns them."""
    ignore: Sequence[str] | None
    """Findings to set aside: "hazard", or with a line, a pc or a function, "hazard@gemm.s:41"."""
    ulp: int | None
    """Moves the results of approximate instructions one place up (1) or down (-1)."""
    timing: bool | Machine
    """True stands for the code's own processor's machine, which one module's launches share."""
    sample: bool
    """Whether to time only a sample of a long launch's workgroups. It needs `timing`."""


def validate(options: LaunchOptions) -> None:
    for name, value in options.items():
        if name not in LaunchOptions.__annotations__:
            known = LaunchOptions.__annotations__
            hint = suggestion(name, known) or f"it has {', '.join(known)}"
            raise LaunchError(f"a launch has no keyword {name}; {hint}")
        if name == "timing" and not isinstance(value, bool | np.bool | Machine | None):
            raise LaunchError(f"timing must be True, False or a gcnsim.Machine, not {value!r}")
        if name == "sample" and not isinstance(value, bool | np.bool | None):
            raise LaunchError(f"sample must be True or False, not {value!r}")
    if options.get("sample") and not options.get("timing"):
        raise LaunchError("only a timed launch can be sampled: ask for timing too")
    if (optional_number(options, "threads", 1) or 1) > _MOST_THREADS:
        raise LaunchError(f"a launch has at most {_MOST_THREADS:,} threads")


def ulp_of(options: LaunchOptions) -> int:
    ulp = options.get("ulp") or 0
    if not isinstance(ulp, int | np.integer) or ulp not in (-1, 0, 1):
        raise LaunchError(f"ulp must be -1, 0 or 1, not {reprlib.repr(ulp)}")
    return int(ulp)


def host_timeout_of(options: LaunchOptions) -> float:
    if (seconds := options.get("host_timeout")) is None:
        return _HOST_TIMEOUT
    if isinstance(seconds, bool) or not isinstance(seconds, numbers.Real) or not seconds >= 0:
        raise LaunchError(f"host_timeout must be 0 or more seconds, not {reprlib.repr(seconds)}")
    return float(min(seconds, _FOR_EVER))


def whole_number(name: str, value: Any, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise LaunchError(f"{name} must be a whole number, not {reprlib.repr(value)}") from None
    if number.bit_length() > _WIDEST_NUMBER:
        raise LaunchError(f"{name} has {number.bit_length():,} bits, which is absurd")
    if number < least:
        raise LaunchError(f"{name} must be at least {least}, not {number}")
    return number


def optional_number(options: LaunchOptions, name: str, least: int) -> int | None:
    value = options.get(name)
    return None if value is None else whole_number(name, value, least)
