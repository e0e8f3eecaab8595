"""Finds which bits of a micro-op's results follow its undefined sources, by trying other values.

The micro-op's own handler is run on the side, so no opcode's meaning is stated again.
"""

from typing import Any

from gcnsim.check.undefined.shadow import ONES, dwords_at, layout_at
from gcnsim.check.undefined.shadow_flow import (
    OPERAND_ROWS,
    Grain,
    Packing,
    in_workspace,
    operand_of,
    plan_at,
    refresh_summaries,
    run_record,
    suspects_in,
)
from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.primitives import address_of, at, compiled, copy_bytes
from gcnsim.semantics.state import LANES, ROW_BYTES, Wave, wave_at
from gcnsim.semantics.types import i64, u32, u64

_MOST_OPERANDS = 8
_DIFFERENCES = _MOST_OPERANDS * OPERAND_ROWS * ROW_BYTES
_BASELINE = 2 * _DIFFERENCES
_ORDINARY = 0x3FC9_5A6B  # as a float, neither tiny nor huge
_TRIALS = 6


@compiled
def _length(operand: Any) -> int:
    return operand.count * (LANES if operand.packing == Packing.ROWS else 1)


@compiled
def _value_of(wave: Wave, operand: Any) -> Any:
    return at(u32, address_of(wave) + operand.offset if operand.offset else operand.address)


@compiled
def _fill_sources(wave: Wave, plan: Any, trial: int) -> None:
    """Copy the sources to the workspace, with a trial's pattern in their undefined bits.

    The trials leave the bits as they are, then try zeros, ones, ones in the first source alone, an
    ordinary number, and for a comparison the bits of its other side.
    """
    layout, first = layout_at(plan.layout), plan.result_count
    for index in range(first, plan.operand_count):
        source = operand_of(plan, index)
        if not source.offset:
            continue
        value, bits = _value_of(wave, source), dwords_at(wave, layout.bits + source.offset)
        filled = in_workspace(wave, layout, 0, index)
        ones = trial == 2 or (trial == 3 and source.is_first_source != 0)
        pattern = u32(ONES if ones else _ORDINARY if trial == 4 else 0)
        changes = u32(ONES if trial else 0)
        for n in range(_length(source)):
            filled[n] = value[n] ^ (value[n] ^ pattern) & bits[n] & changes
        if trial == _TRIALS - 1:
            other = operand_of(plan, 2 * first + 1 - index)
            for n in range(min(_length(source), _length(other))):
                filled[n] |= _value_of(wave, other)[n] & bits[n]


@compiled
def _undefined_in(wave: Wave, layout: Any, source: Any, lane: int) -> tuple[int, bool]:
    """Return the origin of a source's undefined bits in a lane, or 0, and whether all bits are."""
    bits = dwords_at(wave, layout.bits + source.offset)
    origins = dwords_at(wave, layout.origins + source.offset)
    if source.packing == Packing.MASK:
        undefined = bits[lane >> 5] >> (lane & 31) & 1 != 0
        return i64(origins[lane >> 5]) if undefined else 0, undefined
    origin, whole = 0, True
    for n in range(source.count):
        place = n * LANES + lane if source.packing == Packing.ROWS else n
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
    layout, origin, forced, chosen_blindly = layout_at(plan.layout), 0, False, False
    for index in range(plan.result_count, plan.operand_count):
        source = operand_of(plan, index)
        if source.offset:
            found, whole = _undefined_in(wave, layout, source, lane)
            origin = origin or found
            # A few patterns may all fall on one side of a comparison.
            forced |= whole and plan.compares != 0
            chosen_blindly |= whole and (source.packing == Packing.MASK or source.valid == 1)
    for index in range(plan.result_count):
        result = operand_of(plan, index)
        differences = in_workspace(wave, layout, _DIFFERENCES, index)
        origins = in_workspace(wave, layout, _BASELINE, index)
        if result.packing == Packing.MASK:
            differences[lane >> 5] |= i64(forced) << (lane & 31)
            if differences[lane >> 5] >> (lane & 31) & 1:
                origins[lane >> 5] = origin
            continue
        # A scalar may be a lane mask, whose bits stand alone whatever chose it.
        blind = chosen_blindly and result.packing == Packing.ROWS
        step = LANES if result.packing == Packing.ROWS else 1
        grain = Grain.WHOLE.value if blind else result.grain
        anywhere = differences[lane] | differences[lane + step * (result.count - 1)] | i64(forced)
        for n in range(result.count):
            place = lane + n * step
            found = anywhere if grain == Grain.WHOLE else i64(differences[place])
            differences[place], origins[place] = _coarsened(found, grain, result.valid), origin


