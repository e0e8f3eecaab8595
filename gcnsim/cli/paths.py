"""The files that a command reads and writes, and keeping the two apart."""

import os
from pathlib import Path
from typing import Any

import click

from gcnsim.errors import Error


class _Input(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        protect(path := Path(value))
        return path


FILE = _Input()
OUTPUT = click.Path(readable=False, path_type=Path)


def protect(*inputs: Path) -> None:
    """For files that the command reads, beside its parameters of the type `FILE`."""
    _inputs().extend(inputs)


def check_outputs(*given: Path | None) -> None:
    """To be called with all that a command will write, before its work."""
    outputs = [path for path in given if path]
    for index, path in enumerate(outputs):
        real = _real(path)
        if any(_are_one_file(path, each) for each in _inputs()):
            raise Error(f"{path} is an input, and will not be replaced")
        if any(_are_one_file(path, each) for each in outputs[:index]):
            raise Error(f"two outputs would both be written to {path}")
        if path.exists() and not path.is_file():
            raise Error(f"cannot write {path}: it is not a regular file")
        if not real.parent.is_dir():
            raise Error(f"cannot write {path}: there is no folder {real.parent}")
        if not os.access(real.parent, os.W_OK):
            raise Error(f"cannot write {path}: its folder is not writable")


def _inputs() -> list[Path]:
    inputs: list[Path] = click.get_current_context().meta.setdefault(__name__, [])
    return inputs


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises for a loop of links


def _are_one_file(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else _real(one) == _real(other)
