"""What scalar opcodes, comparisons and address arithmetic compute, on Python's integers.

The simulator's own handlers need numba. tests/lint/test_operations.py holds these against them.
"""

import inspect
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from gcnsim.lint.feasibility.terms import DWORD

_Compute = Callable[..., int]


class Formula(NamedTuple):
    """A function, and its parameters: the sources `a` and `b`, or `old`, `scc` and `exec_mask`."""

    compute: _Compute
    parameters: tuple[str, ...]


class ScalarOperation(NamedTuple):
    """An opcode's result, and its SCC if that is anything but whether the result is not zero."""

    result: Formula | None
    scc: Formula | None = None


def _signed(value: int, bits: int = 32) -> int:
    return value - (value >> bits - 1 << bits)


def _signed_field(value: int, offset: int, width: int) -> int:
    return _signed(_signed(value) >> offset % 32 & (1 << width) - 1, width) if width else 0


def _formula(compute: _Compute, bits: int = 1) -> Formula:
    mask = (1 << bits) - 1
    parameters = inspect.signature(compute).parameters.values()
    names = tuple(each.name for each in parameters if each.default is each.empty)
    return Formula(lambda *arguments: compute(*arguments) & mask, names)


def _compare_signed(a: int, b: int, *, relation: _Compute, bits: int) -> int:
    return relation(_signed(a, bits), _signed(b, bits))


def _comparisons() -> Iterator[tuple[str, _Compute]]:
    """Yield comparisons by the end of a mnemonic. Floats get some order, in which none is NaN."""
    names = {"eq": "eq nlg", "ne": "ne lg neq", "lt": "lt nge", "le": "le ngt"}
    for relation, spellings in (names | {"gt": "gt nle", "ge": "ge nlt"}).items():
        for spelling in spellings.split():
            for bits in (32, 64):
                unsigned = getattr(operator, relation)
                signed = partial(_compare_signed, relation=unsigned, bits=bits)
                yield f"{spelling}_u{bits}", unsigned
                yield from ((f"{spelling}_{kind}{bits}", signed) for kind in "if")


_LOGIC: dict[str, _Compute] = {
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "andn1": lambda a, b: ~a & b,
    "andn2": lambda a, b: a & ~b,
    "orn1": lambda a, b: ~a | b,
    "orn2": lambda a, b: a | ~b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
}
_DWORD_RESULTS: dict[str, _Compute] = {
    "s_movk_i32": lambda a: a,
    "s_cmovk_i32": lambda a, old, scc: a if scc else old,
    "s_mulk_i32": lambda a, old: a * old,
    "s_mul_i32": lambda a, b: a * b,
    "s_mul_hi_u32": lambda a, b: a * b >> 32,
    "s_mul_hi_i32": lambda a, b: _signed(a) * _signed(b) >> 32,
    "s_abs_i32": lambda a: abs(_signed(a)),
    "s_bfe_u32": lambda a, b: a >> b % 32 & (1 << (b >> 16) % 128) - 1,
    "s_bfe_i32": lambda a, b: _signed_field(a, b, (b >> 16) % 128),
    "s_sext_i32_i8": lambda a: _signed(a & 0xFF, 8),
    "s_sext_i32_i16": lambda a: _signed(a & 0xFFFF, 16),
}
# Each of these has a result, and a test that gives SCC.
_ARITHMETIC: dict[str, tuple[_Compute, _Compute]] = {
    "s_add_u32": (lambda a, b: a + b, lambda a, b: a + b > DWORD),
    "s_addc_u32": (lambda a, b, scc: a + b + scc, lambda a, b, scc: a + b + scc > DWORD),
    "s_sub_u32": (lambda a, b: a - b, lambda a, b: a < b),
    "s_subb_u32": (lambda a, b, scc: a - b - scc, lambda a, b, scc: a < b + scc),
    "s_add_i32": (lambda a, b: a + b, lambda a, b: (~(a ^ b) & (a ^ a + b)) >> 31),
    "s_addk_i32": (lambda a, old: a + old, lambda a, old: (~(a ^ old) & (a ^ a + old)) >> 31),
    "s_sub_i32": (lambda a, b: a - b, lambda a, b: ((a ^ b) & (a ^ a - b)) >> 31),
    "s_min_u32": (lambda a, b: min(a, b), lambda a, b: a < b),
    "s_max_u32": (lambda a, b: max(a, b), lambda a, b: a > b),
    "s_min_i32": (lambda a, b: min(a, b, key=_signed), lambda a, b: _signed(a) < _signed(b)),
    "s_max_i32": (lambda a, b: max(a, b, key=_signed), lambda a, b: _signed(a) > _signed(b)),
}
_VECTOR_RESULTS: dict[str, _Compute] = {
    **{f"v_{name}_b32": _LOGIC[name] for name in ("and", "or", "xor")},
    **dict.fromkeys(("v_add_u32", "v_add_co_u32"), lambda a, b: a + b),
    **dict.fromkeys(("v_sub_u32", "v_sub_co_u32"), lambda a, b: a - b),
    **dict.fromkeys(("v_subrev_u32", "v_subrev_co_u32"), lambda a, b: b - a),
    "v_lshlrev_b32": lambda a, b: b << a % 32,
    "v_lshrrev_b32": lambda a, b: b >> a % 32,
    "v_ashrrev_i32": lambda a, b: _signed(b) >> a % 32,
    "v_bfe_u32": lambda a, b, c: a >> b % 32 & (1 << c % 32) - 1,
    "v_bfe_i32": lambda a, b, c: _signed_field(a, b, c % 32),
    "v_not_b32": lambda a: ~a,
    "v_mul_hi_u32": lambda a, b: a * b >> 32,
    "v_mul_lo_u32": lambda a, b: a * b,
    "v_mul_u32_u24": lambda a, b: (a & 0xFF_FFFF) * (b & 0xFF_FFFF),
    "v_mad_u32_u24": lambda a, b, c: (a & 0xFF_FFFF) * (b & 0xFF_FFFF) + c,
    "v_lshl_add_u32": lambda a, b, c: (a << b % 32) + c,
    "v_add_lshl_u32": lambda a, b, c: a + b << c % 32,
    "v_lshl_or_b32": lambda a, b, c: a << b % 32 | c,
    "v_and_or_b32": lambda a, b, c: a & b | c,
    "v_or3_b32": lambda a, b, c: a | b | c,
    "v_add3_u32": lambda a, b, c: a + b + c,
    "v_xad_u32": lambda a, b, c: (a ^ b) + c,
}


