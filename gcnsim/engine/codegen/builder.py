"""Emit the IR that all handlers share: find a record's operands, and call compiled Python."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
from llvmlite import ir
from numba.core.registry import cpu_target

from gcnsim.engine.records import HEADER, WAVE_LIMIT, WORD_BYTES, operand_types, record_size
from gcnsim.semantics.floats import from_half, to_finite_half, to_half
from gcnsim.semantics.handlers import Handler, Shape
from gcnsim.semantics.primitives import NUMBA_OPTIONS
from gcnsim.semantics.state import offset_of
from gcnsim.semantics.types import Immediate, Row, Type, bit, dwords_of, f16, f64, i64, u32

Value: TypeAlias = Any  # an llvmlite value
I8, I32, I64 = (ir.IntType(bits) for bits in (8, 32, 64))


@functools.lru_cache(maxsize=16)
def numba_ir(function: Callable[..., Any], signature: Any, inlining: str) -> tuple[str, str]:
    """Compile a Python function with numba, and return its IR and its symbol's name.

    numba leaves it and its callees `optnone noinline`. They get the attribute `inlining` instead.
    """
    # Projects set NUMBA_DISABLE_JIT to measure their own coverage, but handlers need compiling.
    was_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
    try:
        compiled = numba.cfunc(signature, **NUMBA_OPTIONS)(function)
    finally:
        numba.config.DISABLE_JIT = was_disabled
    text = compiled.inspect_llvm().replace(" optnone ", " ").replace(" noinline ", f" {inlining} ")
    return text, compiled.native_name


def _value_type(kind: Type) -> Type:
    """Return the numba type in which a handler's function sees an operand."""
    return f64 if kind is f16 else i64 if kind is Immediate else kind


def llvm_type(kind: Type) -> Any:
    return cpu_target.target_context.get_value_type(_value_type(kind))


def register_type(kind: Type) -> Any:
    return ir.IntType(32 * dwords_of(kind))


class Builder(ir.IRBuilder):  # type: ignore[misc]
    """An IR builder for one handler's C function, `next record = handler(wave, record)`."""

    def __init__(self, handler: Handler) -> None:
        function = ir.Function(ir.Module(), ir.FunctionType(I64, [I64, I64]), handler.name)
        super().__init__(function.append_basic_block())
        self.handler = handler
        self.wave, self.record = function.args
        self.libraries: list[str] = []  # the IR of each Python function that is called
        self.following = self.add(self.record, I64(record_size(handler)))
        self.operands = [self._operand(*each) for each in enumerate(operand_types(handler))]

    def _operand(self, index: int, kind: Type) -> tuple[Type, Value]:
        word = self.read(I64, self.add(self.record, I64(HEADER.itemsize + index * WORD_BYTES)))
        if kind is Immediate:
            return kind, word
        if self.handler.shape is not Shape.HELPER and index < len(self.handler.results):
            return kind, self.add(word, self.wave)
        in_wave = self.icmp_unsigned("<", word, I64(WAVE_LIMIT))
        return kind, self.add(word, self.select(in_wave, self.wave, I64(0)))

    def continue_to_next(self) -> None:
        """Tail-call the next record's handler if the two are chained, or return to the loop."""
        then = self.read(self.function.type, self.add(self.record, I64(offset_of("then", HEADER))))
        with self.if_then(self.icmp_unsigned("!=", then, then.type(None))):
            self.ret(self.call(then, [self.wave, self.following], tail="musttail"))
        self.ret(self.following)

    def read(self, kind: Any, address: Value, align: int = 4) -> Value:
        return self.load(self.inttoptr(address, kind.as_pointer()), align=align)

    def write(self, value: Value, address: Value) -> None:
        self.store(value, self.inttoptr(address, value.type.as_pointer()), align=4)

    def call_python(self, function: Callable[..., Any], signature: Any, *arguments: Value) -> Value:
        """Compile a Python function, and emit an inlined call to it."""
        text, name = numba_ir(function, signature, "alwaysinline")
        if name not in self.module.globals:
            void = signature.return_type == numba.void
            returned = ir.IntType(8).as_pointer() if void else llvm_type(signature.return_type)
            ir.Function(self.module, ir.FunctionType(returned, [a.type for a in arguments]), name)
            self.libraries.append(text)
        return self.call(self.module.globals[name], arguments, attrs=["alwaysinline"])

    def call_handler(self, arguments: list[Value]) -> list[Value]:
        """Call the handler's own function, and return its results."""
        handler = self.handler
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
        value = self.call_python(handler.function, returned(*parameters), *arguments)
        values = (
            [self.extract_value(value, n) for n in range(len(results))] if results[1:] else [value]
        )
        if widened:
            values[0] = self._saturate(values[0], handler.results[0])
        return values

    def _saturate(self, value: Value, kind: Type) -> Value:
        for beyond, limit in (("<", I64(kind.minval)), (">", I64(kind.maxval))):
            value = self.select(self.icmp_signed(beyond, value, limit), limit, value)
        return self.trunc(value, llvm_type(kind))

    def from_bits(self, kind: Type, bits: Value) -> Value:
        """Reinterpret the low bits of an integer as a value of type `kind`."""
        if kind is bit:
            return self.icmp_unsigned("!=", bits, bits.type(0))
        bits = self.trunc(bits, ir.IntType(kind.bitwidth))
        if kind is f16:
            return self.call_python(from_half, numba.float64(numba.uint16), bits)
        return self.bitcast(bits, llvm_type(kind))

    def to_bits(self, kind: Type, value: Value, integer: Any) -> Value:
        if kind is f16:
            narrowed = to_finite_half if self.handler.saturates else to_half
            value = self.call_python(narrowed, numba.uint16(numba.float64), value)
        elif kind is not bit:
            value = self.bitcast(value, ir.IntType(kind.bitwidth))
        return self.zext(value, integer)

    def read_scalar(self, kind: Type, address: Value) -> Value:
        if kind is Immediate:
            return address
        if kind is Row:
            return self.inttoptr(address, llvm_type(kind))
        return self.from_bits(kind, self.read(register_type(kind), address))
