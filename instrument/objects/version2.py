"""What code object v2 needs beyond later versions: a kernel's header, and a version note."""

import struct

from gcnsim.codeobject import Descriptor
from gcnsim.errors import CodeObjectError
from instrument.rewriting.patches import Patch

VERSION_NOTE = b"AMD", 1
_VERSION_2_0, _VERSION_2_1 = struct.pack("<II", 2, 0), struct.pack("<II", 2, 1)
_MOST_USER_SGPRS = 16


def header_for(patch: Patch, origin: str) -> Descriptor:
    """Return the `amd_kernel_code_t` that goes right before a kernel's new code."""
    header, needed = patch.descriptor, patch.at_least
    # Only v2 has so many kinds of user SGPR that they do not all fit.
    if header.user_sgpr_count > _MOST_USER_SGPRS:
        raise CodeObjectError(
            f"{origin}: cannot instrument {patch.kernel.name}: it would need"
            f" {header.user_sgpr_count} user SGPRs, and hardware sets up {_MOST_USER_SGPRS}"
        )
    at_least = {
        "wavefront_sgpr_count": needed[".sgpr_count"],
        "workitem_vgpr_count": needed[".vgpr_count"],
        "kernarg_segment_alignment": needed.get(".kernarg_segment_align", 1).bit_length() - 1,
    }
    raised = {name: max(header.fields[name], figure) for name, figure in at_least.items()}
    return header.replace(kernel_code_entry_byte_offset=len(header.data), **raised)


def allowing_relocations(version: bytes) -> bytes:
    """Raise version 2.0 to 2.1, before which ROCm's loader refuses dynamic relocations."""
    return _VERSION_2_1 if version == _VERSION_2_0 else version