def evaluate_shadow(wave_address: int, plan_address: int) -> int:
    """Run a micro-op once for each trial, and mark the result bits that differ as undefined."""
    wave, plan = wave_at(wave_address), plan_at(plan_address)
    layout, lanes = layout_at(plan.layout), wave.exec if plan.masked else u64(1)
    for trial in range(_TRIALS if plan.compares else _TRIALS - 1):
        _fill_sources(wave, plan, trial)
        run_record(wave_address, plan.record)
        for index in range(plan.result_count):
            got = in_workspace(wave, layout, 0, index)
            baseline = in_workspace(wave, layout, _BASELINE, index)
            differences = in_workspace(wave, layout, _DIFFERENCES, index)
            for n in range(_length(operand_of(plan, index))):
                differences[n] = differences[n] | got[n] ^ baseline[n] if trial else u64(0)
                baseline[n] = baseline[n] if trial else got[n]
    suspects = suspects_in(wave, plan) if plan.masked else lanes
    for lane in range(LANES):  # from here on, the baseline's place holds the origins
        if has_lane(suspects, lane):
            _settle_lane(wave, plan, lane)
    for index in range(plan.operand_count):
        operand = operand_of(plan, index)
        if index < plan.result_count:
            bits = dwords_at(wave, layout.bits + operand.offset)
            origins = dwords_at(wave, layout.origins + operand.offset)
            for n in range(_length(operand)):
                if operand.packing != Packing.ROWS or has_lane(lanes, n % LANES):
                    bits[n] = in_workspace(wave, layout, _DIFFERENCES, index)[n]
                    origins[n] = in_workspace(wave, layout, _BASELINE, index)[n]
        refresh_summaries(wave, layout, operand)
    return 0


def multiply_shadow(wave_address: int, plan_address: int) -> int:
    """Mark the elements of an MFMA's D that follow undefined bits of A or B.

    D already has C's shadow. `record` accumulates on the workspace's first rows and `second_record`
    on the next, each from the two inputs after those.
    """
    wave, plan = wave_at(wave_address), plan_at(plan_address)
    layout, total = layout_at(plan.layout), operand_of(plan, 0)
    size, origin = total.count * ROW_BYTES, u32(0)
    for trial in range(2):
        copy_bytes(
            wave_address + layout.workspace + trial * size, wave_address + total.offset, size
        )
        for index in range(2):
            source, before = operand_of(plan, 1 + index), index * operand_of(plan, 1).count
            filled = dwords_at(wave, layout.workspace + 2 * size + before * ROW_BYTES)
            for n in range(_length(source)):
                bits = dwords_at(wave, layout.bits + source.offset)[n] if source.offset else u32(0)
                filled[n] = _value_of(wave, source)[n] & ~bits | bits * trial
                if bits:
                    origin = dwords_at(wave, layout.origins + source.offset)[n]
        run_record(wave_address, plan.second_record if trial else plan.record)
    results = dwords_at(wave, layout.workspace)
    for n in range(_length(total)):
        if results[n] != results[_length(total) + n]:
            dwords_at(wave, layout.bits + total.offset)[n] = ONES
            dwords_at(wave, layout.origins + total.offset)[n] = origin
    for index in range(plan.operand_count):
        refresh_summaries(wave, layout, operand_of(plan, index))
    return 0
