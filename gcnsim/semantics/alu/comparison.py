"""Vector comparisons. Each also serves its v_cmpx opcode, after which the engine sets EXEC."""

from collections.abc import Callable
from typing import Any

from gcnsim.semantics.bits import low_mask
from gcnsim.semantics.floats import is_nan
from gcnsim.semantics.handlers import vector
from gcnsim.semantics.primitives import compiled, width
from gcnsim.semantics.types import Int, bit, i64, u16, u32, u64

_Relation = Callable[[Any, Any], bool]
_ORDERINGS: dict[str, _Relation] = {
    "f": lambda a, b: False,
    "lt": lambda a, b: a < b,
    "eq": lambda a, b: a == b,
    "le": lambda a, b: a <= b,
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
}
_INTEGER_RELATIONS: dict[str, _Relation] = _ORDERINGS | {
    "ne": lambda a, b: a != b,
    "t": lambda a, b: True,
}
_FLOAT_RELATIONS: dict[str, _Relation] = _ORDERINGS | {
    "lg": lambda a, b: (a < b) | (a > b),
    "o": lambda a, b: not is_nan(a) | is_nan(b),
    "u": lambda a, b: is_nan(a) | is_nan(b),
    "nge": lambda a, b: not a >= b,
    "nlg": lambda a, b: not (a < b) | (a > b),
    "ngt": lambda a, b: not a > b,
    "nle": lambda a, b: not a <= b,
    "neq": lambda a, b: a != b,
    "nlt": lambda a, b: not a < b,
    "tru": lambda a, b: True,
}


def _define(name: str, relation: _Relation, kinds: tuple[str, ...]) -> None:
    holds = compiled(relation)

    @vector(*(f"v_cmp_{name}_{kind}" for kind in kinds))
    def v_cmp(a: Int, b: Int) -> bit:
        return holds(a, b)


for _name, _relation in _INTEGER_RELATIONS.items():
    _define(_name, _relation, ("i16", "u16", "i32", "u32", "i64", "u64"))
for _name, _relation in _FLOAT_RELATIONS.items():
    _define(_name, _relation, ("f16", "f32", "f64"))


@compiled
def _in_classes(bits: int, fraction_bits: int, classes: int) -> bool:
    """Test a float's class. Bit 0 is signalling NaN, 1 quiet NaN, then -inf up to +inf by kind."""
    magnitude = i64(bits) & low_mask(width(bits) - 1)
    infinity = low_mask(width(bits) - 1) & ~low_mask(fraction_bits)
    rank = (magnitude > 0) + (magnitude > low_mask(fraction_bits)) + (magnitude == infinity)
    if magnitude > infinity:
        index = magnitude >> fraction_bits - 1 & 1
    else:
        index = 5 - rank if bits >> width(bits) - 1 else 6 + rank
    return classes >> index & 1 == 1


# These take bits, not floats: a denormal is classed as one even when MODE flushes it.


@vector
def v_cmp_class_f16(a: u16, classes: u32) -> bit:
    return _in_classes(a, 10, classes)


@vector
def v_cmp_class_f32(a: u32, classes: u32) -> bit:
    return _in_classes(a, 23, classes)


@vector
def v_cmp_class_f64(a: u64, classes: u32) -> bit:
    return _in_classes(a, 52, classes)
