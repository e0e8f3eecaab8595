"""The `hazard` finding: too few wait states between two instructions, on the path that was run.

After a report the wave goes on as if the missing wait states were there.
"""

import functools
import struct
from typing import Any

import numba
import numpy as np

from gcnsim.check.hazard_rules import MFMA_SHAPES, Cause, marks_of, needs_of, shape_of
from gcnsim.check.log import Explanation, Site, report
from gcnsim.engine.emitter import Chip
from gcnsim.isa import Instruction, Register
from gcnsim.isa.symbols import HardwareRegister
from gcnsim.semantics.primitives import address_of, compiled, struct_at
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import u64

_LONGEST_NOP = 16
_REMEMBERED = 32  # wait states; no rule asks for more
# One word, `recent`, has the causes of the last few wait states side by side, the latest lowest.
# An instruction's `wanted` has those that it must look into, so nearly all pass on one test.
_RECENT, _CAUSE_BITS = 5, len(Cause) + 1
_ALWAYS = 1 << len(Cause)  # set for every wait state, and wanted by needs that reach further
# The last wait states of a wave, in rings.
HISTORY = np.dtype(
    [
        ("clock", "i8"),
        ("recent", "i8"),
        ("spacings", "i8", _REMEMBERED),  # 0 where the wave idled
        ("sites", "i8", _REMEMBERED),
        ("last_nop", "i8"),  # its wait states
        ("last_nop_end", "i8"),
    ]
)
# An instruction's marks and needs follow this, each as a _SPAN.
_SPACING = np.dtype(
    [("wanted", "i8"), *((name, "i2") for name in ("causes", "shape", "marks", "needs"))]
)
_SPAN = np.dtype(
    [
        *((name, "i4") for name in ("cause", "start", "end")),
        ("wait_states", "i1", len(MFMA_SHAPES)),
        *((name, "i1") for name in ("reach", "unless_identical", "only_across_agpr_move")),
    ],
    align=True,
)
_SPACING_BYTES, _SPAN_BYTES = _SPACING.itemsize, _SPAN.itemsize
_PACK_SPAN = struct.Struct("<3i6b2x").pack
_AGPR_MOVES = int(Cause.AGPR_READ | Cause.AGPR_WRITE)
_FILES = ("s", "v", "a", "vcc", "exec", "m0", "flat_scratch", "xnack_mask", "ttmp", "hwreg")
_FILE_STARTS = {file: 256 * n for n, file in enumerate(_FILES)}

history_at, spacing_at, _span_at = (
    struct_at(numba.from_dtype(each)) for each in (HISTORY, _SPACING, _SPAN)
)


def _bounds(register: Register) -> tuple[int, int]:
    if register.file not in _FILE_STARTS:  # nothing writes it
        return 0, 0
    start = _FILE_STARTS[register.file] + register.index
    return start, start + register.count


def packed_spacing(instruction: Instruction, chip: Chip, displaced: frozenset[Register]) -> bytes:
    """It leaves out the `displaced` registers, which are not those that will be used."""

    def bounds(register: Register) -> tuple[int, int]:
        is_displaced = displaced and not displaced.isdisjoint(register.dwords())
        return (0, 0) if is_displaced else _bounds(register)

    marks, needs = list(marks_of(instruction)), list(needs_of(instruction, chip))
    spans, causes, wanted = [], 0, 0
    for cause, register in marks:
        causes |= cause.value
        spans.append(_PACK_SPAN(cause, *bounds(register), 0, 0, 0, 0, False, False))
    for need in needs:
        states, exceptions = need.by_shape, (need.unless_identical, need.only_across_agpr_move)
        wanted |= _wanted(need.cause, max(states), need.only_across_agpr_move)
        spans.append(
            _PACK_SPAN(need.cause, *bounds(need.register), *states, max(states), *exceptions)
        )
    header = wanted, causes, shape_of(instruction), len(marks), len(needs)
    return struct.pack("<q4h", *header) + b"".join(spans)


@functools.cache
def _wanted(cause: int, reach: int, only_across_agpr_move: bool) -> int:
    if only_across_agpr_move:
        return _AGPR_MOVES
    return _ALWAYS if reach > _RECENT else sum(cause << _CAUSE_BITS * n for n in range(reach))


