"""The `hazard` check: too few wait states between two instructions, on the path that was run.

After a report the wave goes on as if the missing wait states were there.
"""

import functools
import struct
from typing import Any

import numba

from gcnsim.check.log import report
from gcnsim.engine.emitter import WaveConfig
from gcnsim.engine.raw_memory import struct_of
from gcnsim.engine.translate.lowering import is_skipped
from gcnsim.isa import Instruction
from gcnsim.rules import shortfalls
from gcnsim.rules.explanations import Explanation, Site
from gcnsim.rules.hazard_tables import OF_AN_MFMA, Hazard
from gcnsim.rules.hazards import Mark, Need, bounds_of, kind_of, marks_of, needs_of, rewrites_of
from gcnsim.rules.shortfalls import LONGEST_NOP, Shortfall, passes_of
from gcnsim.semantics.alu.modifiers import displacement_by
from gcnsim.semantics.primitives import address_of, compiled, struct_at
from gcnsim.semantics.state import GPR_INDEXING, Wave
from gcnsim.semantics.types import u64

REMEMBERED = 32  # wait states; no rule asks for more
_PASSES = 20  # more than any MFMA takes
_OF_AN_MFMA = int(OF_AN_MFMA)
# In `recent`, an MFMA's causes share one bit, which is set for as long as any of them can last.
_AFTER_MFMA, _LONGEST_RULE = _OF_AN_MFMA & -_OF_AN_MFMA, 20
_RECENT, _CAUSE_BITS = 5, _AFTER_MFMA.bit_length()  # wait states in `recent`, and the bits of each
assert _RECENT * _CAUSE_BITS < 64
HISTORY = struct_of(
    "clock",  # how many wait states the wave has taken
    "recent",  # the causes of the last few side by side, the latest lowest
    "mfma_end",  # the clock at which the last MFMA's marks have worn off
    ("spacings", "i8", REMEMBERED),  # a ring of each one's _SPACING address; 0 where it idled
    ("sites", "i8", REMEMBERED),  # a ring of their sites
    ("m0", "i8", REMEMBERED),  # a ring of M0, which says what an indexed instruction used
    ("passes", "i8", REMEMBERED),  # room to list those of the latest MFMAs
    "watched_until",  # the clock before which the wave must be followed; 0 if it is not followed
    "last_nop",  # the wait states of the last s_nop
    "last_nop_end",  # the clock after it
    "long_nop",  # the operand of the last s_nop that asked for more than it can give
    "long_nop_end",  # the clock after that one
)
_SPACING = struct_of(
    "wanted",  # the bits of `recent` that an instruction must look into; nearly always none is set
    ("causes", "i4"),  # those of its marks
    ("kind", "i4"),  # as `kind_of` gives it
    ("passes", "i2"),  # for an MFMA; else 0
    ("marks", "i2"),  # how many marks follow, each a _SPAN
    ("needs", "i2"),  # how many needs follow those
    ("unused", "i2"),
)
_SPAN = struct_of(
    ("cause", "i4"),  # a Hazard
    ("start", "i4"),  # its first register, numbered across all files
    ("end", "i4"),  # the register after its last
    ("position", "i1"),  # its bit in M0's indexing mode, or _NOT_INDEXED
    ("reach", "i1"),  # the most wait states that a need asks for
    ("only_if_alike", "i1"),  # as in a Rule
    ("unless_rewritten", "i1"),
    ("wait_states", "i1", _PASSES),  # that a need asks for, by the earlier instruction's passes
    ("forwarded", "i1", _PASSES),  # likewise, if it takes the very same registers
)
_SPACING_BYTES, _SPAN_BYTES = _SPACING.itemsize, _SPAN.itemsize
_PACK_SPAN = struct.Struct(f"<3i4b{_PASSES}s{_PASSES}s").pack
_NOT_INDEXED = -1
_REWRITTEN = Hazard(0)  # the cause of a mark that only ends earlier ones
# A report's detail: the numbers of the need and the mark, what M0 added to the registers of each,
# the distance between them, and the history's `last_nop` and `long_nop` where they bear on it.
_DETAIL = struct.Struct("<6BH")

history_at, spacing_at, _span_at = (
    struct_at(numba.from_dtype(each)) for each in (HISTORY, _SPACING, _SPAN)
)
_stalls_among = compiled(shortfalls.stalls)
_wait_states_of_nop = compiled(shortfalls.wait_states_of_nop)


def packed_spacing(instruction: Instruction, config: WaveConfig, mode: int) -> bytes:
    def place(cause: Hazard, span: Mark | Need) -> tuple[int, int, int, int]:
        is_moot = is_skipped(instruction, mode) and cause is not Hazard.SETREG_VSKIP
        bit = span.position if mode & GPR_INDEXING and span.position is not None else _NOT_INDEXED
        return cause, *((0, 0) if is_moot else bounds_of(span.register)), bit

    marks, needs = list(marks_of(instruction)), needs_of(instruction, config)
    marks += [Mark(_REWRITTEN, register) for register in rewrites_of(instruction)]
    spans, causes, wanted = [], 0, 0
    for mark in marks:
        causes |= mark.cause.value
        spans.append(_PACK_SPAN(*place(mark.cause, mark), 0, False, False, b"", b""))
    for need, rule in needs:
        wanted |= _wanted(rule.cause, rule.reach)
        limits = rule.reach, rule.only_if_alike, rule.unless_rewritten
        by_passes = (bytes(rule.after(n, same) for n in range(_PASSES)) for same in (False, True))
        spans.append(_PACK_SPAN(*place(rule.cause, need), *limits, *by_passes))
    header = wanted, causes, kind_of(instruction), passes_of(instruction), len(marks), len(needs), 0
    return struct.pack("<q2i4h", *header) + b"".join(spans)


