"""A digest of all the source that can affect a compiled function."""

import functools
import hashlib
import re
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (gcnsim\.[\w.]+) import ", re.MULTILINE)


@functools.cache
def _source(module: str) -> bytes:
    path = _ROOT.joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()


@functools.cache
def digest(*modules: str) -> str:
    """Of these modules, and of all in gcnsim that they import from, directly or not."""
    found, pending = set(), list(modules)
    while pending:
        if (module := pending.pop()) not in found:
            found.add(module)
            pending += (name.decode() for name in _IMPORT.findall(_source(module)))
    return hashlib.sha256(b"".join(map(_source, sorted(found)))).hexdigest()[:16]
