"""The base class of tools, the results that a tool is given after a run, and its report."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from textwrap import indent
from typing import Any, Self

import numpy as np
from tabulate import tabulate

from gcnsim.codeobject import demangle
from gcnsim.codeobject.names import short_name
from gcnsim.isa.processors import DEFAULT_TARGET
from instrument.kernel_code import KernelCode


@dataclass(frozen=True)
class Results:
    """The raw data that one kernel has recorded, from which a tool makes its report."""

    tool: str
    kernel: str
    facts: Any  # what the tool's `instrument` returned, with lists for tuples
    variables: Mapping[str, np.ndarray]  # the tool's own by name, and its probes' as bytes
    host_log: np.ndarray  # the seven words of each call that the host got in this run, oldest first
    missed_calls: int
    cut_short: int = 0
    target: str = DEFAULT_TARGET  # the kernel's processor


@dataclass(frozen=True)
class Report:
    """What a tool says of one kernel. A subclass adds fields, a `summary` and a `table`."""

    tool: str
    kernel: str
    missed_calls: int  # how often waves called code that is not instrumented
    cut_short: int = field(default=0, kw_only=True)  # launches that ended before all had counted

    @classmethod
    def of(cls, results: Results, *fields: Any) -> Self:
        common = results.tool, results.kernel, results.missed_calls
        return cls(*common, *fields, cut_short=results.cut_short)

    def short(self, location: str) -> str:
        """Shorten a location to "+0x2c" in the kernel, or to "helper+0x10" in a function."""
        function, plus, offset = location.rpartition("+")
        return ("" if function == self.kernel else short_name(function)) + plus + offset

    def summary(self) -> str:
        return "no results"

    def table(self) -> Iterable[Sequence[object]]:
        """List a row of headings, and then the rows."""
        return []

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [f"{self.tool} of {demangle(self.kernel)}: {self.summary()}"]
        if len(rows := [*self.table()]) > 1:
            table = tabulate(rows, "firstrow", "plain", floatfmt=".1f", intfmt=",")
            lines.append(indent(table, "  "))
        if self.missed_calls:
            lines.append(f"{self.missed_calls:,} calls went to code that is not instrumented.")
        if self.cut_short:
            launches = f"{self.cut_short:,} launch{'es' * (self.cut_short > 1)}"
            lines.append(f"The counts are too low: a fault or an interrupt cut {launches} short.")
        return "\n".join(lines)


@dataclass(frozen=True)
class _Variables(Report):
    variables: Mapping[str, list[Any]]

    def summary(self) -> str:
        return "its variables"

    def table(self) -> Iterable[Sequence[object]]:
        yield "name", "values"
        for name, values in self.variables.items():
            yield name, np.array2string(np.array(values, object), 10**6, threshold=16)


class Tool(ABC):
    """The base class of instrumentation tools."""

    name: str  # saved in the object, to find the tool again for its report

    @abstractmethod
    def instrument(self, kernel: KernelCode) -> Any:
        """Insert snippets. What this returns is saved in the object, and must be plain data."""

    def report(self, results: Results) -> Report:
        return report_of_variables(results)


def report_of_variables(results: Results) -> Report:
    # JSON turns the records of a structured array into lists as well.
    plain = json.loads(json.dumps({**results.variables}, default=np.ndarray.tolist))
    return _Variables.of(results, plain)
