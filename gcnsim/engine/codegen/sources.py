"""Digest all the source that can affect a compiled function, for the key of its machine code.

Parsing takes milliseconds a file, so what it finds is cached under a hash of the file's text.
"""

import ast
import functools
import os
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

from gcnsim.engine.codegen.cache import Cache, short_hash

_ROOT = Path(__file__).parents[3]


@functools.cache
def digest(*modules: str) -> str:
    """Digest the code of these modules, and of all in gcnsim that they import, directly or not."""
    found, pending = {}, list(modules)
    while pending:
        if (module := pending.pop()) not in found:
            found[module], imports = _scan(module)
            pending += imports
    return short_hash(repr(sorted(found.items())).encode())


@functools.cache
def _scan(module: str) -> tuple[str, set[str]]:
    """Return a hash of a module's code, and the modules of gcnsim that it imports."""
    is_package = "__init__" in _members(module)
    path = module.replace(".", "/") + ("/__init__.py" if is_package else ".py")
    text = (_ROOT / path).read_bytes()
    file = f"{module}.{short_hash(text)}.txt"
    if not (summary := _summaries().read(file)):
        summary = _summarize(text).encode()
        _summaries().try_write(file, summary)
    code, *imports = summary.decode().split()
    package = module if is_package else module.rpartition(".")[0]
    return code, set(_resolve(imports, package, is_package))


@functools.cache
def _summaries() -> Cache:
    return Cache(Path(__file__).read_text("utf-8"))


def _summarize(text: bytes) -> str:
    """List a hash of the code without comments and docstrings, then each import as origin:name."""
    tree, imports = ast.parse(text), []
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                imports += [f"{alias.name}:" for alias in node.names]
            case ast.ImportFrom():
                origin = "." * node.level + (node.module or "")
                imports += [f"{origin}:{alias.name}" for alias in node.names]
            case ast.Module() | ast.ClassDef() | ast.FunctionDef():
                if ast.get_docstring(node) is not None:
                    del node.body[0]
    ours = [each for each in imports if each.startswith((".", "gcnsim.", "gcnsim:"))]
    return " ".join([short_hash(ast.dump(tree).encode()), *ours])


def _resolve(imports: list[str], package: str, is_package: bool) -> Iterator[str]:
    for each in imports:
        origin, _, name = each.partition(":")
        origin = resolve_name(origin, package)
        if name not in _members(origin):
            yield origin
        # A package imports whole modules of its own only so that they register their handlers.
        elif not (is_package and f"{origin}.".startswith(f"{package}.")):
            yield f"{origin}.{name}"


@functools.cache
def _members(module: str) -> set[str]:
    """Return the names of a package's modules. A module that is no package has none."""
    try:
        files = os.listdir(f"{_ROOT}/{module.replace('.', '/')}")  # noqa: PTH208
    except FileNotFoundError:
        return set()
    return {file.removesuffix(".py") for file in files}
