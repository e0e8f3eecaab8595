"""Replacements for the instructions whose meaning depends on their address."""

from dataclasses import replace

from gcnsim.analysis.cfg import ABORT
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.registers import SCC, set_of
from gcnsim.isa import Register
from instrument.assembler import op
from instrument.assembly import (
    CodeLabel,
    Fixup,
    Layer,
    Listing,
    Skip,
    before_literal,
    load_address,
    nested,
    restore_scc,
    save_scc,
    wait_for_scalars,
)
from instrument.rewriting.counting.increments import Increment
from instrument.rewriting.sites import PatchSite
from instrument.rewriting.trampolines import MOST_PAIRS, in_trampolines

START, END = CodeLabel(0, 0, "start"), CodeLabel(0, 0, "end")  # of all the new code of a kernel


def function_entry(function: int) -> CodeLabel:
    return CodeLabel(function, function, "entry")


def original_pc(site: PatchSite, pair: Register) -> Listing:
    """Replace an s_getpc_b64 with its old value, so that pointers made from it stay the same."""
    return load_address(pair, site.pc + 4, site.scc_is_live)


def far_call(site: PatchSite, callee: CodeLabel, link: Register) -> Listing:
    return [*load_address(link, callee, site.scc_is_live), op("s_swappc_b64", link, link)]


def far_jump(site: PatchSite, target: CodeLabel, landing: CodeLabel) -> Layer:
    """Jump beyond a branch's reach. If that takes live registers, `landing` restores them.

    It is made after the padding, so it waits for any load that is on its way to the borrowed pair.
    """
    (pair,), (enter, leave) = site.borrow(1)
    load = load_address(pair, landing if leave else target, site.scc_is_live)
    return Layer([wait_for_scalars(), *enter, *load, op("s_setpc_b64", pair)], leave)


def through_pointer(site: PatchSite, pointer: Register, link: Register | None) -> Listing:
    """Call the copy of the function that `pointer` leads to, or without `link` jump to it.

    A function of which there is no copy runs as it is, and is counted as missed.
    """
    result = link or next(iter(site.dead_pairs(1, set_of(pointer))), None)
    if result is None:
        raise Refusal("a jump through a pointer needs a dead pair of SGPRs, and has none", site.pc)
    (place, spare, *more), loan = site.borrow(2 + site.scc_is_live, set_of(pointer, result))
    flags = [Layer([save_scc(p.dwords()[0])], [restore_scc(p.dwords()[0])]) for p in more]
    (offset, shift), (low, high) = place.dwords(), pointer.dwords()

    live = site.live & ~set_of(place, spare) & ~SCC | set_of(result, *more)
    within = replace(site, live=live, parked=MOST_PAIRS)
    count_as_missed = in_trampolines(within, [Increment(site.setting.missed_calls, 1, False, 0)])
    search = [
        *load_address(place, 0),
        op("s_sub_u32", offset, low, offset),
        op("s_subb_u32", shift, high, shift),
        op("s_cmp_eq_u32", shift, 0),
        op("s_cselect_b32", offset, offset, -1),  # in no segment of this object
        op("s_mov_b32", shift, 0),
    ]
    for function in site.setting.graph.pointer_targets:
        search.append(op("s_cmp_eq_u32", offset, function))
        search += before_literal("s_cmov_b32", shift), Fixup(function_entry(function), function)
    search += [
        op("s_add_u32", result.dwords()[0], low, shift),
        op("s_addc_u32", result.dwords()[1], high, 0),
        op("s_add_u32", offset, offset, shift),
        *(before_literal("s_sub_u32", offset, offset), Fixup(START, 0)),
        *(before_literal("s_cmp_lt_u32", offset), Fixup(END, START)),
        Skip("s_cbranch_scc1", count_as_missed),
    ]
    jump = op("s_swappc_b64", link, result) if link else op("s_setpc_b64", result)
    return [*nested([loan, *flags], search), jump]


def abort() -> Listing:
    """Trap and end the wave, since s_trap does nothing without a trap handler."""
    return [op("s_trap", ABORT), op("s_endpgm", 0)]
