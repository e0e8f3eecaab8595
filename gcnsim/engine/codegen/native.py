"""Find the machine code of a handler: compile it on first use, cache it, and link it in.

numba's own cache is not used, because it keeps running old code after a helper in another module
changes. This one is keyed on every source that feeds it, the CPU and the compiler.
"""

import ctypes
import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from gcnsim.engine.codegen import machine_code, sources, template
from gcnsim.engine.codegen.cache import Cache
from gcnsim.engine.float_environment import float_environment
from gcnsim.garbage import without_collection
from gcnsim.semantics.handlers import Handler

C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


class CompilationUnit(NamedTuple):
    """One handler or function, which is compiled to an object file of its own."""

    name: str
    module: str  # the Python module that defines it
    build: Callable[[], llvm.ModuleRef]  # generates its LLVM IR

    @property
    def file(self) -> str:
        return f"{self.name}.{sources.digest(self.module)}.o"


def handler_unit(handler: Handler) -> CompilationUnit:
    return CompilationUnit(
        handler.name, handler.function.__module__, lambda: template.handler_module(handler)
    )


def function_unit(function: Callable[[int, int], int]) -> CompilationUnit:
    return CompilationUnit(
        function.__name__, function.__module__, lambda: template.function_module(function)
    )


class _Linker:
    def __init__(self) -> None:
        self.compiler = compiler = machine_code.Compiler()
        generator = sources.digest(machine_code.__name__, template.__name__)
        self.cache = Cache(f"{compiler.identity} {generator}")
        self.cache.prune()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), compiler.machine)
        self._built = 0

    def link(self, unit: CompilationUnit) -> int:
        code = self.cache.read(unit.file) or self._build(unit)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        return int(self._engine.get_function_address(machine_code.symbol_of(unit.name)))

    @float_environment()  # LLVM folds some constants on the host's FPU
    def compile(self, unit: CompilationUnit) -> bytes:
        return self.compiler.compile(unit.build(), unit.name)

    def _build(self, unit: CompilationUnit) -> bytes:
        from gcnsim.progress import progress_bar  # a warm start need not import this

        self._built += 1
        status = f"compiling the simulator for this CPU, once: part {self._built}, {unit.name}"
        with progress_bar(desc=status, bar_format="{desc}"), without_collection():
            code = self.compile(unit)
        self.cache.try_write(unit.file, code)
        return code


_linker = functools.cache(_Linker)
_lock = threading.Lock()
_addresses: dict[str, int] = {}


def _address(unit: CompilationUnit) -> int:
    with _lock:
        if unit.name not in _addresses:
            _addresses[unit.name] = _linker().link(unit)
        return _addresses[unit.name]


def handler_address(handler: Handler) -> int:
    return _addresses.get(handler.name) or _address(handler_unit(handler))


def function_address(function: Callable[[int, int], int]) -> int:
    return _address(function_unit(function))


@functools.cache
def callable_for(function: Callable[[int, int], int]) -> Callable[[int, int], int]:
    return C_FUNCTION(function_address(function))


def callback_address(callback: Any) -> int:
    """Return a `C_FUNCTION`'s address. `ctypes.cast` would tie it into a reference cycle."""
    return ctypes.c_int64.from_address(ctypes.addressof(callback)).value


def cache_folder() -> Path:
    return _linker().cache.folder


def is_cached(unit: CompilationUnit) -> bool:
    return _linker().cache.read(unit.file) is not None


def add_to_cache(unit: CompilationUnit) -> None:
    with _lock:
        linker = _linker()
        linker.cache.write(unit.file, linker.compile(unit))
