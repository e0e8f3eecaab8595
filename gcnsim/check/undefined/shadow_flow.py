"""Carry the shadow through one step, just before the step runs.

If no source is undefined, the results become defined. Otherwise a move is run again on the mirrors,
floating-point arithmetic spoils its whole result, and anything else is left to `shadow_trials`.
"""

from enum import IntEnum
from typing import Any

import numba
import numpy as np

from gcnsim.check.undefined.shadow import define_lanes, dwords_at, hint_at, mirrors_at, refresh_hint
from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, at, call, compiled, load, struct_at
from gcnsim.semantics.state import ALL_LANES, LANES, ROW_BYTES, VGPRS, Wave, context_at, wave_at
from gcnsim.semantics.types import Immediate, i64, u32, u64

OPERAND_ROWS = 2  # of the workspace, for each operand of a pure handler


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
plan_at, _operand_at, _cell_at = (struct_at(numba.from_dtype(s)) for s in (PLAN, OPERAND, CELL))


@compiled
def operand_of(plan: Any, index: int) -> Any:
    return _operand_at(plan.operands + index * _OPERAND_BYTES)


@compiled
def suspects_in(wave: Wave, plan: Any) -> int:
    """For a vector step, the lanes in which a source may be undefined; for any, 0 if none is."""
    suspects = u64(0)
    for index in range(plan.cell_count):
        cell = _cell_at(plan.cells + index * _CELL_BYTES)
        suspects |= load(u64, address_of(wave) + cell.offset) & cell.bits
    return suspects & wave.exec if plan.masked else suspects


# Nearly always, sources and results are all defined and nothing is to be done. These two see that
# without a loop, from hints and shadows that are their operands.


@helper
def guard_rows(
    wave: Wave, plan: Immediate, a: u64, b: u64, c: u64, d: u64, e: u64, mask: u64
) -> None:
    if (a | b | c | d | e) & wave.exec | mask:
        _carry(wave, plan)


@helper
def guard_dwords(
    wave: Wave, plan: Immediate, a: u32, b: u32, c: u32, d: u32, e: u64, f: u64, g: u64
) -> None:
    if a | b | c | d | e | f | g:
        _carry(wave, plan)


@helper
def carry_shadow(wave: Wave, plan: Immediate) -> None:
    _carry(wave, plan)


@compiled
def _carry(wave: Wave, plan_address: int) -> None:
    plan = plan_at(plan_address)
    if suspects_in(wave, plan) or plan.indexed:
        call(plan.slow, address_of(wave), plan_address)
        return
    mirrors = mirrors_at(plan.mirrors)
    for index in range(plan.result_count):
        result = operand_of(plan, index)
        for n in range(result.count):
            if result.form == Form.ROWS:
                define_lanes(wave, mirrors, result.offset + n * ROW_BYTES, wave.exec)
            else:
                dwords_at(wave, mirrors.bits + result.offset)[n] = 0


@compiled
def run_record(wave_address: int, record: int) -> None:
    call(at(i64, record)[0], wave_address, record)


@compiled
def in_workspace(wave: Wave, mirrors: Any, area: int, index: int) -> Any:
    return dwords_at(wave, mirrors.workspace + area + index * OPERAND_ROWS * ROW_BYTES)


def spread_shadow(wave_address: int, plan_address: int) -> int:
    """Floating-point arithmetic needs no trials: any undefined bit spoils the whole result."""
    wave, plan = wave_at(wave_address), plan_at(plan_address)
    mirrors, result, lanes = mirrors_at(plan.mirrors), operand_of(plan, 0), wave.exec
    found = in_workspace(wave, mirrors, 0, 0)  # each lane's origin, or 0
    for lane in range(LANES):
        found[lane] = 0
    for index in range(1, plan.operand_count):
        source = operand_of(plan, index)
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
def refresh_hints(wave: Wave, mirrors: Any, operand: Any) -> None:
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
    run_record(address_of(mirror), record)
    mirror.m0 = shadow_of_m0


def move_shadow(wave_address: int, plan_address: int) -> int:
    wave, plan = wave_at(wave_address), plan_at(plan_address)
    mirrors, exec_mask = mirrors_at(plan.mirrors), wave.exec
    if plan.indexed:
        _run_in_mirror(wave, mirrors.bits, plan.record)
        _run_in_mirror(wave, mirrors.origins, plan.record)
        for row in range(context_at(wave.context).vgpr_count):
            hint_at(wave, mirrors, VGPRS + row * ROW_BYTES)[0] = u64(ALL_LANES)
    else:
        for record in (plan.record, plan.second_record):
            run_record(wave_address, record)
            wave.exec = exec_mask  # DPP narrows it
    for index in range(plan.operand_count):
        refresh_hints(wave, mirrors, operand_of(plan, index))
    return 0