def _of_either_width(bits: int) -> Iterator[tuple[str, ScalarOperation]]:
    results: dict[str, _Compute] = {
        **{f"s_{name}_b": compute for name, compute in _LOGIC.items()},
        "s_mov_b": lambda a: a,
        "s_not_b": lambda a: ~a,
        "s_cmov_b": lambda a, old, scc: a if scc else old,
        "s_cselect_b": lambda a, b, scc: a if scc else b,
        "s_lshl_b": lambda a, b: a << b % bits,
        "s_lshr_b": lambda a, b: a >> b % bits,
        "s_ashr_i": lambda a, b: _signed(a, bits) >> b % bits,
        "s_bfm_b": lambda a, b: (1 << a % bits) - 1 << b % bits,
        "s_bitset0_b": lambda a, old: old & ~(1 << a % bits),
        "s_bitset1_b": lambda a, old: old | 1 << a % bits,
        "s_brev_b": lambda a: int(f"{a:0{bits}b}"[::-1], 2),
    }
    for name, compute in results.items():
        yield f"{name}{bits}", ScalarOperation(_formula(compute, bits))
    yield f"s_bcnt1_i32_b{bits}", ScalarOperation(_formula(lambda a: a.bit_count(), 32))
    yield f"s_ff1_i32_b{bits}", ScalarOperation(_formula(lambda a: (a & -a).bit_length() - 1, 32))
    yield f"s_bitcmp0_b{bits}", ScalarOperation(None, _formula(lambda a, b: ~a >> b % bits))
    yield f"s_bitcmp1_b{bits}", ScalarOperation(None, _formula(lambda a, b: a >> b % bits))


def _scalar_operations() -> Iterator[tuple[str, ScalarOperation]]:
    yield from _of_either_width(32)
    yield from _of_either_width(64)
    for name, compute in _DWORD_RESULTS.items():
        yield name, ScalarOperation(_formula(compute, 32))
    for name, (compute, test) in _ARITHMETIC.items():
        yield name, ScalarOperation(_formula(compute, 32), _formula(test))
    for name, compute in _LOGIC.items():  # whose result goes to EXEC
        to_exec = ScalarOperation(_formula(compute, 64)._replace(parameters=("a", "exec_mask")))
        yield from ((f"s_{name}_{kind}_b64", to_exec) for kind in ("saveexec", "wrexec"))
    for name, compute in _comparisons():
        comparison = ScalarOperation(None, Formula(compute, ("a", "b")))
        yield from ((f"s_{kind}_{name}", comparison) for kind in ("cmp", "cmpk"))


# These go by semantic id, and have more ids than any processor.
SCALAR_OPERATIONS = dict(_scalar_operations())
VECTOR_OPERATIONS = {name: _formula(each, 32).compute for name, each in _VECTOR_RESULTS.items()}
VECTOR_COMPARISONS = {
    f"v_{kind}_{name}": compute for name, compute in _comparisons() for kind in ("cmp", "cmpx")
}
