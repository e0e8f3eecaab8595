"""The options that say how a FILE is read, and which of its kernels are meant."""

import functools
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from gcnsim import toolchain
from gcnsim.api.module import LEAVE_UNDEFINED, Kernel, Module, load, read_objects
from gcnsim.api.symbols import imported_only
from gcnsim.cli.paths import FILE, protect_with_each_input
from gcnsim.codeobject import Target
from gcnsim.codeobject.names import UnknownName, listed, short_name
from gcnsim.errors import CodeObjectError, Error
from gcnsim.formats.saved_launches import is_saved_launch, saved_module


@dataclass(frozen=True)
class Loader:
    """The command line's choice of how to compile and load files."""

    target: str | None
    options: Sequence[str]
    compiler: str | None
    libraries: Sequence[Path] = ()
    symbols: Mapping[str, Any] = field(default_factory=dict)

    def load(self, path: Path, is_original: bool = False) -> Module:
        """Load a file. The original of a pair need not import all that the second file does."""
        if is_saved_launch(path):
            return saved_module(path)
        options = [*self.options, LEAVE_UNDEFINED] if self.symbols else self.options
        module = load(
            path, *self.libraries, target=self.target, options=options, compiler=self.compiler
        )
        symbols = imported_only(module.objects, self.symbols) if is_original else self.symbols
        return module.with_symbols(symbols)

    def load_all_targets(self, path: Path) -> Module:
        """Read the code for every target, unless one was asked for, to inspect and not to run."""
        if is_saved_launch(path):
            return saved_module(path)
        return Module(read_objects(path, self._device, self.options, self.compiler))

    def included_files(self, path: Path) -> Iterable[Path]:
        if path.suffix not in toolchain.SUFFIXES or not path.is_file():
            return ()
        target = str(self._device) if self._device else None
        return toolchain.included_files(path, self.options, self.compiler, target)

    @property
    def _device(self) -> Target | None:
        return None if self.target is None else Target.requested(self.target)


kernels_option = click.option(
    "-k",
    "--kernel",
    "names",
    multiple=True,
    metavar="NAME",
    help="Only this kernel; may be repeated.",
)
libraries_option = click.option(
    "--with", "libraries", type=FILE, multiple=True, help="Load this file too."
)


def with_loader(command: Callable[..., None]) -> Callable[..., None]:
    @click.option(
        "--target", metavar="GFX", help="The processor to compile for, or to take code for."
    )
    @click.option(
        "--cflags", default="", metavar="FLAGS", help="Compiler flags: --cflags='-O0 -g'."
    )
    @click.option("--compiler", metavar="CLANG", help="The path of a clang, or ziglang.")
    @functools.wraps(command)
    def wrapped(target: str | None, cflags: str, compiler: str | None, **rest: Any) -> None:
        try:
            options = shlex.split(cflags)
        except ValueError as error:
            raise Error(f"--cflags: {error}") from None
        loader = Loader(
            target, options, compiler, rest.pop("libraries", ()), rest.pop("symbols", {})
        )
        protect_with_each_input(loader.included_files)
        command(loader=loader, **rest)

    return wrapped


def one_kernel(module: Module, name: str | None, option: str = "--kernel") -> Kernel:
    if name is not None:
        return module[name]
    if (kernel := module.sole_kernel()) is None:
        raise CodeObjectError(
            f"choose a kernel with {option}; the kernels are: {listed(list(module.kernels))}"
        )
    return kernel


def counterpart(module: Module, name: str | None, first: Kernel) -> Kernel:
    """Choose the second kernel: by `name`, or else the first's namesake, or else the only one."""
    if name is None and len(module.kernels) > 1:
        for spelling in (first.name, short_name(first.name)):
            with suppress(UnknownName):
                return module[spelling]
    return one_kernel(module, name, "--other-kernel")
