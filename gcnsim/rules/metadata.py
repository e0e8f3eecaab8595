"""The `metadata` rule: scratch or LDS that a kernel's descriptor has, and its metadata lacks.

HIP's runtime fills in a dispatch packet's segment sizes from the metadata, and hardware allocates
by the packet: see `submitKernelInternal` in rocclr/device/rocm/rocvirtual.cpp of ROCm/clr.
"""

from collections.abc import Iterator

from gcnsim.codeobject import KernelInfo
from gcnsim.rules.explanations import Explanation


def explain_metadata(kernel: KernelInfo, stack: int) -> Iterator[Explanation]:
    """Explain each size that is lacking. A dynamic stack gets `stack` bytes, whatever it says."""
    descriptor = kernel.descriptor
    stack = stack if descriptor.dynamic_stack else 0
    for key, needed, given_anyway, what in (
        (".private_segment_fixed_size", descriptor.scratch_size, stack, "scratch a lane"),
        (".group_segment_fixed_size", descriptor.lds_size, 0, "LDS"),
    ):
        declared = kernel.metadata.get(key)
        if isinstance(declared, int) and needed > max(declared, given_anyway):
            summary = (
                f"the descriptor has {needed:,} bytes of {what}, and the metadata {declared:,};"
                " HIP allocates by the metadata"
            )
            yield Explanation("metadata", summary, fix=f"set {key} to {needed} in the metadata")
