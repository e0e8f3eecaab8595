"""Intrinsics for what compiled Python lacks: raw memory, atomics and single LLVM operations.

The float operations keep their argument's type and call nothing in numba's runtime, so the
machine code that they end up in can be cached and loaded without it.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import extending, types

from gcnsim.semantics.frontend import register

_Function = TypeVar("_Function", bound=Callable[..., Any])
_I64 = ir.IntType(64)


def compiled(function: _Function) -> _Function:
    """Let handlers call a plain Python function."""
    return cast(_Function, register(function))


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define an intrinsic. `typer` takes argument types, and returns a signature and its code."""
    return cast(Callable[..., Any], extending.intrinsic(typer))


def code(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt `emit(builder, LLVM result type, *arguments)` to numba's calling convention."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = emit(builder, context.get_value_type(signature.return_type), *arguments)
        return context.get_dummy_value() if signature.return_type == types.void else value

    return generate


def call_llvm(builder: Any, name: str, result: Any, overloads: list[Any], *arguments: Any) -> Any:
    """Call one of LLVM's intrinsics, whose full name lists the types in `overloads`."""

    def suffix(kind: Any) -> str:
        is_vector = isinstance(kind, ir.VectorType)
        return f"v{kind.count}{suffix(kind.element)}" if is_vector else kind.intrinsic_name

    return _call(builder, ".".join(["llvm", name, *map(suffix, overloads)]), result, *arguments)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=signature), arguments)


def _overloaded(name: str, *flags: Any) -> Callable[..., Any]:
    return code(lambda b, to, *xs: call_llvm(b, name, to, [to], *xs, *flags))


def _unary(name: str, *flags: Any) -> Callable[..., Any]:
    return intrinsic(lambda _, x: (x(x), _overloaded(name, *flags)))


sqrt, floor, ceil, trunc, round_even = map(_unary, ("sqrt", "floor", "ceil", "trunc", "roundeven"))
popcount, reverse_bits = map(_unary, ("ctpop", "bitreverse"))
# Both give the type's width for zero.
leading_zeros, trailing_zeros = (_unary(name, ir.IntType(1)(0)) for name in ("ctlz", "cttz"))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), _overloaded("fma")


@intrinsic
def copysign(_: Any, magnitude: Any, sign: Any) -> Any:
    return magnitude(magnitude, magnitude), _overloaded("copysign")


@intrinsic
def ldexp(_: Any, x: Any, exponent: Any) -> Any:
    emit = code(lambda b, to, x, n: call_llvm(b, "ldexp", to, [to, n.type], x, n))
    return x(x, types.int32), emit


@intrinsic
def like(_: Any, model: Any, value: Any) -> Any:
    """Convert `value` to the type of `model`."""
    return model(model, model), code(lambda b, to, model, value: value)


@intrinsic
def width(_: Any, x: Any) -> Any:
    """Return the number of bits in the type of `x`."""
    return types.int64(x), code(lambda b, to, _: to(x.bitwidth))


@intrinsic
def bits_of(_: Any, x: Any) -> Any:
    """Return the unsigned integer that has the same bits as `x`."""
    return types.Integer(f"uint{x.bitwidth}")(x), code(lambda b, to, x: b.bitcast(x, to))


@intrinsic
def from_bits(_: Any, model: Any, bits: Any) -> Any:
    """Return the value that has the type of `model` and the low bits of `bits`."""
    unsigned = types.Integer(f"uint{model.bitwidth}")
    return model(model, unsigned), code(lambda b, to, model, bits: b.bitcast(bits, to))


@intrinsic
def set_rounding(_: Any, mode: Any) -> Any:
    """Set this thread's rounding mode, numbered as C's FLT_ROUNDS."""
    emit = code(lambda b, _, mode: _call(b, "llvm.set.rounding", ir.VoidType(), mode))
    return types.void(types.int32), emit


@intrinsic
def at(_: Any, kind: Any, address: Any) -> Any:
    """Make a pointer, as the C cast `(kind *) address` does."""
    pointer = types.CPointer(kind.instance_type)
    return pointer(kind, types.int64), code(lambda b, to, _, address: b.inttoptr(address, to))


def stack_array(kind: Any, count: int) -> Callable[..., Any]:
    """Return a function that makes an array, as the C declaration `kind array[count]` does."""

    def emit(builder: Any, to: Any) -> Any:
        with builder.goto_entry_block():
            array = builder.alloca(ir.ArrayType(to.pointee, count))
            array.align = 64
            return builder.bitcast(array, to)

    return intrinsic(lambda _: (types.CPointer(kind)(), code(emit)))


