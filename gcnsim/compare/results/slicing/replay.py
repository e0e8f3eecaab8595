"""Run one workgroup of a launch again and again, so that the cost does not grow with the grid."""

from dataclasses import replace

from gcnsim.compare.pair import Side
from gcnsim.engine.execute.dispatch import STEADY
from gcnsim.engine.execute.execution import Execution
from gcnsim.engine.execute.halts import Halt
from gcnsim.engine.float_environment import float_environment
from gcnsim.engine.observer import Observer


class GroupReplay:
    """Runs a workgroup alone. No hostcall is served, since a service may have effects."""

    def __init__(self, side: Side, workgroup: int, observer: Observer, budget: int) -> None:
        self._before = [(b.bytes, b.bytes.copy()) for b in side.memory.buffers if b.writable]
        self._dispatch = replace(
            side.start(STEADY, observer).dispatch,
            only_group=workgroup,
            serve_host=lambda: False,
            max_instructions=budget,
        )
        self._execution = Execution(self._dispatch)
        self.size = sum(data.size for data, _ in self._before)  # which each run must restore

    @property
    def instructions(self) -> int:
        return self._execution.instructions

    @float_environment()
    def run(self) -> bool:
        """Run from the side's first memory, and say whether the workgroup came to its end."""
        for data, before in self._before:
            data[:] = before
        if not (self._execution.is_small and self._execution.restart(self._dispatch)):
            self._execution = Execution(self._dispatch)
        try:
            self._execution.run()
        except Halt:
            return False
        return True
