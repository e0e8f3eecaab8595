"""Vectors for compiled Python, with which a helper works on many lanes in one expression.

Operators apply to each element, and a scalar beside a vector takes the type of its elements. Unlike
numba's scalars, elements never widen. `load` and `store` move a vector as they do a number.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core.typing.templates import AbstractTemplate, infer_global

from gcnsim.semantics.primitives import address_of, call_llvm, code, compiled, intrinsic, load
from gcnsim.semantics.state import ADDRESSES, LANES, POINTERS, Wave
from gcnsim.semantics.types import Row, Type, bit, i64, u32, u64

_I32 = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    """The numba type of `count` elements."""

    def __init__(self, element: Type, count: int = LANES) -> None:
        self.element, self.count = element, count
        super().__init__(f"{element}x{count}")


@extending.register_model(Vector)
class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


Dwords, Addresses, Flags = Vector(u32), Vector(i64), Vector(bit)  # with one for each lane


def _spread(b: Any, value: Any, count: int) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = b.insert_element(ir.VectorType(value.type, count)(None), value, _I32(0))
    return b.shuffle_vector(first, first, ir.VectorType(_I32, count)(None))


def _family(element: Type) -> int:
    """Return 0 for an unsigned type, 1 for a signed one and 2 for a float."""
    return 2 if isinstance(element, types.Float) else int(getattr(element, "signed", False))


def _define(function: Any, emit: Callable[[Any, int, Any, Any], Any], compares: bool) -> None:
    """Define a function of two operands. `emit` takes a builder, their `_family` and them."""

    @infer_global(function)
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, operands: Any, _: Any) -> Any:
            vector = next((each for each in operands if isinstance(each, Vector)), None)
            if not vector:
                return None
            taken = (vector if isinstance(each, Vector) else vector.element for each in operands)
            return (Vector(bit, vector.count) if compares else vector)(*taken)

    def lower(_: Any, b: Any, signature: Any, operands: Any) -> Any:
        vector = next(each for each in signature.args if isinstance(each, Vector))
        first, second = (_spread(b, each, vector.count) for each in operands)
        return emit(b, _family(vector.element), first, second)

    for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        extending.lower_builtin(function, *operands)(lower)


def _define_operator(name: str, *methods: str) -> None:
    for function in getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__"):
        _define(function, lambda b, family, *xs: getattr(b, methods[family])(*xs), False)


def _compare(b: Any, family: int, symbol: str, first: Any, second: Any) -> Any:
    of_floats = b.fcmp_unordered if symbol == "!=" else b.fcmp_ordered
    return (b.icmp_unsigned, b.icmp_signed, of_floats)[family](symbol, first, second)


def _define_comparison(function: Any, symbol: str) -> None:
    _define(function, lambda b, family, *xs: _compare(b, family, symbol, *xs), True)


for _name in ("add", "sub", "mul"):
    _define_operator(_name, _name, _name, f"f{_name}")
for _name, _method in {"and": "and_", "or": "or_", "xor": "xor", "lshift": "shl"}.items():
    _define_operator(_name, _method, _method)
_define_operator("rshift", "lshr", "ashr")
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _define_comparison(getattr(operator, _name), _symbol)


@intrinsic
def where(_: Any, flags: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose between the elements of two vectors, of which the second may be a scalar."""
    other = chosen if isinstance(otherwise, Vector) else chosen.element
    emit = code(lambda b, to, flags, x, y: b.select(flags, x, _spread(b, y, to.count)))
    return chosen(flags, chosen, other), emit


@compiled
def larger(first: Any, second: Any) -> Any:
    return where(first > second, first, second)


@intrinsic
def converted(_: Any, kind: Any, value: Any) -> Any:
    """Convert each element to the type `kind`, as a C cast does. A scalar is repeated."""
    vector = kind.instance_type
    if not isinstance(value, Vector):
        return vector(kind, vector.element), code(lambda b, to, _, x: _spread(b, x, to.count))
    source, target = value.element, vector.element
    widens = target.bitwidth > source.bitwidth
    if _family(source) == 2:
        method = ("fptoui", "fptosi", "fpext" if widens else "fptrunc")[_family(target)]
    elif _family(target) == 2:
        method = ("uitofp", "sitofp")[_family(source)]
    else:
        method = ("zext", "sext")[_family(source)] if widens else "trunc"

    def emit(b: Any, to: Any, _: Any, x: Any) -> Any:
        return x if x.type == to else getattr(b, method)(x, to)

    return vector(kind, value), code(emit)


@intrinsic
def viewed(_: Any, kind: Any, value: Any) -> Any:
    """Take the bits of a value as the type `kind`. 64 flags are a u64."""
    return kind.instance_type(kind, value), code(lambda b, to, _, x: b.bitcast(x, to))


def _reduction(*names: str) -> Callable[..., Any]:
    def typer(_: Any, vector: Any) -> Any:
        name = f"vector.reduce.{names[_family(vector.element)]}"
        return vector.element(vector), code(lambda b, to, x: call_llvm(b, name, to, [x.type], x))

    return intrinsic(typer)


least, greatest = _reduction("umin", "smin"), _reduction("umax", "smax")


def shuffle(order: Iterable[int]) -> Callable[..., Any]:
    """Return a function that picks these elements of two vectors, numbered one after the other."""
    indices = ir.VectorType(_I32, len(order := [*order]))(order)
    emit = code(lambda b, _, first, second: b.shuffle_vector(first, second, indices))
    return intrinsic(lambda _, x, y: (Vector(x.element, len(order))(x, x), emit))


@intrinsic
def lane_numbers(_: Any) -> Any:
    return Dwords(), code(lambda b, to: to([*range(LANES)]))


@compiled
def lanes_where(flags: Any) -> int:
    return viewed(u64, flags)


@compiled
def flags_of(lanes: int) -> Any:
    return viewed(Flags, u64(lanes))


@compiled
def dwords_of_row(row: Row) -> Any:
    return load(Dwords, address_of(row))


@compiled
def addresses_of(wave: Wave) -> Any:
    return load(Addresses, address_of(wave) + ADDRESSES)


@compiled
def pointers_of(wave: Wave) -> Any:
    return load(Addresses, address_of(wave) + POINTERS)
