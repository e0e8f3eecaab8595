"""Generate the first tier: for each handler, a C function that runs any of its records.

numba compiles only the handler's Python function. The IR here moves its operands and results.
"""

from collections.abc import Callable

import llvmlite.binding as llvm
import numba
from llvmlite import ir

from gcnsim.engine.codegen.bodies import bits_type, call_function, from_bits, is_wide
from gcnsim.engine.codegen.builder import HANDLER, I64, Builder, RecordBuilder, Value, llvm_type
from gcnsim.engine.codegen.lanes import Bodies, LaneGroup, call_body, each_group, groups_in
from gcnsim.engine.records import HEADER, WAVE_LIMIT, WORD_BYTES, operand_types, record_size
from gcnsim.semantics.handlers import Handler, Shape
from gcnsim.semantics.host_cpu import HAS_AVX512
from gcnsim.semantics.state import NEXT, REGISTERS, ROW_BYTES, Wave
from gcnsim.semantics.types import Immediate, Row, Type, bit, dwords_of, i64

_Operand = tuple[Type, Value]  # its type, and its address or an immediate's value


def _operands(b: RecordBuilder, handler: Handler) -> tuple[list[_Operand], list[_Operand]]:
    """Return a record's results and its sources."""
    count, found = 0 if handler.shape is Shape.HELPER else len(handler.results), []
    for n, kind in enumerate(operand_types(handler)):
        word = b.read(I64, b.add(b.record, I64(HEADER.itemsize + n * WORD_BYTES)))
        if n < count:
            word = b.add(word, b.wave)
        elif kind is not Immediate:
            in_wave = b.icmp_unsigned("<", word, I64(WAVE_LIMIT))
            word = b.add(word, b.select(in_wave, b.wave, I64(0)))
        found.append((kind, word))
    return found[:count], found[count:]


def _build_vector(b: RecordBuilder, handler: Handler, bodies: Bodies) -> None:
    results, sources = _operands(b, handler)
    exec_mask, mask = b.read(I64, b.in_wave(REGISTERS)), b.variable(I64(0))
    sources = [(kind, b.read(I64, at) if kind is bit else at) for kind, at in sources]

    def rows_at(kind: Type, address: Value) -> list[Value]:
        return [b.add(address, I64(n * ROW_BYTES)) for n in range(dwords_of(kind))]

    def run_group(first: Value, blends: bool) -> None:
        group = LaneGroup(b, bodies, first)
        inputs = [
            [group.flags_of(at)] if kind is bit else [*map(group.read, rows_at(kind, at))]
            for kind, at in sources
        ]
        enabled = group.flags_of(exec_mask) if blends else None
        for (kind, at), values in zip(results, group.apply(handler, inputs), strict=True):
            if kind is bit:
                group.add_to_mask(values[0], mask)
                continue
            for value, row in zip(values, rows_at(kind, at), strict=True):
                group.write(value, row, enabled)

    # A cheap group costs less than the branch that would skip it.
    is_cheap = (HAS_AVX512 or not is_wide(handler)) and not handler.approximate
    with b.if_else(b.icmp_signed("==", exec_mask, I64(-1))) as (whole, partial):
        with whole, each_group(b, is_cheap) as first:
            run_group(first, blends=False)
        with partial, each_group(b, True) if is_cheap else groups_in(b, exec_mask) as first:
            run_group(first, blends=True)
    for kind, address in results:
        if kind is bit:
            b.write(b.and_(b.load(mask), exec_mask), address)


def _build_scalar(b: RecordBuilder, handler: Handler, bodies: Bodies) -> None:
    results, sources = _operands(b, handler)
    inputs = [b.read(bits_type(handler, kind), address) for kind, address in sources]
    for (_, address), value in zip(results, call_body(b, bodies, handler, *inputs), strict=True):
        b.write(value, address)


def _build_helper(b: RecordBuilder, handler: Handler) -> None:
    def argument(kind: Type, word: Value) -> Value:
        if kind is Immediate:
            return word
        if kind is Row:
            return b.inttoptr(word, llvm_type(kind))
        return from_bits(b, handler, kind, b.read(ir.IntType(32 * dwords_of(kind)), word))

    arguments = [argument(*each) for each in _operands(b, handler)[1]]
    if Wave in handler.parameters.values():  # the wave is always the first parameter
        arguments.insert(0, b.inttoptr(b.wave, llvm_type(Wave)))
    (flow,) = call_function(b, handler, arguments)
    if not handler.is_terminator:
        return
    with b.if_then(b.icmp_signed("!=", flow, I64(NEXT))):
        if handler.skips_ahead:
            then = b.function_in(b.record, "then")
            with b.if_then(b.icmp_unsigned("!=", then, then.type(None)), likely=True):
                b.jump(b.function_in(flow, "handler"), flow)
        b.leave(b.record, flow)


def handler_module(handler: Handler, bodies: Bodies) -> llvm.ModuleRef:
    """Return an LLVM module that defines the handler under its own name."""
    b = RecordBuilder(handler.name)
    if handler.shape is Shape.VECTOR:
        _build_vector(b, handler, bodies)
    elif handler.shape is Shape.SCALAR:
        _build_scalar(b, handler, bodies)
    else:
        _build_helper(b, handler)
    b.go_on(b.record, record_size(handler))
    return b.linked()


def function_module(function: Callable[[int, int], int]) -> llvm.ModuleRef:
    """Return an LLVM module that defines a function of two addresses under its own name."""
    b = Builder(function.__name__, HANDLER)
    b.ret(b.call_python(function, numba.int64(i64, i64), *b.function.args))
    return b.linked("inlinehint")  # since inlining all would multiply a large one's code
