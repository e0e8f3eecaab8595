"""Runs a dispatch without a scheduler, for lockstep: another dispatch's waves drive its waves."""

from gcnsim.engine.execute.dispatch import Dispatch
from gcnsim.engine.execute.execution import Execution
from gcnsim.engine.execute.halts import Cause, Halt
from gcnsim.semantics.state import Status


class Follower(Execution):
    """An execution that follows another, with one thread, the same grid and the same residency."""

    def __init__(self, dispatch: Dispatch) -> None:
        super().__init__(dispatch)
        self._launch["register_bytes"] = self._register_bytes
        [self._worker] = self._workers
        # These are the first two arguments of `startup.follow`.
        self.addresses = self._launch_address, *self._worker_addresses

    def conclude(self, instructions: int, faulted_wave: int) -> None:
        """Record how the run ended. `faulted_wave`, an address or 0, may only have waited."""
        self._worker["instructions"], self._worker["culprit"] = instructions, faulted_wave

    def run(self) -> int:
        """Run nothing, and end as `conclude` was told."""
        if culprit := int(self._worker["culprit"]):
            wave = self._halted(culprit)
            is_waiting = wave.state["status"] == Status.RUNNING
            raise Halt(Cause.UNANSWERED, [wave]) if is_waiting else self._fault()
        return self.instructions
