"""Run two kernels on the same input, and say whether they do the same."""

from typing import Any, Unpack

from gcnsim.api.module import Kernel
from gcnsim.compare.verdict import Divergence, Verdict
from gcnsim.device.options import LaunchOptions
from gcnsim.errors import LaunchError

__all__ = ["Divergence", "Verdict", "compare"]


def compare(
    original: Kernel, other: Kernel, *arguments: Any, **options: Unpack[LaunchOptions]
) -> Verdict:
    """Launch both on copies of the arguments, with the checker unless `check=False`.

    If `other` was instrumented from `original`, the two are stepped together, and the verdict names
    the first wrong instruction. Otherwise they are compared by what they leave. Arguments beyond
    the original's go to `other` alone.

    A fault or hang of `other` is a divergence. One of `original` is raised, as `launch` would.
    """
    # These import numba.
    from gcnsim.compare.address_map import map_between
    from gcnsim.compare.lockstep import compare_in_lockstep
    from gcnsim.compare.pair import SharedInput
    from gcnsim.compare.results.separately import compare_separately
    from gcnsim.compare.timed import with_timing
    from gcnsim.engine.observer import Observer

    if not isinstance(original, Kernel) or not isinstance(other, Kernel):
        raise LaunchError('compare takes two kernels, such as module["name"], then their arguments')
    given = SharedInput(original, arguments, options)
    address_map = map_between(original, other)
    verdict = compare_in_lockstep(given, other, address_map) if address_map else None
    if verdict is None:
        verdict = compare_separately(given, other, (Observer(), Observer()))
    return with_timing(verdict, given, other) if options.get("timing") else verdict
