"""Find the machine code of a handler: compile it on first use, cache it, and link it in.

numba's own cache is not used, because it keeps running old code after a helper in another module
changes. This one is keyed on every source that feeds it, the CPU and the compiler.
"""

import contextlib
import ctypes
import functools
import gc
import importlib
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from gcnsim.engine.codegen import bodies, fusion, machine_code, sources, template
from gcnsim.engine.codegen.cache import Cache, short_hash
from gcnsim.engine.float_environment import float_environment
from gcnsim.garbage import without_collection
from gcnsim.semantics.handlers import HANDLERS, Handler, Shape

C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_HELPER_COST, _FUNCTION_COST = 5, 40


class CompilationUnit(NamedTuple):
    """One handler, function or strip, which is compiled to an object file of its own."""

    name: str
    file: str  # in the cache
    build: Callable[[], llvm.ModuleRef]  # generates its optimised IR
    request: str = ""  # with which `serve` finds it
    cost: int = 0  # as in a `crew.Compilation`; 0 if it is not worth another process


def handler_unit(handler: Handler) -> CompilationUnit:
    def build() -> llvm.ModuleRef:
        compiler = _linker().compiler
        finish = compiler.optimise if handler.shape is Shape.HELPER else compiler.tidy
        return finish(template.handler_module(handler, _body), handler.name)

    name, function = handler.name, handler.function
    cost = _HELPER_COST if handler.shape is Shape.HELPER else 1
    request = f"{function.__module__} {name}"
    return CompilationUnit(name, _file_of(name, function, "o"), build, request, cost)


def function_unit(function: Callable[[int, int], int]) -> CompilationUnit:
    def build() -> llvm.ModuleRef:
        return _linker().compiler.optimise(template.function_module(function), name)

    name, request = function.__name__, f"{function.__module__} {function.__name__}"
    return CompilationUnit(name, _file_of(name, function, "o"), build, request, _FUNCTION_COST)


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

    def link(self, units: Sequence[CompilationUnit]) -> dict[str, int]:
        """Link units together, so that they share pages, and return their addresses by name."""
        codes = {unit: self.cache.read(unit.file) for unit in units}
        if missing := [unit for unit, code in codes.items() if not code and unit.cost]:
            codes |= self.build_all(missing, self._build)
        for code in [
            codes[unit] or self.cache.read(unit.file) or self._build(unit) for unit in units
        ]:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        find = self._engine.get_function_address
        return {unit.name: find(machine_code.symbol_of(unit.name)) for unit in units}

    @float_environment()  # LLVM folds some constants on the host's FPU
    def compile(self, unit: CompilationUnit) -> bytes:
        return self.compiler.object_file(unit.build(), unit.name)

    def build_all(
        self, units: Sequence[CompilationUnit], build: Callable[[CompilationUnit], bytes]
    ) -> dict[CompilationUnit, bytes]:
        """Compile on every core, and return the code of those that this process has compiled."""
        # A warm start need not import these.
        from gcnsim.engine.codegen.crew import own_share
        from gcnsim.progress import progress_bar

        title = "compiling the simulator for this CPU, once"
        with (
            progress_bar(desc=title, total=len(units), unit="part") as bar,
            contextlib.closing(own_share(units, bar.update)) as share,
        ):
            return {unit: build(unit) for unit in share}

    def _build(self, unit: CompilationUnit) -> bytes:
        code = self.compile(unit)
        self.cache.try_write(unit.file, code)
        return code


_linker = functools.cache(_Linker)
_lock = threading.Lock()
_addresses: dict[str, int] = {}
_expected: list[Callable[[int, int], int]] = []


def expect(*functions: Callable[[int, int], int]) -> None:
    """Say that functions will be needed, so that they are compiled beside the next handlers."""
    _expected.extend(each for each in functions if each.__name__ not in _addresses)


def addresses_of(units: Sequence[CompilationUnit]) -> list[int]:
    with _lock:
        wanted = [*units]
        while wanted and _expected:
            wanted.append(function_unit(_expected.pop()))
        if missing := {unit.name: unit for unit in wanted if unit.name not in _addresses}:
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


def is_at_hand(unit: CompilationUnit) -> bool:
    return unit.name in _addresses or _linker().cache.read(unit.file) is not None


def fill_cache(units: Sequence[CompilationUnit]) -> int:
    """Compile the units that the cache lacks, and return how many they were."""

    def store(unit: CompilationUnit) -> bytes:
        linker.cache.write(unit.file, code := linker.compile(unit))
        return code

    linker = _linker()
    missing = [unit for unit in units if not linker.cache.read(unit.file)]
    with _lock:
        linker.build_all(missing, store)
        for unit in (each for each in missing if not linker.cache.read(each.file)):
            store(unit)
    return len(missing)


def serve() -> None:
    """Compile into the cache what each line of the input asks for, as a member of a `crew`."""
    gc.disable()
    print(flush=True)
    for line in sys.stdin:
        module, name = line.split()
        function = getattr(importlib.import_module(module), name, None)
        if handler := HANDLERS.get(name.removesuffix(".saturating")):
            unit = handler_unit(handler if name in HANDLERS else handler.saturating())
        else:
            assert function
            unit = function_unit(function)
        _linker().cache.write(unit.file, _linker().compile(unit))
        print(flush=True)
