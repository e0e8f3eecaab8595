"""Uses numba as a front end: it turns Python functions into LLVM IR, and the engine does the rest.

numba's own decorators would also optimise each function, wrap it and make machine code of it, once
for itself and again in every caller. That took half of the time of a first launch.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numba
from numba import extending, types
from numba.core import compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Library:
    """Stands in for numba's library of code. It only keeps the IR, and what that calls."""

    recorded_timings = None

    def __init__(self) -> None:
        self.codegen = cpu_target.target_context.codegen()
        self.texts: list[str] = []
        self.callees: dict[Any, None] = {}
        self._reload_init: set[Any] = set()

    def create_ir_module(self, name: str) -> Any:
        return self.codegen._create_empty_module(name)  # noqa: SLF001

    def add_ir_module(self, module: Any) -> None:
        self.texts.append(str(module))

    def add_linking_library(self, library: Any) -> None:
        self.callees[library] = None


@functools.cache
def translated(function: Callable[..., Any], arguments: tuple[Any, ...], result: Any = None) -> Any:
    """Return numba's result of compiling a function for these types. None infers the result's."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.error_model, flags.nrt = "numpy", False
    contexts = cpu_target.typing_context, cpu_target.target_context
    # Projects set NUMBA_DISABLE_JIT to measure their own coverage, but built-ins need compiling.
    was_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
    try:
        return compiler.compile_extra(*contexts, function, arguments, result, flags, {}, _Library())
    finally:
        numba.config.DISABLE_JIT = was_disabled


def modules_of(libraries: list[Any], inlining: str) -> Iterator[llvm.ModuleRef]:
    """Yield the IR of translated functions and of their callees, marked with `inlining`."""
    for library in libraries:
        if isinstance(library, _Library):
            libraries += [each for each in library.callees if each not in libraries]
            for text in library.texts:
                yield llvm.parse_assembly(text.replace(" alwaysinline", f" {inlining}"))
        else:
            with global_compiler_lock:
                module = library._get_module_for_linking()  # noqa: SLF001
            yield module.clone()


@functools.cache
def register(function: _Function) -> _Function:
    """Let translated functions call this one, with any types."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, arguments: Any, _: Any) -> Any:
            return translated(function, tuple(map(types.unliteral, arguments))).signature

    @extending.lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        callee = translated(function, signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, arguments)

    infer_global(function, types.Function(Typing))
    return function
