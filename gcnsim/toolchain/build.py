"""From a source file to a linked code object."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from gcnsim.errors import CodeObjectError
from gcnsim.toolchain.discovery import INSTALL_HINT, Toolchain, toolchains
from gcnsim.toolchain.languages import RECIPES, Recipe
from gcnsim.toolchain.options import Options
from gcnsim.toolchain.prelude import prelude
from gcnsim.toolchain.process import as_argument, check, run

SUFFIXES = tuple(RECIPES)


def compile_source(path: Path, options: Sequence[str] = (), compiler: str | None = None) -> bytes:
    """A linked code object, for gfx908 unless `options` has -mcpu.

    `options` are clang's, and override the defaults. `compiler`, or else the GCNSIM_COMPILER
    variable, is "ziglang" or the path of a clang; without either, the best one installed is used.
    """
    if path.suffix not in RECIPES:
        raise CodeObjectError(f"{path}: a source file ends in one of {' '.join(SUFFIXES)}")
    try:
        if not path.is_file():
            raise CodeObjectError(f"{path}: no such file")
        candidates = toolchains(compiler or os.environ.get("GCNSIM_COMPILER"))
        return _build_with_first_that_works(path, candidates, Options.parse(options))
    except OSError as error:
        raise CodeObjectError(f"{path} cannot be compiled: {error}") from None


def _build_with_first_that_works(
    path: Path, candidates: list[Toolchain], options: Options
) -> bytes:
    errors = []
    for toolchain in candidates:
        recipe = RECIPES[path.suffix](path, toolchain, options)
        try:
            return _build(path, toolchain, recipe, options)
        except CodeObjectError as error:
            if _works(toolchain, recipe, options):
                raise  # so the source is at fault
            errors.append(error)
    raise errors[0] if errors else CodeObjectError(f"{path} needs a compiler: {INSTALL_HINT}")


def _works(toolchain: Toolchain, recipe: Recipe, options: Options) -> bool:
    """Whether this clang, its libraries and these options can build anything together."""
    try:
        _build(Path("probe"), toolchain, replace(recipe, text=recipe.probe + "\n"), options)
    except CodeObjectError:
        return False
    return True


def _build(path: Path, toolchain: Toolchain, recipe: Recipe, options: Options) -> bytes:
    with TemporaryDirectory(prefix="gcnsim-") as name:
        folder = Path(name)
        unlinked = Path(f"{path.stem}.o")  # the linker's messages show this name
        compile_ = [*toolchain.clang, *recipe.flags]
        if recipe.headers:
            (folder / "prelude.h").write_text(prelude(recipe.headers, options.macros), "utf-8")
            compile_ += ["-include", str(folder / "prelude.h")]
        compile_ += [*options.compiler, "-o", str(folder / unlinked)]
        source = as_argument(path) if recipe.text is None else "-"
        check(run([*compile_, source], stdin=recipe.text or ""), path)

        link = [*toolchain.linker, "-shared", "--no-undefined", *options.linker]
        check(run([*link, as_argument(unlinked), "-o", "linked"], folder=folder), path)
        return (folder / "linked").read_bytes()