def struct_at(struct: Any) -> Callable[..., Any]:
    """Return a function that views the memory at an address as the record type `struct`."""
    emit = code(lambda b, to, address: b.inttoptr(address, to))
    return intrinsic(lambda _, address: (struct(types.int64), emit))


@intrinsic
def address_of(_: Any, pointer_or_struct: Any) -> Any:
    return types.int64(pointer_or_struct), code(lambda b, to, pointer: b.ptrtoint(pointer, to))


@intrinsic
def load(_: Any, kind: Any, address: Any) -> Any:
    """Read guest memory, which need not be aligned."""
    emit = code(lambda b, to, _, address: b.load(b.inttoptr(address, to.as_pointer()), align=1))
    return kind.instance_type(kind, types.int64), emit


@intrinsic
def store(_: Any, kind: Any, address: Any, value: Any) -> Any:
    """Write guest memory, which need not be aligned."""

    def emit(builder: Any, _: Any, kind: Any, address: Any, value: Any) -> None:
        builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)

    return types.void(kind, types.int64, kind.instance_type), code(emit)


@intrinsic
def copy_bytes(_: Any, destination: Any, source: Any, size: Any) -> Any:
    def emit(builder: Any, _: Any, destination: Any, source: Any, size: Any) -> None:
        ends = (builder.inttoptr(end, ir.IntType(8).as_pointer()) for end in (destination, source))
        _call(builder, "llvm.memcpy.p0.p0.i64", ir.VoidType(), *ends, size, ir.IntType(1)(0))

    return types.void(types.int64, types.int64, types.int64), code(emit)


@intrinsic
def clear(_: Any, address: Any, size: Any) -> Any:
    def emit(builder: Any, _: Any, address: Any, size: Any) -> None:
        pointer, zero = builder.inttoptr(address, ir.IntType(8).as_pointer()), ir.IntType(8)(0)
        _call(builder, "llvm.memset.p0.i64", ir.VoidType(), pointer, zero, size, ir.IntType(1)(0))

    return types.void(types.int64, types.int64), code(emit)


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask the host to bring an address into its caches."""

    def emit(builder: Any, _: Any, address: Any) -> None:
        pointer = builder.inttoptr(address, ir.IntType(8).as_pointer())
        hints = map(ir.IntType(32), (0, 3, 1))  # to read, to keep, as data
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *hints)

    return types.void(types.int64), code(emit)


@intrinsic
def compare_and_swap(_: Any, address: Any, expected: Any, value: Any) -> Any:
    """Store `value` if memory still holds `expected`, and say whether it did."""

    def emit(builder: Any, _: Any, address: Any, expected: Any, value: Any) -> Any:
        pointer = builder.inttoptr(address, value.type.as_pointer())
        return builder.extract_value(builder.cmpxchg(pointer, expected, value, "seq_cst"), 1)

    return types.boolean(types.int64, expected, expected), code(emit)


@intrinsic
def fetch_add(_: Any, address: Any, amount: Any) -> Any:
    def emit(builder: Any, to: Any, address: Any, amount: Any) -> Any:
        pointer = builder.inttoptr(address, to.as_pointer())
        return builder.atomic_rmw("add", pointer, amount, "seq_cst")

    return types.int64(types.int64, types.int64), code(emit)


def _fence(ordering: str) -> Callable[..., Any]:
    return intrinsic(lambda _: (types.void(), code(lambda b, _: b.fence(ordering))))


@intrinsic
def keep_branch(_: Any) -> Any:
    """Emit no code, but keep LLVM from turning the enclosing branch into a select."""
    return types.void(), code(lambda b, _: b.fence("acq_rel", "singlethread"))


# The first is free on x86, whose stores and loads each stay in order.
acquire_release_fence, full_fence = _fence("acq_rel"), _fence("seq_cst")


@intrinsic
def call(_: Any, function: Any, first: Any, second: Any) -> Any:
    """Call the C function `int64 (int64, int64)` at an address."""
    pointer = ir.FunctionType(_I64, [_I64, _I64]).as_pointer()
    emit = code(lambda b, _, function, *arguments: b.call(b.inttoptr(function, pointer), arguments))
    return types.int64(types.int64, types.int64, types.int64), emit
