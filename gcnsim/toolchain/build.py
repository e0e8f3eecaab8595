"""Compiles and links a source file, with the first toolchain that works."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from gcnsim.codeobject import CodeObject
from gcnsim.codeobject.parameters.signature_section import with_signatures
from gcnsim.codeobject.type_inference import names_all_types
from gcnsim.errors import CodeObjectError
from gcnsim.toolchain import llvm_ir
from gcnsim.toolchain.discovery import INSTALL_HINT, Toolchain, toolchains
from gcnsim.toolchain.languages import AS_IR, RECIPES, Recipe
from gcnsim.toolchain.options import Options
from gcnsim.toolchain.prelude import prelude
from gcnsim.toolchain.process import Result, as_argument, check, run

SUFFIXES = tuple(RECIPES)


class _LinkError(CodeObjectError):
    """Raised when a file compiles, but does not link."""


def compile_source(
    path: Path, options: Sequence[str] = (), compiler: str | None = None, target: str | None = None
) -> bytes:
    """Return a linked code object, for the target id in -mcpu, or `target`, or the default.

    `options` are clang's, and override the defaults. `compiler`, or else the GCNSIM_COMPILER
    variable, is "ziglang" or the path of a clang; without either, the best one installed is used.
    """
    if path.suffix not in RECIPES:
        raise CodeObjectError(f"{path}: a source file ends in one of {' '.join(SUFFIXES)}")
    try:
        if not path.is_file():
            raise CodeObjectError(f"{path}: no such file")
        parsed = Options.parse(options, target)
        return build_with_first_that_works(path, toolchains(compiler), parsed)[1]
    except OSError as error:
        raise CodeObjectError(f"{path} cannot be compiled: {error}") from None


def build_with_first_that_works(
    path: Path, candidates: list[Toolchain], options: Options
) -> tuple["Build", bytes]:
    of_sources, of_toolchains = [], []
    for toolchain in candidates:
        build = None  # stays None if this clang cannot read the IR, which another may
        try:
            build = Build.of(path, toolchain, options)
            return build, build.code_object()
        except CodeObjectError as error:
            if not build or not build.toolchain_works():
                of_toolchains.append(error)
                continue
            of_sources.append(error)
            # Device libraries from another release than clang's lack some of what it calls.
            if not (isinstance(error, _LinkError) and toolchain.rocm_flags):
                break
    errors = of_sources + of_toolchains
    raise errors[0] if errors else CodeObjectError(f"{path} needs a compiler: {INSTALL_HINT}")


@dataclass(frozen=True)
class Build:
    """One source file, and one way to compile it."""

    path: Path
    toolchain: Toolchain
    recipe: Recipe
    options: Options

    @classmethod
    def of(cls, path: Path, toolchain: Toolchain, options: Options) -> "Build":
        version = options.version or toolchain.default_version(options.wanted_target)
        options = replace(options, version=version)
        return cls(path, toolchain, RECIPES[path.suffix](path, toolchain, options), options)

    def code_object(self) -> bytes:
        """Compile and link the file, and record the parameter types that its metadata lacks."""
        with self._folder() as folder, ThreadPoolExecutor(1) as pool:
            if self.recipe.is_assembly:
                return self.linked(folder)
            read_ir: Callable[[], bytes] = partial(self._ir, folder)
            if self.recipe.hides_types:  # the IR will be needed, so make it while linking
                read_ir = pool.submit(read_ir).result
            code = CodeObject(self.linked(folder), str(self.path))
            if not all(map(names_all_types, code.kernels.values())):
                return with_signatures(code.elf, llvm_ir.signatures(os.fsdecode(read_ir())))
            return bytes(code.data)

    def clang(self, *last: str) -> Result:
        """Run the compiler on the file, with these flags after all others."""
        with self._folder() as folder:
            return self._clang(folder, *last)

    def toolchain_works(self) -> bool:
        """Say whether this clang, its libraries and these options can build anything together."""
        recipe = replace(self.recipe, text=f"{self.recipe.probe}\n".encode())
        try:
            with self._folder() as folder:
                replace(self, path=Path("probe"), recipe=recipe).linked(folder)
        except CodeObjectError:
            return False
        return True

    @contextmanager
    def _folder(self) -> Iterator[Path]:
        with TemporaryDirectory(prefix="gcnsim-") as name:
            text = prelude(self.recipe.headers, self.options.macros)
            Path(name, "prelude.h").write_text(text, "utf-8")
            yield Path(name)

    def _clang(self, folder: Path, *last: str) -> Result:
        recipe = self.recipe
        command = [*self.toolchain.clang, *recipe.flags]
        if recipe.headers:
            command += ["-include", str(folder / "prelude.h")]
        source = as_argument(self.path) if recipe.text is None else "-"
        return run([*command, *self.options.compiler, *last, source], recipe.text or b"")

    def linked(self, folder: Path) -> bytes:
        unlinked = Path(f"{self.path.stem}.o")  # the linker's messages show this name
        check(self._clang(folder, *self.recipe.output, "-o", str(folder / unlinked)), self.path)
        link = [*self.toolchain.linker, "-shared", "--no-undefined", *self.options.linker]
        result = run([*link, as_argument(unlinked), "-o", "linked"], folder=folder)
        check(result, self.path, _LinkError)
        return (folder / "linked").read_bytes()

    def _ir(self, folder: Path) -> bytes:
        """Return IR with debug types, from a second run, because -g can change the machine code."""
        return self.recipe.text or check(self._clang(folder, "-g", "-nogpulib", *AS_IR), self.path)
