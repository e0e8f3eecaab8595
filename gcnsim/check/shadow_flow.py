"""Carry the shadow through one step, just before the step runs.

If no source is undefined, the results become defined. Otherwise the step's own handler is run on
the side: for a move, on the mirrors; for anything else, with several patterns in the undefined
bits, to see which bits of the results follow them. No opcode's meaning is stated again.
"""

from enum import IntEnum
from typing import Any

import numba
import numpy as np

from gcnsim.check.shadow import define_lanes, dwords_at, hint_at, mirrors_at, refresh_hint
from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.handlers import procedure
from gcnsim.semantics.primitives import address_of, at, call, compiled, copy_bytes, load, struct_at
from gcnsim.semantics.state import ALL_LANES, LANES, ROW_BYTES, VGPRS, Wave, context_at, wave_at
from gcnsim.semantics.types import Immediate, i64, u32, u64

MOST_OPERANDS = 8
OPERAND_ROWS = 2  # of the workspace, for each operand of a pure handler
_DIFFERENCES = MOST_OPERANDS * OPERAND_ROWS * ROW_BYTES
_BASELINE = 2 * _DIFFERENCES
_ONES = 0xFFFF_FFFF
_ORDINARY = 0x3FC9_5A6B  # as a float, neither tiny nor huge
_TRIALS = 6


class Form(IntEnum):
    ROWS = 0
    SCALAR = 1
    MASK = 2  # a bit a lane


class Grain(IntEnum):
    """How much of a result counts as undefined, if some of it follows an undefined source."""

    BIT = 0
    BYTE = 1
    WHOLE = 2


OPERAND = np.dtype(
    [
        ("offset", "i8"),  # in the wave; for a constant, 0
        ("address", "i8"),  # of a constant
        ("form", "i8"),
        ("count", "i8"),  # rows or dwords
        ("valid", "i8"),  # the bits of each dword that the handler uses
        ("grain", "i8"),
        ("is_first_source", "i8"),  # or the same register again
    ]
)
# A cell is an offset in the wave, and which bits of the 64 there to test.
CELL = np.dtype([("offset", "i8"), ("bits", "u8")])
PLAN = np.dtype(
    [
        ("mirrors", "i8"),
        ("masked", "i8"),  # whether EXEC applies
        ("cells", "i8"),
        ("cell_count", "i8"),
        ("operands", "i8"),  # results, then sources
        ("result_count", "i8"),
        ("operand_count", "i8"),
        ("slow", "i8"),  # one of the functions below
        ("record", "i8"),  # the step, on the workspace or on the first mirror
        ("second_record", "i8"),
        ("compares", "i8"),
        ("indexed", "i8"),
    ]
)
_OPERAND_BYTES, _CELL_BYTES = OPERAND.itemsize, CELL.itemsize
_plan_at, _operand_at, _cell_at = (struct_at(numba.from_dtype(s)) for s in (PLAN, OPERAND, CELL))


@compiled
def _operand(plan: Any, index: int) -> Any:
    return _operand_at(plan.operands + index * _OPERAND_BYTES)


@compiled
def _suspects(wave: Wave, plan: Any) -> int:
    """For a vector step, the lanes in which a source may be undefined; for any, 0 if none is."""
    suspects = u64(0)
    for index in range(plan.cell_count):
        cell = _cell_at(plan.cells + index * _CELL_BYTES)
        suspects |= load(u64, address_of(wave) + cell.offset) & cell.bits
    return suspects & wave.exec if plan.masked else suspects


# Nearly always, sources and results are all defined and nothing is to be done. These two see that
# without a loop, from hints and shadows that are their operands.


@procedure
def guard_rows(
    wave: Wave, plan: Immediate, a: u64, b: u64, c: u64, d: u64, e: u64, mask: u64
) -> None:
    if (a | b | c | d | e) & wave.exec | mask:
        _carry(wave, plan)


