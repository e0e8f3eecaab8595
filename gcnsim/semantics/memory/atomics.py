"""The last micro-op of an atomic. One definition serves LDS, global, buffer and scalar memory.

Each function computes memory's new contents from the old and up to two operands. Lanes take
their turns in order, and each turn is atomic against the other host threads.
"""

from collections.abc import Callable
from typing import Any

from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.floats import (
    flushed,
    from_bfloat16,
    invalid,
    is_nan,
    is_signalling,
    quieted,
    to_bfloat16,
)
from gcnsim.semantics.halves import from_half, to_half
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import (
    bits_of,
    compare_and_swap,
    compiled,
    copysign,
    from_bits,
    like,
    load,
    popcount,
    store,
    trailing_zeros,
    width,
)
from gcnsim.semantics.state import (
    KEEPS_INPUT_DENORMALS,
    KEEPS_OUTPUT_DENORMALS,
    LANES,
    Wave,
    context_at,
)
from gcnsim.semantics.types import BY_SUFFIX, FLOATS, Immediate, Row, Type, f64, i64, u32, u64

_Update = Callable[..., Any]


@compiled
def _operand(model: Any, row: Row, lane: int) -> Any:
    high = row[LANES + lane] if width(model) == 64 else u32(0)
    return from_bits(model, high << 32 | row[lane])


def _define(name: str, kind: Type, update: _Update) -> None:
    bits = BY_SUFFIX[f"b{kind.bitwidth}"]

    @helper(f"atomic_{name}")
    def apply(wave: Wave, result: Row, first: Row, second: Row, denormals: Immediate) -> None:
        lds, lds_size = wave.lds, u64(context_at(wave.context).lds_size)
        lanes, changed = wave.lanes, False
        for lane in range(LANES):
            if not has_lane(lanes, lane):
                continue
            pointer = wave.pointers[lane]
            a, b = _operand(kind(0), first, lane), _operand(kind(0), second, lane)
            while True:
                old = load(kind, pointer)
                before, after = bits_of(old), bits_of(like(old, update(old, a, b, denormals)))
                if u64(pointer - lds) < lds_size:  # which no other host thread has
                    store(bits, pointer, after)
                    break
                if compare_and_swap(pointer, before, after):
                    break
            changed |= before != after
            result[lane] = before
            if width(old) == 64:
                result[LANES + lane] = before >> 32
        wave.changed_memory |= changed


def atomic(*names: str) -> Callable[[_Update], None]:
    """Define an atomic for each name. One on floats takes the denormal mode as a last argument."""

    def define(update: _Update) -> None:
        plain = compiled(update)
        on_integers = compiled(lambda old, a, b, _: plain(old, a, b))
        for name in names:
            kind = BY_SUFFIX[name[-3:]]
            _define(name, kind, plain if kind in FLOATS else on_integers)

    return define


@atomic("swap_b32", "swap_b64")
def swap(old: int, a: int, _: int) -> int:
    return a


@atomic("cmpst_b32", "cmpst_b64")
def compare_and_store(old: int, expected: int, a: int) -> int:
    return a if old == expected else old


@atomic("add_u32", "add_u64")
def add(old: int, a: int, _: int) -> int:
    return old + a


@atomic("sub_u32", "sub_u64")
def subtract(old: int, a: int, _: int) -> int:
    return old - a


@atomic("rsub_u32", "rsub_u64")
def subtract_from(old: int, a: int, _: int) -> int:
    return a - old


@atomic("inc_u32", "inc_u64")
def increment(old: int, limit: int, _: int) -> int:
    return like(old, 0) if old >= limit else like(old, old + like(old, 1))


@atomic("dec_u32", "dec_u64")
def decrement(old: int, limit: int, _: int) -> int:
    return limit if not old or old > limit else like(old, old - like(old, 1))


@atomic("wrap_b32")
def wrap(old: int, a: int, b: int) -> int:
    return old - a if old >= a else old + b


@atomic("min_i32", "min_u32", "min_i64", "min_u64")
def smaller(old: int, a: int, _: int) -> int:
    return min(old, a)


@atomic("max_i32", "max_u32", "max_i64", "max_u64")
def larger(old: int, a: int, _: int) -> int:
    return max(old, a)


@atomic("and_b32", "and_b64")
def both(old: int, a: int, _: int) -> int:
    return old & a


