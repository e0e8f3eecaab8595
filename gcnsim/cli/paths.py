"""Track the files that a command reads, so that none of its outputs overwrites one."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from gcnsim.errors import Error
from gcnsim.files import atomically

_INCLUDED = f"{__name__}.included"


class _DryRun(Exception):
    """The exception that abandons a trial write."""


class _InputPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        protect(path := Path(value))
        return path


FILE = _InputPath()
OUTPUT = click.Path(readable=False, path_type=Path)


def protect(*inputs: Path) -> None:
    """Mark files as inputs. Parameters of the type `FILE` are marked automatically."""
    _inputs().extend(inputs)


def protect_with_each_input(included: Callable[[Path], Iterable[Path]]) -> None:
    """Also protect what an input includes. Finding that is slow, so it waits until it matters."""
    click.get_current_context().meta[_INCLUDED] = included


def check_outputs(*given: Path | None) -> None:
    """Refuse outputs that are inputs, repeated or unwritable. Call this before any work."""
    outputs = [path for path in given if path]
    inputs, included = _inputs(), click.get_current_context().meta.get(_INCLUDED)
    if included and any(path.is_file() for path in outputs):
        inputs = inputs + [file for each in inputs for file in included(each)]
    for index, path in enumerate(outputs):
        if any(_are_one_file(path, each) for each in inputs):
            raise Error(f"{path} is an input, and will not be replaced")
        if any(_are_one_file(path, each) for each in outputs[:index]):
            raise Error(f"two outputs would both be written to {path}")
        with suppress(_DryRun), atomically(path):
            raise _DryRun


def _inputs() -> list[Path]:
    inputs: list[Path] = click.get_current_context().meta.setdefault(__name__, [])
    return inputs


def _are_one_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)