@procedure
def guard_dwords(
    wave: Wave, plan: Immediate, a: u32, b: u32, c: u32, d: u32, e: u64, f: u64, g: u64
) -> None:
    if a | b | c | d | e | f | g:
        _carry(wave, plan)


@procedure
def carry_shadow(wave: Wave, plan: Immediate) -> None:
    _carry(wave, plan)


@compiled
def _carry(wave: Wave, plan_address: int) -> None:
    plan = _plan_at(plan_address)
    if _suspects(wave, plan) or plan.indexed:
        call(plan.slow, address_of(wave), plan_address)
        return
    mirrors = mirrors_at(plan.mirrors)
    for index in range(plan.result_count):
        result = _operand(plan, index)
        for n in range(result.count):
            if result.form == Form.ROWS:
                define_lanes(wave, mirrors, result.offset + n * ROW_BYTES, wave.exec)
            else:
                dwords_at(wave, mirrors.bits + result.offset)[n] = 0


@compiled
def _run(wave_address: int, record: int) -> None:
    call(at(i64, record)[0], wave_address, record)


@compiled
def _length(operand: Any) -> int:
    return operand.count * (LANES if operand.form == Form.ROWS else 1)


@compiled
def _value_of(wave: Wave, operand: Any) -> Any:
    return at(u32, address_of(wave) + operand.offset if operand.offset else operand.address)


@compiled
def _in_workspace(wave: Wave, mirrors: Any, area: int, index: int) -> Any:
    return dwords_at(wave, mirrors.workspace + area + index * OPERAND_ROWS * ROW_BYTES)


@compiled
def _fill_sources(wave: Wave, plan: Any, trial: int) -> None:
    """The undefined bits are, by trial: as they are, zeros, ones, ones in the first source alone,
    an ordinary number, and for a comparison those of its other side.
    """
    mirrors, first = mirrors_at(plan.mirrors), plan.result_count
    for index in range(first, plan.operand_count):
        source = _operand(plan, index)
        if not source.offset:
            continue
        value, bits = _value_of(wave, source), dwords_at(wave, mirrors.bits + source.offset)
        filled = _in_workspace(wave, mirrors, 0, index)
        ones = trial == 2 or (trial == 3 and source.is_first_source != 0)
        pattern = u32(_ONES if ones else _ORDINARY if trial == 4 else 0)
        changes = u32(_ONES if trial else 0)
        for n in range(_length(source)):
            filled[n] = value[n] ^ (value[n] ^ pattern) & bits[n] & changes
        if trial == _TRIALS - 1:
            other = _operand(plan, 2 * first + 1 - index)
            for n in range(min(_length(source), _length(other))):
                filled[n] |= _value_of(wave, other)[n] & bits[n]


@compiled
def _undefined_in(wave: Wave, mirrors: Any, source: Any, lane: int) -> tuple[int, bool]:
    """The origin of a source's undefined bits in a lane, or 0; and whether all its bits are."""
    bits = dwords_at(wave, mirrors.bits + source.offset)
    origins = dwords_at(wave, mirrors.origins + source.offset)
    if source.form == Form.MASK:
        undefined = bits[lane >> 5] >> (lane & 31) & 1 != 0
        return i64(origins[lane >> 5]) if undefined else 0, undefined
    origin, whole = 0, True
    for n in range(source.count):
        place = n * LANES + lane if source.form == Form.ROWS else n
        whole &= bits[place] & source.valid == source.valid
        if bits[place] & source.valid:
            origin = i64(origins[place])
    return origin, whole


@compiled
def _coarsened(bits: int, grain: int, valid: int) -> int:
    if grain == Grain.BIT:
        return bits
    if grain == Grain.WHOLE:
        return valid if bits else 0
    bits |= bits >> 4 & 0x0F0F_0F0F
    bits |= bits >> 2 & 0x0303_0303
    return ((bits | bits >> 1) & 0x0101_0101) * 0xFF


