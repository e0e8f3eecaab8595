"""Supplies `gcnsim exec` with a tool. gcnsim finds this through an entry point."""

from collections.abc import Iterable, Sequence

from gcnsim import Kernel, Module, Run
from gcnsim.codeobject import CodeObject
from instrument.api import apply, report
from instrument.choice import choose_tool, reporting_failures
from instrument.tool import Report


class ProgramTool:
    """A built-in tool, or one in a file, with the settings that a command has given it."""

    def __init__(self, name: str, settings: Iterable[str]) -> None:
        self._name = name
        with reporting_failures(name):
            self._tool = choose_tool(name, settings)

    def rewrite(self, code: CodeObject, kernels: Sequence[str]) -> CodeObject:
        with reporting_failures(self._name):
            return apply(Module([code]), self._tool, kernels).objects[0]

    def report(self, kernel: Kernel, run: Run) -> Report:
        with reporting_failures(self._name):
            return report(kernel, run, self._tool)
