"""Loads the arguments that hardware would have preloaded into SGPRs.

An instrumented kernel asks for no preloading. It may need those user SGPRs for other things, and
it then starts at one place whatever the firmware.
"""

from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.registers import sgpr
from gcnsim.codeobject import Descriptor
from instrument.assembler import op
from instrument.assembly import Listing, scalar_move

_LOADS = {8: "s_load_dwordx8", 4: "s_load_dwordx4", 2: "s_load_dwordx2", 1: "s_load_dword"}


def as_loads(descriptor: Descriptor) -> Listing:
    pointer = descriptor.user_sgprs.get("kernarg_segment_ptr")
    if pointer is None:
        raise Refusal("it preloads its arguments, and has no pointer to them")
    size, listing = descriptor.kernarg_size, Listing()
    left = {number: at for number, at in descriptor.preloaded.items() if not size or at < size}
    listing += [scalar_move(sgpr(number), 0) for number in descriptor.preloaded.keys() - left]
    while left:
        first = min(left)
        count = next(n for n in _LOADS if n <= len(left) and first % min(n, 4) == 0)
        operands = sgpr(first, count), sgpr(pointer, 2), None
        listing.append(op(_LOADS[count], *operands, offset=left[first]))
        left = {number: at for number, at in left.items() if number >= first + count}
    return listing


def turned_off(descriptor: Descriptor) -> Descriptor:
    """The count of user SGPRs stays, so that the system SGPRs do."""
    return descriptor.replace(kernarg_preload_spec_length=0, kernarg_preload_spec_offset=0)