@compiled
def _settle_lane(wave: Wave, plan: Any, lane: int) -> None:
    """Turn one lane's differences into its results' shadows."""
    mirrors, origin, forced, chosen_blindly = mirrors_at(plan.mirrors), 0, False, False
    for index in range(plan.result_count, plan.operand_count):
        source = _operand(plan, index)
        if source.offset:
            found, whole = _undefined_in(wave, mirrors, source, lane)
            origin = origin or found
            # A few patterns may all fall on one side of a comparison.
            forced |= whole and plan.compares != 0
            chosen_blindly |= whole and (source.form == Form.MASK or source.valid == 1)
    for index in range(plan.result_count):
        result = _operand(plan, index)
        differences = _in_workspace(wave, mirrors, _DIFFERENCES, index)
        origins = _in_workspace(wave, mirrors, _BASELINE, index)
        if result.form == Form.MASK:
            differences[lane >> 5] |= i64(forced) << (lane & 31)
            if differences[lane >> 5] >> (lane & 31) & 1:
                origins[lane >> 5] = origin
            continue
        # A scalar may be a lane mask, whose bits stand alone whatever chose it.
        blind = chosen_blindly and result.form == Form.ROWS
        step, grain = (
            LANES if result.form == Form.ROWS else 1,
            Grain.WHOLE.value if blind else result.grain,
        )
        anywhere = differences[lane] | differences[lane + step * (result.count - 1)] | i64(forced)
        for n in range(result.count):
            place = lane + n * step
            found = anywhere if grain == Grain.WHOLE else i64(differences[place])
            differences[place], origins[place] = _coarsened(found, grain, result.valid), origin


def evaluate_shadow(wave_address: int, plan_address: int) -> int:
    wave, plan = wave_at(wave_address), _plan_at(plan_address)
    mirrors, lanes = mirrors_at(plan.mirrors), wave.exec if plan.masked else u64(1)
    for trial in range(_TRIALS if plan.compares else _TRIALS - 1):
        _fill_sources(wave, plan, trial)
        _run(wave_address, plan.record)
        for index in range(plan.result_count):
            got = _in_workspace(wave, mirrors, 0, index)
            baseline = _in_workspace(wave, mirrors, _BASELINE, index)
            differences = _in_workspace(wave, mirrors, _DIFFERENCES, index)
            for n in range(_length(_operand(plan, index))):
                differences[n] = differences[n] | got[n] ^ baseline[n] if trial else u64(0)
                baseline[n] = baseline[n] if trial else got[n]
    suspects = _suspects(wave, plan) if plan.masked else lanes
    for lane in range(LANES):  # from here on, the baseline's place holds the origins
        if has_lane(suspects, lane):
            _settle_lane(wave, plan, lane)
    for index in range(plan.operand_count):
        operand = _operand(plan, index)
        if index < plan.result_count:
            bits = dwords_at(wave, mirrors.bits + operand.offset)
            origins = dwords_at(wave, mirrors.origins + operand.offset)
            for n in range(_length(operand)):
                if operand.form != Form.ROWS or has_lane(lanes, n % LANES):
                    bits[n] = _in_workspace(wave, mirrors, _DIFFERENCES, index)[n]
                    origins[n] = _in_workspace(wave, mirrors, _BASELINE, index)[n]
        _refresh_hints(wave, mirrors, operand)
    return 0