def explain_hazard(second: Instruction, first: Site, detail: int, chip: Chip) -> Explanation:
    number, distance, nop, _ = struct.unpack("<4H", detail.to_bytes(8, "little"))
    need = list(needs_of(second, chip))[number]
    required = need.by_shape[shape_of(first.instruction)]
    cause, marked = next(
        mark
        for mark in marks_of(first.instruction)
        if mark.cause & need.cause and set(mark.register.dwords()) & set(need.register.dwords())
    )
    reads = cause & (Cause.WIDE_STORE | Cause.MFMA_READ_C)
    verb, label = ("read", "read") if reads else ("wrote", "written")
    summary = (
        f"{second.mnemonic} {need.action.format(_name(need.register))}"
        f" {distance} wait state{'' if distance == 1 else 's'}"
        f" after {first.instruction.mnemonic} {verb} {_name(marked)}; it needs {required}"
    )
    return Explanation("hazard", summary, (label, first), _fix(required - distance, nop))


def _name(register: Register) -> str:
    if register.file == "hwreg":
        return HardwareRegister.unpack(register.index).name
    return str(register)


def _fix(missing: int, nop: int) -> str:
    """`nop` is the wait states of an s_nop just before the second instruction, or 0."""
    more = "one more wait state" if missing == 1 else f"{missing} more wait states"
    counts = (min(left, _LONGEST_NOP) - 1 for left in range(missing + nop, 0, -_LONGEST_NOP))
    nops = " and ".join(f"s_nop {count}" for count in counts)
    return f"{more} between them: {nops}" + (f" in place of s_nop {nop - 1}" if nop else "")


@compiled
def _place(history: Any, distance: int) -> int:
    """Where in the rings the wait state is that has `distance` later ones."""
    return history.clock - 1 - distance & _REMEMBERED - 1


@compiled
def _nth_span(spacing: Any, n: int) -> Any:
    return _span_at(address_of(spacing) + _SPACING_BYTES + n * _SPAN_BYTES)


@compiled
def _advance(history: Any, causes: int, spacing: int, site: int) -> None:
    place = history.clock & _REMEMBERED - 1
    history.clock += 1
    history.recent = history.recent << _CAUSE_BITS | _ALWAYS | causes
    history.spacings[place], history.sites[place] = spacing, site


@compiled
def take_wait_state(history: Any, spacing: Any, site: int) -> None:
    _advance(history, spacing.causes, address_of(spacing), site)


@compiled
def idle(history: Any, wait_states: int) -> None:
    for _ in range(wait_states):
        _advance(history, 0, 0, 0)


@compiled
def forget_history(history: Any) -> None:
    history.clock = history.recent = history.last_nop = history.last_nop_end = 0
    for place in range(_REMEMBERED):
        history.spacings[place] = 0


@compiled
def _has_mark_for(earlier: Any, need: Any) -> bool:
    for n in range(earlier.marks):
        mark = _nth_span(earlier, n)
        overlaps = mark.start < need.end and need.start < mark.end
        forwarded = need.unless_identical and mark.start == need.start and mark.end == need.end
        if mark.cause & need.cause and overlaps and not forwarded:
            return True
    return False


@compiled
def _shortfall(history: Any, need: Any) -> tuple[int, int]:
    """How many wait states the need lacks since the latest mark for it, and how many it has."""
    if need.only_across_agpr_move and not history.recent & _AGPR_MOVES:
        return 0, 0
    for distance in range(need.reach):
        earlier = spacing_at(history.spacings[_place(history, distance)])
        if address_of(earlier) and earlier.causes & need.cause and _has_mark_for(earlier, need):
            return need.wait_states[earlier.shape] - distance, distance
    return 0, 0


@compiled
def may_be_early(history: Any, spacing: Any) -> bool:
    return history.recent & spacing.wanted != 0


@compiled
def check_spacing(wave: Wave, history: Any, spacing: Any, question: int) -> None:
    """Report the need that lacks most, since to meet it meets the others."""
    worst = number = worst_distance = 0
    for n in range(spacing.needs):
        missing, distance = _shortfall(history, _nth_span(spacing, spacing.marks + n))
        if missing > worst:
            worst, number, worst_distance = missing, n, distance
    if worst:
        nop = history.last_nop if history.last_nop_end == history.clock else 0
        detail = number | worst_distance << 16 | nop << 32
        report(wave, question, history.sites[_place(history, worst_distance)], u64(0), detail)
        idle(history, worst)