@atomic("or_b32", "or_b64")
def either(old: int, a: int, _: int) -> int:
    return old | a


@atomic("xor_b32", "xor_b64")
def toggle(old: int, a: int, _: int) -> int:
    return old ^ a


@atomic("mskor_b32", "mskor_b64")
def masked_or(old: int, mask: int, a: int) -> int:
    return old & ~mask | a


@atomic("condxchg32_b64")
def exchange_flagged_dwords(old: int, a: int, _: int) -> int:
    chosen = like(a, (a >> 31 & 0x1_0000_0001) * 0xFFFF_FFFF)
    return old & ~chosen | a & chosen & 0x7FFF_FFFF_7FFF_FFFF


@compiled
def _input(x: float, denormals: int) -> float:
    return x if denormals & KEEPS_INPUT_DENORMALS else flushed(x)


@compiled
def _sum(old: float, a: float) -> float:
    """Which NaN comes out is spelled out, because hosts differ."""
    if is_nan(old) or is_nan(a):
        return quieted(old if is_nan(old) else a)
    return invalid(old) if is_nan(old + a) else old + a


@atomic("add_f32", "add_f64")
def add_floats(old: float, a: float, _: float, denormals: int) -> float:
    total = _sum(_input(old, denormals), _input(a, denormals))
    return total if denormals & KEEPS_OUTPUT_DENORMALS else flushed(total)


@compiled
def _flushed_pair(pair: int, exponents: int, keeps: int) -> int:
    """Flush two 16-bit floats, whose exponents have this mask, unless denormals are kept."""
    low = 0xFFFF if keeps or pair & exponents else 0x8000
    return i64(pair) & ((0xFFFF if keeps or pair >> 16 & exponents else 0x8000) << 16 | low)


def _define_packed_sum(name: str, exponents: int, widen: _Update, narrow: _Update) -> None:
    @compiled
    def add_pairs(old: int, a: int, _: int, denormals: int) -> int:
        keeps = denormals & KEEPS_INPUT_DENORMALS
        x, y = _flushed_pair(old, exponents, keeps), _flushed_pair(a, exponents, keeps)
        low = narrow(_sum(f64(widen(x & 0xFFFF)), f64(widen(y & 0xFFFF))))
        high = narrow(_sum(f64(widen(x >> 16)), f64(widen(y >> 16))))
        return _flushed_pair(high << 16 | low, exponents, denormals & KEEPS_OUTPUT_DENORMALS)

    _define(name, u32, add_pairs)


_define_packed_sum("pk_add_b32", 0x7C00, from_half, to_half)
_define_packed_sum("pk_add_bf16_b32", 0x7F80, from_bfloat16, to_bfloat16)


@atomic("cmpst_f32", "cmpst_f64")
def compare_floats_and_store(old: float, expected: float, a: float, denormals: int) -> float:
    return _input(a if _input(old, denormals) == _input(expected, denormals) else old, denormals)


@compiled
def _is_below(x: float, y: float, denormals: int) -> bool:
    x, y, one = _input(x, denormals), _input(y, denormals), like(x, 1)
    return x < y or (x == y and copysign(one, x) < copysign(one, y))


@compiled
def _winner(old: float, a: float, a_is_better: bool) -> float:
    """A signalling NaN wins and a quiet one loses. A denormal that wins is not flushed."""
    if is_signalling(old) or is_signalling(a):
        return quieted(old if is_signalling(old) else a)
    return a if a_is_better or (is_nan(old) and not is_nan(a)) else old


@atomic("min_f32", "min_f64")
def smaller_float(old: float, a: float, _: float, denormals: int) -> float:
    return _winner(old, a, _is_below(a, old, denormals))


@atomic("max_f32", "max_f64")
def larger_float(old: float, a: float, _: float, denormals: int) -> float:
    return _winner(old, a, _is_below(old, a, denormals))


@helper
def count_lanes(wave: Wave, result: Row, step: Immediate) -> None:
    """Run ds_append or ds_consume. All lanes point at the counter, and all get its old value."""
    if not wave.lanes:
        return
    counter = wave.pointers[trailing_zeros(wave.lanes)]
    old = load(u32, counter)
    store(u32, counter, old + step * i64(popcount(wave.lanes)))
    wave.changed_memory = True
    for lane in range(LANES):
        if has_lane(wave.lanes, lane):
            result[lane] = old