@functools.cache
def _wanted(cause: int, reach: int) -> int:
    if cause & _OF_AN_MFMA:
        return _AFTER_MFMA
    assert reach <= _RECENT
    return sum(cause << _CAUSE_BITS * n for n in range(reach))


def explain_hazard(
    second: Instruction, first: Site, detail: int, config: WaveConfig
) -> Explanation:
    fields = _DETAIL.unpack(struct.pack("<q", detail))
    need_number, mark_number, need_moved, mark_moved, distance, nop, long_nop = fields
    need, rule = needs_of(second, config)[need_number]
    mark = list(marks_of(first.instruction))[mark_number]
    shortfall = Shortfall(need, rule, mark, distance, nop, long_nop, need_moved, mark_moved)
    return shortfalls.explain_hazard(second, first, shortfall)


@compiled
def _place(history: Any, distance: int) -> int:
    """Return the ring index of the wait state that has `distance` later ones."""
    return history.clock - 1 - distance & REMEMBERED - 1


@compiled
def _nth_span(spacing: Any, n: int) -> Any:
    return _span_at(address_of(spacing) + _SPACING_BYTES + n * _SPAN_BYTES)


@compiled
def _advance(history: Any, causes: int, spacing: int, site: int, m0: int) -> None:
    place = history.clock & REMEMBERED - 1
    history.clock += 1
    if causes >= _AFTER_MFMA:
        history.mfma_end, causes = history.clock + _LONGEST_RULE, 0
    after_mfma = _AFTER_MFMA if history.clock < history.mfma_end else 0
    history.recent = history.recent << _CAUSE_BITS | after_mfma | causes
    history.spacings[place], history.sites[place], history.m0[place] = spacing, site, m0


@compiled
def take_wait_state(wave: Wave, history: Any, spacing: Any, site: int) -> None:
    _advance(history, spacing.causes, address_of(spacing), site, wave.m0)


@compiled
def idle(history: Any, wait_states: int) -> None:
    for _ in range(wait_states):
        _advance(history, 0, 0, 0, 0)


@compiled
def take_nop(history: Any, operand: int) -> None:
    wait_states = _wait_states_of_nop(operand)
    idle(history, wait_states)
    if operand < LONGEST_NOP:
        history.last_nop, history.last_nop_end = wait_states, history.clock
    else:
        history.long_nop, history.long_nop_end = operand, history.clock


@compiled
def forget_history(history: Any) -> None:
    history.clock = history.recent = history.last_nop = history.last_nop_end = 0
    history.long_nop_end = history.mfma_end = history.watched_until = 0
    for place in range(REMEMBERED):
        history.spacings[place] = 0


@compiled
def _moved_by(span: Any, m0: int) -> int:
    return 0 if span.position == _NOT_INDEXED else displacement_by(m0, span.position)


@compiled
def _stalls(history: Any, spacing: Any, distance: int) -> int:
    for each in range(distance + 1):
        earlier = spacing_at(history.spacings[_place(history, each)])
        history.passes[each] = earlier.passes if address_of(earlier) else 0
    return _stalls_among(history.passes, distance, spacing.passes)


@compiled
def _shortfall(history: Any, spacing: Any, need: Any, m0: int) -> tuple[int, int, int]:
    """Return how many wait states a need lacks, how many it has, and its latest mark's number."""
    start, end = need.start + _moved_by(need, m0), need.end + _moved_by(need, m0)
    for distance in range(need.reach):
        place = _place(history, distance)
        earlier = spacing_at(history.spacings[place])
        if not address_of(earlier) or not (earlier.causes & need.cause or need.unless_rewritten):
            continue
        for n in range(earlier.marks):
            mark = _nth_span(earlier, n)
            moved_by = _moved_by(mark, history.m0[place])
            if mark.start + moved_by >= end or mark.end + moved_by <= start:
                continue
            if need.unless_rewritten and not mark.cause:
                return 0, 0, 0
            if mark.cause & need.cause:
                matches = mark.start == start and mark.end == end
                missing = need.wait_states[earlier.passes] - distance
                if matches and (not need.only_if_alike or earlier.kind == spacing.kind):
                    missing = need.forwarded[earlier.passes] - distance
                if missing > _stalls(history, spacing, distance):
                    return missing, distance, n
                return 0, 0, 0
    return 0, 0, 0


@compiled
def may_be_early(history: Any, spacing: Any) -> bool:
    return history.recent & spacing.wanted != 0


@compiled
def check_spacing(wave: Wave, history: Any, spacing: Any, reporter: int) -> None:
    """Report the need that lacks most, since to meet it meets the others."""
    worst, number = (0, 0, 0), 0
    for n in range(spacing.needs):
        shortfall = _shortfall(history, spacing, _nth_span(spacing, spacing.marks + n), wave.m0)
        if shortfall[0] > worst[0]:
            worst, number = shortfall, n
    missing, distance, mark_number = worst
    if not missing:
        return
    place = _place(history, distance)
    mark = _nth_span(spacing_at(history.spacings[place]), mark_number)
    need = _nth_span(spacing, spacing.marks + number)
    nop = history.last_nop if history.last_nop_end == history.clock else 0
    long_nop = history.long_nop if history.long_nop_end > history.clock - distance else 0
    detail = number | mark_number << 8 | distance << 32 | nop << 40 | long_nop << 48
    detail |= _moved_by(need, wave.m0) << 16 | _moved_by(mark, history.m0[place]) << 24
    report(wave, reporter, history.sites[place], u64(0), detail)
    idle(history, missing)
