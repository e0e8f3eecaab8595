"""A digest of all the source that can affect a compiled function."""

import functools
import hashlib
import re
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"\nfrom (gcnsim[\w.]*) import (\([^)]*|.*)")


@functools.cache
def _source(module: str) -> str:
    path = _ROOT.joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8")


@functools.cache
def _submodules(module: str) -> set[str]:
    return {path.stem for path in _ROOT.joinpath(*module.split(".")).glob("*")}


@functools.cache
def _imports(module: str) -> set[str]:
    """A package imports its own modules only to register them, so those do not count."""
    return {
        f"{origin}.{name}" if name in _submodules(origin) else origin
        for origin, names in _IMPORT.findall(_source(module))
        if origin != module
        for name in re.findall(r"\w+", names)
    }


@functools.cache
def digest(*modules: str) -> str:
    """Of these modules, and of all in gcnsim that they import from, directly or not."""
    found, pending = set(), list(modules)
    while pending:
        if (module := pending.pop()) not in found:
            found.add(module)
            pending += _imports(module)
    return hashlib.sha256("".join(map(_source, sorted(found))).encode()).hexdigest()[:16]
