"""Expand a job that has a sweep into one job for each of the sweep's points."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gcnsim.errors import LaunchError

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Sweep:
    """The points of a sweep: every combination of a table's values, for one table or a list."""

    def __init__(self, written: Any) -> None:
        tables = written if isinstance(written, list | tuple) else [written]
        if not tables or not all(isinstance(table, Mapping) for table in tables):
            raise LaunchError("sweep must be a table such as { n = [64, 128] }, or a list of them")
        self._tables = [{name: _choices(name, table[name]) for name in table} for table in tables]
        if any(table.keys() != tables[0].keys() for table in tables):
            raise LaunchError("the tables of a sweep must all have the same names")

    @property
    def size(self) -> int:
        return sum(math.prod(map(len, table.values())) for table in self._tables)

    def fill(self, settings: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """Yield the settings with each point filled in, and that point."""
        for table in self._tables:
            for values in itertools.product(*table.values()):
                point = _Point(dict(zip(table, map(_plain, values), strict=True)))
                filled = {key: point.fill(_plain(value)) for key, value in settings.items()}
                for name in point.unused:
                    raise LaunchError(f'{name} is swept, but no value has "{{{name}}}" in it')
                yield filled, point.values


def _choices(name: str, values: Any) -> list[Any] | tuple[Any, ...] | range:
    if isinstance(values, np.ndarray):
        raise LaunchError(f"{name} could be one array or many values; write [array] or list(array)")
    if not isinstance(values, list | tuple | range):
        return [values]
    if not values:
        raise LaunchError(f"the sweep has no values for {name}")
    return values


def _plain(value: Any) -> Any:
    """Convert Python's paths and tuples to the strings and lists that a file would have."""
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class _Point:
    def __init__(self, values: dict[str, Any]) -> None:
        self.values, self.unused = values, dict.fromkeys(values)

    def fill(self, value: Any) -> Any:
        """Fill in placeholders. A lone one keeps its value's type, and other braces are text."""
        if isinstance(value, list):
            return [self.fill(each) for each in value]
        if isinstance(value, dict):
            return {key: self.fill(each) for key, each in value.items()}
        if not isinstance(value, str):
            return value
        if whole := _PLACEHOLDER.fullmatch(value):
            return self._value(whole)
        return _PLACEHOLDER.sub(lambda match: str(self._value(match)), value)

    def _value(self, placeholder: re.Match[str]) -> Any:
        self.unused.pop(placeholder[1], None)
        return self.values.get(placeholder[1], placeholder[0])
