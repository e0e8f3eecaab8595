"""Carries the shadow state through one micro-op, just before the micro-op runs.

If no source is undefined, the results become defined. Otherwise a move is run again on the shadows,
floating-point arithmetic spoils its whole result, and anything else is left to `shadow_trials`.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numba

from gcnsim.check.undefined.shadow import (
    ONES,
    define_lanes,
    dwords_at,
    layout_at,
    refresh_summary,
    summary_at,
)
from gcnsim.engine.raw_memory import struct_of
from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, at, call, compiled, load, struct_at
from gcnsim.semantics.state import ALL_LANES, LANES, ROW_BYTES, VGPRS, Wave, context_at, wave_at
from gcnsim.semantics.types import Immediate, i64, u32, u64

OPERAND_ROWS = 2  # of the workspace, for each operand of a pure handler


class Packing(IntEnum):
    """How an operand's value is stored."""

    ROWS = 0
    SCALAR = 1
    MASK = 2  # a bit a lane


class Grain(IntEnum):
    """How much of a result counts as undefined, if some of it follows an undefined source."""

    BIT = 0
    BYTE = 1
    WHOLE = 2


class PlanOperand(NamedTuple):
    """One operand of a plan, as Python writes it and compiled code reads it."""

    offset: int  # in the wave; 0 for a constant
    address: int  # of a constant
    packing: Packing
    count: int  # type: ignore[assignment]  # of rows or dwords
    valid: int = ONES  # the bits of each dword that the handler uses
    grain: Grain = Grain.BIT  # of a result
    is_first_source: bool = False  # or is the same register again


# A cell is an offset in the wave, and which bits of the 64 there tell of an undefined source.
_OPERAND, _CELL = struct_of(*PlanOperand._fields), struct_of("offset", ("bits", "u8"))
PLAN = struct_of(
    "layout",  # the address of the ShadowLayout
    "masked",  # whether EXEC applies
    "cells",  # the address of the sources' cells
    "cell_count",
    "operands",  # the address of the results, which the sources follow
    "result_count",
    "operand_count",
    "slow",  # the C function to call if a source is undefined
    "record",  # the micro-op, rewritten to act on the workspace or on the shadow of bits
    "second_record",  # the same for the shadow of origins, or for an MFMA's second trial
    "compares",  # whether it compares two sources
    "indexed",  # whether it finds registers through M0
)
_OPERAND_BYTES, _CELL_BYTES = _OPERAND.itemsize, _CELL.itemsize
plan_at, _operand_at, _cell_at = (struct_at(numba.from_dtype(s)) for s in (PLAN, _OPERAND, _CELL))


@compiled
def operand_of(plan: Any, index: int) -> Any:
    return _operand_at(plan.operands + index * _OPERAND_BYTES)


@compiled
def suspects_in(wave: Wave, plan: Any) -> int:
    """Return 0 if all sources are defined. A vector micro-op otherwise gets the suspect lanes."""
    suspects = u64(0)
    for index in range(plan.cell_count):
        cell = _cell_at(plan.cells + index * _CELL_BYTES)
        suspects |= load(u64, address_of(wave) + cell.offset) & cell.bits
    return suspects & wave.exec if plan.masked else suspects


# Nearly always, sources and results are all defined and nothing is to be done. These two guards
# see that without a loop, because the summaries and shadows to test are their operands.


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
    layout = layout_at(plan.layout)
    for index in range(plan.result_count):
        result = operand_of(plan, index)
        for n in range(result.count):
            if result.packing == Packing.ROWS:
                define_lanes(wave, layout, result.offset + n * ROW_BYTES, wave.exec)
            else:
                dwords_at(wave, layout.bits + result.offset)[n] = 0


@compiled
def run_record(wave_address: int, record: int) -> None:
    call(at(i64, record)[0], wave_address, record)


@compiled
def in_workspace(wave: Wave, layout: Any, area: int, index: int) -> Any:
    return dwords_at(wave, layout.workspace + area + index * OPERAND_ROWS * ROW_BYTES)


def spread_shadow(wave_address: int, plan_address: int) -> int:
    """Spoil the whole result of floating-point arithmetic in each lane with an undefined bit."""
    wave, plan = wave_at(wave_address), plan_at(plan_address)
    layout, result, lanes = layout_at(plan.layout), operand_of(plan, 0), wave.exec
    found = in_workspace(wave, layout, 0, 0)  # each lane's origin, or 0
    for lane in range(LANES):
        found[lane] = 0
    for index in range(1, plan.operand_count):
        source = operand_of(plan, index)
        valid = u32(source.valid)
        for row in range(source.offset, source.offset + source.count * ROW_BYTES, ROW_BYTES):
            if source.offset and summary_at(wave, layout, row)[0] & lanes:
                bits = dwords_at(wave, layout.bits + row)
                origins = dwords_at(wave, layout.origins + row)
                for lane in range(LANES):
                    origin, earlier = origins[lane], found[lane]
                    found[lane] = origin if bits[lane] & valid else earlier
    valid = u32(result.valid)
    for row in range(result.offset, result.offset + result.count * ROW_BYTES, ROW_BYTES):
        bits, origins = dwords_at(wave, layout.bits + row), dwords_at(wave, layout.origins + row)
        for lane in range(LANES):
            if lanes == ALL_LANES or has_lane(lanes, lane):
                bits[lane], origins[lane] = valid if found[lane] else u32(0), found[lane]
        refresh_summary(wave, layout, row)
    return 0


@compiled
def refresh_summaries(wave: Wave, layout: Any, operand: Any) -> None:
    if not operand.offset:
        return
    if operand.packing != Packing.ROWS:  # a temporary may be a row in the next instruction
        summary_at(wave, layout, operand.offset)[0] = u64(ALL_LANES)
        return
    for n in range(operand.count):
        refresh_summary(wave, layout, operand.offset + n * ROW_BYTES)


@compiled
def _run_in_shadow(wave: Wave, offset: int, record: int) -> None:
    """Run a move that finds its registers through M0, with a shadow in place of the wave."""
    shadow = wave_at(address_of(wave) + offset)
    shadow_of_m0, shadow.m0, shadow.context = shadow.m0, wave.m0, wave.context
    run_record(address_of(shadow), record)
    shadow.m0 = shadow_of_m0


def move_shadow(wave_address: int, plan_address: int) -> int:
    """Run a move on both shadows, so that undefined bits and their origins follow the data."""
    wave, plan = wave_at(wave_address), plan_at(plan_address)
    layout, exec_mask = layout_at(plan.layout), wave.exec
    if plan.indexed:
        _run_in_shadow(wave, layout.bits, plan.record)
        _run_in_shadow(wave, layout.origins, plan.record)
        for row in range(context_at(wave.context).vgpr_count):
            summary_at(wave, layout, VGPRS + row * ROW_BYTES)[0] = u64(ALL_LANES)
    else:
        for record in (plan.record, plan.second_record):
            run_record(wave_address, record)
            wave.exec = exec_mask  # DPP narrows it
    for index in range(plan.operand_count):
        refresh_summaries(wave, layout, operand_of(plan, index))
    return 0
