"""Generates the code of a `Count`.

It is all scalar, so it is right under any EXEC or MODE, and leaves vmcnt and the VGPRs alone. It
can only lengthen the distance between two of the kernel's instructions, so it completes no hazard.
"""

from functools import lru_cache
from typing import NamedTuple

from gcnsim import isa
from gcnsim.isa import Register
from instrument.assembly import (
    WAIT_FOR_SCALARS,
    DataLabel,
    Listing,
    load_address,
    nested,
    op,
    restore_scc,
    save_scc,
)
from instrument.rewriting.sites import PatchSite


class Counter(NamedTuple):
    """An atomic addition to a 64-bit variable."""

    place: DataLabel
    amount: int | None = 1  # None for the number of active lanes

    def listing(self, site: PatchSite) -> Listing:
        (address, data), loan = site.borrow(2)
        return nested([loan], self.using(address, data, site.scc_is_live))

    def using(self, address: Register, data: Register, keep_scc: bool) -> Listing:
        before, after = _around_the_address(address, data, self.amount, keep_scc)
        return [before, *load_address(address, self.place), after]


@lru_cache(1 << 10)
def _around_the_address(
    address: Register, data: Register, amount: int | None, keep_scc: bool
) -> tuple[bytes, bytes]:
    low, high = data.dwords()
    # The atomic has no memory instruction beside it, since XNACK must replay it alone. After
    # the wait it is no longer outstanding, so the kernel's lgkmcnt values keep their meaning.
    after = [
        op("s_bcnt1_i32_b64", low, isa.EXEC) if amount is None else b"",
        restore_scc(high) if keep_scc else b"",
        op("s_mov_b32", high, 0) if amount is None else op("s_mov_b64", data, amount),
        op("s_atomic_add_x2", data, address, None),
        WAIT_FOR_SCALARS,
    ]
    return save_scc(high) if keep_scc else b"", b"".join(after)
