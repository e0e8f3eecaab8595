"""Machine code for handlers: built on first use, and kept in the user's cache folder.

numba's own cache is not used, because it keeps running old code after a helper in another module
changes. This one is keyed on every source that feeds it, the CPU and the compiler.
"""

import contextlib
import functools
import hashlib
import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import numba
import platformdirs

from gcnsim.engine import sources, template
from gcnsim.semantics.handlers import Handler

_DIGEST_BYTES = hashlib.sha256().digest_size


class _Linker:
    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        target = llvm.Target.from_default_triple()
        self._machine = target.create_target_machine(cpu, features, opt=2, jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self._machine)
        self._folder = _cache_folder(f"{cpu} {features} {numba.__version__} {llvmlite.__version__}")
        self._addresses: dict[str, int] = {}

    def address(self, name: str, module: str, build: Callable[[], llvm.ModuleRef]) -> int:
        if name not in self._addresses:
            # A prefix keeps a handler's name apart from those of the C library.
            symbol, path = f"gcnsim.{name}", self._folder / f"{name}.{sources.digest(module)}.o"
            code = _read(path) or _write(path, self._compile(build(), name, symbol))
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            self._addresses[name] = self._engine.get_function_address(symbol)
        return self._addresses[name]

    def _compile(self, module: llvm.ModuleRef, name: str, symbol: str) -> bytes:
        module.get_function(name).name = symbol
        for value in (*module.functions, *module.global_variables):
            if not value.is_declaration and value.name != symbol:
                value.linkage = "internal"
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = tuning.slp_vectorization = True
        passes = llvm.create_pass_builder(self._machine, tuning)
        passes.getModulePassManager().run(module, passes)
        # Code that can raise needs numba's runtime, which a warm start never sets up.
        assert not any(
            f.is_declaration and f.name.startswith(_RUNTIME) for f in module.functions
        ), name
        return bytes(self._machine.emit_object(module))


_RUNTIME = ("numba_", "NRT_", "Py")


def _cache_folder(host: str) -> Path:
    key = hashlib.sha256(f"{host} {sources.digest(__name__, template.__name__)}".encode())
    root = os.environ.get("GCNSIM_CACHE_DIR") or platformdirs.user_cache_dir("gcnsim")
    return Path(root, key.hexdigest()[:16])


def _read(path: Path) -> bytes | None:
    """A damaged object would crash the process, so each is stored after its digest."""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(code).digest() == digest:
            return code
    return None


def _write(path: Path, code: bytes) -> bytes:
    with contextlib.suppress(OSError):  # without a cache, the next run is only slower
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(hashlib.sha256(code).digest() + code)
        Path(file.name).replace(path)
    return code


_linker = functools.cache(_Linker)
_lock = threading.Lock()


def handler_address(handler: Handler) -> int:
    with _lock:
        return _linker().address(
            handler.name, handler.function.__module__, lambda: template.handler_module(handler)
        )


def function_address(function: Callable[[int, int], int]) -> int:
    with _lock:
        return _linker().address(
            function.__name__, function.__module__, lambda: template.function_module(function)
        )
