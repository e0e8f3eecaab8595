"""Explain what a kernel costs, why, and what instrumentation adds."""

import contextlib
from typing import Any, Unpack

from gcnsim.api.module import Kernel
from gcnsim.device.options import LaunchOptions
from gcnsim.device.run import CheckError
from gcnsim.errors import CodeObjectError, KernelFault, LaunchError
from gcnsim.profile.attribution import attribute, with_original_sources
from gcnsim.profile.results import Profile, ProfilePair

__all__ = ["Profile", "ProfilePair", "profile", "profile_pair"]


def profile(kernel: Kernel, *arguments: Any, **options: Unpack[LaunchOptions]) -> Profile:
    """Time a launch, and explain it. As in any launch, arrays are updated and caches stay warm."""
    if not isinstance(kernel, Kernel):
        raise LaunchError('profile takes a kernel, such as module["name"], then its arguments')
    from gcnsim.profile.rerun import Rerun  # which imports numba

    rerun = Rerun(kernel.describe(arguments, _timed(options)), kernel.module.device)
    run = kernel.launch(*arguments, **_timed(options))
    return Profile(kernel, rerun, run)


def profile_pair(
    original: Kernel, other: Kernel, *arguments: Any, **options: Unpack[LaunchOptions]
) -> ProfilePair:
    """Profile both on copies of the arguments, each from empty caches. Results are not compared.

    Arguments beyond the original's go to `other` alone.
    """
    # These import numba.
    from gcnsim.compare.maps.declared import map_in_note
    from gcnsim.compare.pair import Pair, SharedInput
    from gcnsim.compare.pinned.sharing import share_pinned_memory
    from gcnsim.profile.rerun import Rerun

    if not isinstance(original, Kernel) or not isinstance(other, Kernel):
        raise LaunchError(
            'profile_pair takes two kernels, such as module["name"], then their arguments'
        )
    given, address_map = SharedInput(original, arguments, _timed(options)), None
    with contextlib.suppress(CodeObjectError):  # the two are then set side by side as they are
        address_map = map_in_note(original, other)
    given.scratch_shift = address_map.scratch_shift if address_map else 0
    share_pinned_memory(given, other)
    pair = Pair(given, other)
    first, second = pair.first(), pair.second()
    reruns = [Rerun(side.launch, side.device) for side in (first, second)]
    first_run = first.run()
    try:
        second_run = second.run()
    except KernelFault as fault:
        fault.args = fault.kind, f"in the second kernel, {fault.args[1]}", *fault.args[2:]
        raise
    except CheckError as error:
        raise CheckError(error.run, "the second kernel") from None
    before = Profile(original, reruns[0], first_run)
    after = Profile(other, reruns[1], second_run)
    attribution = None
    if address_map:
        attribution = attribute(before.listing, after.listing, address_map)
        after.listing = with_original_sources(after.listing, attribution)
    return ProfilePair(before, after, attribution)


def _timed(options: LaunchOptions) -> LaunchOptions:
    if options.get("timing") is False:
        raise LaunchError("a profile is always timed: leave timing out, or give a gcnsim.Machine")
    return options | LaunchOptions(timing=options.get("timing") or True)
