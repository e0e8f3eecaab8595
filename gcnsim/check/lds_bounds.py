"""The `lds-bounds` check: an access past the LDS that the workgroup asked for."""

import functools

from gcnsim.check.context import CheckContext
from gcnsim.check.log import VERBS, report
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import MemoryAccess
from gcnsim.engine.observer import Observer
from gcnsim.isa import Instruction
from gcnsim.rules.explanations import Explanation, Site
from gcnsim.semantics.bits import has_lane, lane_bit
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.memory.bounds import is_widened
from gcnsim.semantics.state import LANES, Access, Wave, context_at
from gcnsim.semantics.types import Immediate, i64, u64

# Tensile, which writes AMD's GEMMs, masks a lane of an LDS store by giving it one of these
# addresses. Offsets and double buffering then add up to twice the size of LDS.
_MASKS, _MASK_SPAN = (0xF0_0000, 0x3F80_0000), 1 << 19


@helper
def check_lds_bounds(
    wave: Wave,
    size: Immediate,
    access: Immediate,
    end: Immediate,
    flat: Immediate,
    reporter: Immediate,
) -> None:
    if not flat and wave.highest + size <= end:
        return
    lanes, first = u64(0), 0
    for lane in range(LANES):
        start = wave.pointers[lane] - wave.lds if flat else wave.addresses[lane]
        in_lds = not flat or 0 <= start < context_at(wave.context).lds_size
        beyond = start + size > end and not (access == Access.READ and is_widened(start, size, end))
        masked = access == Access.WRITE and start & -_MASK_SPAN in _MASKS
        beyond |= not flat and has_lane(wave.dropped, lane)
        if has_lane(wave.lanes, lane) and in_lds and beyond and not masked:
            first = first if lanes else i64(start)
            lanes |= lane_bit(lane)
    if lanes:
        report(wave, reporter, 0, lanes, first)


class LdsBounds(Observer):
    """Compares each access to LDS with the size that was asked for."""

    def __init__(self, context: CheckContext) -> None:
        self._log, self._requested = context.log, context.requested_lds

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        for access in reversed(out.accesses):
            if access.may_reach_lds:
                explain = functools.partial(self._explain, instruction, access)
                reporter = self._log.reporter(Site(out.pc, instruction), explain)
                words = access.size, access.kind, self._requested, access.space == "flat", reporter
                with out.before(access.move):
                    out.emit("check_lds_bounds", *words)

    def _explain(self, user: Instruction, access: MemoryAccess, _: int, offset: int) -> Explanation:
        signed, requested = offset - (offset >> 31 << 32), self._requested
        action = (
            f"{user.mnemonic} {VERBS[access.kind]} {access.size} bytes at offset {signed} of LDS"
        )
        if offset + access.size <= requested:
            summary = f"{action}, and M0 bounds LDS below that"
            return Explanation("lds-bounds", summary, fix="lift the bound first: s_mov_b32 m0, -1")
        summary = f"{action}, and the workgroup asked for {requested}"
        fix = None if requested else "declare LDS in the descriptor, or pass shared="
        return Explanation("lds-bounds", summary, fix=fix, lds_offset=signed)
