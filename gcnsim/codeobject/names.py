"""Finds a kernel or a variable by what the user calls it, and shortens symbols for reports."""

import functools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from gcnsim.codeobject import demangle
from gcnsim.codeobject.symbols import split_signature
from gcnsim.errors import CodeObjectError
from gcnsim.suggestions import suggestion

_Value = TypeVar("_Value")
_MOST_LISTED = 8
_LONGEST_LINE = 200


class UnknownName(CodeObjectError, KeyError):
    """Raised for a name that matches no symbol, or several."""

    __str__ = CodeObjectError.__str__  # KeyError would quote the message


def numbered(items: Iterable[tuple[str, _Value]]) -> dict[str, _Value]:
    """Make repeated names unique, as a library needs: the second is "name#2", and so on."""
    seen: Counter[str] = Counter()
    result = {}
    for name, value in items:
        seen[name] += 1
        result[name if seen[name] == 1 else f"{name}#{seen[name]}"] = value
    return result


def _stem(name: str) -> str:
    """Return a name without its namespace, template arguments or parameters."""
    return split_signature(name)[0].partition("<")[0].rpartition("::")[2]


@functools.lru_cache(1 << 15)  # more than the largest libraries have kernels
def _spellings(symbol: str) -> set[str]:
    """Spell a symbol with and without its parameters, template arguments and namespace."""
    mangled, clone = _split_clone(symbol)
    signature = demangle(mangled)
    name = split_signature(signature)[0]
    template, stem = name.partition("<")[0], _stem(name)
    spellings = signature, signature[signature.find(name) :], name + clone, name, template, stem
    return {each.replace(" ", "") for each in (*spellings, stem + name[len(template) :])}


def matching(name: str, symbols: Collection[str]) -> list[str]:
    """Return the symbols that a name may mean. A clone ("f.original") is the last resort."""
    if name in symbols:
        return [name]
    spelling = str(name).replace(" ", "")
    matches = [symbol for symbol in symbols if "#" not in symbol and spelling in _spellings(symbol)]
    return [symbol for symbol in matches if not _split_clone(symbol)[1]] or matches


def resolve_name(kind: str, name: str, symbols: Collection[str]) -> str:
    if len(matches := matching(name, symbols)) == 1:
        return matches[0]
    if matches:
        raise UnknownName(f"{name} could be any of {len(matches)} {kind}s: {listed(matches)}")
    spellings = {symbol: _spellings(symbol) for symbol in symbols if "#" not in symbol}
    raise UnknownName(f"there is no {kind} {name}; {_hint(kind, str(name), spellings)}")


def _hint(kind: str, name: str, spellings: Mapping[str, set[str]]) -> str:
    stem = _stem(demangle(name))
    if namesakes := [symbol for symbol, each in spellings.items() if stem in each]:
        return f"those called {stem} are: {listed(namesakes)}"
    choices = f"{kind}s are: {listed(list(spellings))}"
    if guess := suggestion(stem, {min(each, key=len) for each in spellings.values()}):
        return guess if len(spellings) > _MOST_LISTED else f"{guess} The {choices}"
    return f"the {choices}"


def listed(symbols: list[str]) -> str:
    shown = [*map(demangle, symbols[:_MOST_LISTED])] or ["none"]
    if len(symbols) > _MOST_LISTED:
        shown.append(f"and {len(symbols) - _MOST_LISTED:,} more")
    line = "; ".join(shown)
    return line if len(line) <= _LONGEST_LINE else "".join(f"\n  {each}" for each in shown)


@functools.lru_cache(1 << 10)
def short_name(symbol: str) -> str:
    """Return a symbol's demangled name without its parameters, for reports."""
    mangled, clone = _split_clone(symbol)
    return split_signature(demangle(mangled))[0] + clone


def _split_clone(symbol: str) -> tuple[str, str]:
    mangled, dot, suffix = symbol.partition(".")
    return (mangled, dot + suffix) if symbol.startswith("_Z") else (symbol, "")
