"""Makes a tool from its name or file, and its settings, as a command or a campaign gives them."""

import ast
import inspect
import itertools
import runpy
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gcnsim import Error
from gcnsim.codeobject.names import listed, resolve_name
from gcnsim.suggestions import suggestion
from instrument.tool import Tool
from instrument.tools import BUILT_IN


def choose_tool(name: str, settings: Iterable[str]) -> Tool:
    """Make the built-in tool of that name, or run a Python file and make the tool it defines."""
    kinds = {key: type(tool) for key, tool in BUILT_IN.items()}
    kind = _defined_in(Path(name)) if is_file(name) else kinds[resolve_name("tool", name, kinds)]
    options = dict(map(_setting, settings))
    try:
        inspect.signature(kind).bind(**options)
    except TypeError as error:
        known = options_of(kind)
        guesses = (suggestion(option, known) for option in options if option not in known)
        hint = next(filter(None, guesses), f"its options are: {listed(list(known))}")
        raise Error(f"--set does not suit {name}: {error}; {hint}") from None
    return kind(**options)


def is_file(name: str) -> bool:
    return name.endswith(".py")


def options_of(kind: type[Tool]) -> dict[str, object]:
    """Return a tool's options, with their defaults."""
    return {name: each.default for name, each in inspect.signature(kind).parameters.items()}


@contextmanager
def reporting_failures(name: str) -> Iterator[None]:
    """Report an exception from a tool's own file as bad input, with its traceback."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        path, summary = str(Path(name)), traceback.TracebackException.from_exception(error)
        frames = list(itertools.dropwhile(lambda frame: frame.filename != path, summary.stack))
        if not frames and not (isinstance(error, SyntaxError) and error.filename == path):
            raise
        lines = *traceback.format_list(frames), *summary.format_exception_only()
        raise Error(f"the tool in {path} failed:\n{''.join(lines).rstrip()}") from None


def _defined_in(path: Path) -> type[Tool]:
    if not path.is_file():
        raise Error(f"{path}: no such file")
    defined = runpy.run_path(str(path), run_name=path.stem).values()
    kinds = [
        each
        for each in defined
        if isinstance(each, type) and issubclass(each, Tool) and each.__module__ == path.stem
    ]
    if len(kinds) != 1:
        raise Error(f"{path} must define one subclass of instrument.Tool, and has {len(kinds)}")
    if inspect.isabstract(kinds[0]):
        raise Error(f"the tool in {path} has no method instrument")
    return kinds[0]


def _setting(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not equals:
        raise Error(f"--set takes NAME=VALUE, not {text}")
    try:
        return name, ast.literal_eval(value)
    except (TypeError, ValueError, SyntaxError):
        return name, value