def spread_shadow(wave_address: int, plan_address: int) -> int:
    """Floating-point arithmetic needs no trials: any undefined bit spoils the whole result."""
    wave, plan = wave_at(wave_address), _plan_at(plan_address)
    mirrors, result, lanes = mirrors_at(plan.mirrors), _operand(plan, 0), wave.exec
    found = _in_workspace(wave, mirrors, 0, 0)  # each lane's origin, or 0
    for lane in range(LANES):
        found[lane] = 0
    for index in range(1, plan.operand_count):
        source = _operand(plan, index)
        valid = u32(source.valid)
        for row in range(source.offset, source.offset + source.count * ROW_BYTES, ROW_BYTES):
            if source.offset and hint_at(wave, mirrors, row)[0] & lanes:
                bits = dwords_at(wave, mirrors.bits + row)
                origins = dwords_at(wave, mirrors.origins + row)
                for lane in range(LANES):
                    origin, earlier = origins[lane], found[lane]
                    found[lane] = origin if bits[lane] & valid else earlier
    valid = u32(result.valid)
    for row in range(result.offset, result.offset + result.count * ROW_BYTES, ROW_BYTES):
        bits, origins = dwords_at(wave, mirrors.bits + row), dwords_at(wave, mirrors.origins + row)
        for lane in range(LANES):
            if lanes == ALL_LANES or has_lane(lanes, lane):
                bits[lane], origins[lane] = valid if found[lane] else u32(0), found[lane]
        refresh_hint(wave, mirrors, row)
    return 0


@compiled
def _refresh_hints(wave: Wave, mirrors: Any, operand: Any) -> None:
    if not operand.offset:
        return
    if operand.form != Form.ROWS:  # a temporary may be a row in the next instruction
        hint_at(wave, mirrors, operand.offset)[0] = u64(ALL_LANES)
        return
    for n in range(operand.count):
        refresh_hint(wave, mirrors, operand.offset + n * ROW_BYTES)


@compiled
def _run_in_mirror(wave: Wave, offset: int, record: int) -> None:
    """For a move that finds registers by itself: let it take the mirror for the wave."""
    mirror = wave_at(address_of(wave) + offset)
    shadow_of_m0, mirror.m0, mirror.context = mirror.m0, wave.m0, wave.context
    _run(address_of(mirror), record)
    mirror.m0 = shadow_of_m0


def move_shadow(wave_address: int, plan_address: int) -> int:
    wave, plan = wave_at(wave_address), _plan_at(plan_address)
    mirrors, exec_mask = mirrors_at(plan.mirrors), wave.exec
    if plan.indexed:
        _run_in_mirror(wave, mirrors.bits, plan.record)
        _run_in_mirror(wave, mirrors.origins, plan.record)
        for row in range(context_at(wave.context).vgpr_count):
            hint_at(wave, mirrors, VGPRS + row * ROW_BYTES)[0] = u64(ALL_LANES)
    else:
        for record in (plan.record, plan.second_record):
            _run(wave_address, record)
            wave.exec = exec_mask  # DPP narrows it
    for index in range(plan.operand_count):
        _refresh_hints(wave, mirrors, _operand(plan, index))
    return 0


def multiply_shadow(wave_address: int, plan_address: int) -> int:
    """MFMA. An element of D is undefined if C's was, or if it follows undefined bits of A or B.

    `record` accumulates on the workspace's first rows and `second_record` on the next, each from
    the two inputs after those.
    """
    wave, plan = wave_at(wave_address), _plan_at(plan_address)
    mirrors, total = mirrors_at(plan.mirrors), _operand(plan, 0)
    size, origin = total.count * ROW_BYTES, u32(0)
    for trial in range(2):
        copy_bytes(
            wave_address + mirrors.workspace + trial * size, wave_address + total.offset, size
        )
        for index in range(2):
            source = _operand(plan, 1 + index)
            filled = _in_workspace(wave, mirrors, 2 * size, index)
            for n in range(_length(source)):
                bits = dwords_at(wave, mirrors.bits + source.offset)[n] if source.offset else u32(0)
                filled[n] = _value_of(wave, source)[n] & ~bits | bits * trial
                if bits:
                    origin = dwords_at(wave, mirrors.origins + source.offset)[n]
        _run(wave_address, plan.second_record if trial else plan.record)
    results = dwords_at(wave, mirrors.workspace)
    for n in range(_length(total)):
        if results[n] != results[_length(total) + n]:
            dwords_at(wave, mirrors.bits + total.offset)[n] = _ONES
            dwords_at(wave, mirrors.origins + total.offset)[n] = origin
    for index in range(plan.operand_count):
        _refresh_hints(wave, mirrors, _operand(plan, index))
    return 0
