"""Find the machine code of a handler: compile it on first use, cache it, and link it in.

numba's own cache is not used, because it keeps running old code after a helper in another module
changes. This one is keyed on every source that feeds it, the CPU and the compiler.
"""

import ctypes
import functools
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from gcnsim.engine.codegen import bodies, fusion, machine_code, sources, template
from gcnsim.engine.codegen.cache import Cache, short_hash
from gcnsim.engine.float_environment import float_environment
from gcnsim.garbage import without_collection
from gcnsim.semantics.handlers import Handler, Shape

C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


class CompilationUnit(NamedTuple):
    """One handler, function or strip, which is compiled to an object file of its own."""

    name: str
    file: str  # in the cache
    build: Callable[[], llvm.ModuleRef]  # generates its optimised IR


def handler_unit(handler: Handler) -> CompilationUnit:
    def build() -> llvm.ModuleRef:
        compiler = _linker().compiler
        finish = compiler.optimise if handler.shape is Shape.HELPER else compiler.tidy
        return finish(template.handler_module(handler, _body), handler.name)

    return CompilationUnit(handler.name, _file_of(handler.name, handler.function, "o"), build)


def function_unit(function: Callable[[int, int], int]) -> CompilationUnit:
    def build() -> llvm.ModuleRef:
        return _linker().compiler.optimise(template.function_module(function), name)

    name = function.__name__
    return CompilationUnit(name, _file_of(name, function, "o"), build)


def strip_unit(strip: fusion.Strip) -> CompilationUnit:
    def build() -> llvm.ModuleRef:
        return _linker().compiler.tidy(fusion.strip_module(name, strip, _body), name)

    ops = [(_file_of(handler.name, handler.function, ""), at) for handler, at in strip.ops]
    name = f"strip.{short_hash(repr((ops, *strip[1:])).encode())}"
    return CompilationUnit(name, f"{name}.o", build)


def _file_of(name: str, function: Callable[..., Any], suffix: str) -> str:
    return f"{name}.{sources.digest(function.__module__)}.{suffix}"


@functools.cache
def _body(handler: Handler) -> bytes:
    linker, name = _linker(), bodies.body_name(handler)
    file = _file_of(name, handler.function, "bc")
    if not (bitcode := linker.cache.read(file)):
        bitcode = linker.compiler.optimise(bodies.body_module(handler), name).as_bitcode()
        linker.cache.try_write(file, bitcode)
    return bitcode


class _Linker:
    def __init__(self) -> None:
        self.compiler = compiler = machine_code.Compiler()
        generator = sources.digest(machine_code.__name__, template.__name__, fusion.__name__)
        self.cache = Cache(f"{compiler.identity} {generator}")
        self.cache.prune()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), compiler.machine)
        self._built = 0

    def link(self, units: Sequence[CompilationUnit]) -> dict[str, int]:
        """Link units together, so that they share pages, and return their addresses by name."""
        for code in [self.cache.read(unit.file) or self._build(unit) for unit in units]:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        find = self._engine.get_function_address
        return {unit.name: find(machine_code.symbol_of(unit.name)) for unit in units}

    @float_environment()  # LLVM folds some constants on the host's FPU
    def compile(self, unit: CompilationUnit) -> bytes:
        return self.compiler.object_file(unit.build(), unit.name)

    def _build(self, unit: CompilationUnit) -> bytes:
        code = self.compile(unit)
        self.cache.try_write(unit.file, code)
        return code


_linker = functools.cache(_Linker)
_lock = threading.Lock()
_addresses: dict[str, int] = {}


def addresses_of(units: Sequence[CompilationUnit]) -> list[int]:
    with _lock:
        if missing := {unit.name: unit for unit in units if unit.name not in _addresses}:
            with without_collection():
                _addresses.update(_linker().link([*missing.values()]))
    return [_addresses[unit.name] for unit in units]


def handler_addresses(handlers: Sequence[Handler]) -> list[int]:
    addresses_of([handler_unit(each) for each in handlers if each.name not in _addresses])
    return [_addresses[each.name] for each in handlers]


def handler_address(handler: Handler) -> int:
    return _addresses.get(handler.name) or handler_addresses([handler])[0]


def function_address(function: Callable[[int, int], int]) -> int:
    return _addresses.get(function.__name__) or addresses_of([function_unit(function)])[0]


@functools.cache
def callable_for(function: Callable[[int, int], int]) -> Callable[[int, int], int]:
    return C_FUNCTION(function_address(function))


def callback_address(callback: Any) -> int:
    """Return a `C_FUNCTION`'s address. `ctypes.cast` would tie it into a reference cycle."""
    return ctypes.c_int64.from_address(ctypes.addressof(callback)).value


def cache_folder() -> Path:
    return _linker().cache.folder


def is_cached(unit: CompilationUnit) -> bool:
    return unit.name in _addresses or _linker().cache.read(unit.file) is not None


def add_to_cache(unit: CompilationUnit) -> None:
    with _lock:
        linker = _linker()
        linker.cache.write(unit.file, linker.compile(unit))
