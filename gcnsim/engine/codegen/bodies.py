"""Generate the *body* of a pure handler: a function from its operands' bits to its results' bits.

A vector handler's body takes one host vector of each operand. It is vectorised once and cached, and
both tiers inline it, so the second needs neither numba nor LLVM's vectoriser.

The IR has the shape that the vectoriser needs: the operands are copied to private vectors, which
alias nothing, and a loop with no branches runs over those.
"""

from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir

from gcnsim.engine.codegen.builder import I32, I64, Builder, Value, llvm_type
from gcnsim.engine.records import operand_types
from gcnsim.semantics import halves
from gcnsim.semantics.handlers import Handler, Shape
from gcnsim.semantics.host_cpu import GROUP
from gcnsim.semantics.types import Immediate, Type, bit, dwords_of, f16, f32, i64, u16, u32

# A width is not asked for: LLVM would then complain on stderr of each loop that stays scalar.
_VECTORISED: list[list[object]] = [
    ["llvm.loop.unroll.disable"],
    ["llvm.loop.vectorize.followup_vectorized", ["llvm.loop.isvectorized", I32(1)]],
]


def body_name(handler: Handler) -> str:
    return f"{handler.name}.body"


def is_wide(handler: Handler) -> bool:
    """Say whether any operand has 64 bits. Then a vector body takes them all as that."""
    return any(dwords_of(kind) == 2 for kind in operand_types(handler))


def bits_type(handler: Handler, kind: Type) -> Any:
    """Return the type in which a body takes or gives an operand. A true bit is all ones."""
    if handler.shape is not Shape.VECTOR:
        return ir.IntType(32 * dwords_of(kind))
    return ir.VectorType(I64, GROUP // 2) if is_wide(handler) else ir.VectorType(I32, GROUP)


def results_type(handler: Handler) -> Any:
    return ir.LiteralStructType([bits_type(handler, kind) for kind in handler.results])


def body_module(handler: Handler) -> llvm.ModuleRef:
    sources = [bits_type(handler, kind) for kind in handler.parameters.values()]
    b = Builder(body_name(handler), ir.FunctionType(results_type(handler), sources))
    apply = _on_lanes if handler.shape is Shape.VECTOR else _on_bits
    results = results_type(handler)(ir.Undefined)
    for n, value in enumerate(apply(b, handler, b.function.args)):
        results = b.insert_value(results, value, n)
    b.ret(results)
    return b.linked()


def _on_lanes(b: Builder, handler: Handler, vectors: list[Value]) -> list[Value]:
    vector = bits_type(handler, u32)
    inputs = [b.variable(each) for each in vectors]
    outputs = [b.variable(vector(ir.Undefined)) for _ in handler.results]
    with b.counting(vector.count, 1, _VECTORISED) as lane:

        def element(place: Value) -> Value:
            return b.gep(b.bitcast(place, vector.element.as_pointer()), [lane])

        values = _on_bits(b, handler, [b.load(element(each)) for each in inputs])
        for kind, value, place in zip(handler.results, values, outputs, strict=True):
            bits = b.zext(value, vector.element)
            b.store(b.neg(bits) if kind is bit else bits, element(place))
    return [b.load(each) for each in outputs]


def _on_bits(b: Builder, handler: Handler, sources: list[Value]) -> list[Value]:
    kinds = handler.parameters.values()
    arguments = [from_bits(b, handler, *each) for each in zip(kinds, sources, strict=True)]
    values = call_function(b, handler, arguments)
    return [_to_bits(b, handler, *each) for each in zip(handler.results, values, strict=False)]


def _value_type(kind: Type) -> Type:
    """Return the numba type in which a handler's function sees an operand."""
    return f32 if kind is f16 else i64 if kind is Immediate else kind


def call_function(b: Builder, handler: Handler, arguments: list[Value]) -> list[Value]:
    """Call the handler's own function, and return its results."""
    results = [_value_type(kind) for kind in handler.results]
    parameters = [_value_type(kind) for kind in handler.parameters.values()]
    if handler.saturates_itself:
        parameters, arguments = [*parameters, u32], [*arguments, I32(int(handler.saturates))]
        widened = False
    else:
        widened = handler.saturates and handler.results[0] is not f16
    if widened:
        results[0] = i64
    returned = numba.types.Tuple(results) if results[1:] else (*results, numba.void)[0]
    value = b.call_python(handler.function, returned(*parameters), *arguments)
    values = [b.extract_value(value, n) for n in range(len(results))] if results[1:] else [value]
    if widened:
        values[0] = _saturated(b, values[0], handler.results[0])
    return values


def _saturated(b: Builder, value: Value, kind: Type) -> Value:
    for beyond, limit in (("<", I64(kind.minval)), (">", I64(kind.maxval))):
        value = b.select(b.icmp_signed(beyond, value, limit), limit, value)
    return b.trunc(value, llvm_type(kind))


def from_bits(b: Builder, handler: Handler, kind: Type, bits: Value) -> Value:
    """Reinterpret the low bits of an integer as a value of type `kind`."""
    if kind is bit:
        return b.icmp_unsigned("!=", bits, bits.type(0))
    bits = b.trunc(bits, ir.IntType(kind.bitwidth))
    if kind is f16:
        widen = halves.from_half if handler.passes_nans else halves.from_half_exactly
        return b.call_python(widen, numba.float32(u16), bits)
    return b.bitcast(bits, llvm_type(kind))


def _to_bits(b: Builder, handler: Handler, kind: Type, value: Value) -> Value:
    if kind is f16:
        if handler.saturates:
            value = b.call_python(halves.kept_finite, numba.float32(f32), value)
        narrow = halves.to_half if handler.passes_nans else halves.to_half_exactly
        value = b.call_python(narrow, numba.uint16(f32), value)
    elif kind is not bit:
        value = b.bitcast(value, ir.IntType(kind.bitwidth))
    return b.zext(value, ir.IntType(32 * dwords_of(kind)))
