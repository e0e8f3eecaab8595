"""Lends dead SGPRs to inserted code, and raises the kernel's grant when there are too few.

The special registers are the top six of the grant: from the top down VCC, XNACK_MASK and
FLAT_SCRATCH. They move up when the grant grows, so a numbered register never overlaps one.
"""

from gcnsim import isa
from gcnsim.codeobject import Descriptor
from gcnsim.isa import Register
from instrument import registers
from instrument.cfg import Graph
from instrument.errors import Refusal
from instrument.registers import NUMBERED, NUMBERED_SGPRS, RegisterSet, set_of, sgprs_below

_HIGHEST_TOP = 108
_GRANULE = 8  # of the descriptor's field
# How far below the top each special register begins.
_DEPTHS = {registers.VCC: 2, registers.XNACK_MASK: 4, registers.FLAT_SCRATCH: 6}
_PAIRS = [Register("s", index, 2) for index in range(0, NUMBERED_SGPRS, 2)]
_MEMBERS = {pair: set_of([pair]) for pair in (*_PAIRS, isa.VCC)}


class Grant:
    def __init__(self, graph: Graph, callees: RegisterSet) -> None:
        self._descriptor = graph.kernel.descriptor
        top = min(self._descriptor.sgpr_grant, _HIGHEST_TOP)
        self.original = sgprs_below(top) | registers.EVERYTHING & ~NUMBERED
        """The registers that the kernel had before anything was lent."""

        read = written = 0
        for _, instruction in graph.steps():
            effects = registers.effects(instruction)
            read |= effects.reads
            written |= effects.writes
        _refuse_aliases(read | written, written, top)

        used = read | written | callees
        if self._descriptor.target.xnack is not False:
            used |= registers.XNACK_MASK  # hardware writes it when it replays an access
        self._reserved = max((depth for each, depth in _DEPTHS.items() if used & each), default=0)
        self._lent = 0

        within = (top - self._reserved) // 2
        # A kernel that never writes VCC may be using those two registers by their numbers.
        vcc = [isa.VCC] if written & registers.VCC else []
        self._candidates = [*_PAIRS[:within], *vcc, *_PAIRS[within:]]

    def borrow(self, count: int, live: RegisterSet, pc: int) -> list[Register]:
        """Aligned pairs that are dead. VCC, if it is among them, comes last."""
        pairs: list[Register] = []
        for pair in self._candidates:
            if len(pairs) < count and not live & _MEMBERS[pair]:
                pairs.append(pair)
                self._lent |= _MEMBERS[pair]
        if len(pairs) < count:
            raise Refusal(
                f"the inserted code needs {count} dead pairs of SGPRs and finds {len(pairs)},"
                " even in the largest grant; spilling is not implemented",
                pc,
            )
        return sorted(pairs)

    @property
    def sgpr_count(self) -> int:
        """What the inserted code needs, as metadata counts: with the special registers."""
        return (self._lent & NUMBERED).bit_length() + self._reserved

    @property
    def descriptor(self) -> Descriptor:
        name = "granulated_wavefront_sgpr_count"
        granules = max(self._descriptor.fields[name], (self.sgpr_count - 1) // _GRANULE)
        return self._descriptor.replace(**{name: granules})


def _refuse_aliases(named: RegisterSet, written: RegisterSet, top: int) -> None:
    """Such a number means another register once the grant has grown, and misleads liveness."""
    if outside := named & NUMBERED & ~sgprs_below(top):
        raise Refusal(f"it uses s{outside.bit_length() - 1}, and its grant has only {top} SGPRs")
    for special, depth in _DEPTHS.items():
        alias = named & NUMBERED & 0b11 << top - depth
        if alias and written & special:
            raise Refusal(
                f"it uses s{alias.bit_length() - 1}, which in its grant of {top} SGPRs is also"
                " a special register that it writes"
            )
