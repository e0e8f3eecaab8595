"""Run two kernels on the same input, and say whether they do the same."""

from typing import Any, Unpack

from gcnsim.api.module import Kernel
from gcnsim.compare.maps.declared import MapSource, given_map
from gcnsim.compare.verdict import Coverage, Divergence, Verdict
from gcnsim.device.options import LaunchOptions
from gcnsim.errors import LaunchError

__all__ = ["Coverage", "Divergence", "Verdict", "compare"]


def compare(
    original: Kernel,
    other: Kernel,
    *arguments: Any,
    map: MapSource | None = None,
    lockstep: bool | None = None,
    **options: Unpack[LaunchOptions],
) -> Verdict:
    """Launch both on copies of the arguments, with the checker unless `check=False`.

    If `other` was rewritten from `original`, the two are stepped together, and the verdict names
    the first wrong instruction. Otherwise they are compared by what they leave. `lockstep` requires
    the one way or the other. `map`, a mapping or a JSON file, says where each instruction went;
    without it, that is read from the object or inferred. Arguments beyond the original's go to
    `other` alone.

    A fault or hang of `other` is a divergence. One of `original` is raised, as `launch` would.
    """
    # These import numba.
    from gcnsim.compare.choice import verdict_on
    from gcnsim.compare.pair import SharedInput
    from gcnsim.compare.timed import with_timing

    if not isinstance(original, Kernel) or not isinstance(other, Kernel):
        raise LaunchError('compare takes two kernels, such as module["name"], then their arguments')
    if lockstep not in (None, True, False):
        raise LaunchError(f"lockstep must be True, False or None, not {lockstep!r}")
    if map is not None and lockstep is False:
        raise LaunchError("a map is for lockstep, which has been turned off")
    given = SharedInput(original, arguments, options)
    verdict = verdict_on(
        given, other, None if map is None else given_map(map, original, other), lockstep
    )
    return with_timing(verdict, given, other) if options.get("timing") else verdict
