"""Emit the IR that all generated functions share: memory by address, loops, and calls of Python."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core.registry import cpu_target

from gcnsim.engine.records import HEADER
from gcnsim.semantics import frontend
from gcnsim.semantics.state import offset_of
from gcnsim.semantics.types import Type

Value: TypeAlias = Any  # an llvmlite value
I1, I32, I64 = (ir.IntType(bits) for bits in (1, 32, 64))
RAISES = "numba_raises"  # stands for the runtime that an exception would need
HANDLER = ir.FunctionType(I64, [I64, I64])  # next record = handler(wave, record)


def llvm_type(kind: Type) -> Any:
    return cpu_target.target_context.get_value_type(kind)


class Builder(ir.IRBuilder):  # type: ignore[misc]
    """An IR builder for a module of one function, and of the libraries that it calls."""

    def __init__(self, name: str, signature: Any) -> None:
        super().__init__(ir.Function(ir.Module(), signature, name).append_basic_block())
        self._libraries: list[llvm.ModuleRef] = []
        self._translated: dict[
            Any, None
        ] = {}  # the libraries of the Python functions that it calls

    def linked(self, inlining: str = "alwaysinline") -> llvm.ModuleRef:
        module = llvm.parse_assembly(str(self.module))
        for library in (*self._libraries, *frontend.modules_of([*self._translated], inlining)):
            module.triple, module.data_layout = library.triple, library.data_layout
            module.link_in(library)
        return module

    def read(self, kind: Any, address: Value, align: int = 4) -> Value:
        return self.load(self.inttoptr(address, kind.as_pointer()), align=align)

    def write(self, value: Value, address: Value) -> None:
        self.store(value, self.inttoptr(address, value.type.as_pointer()), align=4)

    def variable(self, value: Value) -> Value:
        """Return a place on the stack that now holds `value`."""
        with self.goto_entry_block():
            place = self.alloca(value.type)
        self.store(value, place)
        return place

    def shuffled(self, order: Sequence[int], first: Value, second: Value | None = None) -> Value:
        indices = ir.VectorType(I32, len(order))(order)
        return self.shuffle_vector(first, second or first.type(None), indices)

    @contextmanager
    def counting(self, end: int, step: int, hints: Sequence[Sequence[object]]) -> Iterator[Value]:
        """Emit a loop from 0, and yield its index. `hints` are LLVM's loop metadata."""
        counter, module = self.variable(I64(0)), self.module
        body, after = self.append_basic_block(), self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        yield (index := self.load(counter))
        self.store(following := self.add(index, I64(step)), counter)
        latch = self.cbranch(self.icmp_unsigned("<", following, I64(end)), body, after)
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = loop, *map(module.add_metadata, hints)  # LLVM wants it to list itself
        latch.set_metadata("llvm.loop", loop)
        self.position_at_end(after)

    def call_library(
        self, name: str, load: Callable[[], llvm.ModuleRef], returned: Any, *arguments: Value
    ) -> Value:
        """Emit an inlined call of a function in the module that `load` returns."""
        if name not in self.module.globals:
            ir.Function(self.module, ir.FunctionType(returned, [a.type for a in arguments]), name)
            self._libraries.append(load())
        return self.call(self.module.globals[name], arguments, attrs=["alwaysinline"])

    def call_python(self, function: Callable[..., Any], signature: Any, *arguments: Value) -> Value:
        """Translate a Python function, and emit a call of it."""
        callee = frontend.translated(function, signature.args, signature.return_type)
        self._translated[callee.library] = None
        call = cpu_target.target_context.call_internal_no_propagate
        status, value = call(self, callee.fndesc, callee.signature, arguments)
        with self.if_then(status.is_error):  # which optimising must show to be impossible
            self.call(self.module.declare_intrinsic(RAISES, fnty=ir.FunctionType(I64, [])), [])
        return value


class RecordBuilder(Builder):
    """An IR builder for a C function `next record = handler(wave, record)`."""

    def __init__(self, name: str) -> None:
        super().__init__(name, HANDLER)
        self.wave, self.record = self.function.args

    def in_wave(self, offset: int) -> Value:
        return self.add(self.wave, I64(offset))

    def function_in(self, record: Value, field: str) -> Value:
        return self.read(self.function.type, self.add(record, I64(offset_of(field, HEADER))))

    def jump(self, function: Value, record: Value) -> None:
        self.ret(self.call(function, [self.wave, record], tail="musttail"))

    def leave(self, last: Value, following: Value) -> None:
        """Return to the record loop, after the record `last`."""
        self.write(last, self.in_wave(offset_of("last_record")))
        self.ret(following)

    def go_on(self, last: Value, size: int) -> None:
        """Go on after a record of `size` bytes: in its chain, or else in the record loop."""
        then, following = self.function_in(last, "then"), self.add(last, I64(size))
        with self.if_then(self.icmp_unsigned("!=", then, then.type(None)), likely=True):
            self.jump(then, following)
        self.leave(last, following)
