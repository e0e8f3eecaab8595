"""Run two kernels on the same input, and say whether they do the same."""

from typing import Any, Unpack

from gcnsim.compare.verdict import Divergence, Verdict
from gcnsim.runtime.module import Kernel
from gcnsim.runtime.options import LaunchOptions

__all__ = ["Divergence", "Verdict", "compare"]


def compare(
    original: Kernel, other: Kernel, *arguments: Any, **options: Unpack[LaunchOptions]
) -> Verdict:
    """Launch both on copies of the arguments, and compare the memory and output that they leave.

    A fault or hang of `other` is a divergence. One of `original` is raised, as `launch` would.
    """
    from gcnsim.compare.final_state import compare_final_state  # imports numba

    return compare_final_state(original, other, arguments, options)
