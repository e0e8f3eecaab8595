"""Generate the LLVM IR of the C function that runs a handler's records.

numba compiles only the handler's Python function. The IR here moves its operands and results.
"""

from collections.abc import Callable

import llvmlite.binding as llvm
import numba

from gcnsim.engine.codegen.builder import I64, Builder, llvm_type, numba_ir, register_type
from gcnsim.engine.codegen.lanes import LaneLoop
from gcnsim.semantics.handlers import Handler, Shape
from gcnsim.semantics.state import NEXT, Wave


def _build_scalar(b: Builder) -> None:
    count = len(b.handler.results)
    values = b.call_handler([b.read_scalar(*operand) for operand in b.operands[count:]])
    for (kind, address), value in zip(b.operands[:count], values, strict=True):
        b.write(b.to_bits(kind, value, register_type(kind)), address)
    b.continue_to_next()


def _build_helper(b: Builder) -> None:
    arguments = [b.read_scalar(*operand) for operand in b.operands]
    if Wave in b.handler.parameters.values():  # the wave is always the first parameter
        arguments.insert(0, b.inttoptr(b.wave, llvm_type(Wave)))
    (flow,) = b.call_handler(arguments)
    if b.handler.is_terminator:
        b.ret(b.select(b.icmp_signed("==", flow, I64(NEXT)), b.following, flow))
    else:
        b.continue_to_next()


def handler_module(handler: Handler) -> llvm.ModuleRef:
    """Return an LLVM module that defines the handler under its own name."""
    builder = Builder(handler)
    if handler.shape is Shape.VECTOR:
        LaneLoop(builder).build()
    elif handler.shape is Shape.SCALAR:
        _build_scalar(builder)
    else:
        _build_helper(builder)
    module = llvm.parse_assembly(builder.libraries[0])
    for text in (*builder.libraries[1:], str(builder.module)):
        part = llvm.parse_assembly(text)
        part.triple, part.data_layout = module.triple, module.data_layout
        module.link_in(part)
    return module


def function_module(function: Callable[[int, int], int]) -> llvm.ModuleRef:
    """Return an LLVM module that defines a function of two addresses under its own name."""
    text, name = numba_ir(function, numba.int64(numba.int64, numba.int64), "inlinehint")
    module = llvm.parse_assembly(text)
    module.get_function(name).name = function.__name__
    return module
