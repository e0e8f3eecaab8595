"""One code object of a program, loaded as it is or with a tool's instrumentation."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gcnsim.api.module import Kernel, Module
from gcnsim.codeobject import CodeObject
from gcnsim.device.globals import Globals
from gcnsim.device.loader import declared_variables
from gcnsim.device.run import Run
from gcnsim.programs.settings import ProgramSettings, ToolReport


class ProgramCode:
    """Adds an object to a module.

    A tool's version takes the original's place, unless it is to be verified. Then it has a module
    of its own, which only comparisons run.
    """

    def __init__(self, module: Module, original: CodeObject, settings: ProgramSettings) -> None:
        self.module, self.original, self._settings = module, original, settings
        self.loaded = self._rewritten = original
        self._home = module  # of the rewritten object
        self._runs: dict[str, Run] = {}  # the last of each instrumented kernel
        self._logs: defaultdict[str, list[np.ndarray]] = defaultdict(list)
        self.kernel = functools.cache(self._kernel)
        if settings.tool and (names := [*filter(self._is_chosen, original.kernels)]):
            self._rewritten = settings.tool.rewrite(original, names)
            if settings.verifies:
                self._home = Module([self._rewritten], target=module.target)
            else:
                self.loaded = self._rewritten
        module.add(self.loaded)

    def _is_chosen(self, name: str) -> bool:
        return self._settings.chooses_kernel(name) and self.original.kernels[name].kind == "normal"

    def _kernel(self, name: str, is_instrumented: bool) -> Kernel:
        if is_instrumented:
            return Kernel(self._home, self._rewritten, name)
        kernel = Kernel(self.module, self.loaded, name)
        if self.loaded is not self.original:  # whose code is still in the new object
            kernel.info = self.original.kernels[name]
        return kernel

    def note_instrumented(self, name: str, run: Run) -> None:
        """Keep what a tool has recorded. A comparison's run has done that in copies."""
        self._runs[name] = replace(run, globals={}, findings=())
        for variable, log in run.host_logs.items():
            self._logs[variable].append(log)
        if self._home is not self.module:
            for symbol in declared_variables(self._rewritten):
                if symbol.name not in self.original.symbols:
                    self._home.globals[symbol.name] = run.globals[symbol.name]

    def tool_reports(self) -> Iterator[ToolReport]:
        """Yield a report of all the launches of each instrumented kernel that has run."""
        logs = {symbol: np.concatenate(parts) for symbol, parts in self._logs.items()}
        for name, run in self._runs.items():
            assert self._settings.tool
            whole = replace(run, globals=Globals(self._home.images), host_logs=logs)
            yield self._settings.tool.report(self.kernel(name, True), whole)

    def unload(self) -> None:
        if self.loaded is self.original:  # or a tool's report would need its variables
            self.module.remove(self.loaded)
