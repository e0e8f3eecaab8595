"""Runs a dispatch without a scheduler, for lockstep: another dispatch's waves drive its waves."""

from gcnsim.engine.execute.dispatch import Dispatch
from gcnsim.engine.execute.execution import Execution


class Follower(Execution):
    """An execution that follows another, with one thread, the same grid and the same residency."""

    def __init__(self, dispatch: Dispatch) -> None:
        super().__init__(dispatch)
        self._launch["register_bytes"] = self._register_bytes
        [self._worker] = self._workers
        # These are the first two arguments of `startup.follow`.
        self.addresses = self._launch_address, *self._worker_addresses

    def conclude(self, instructions: int, faulted_wave: int) -> None:
        """Record how the run ended. `faulted_wave` is an address, or 0."""
        self._worker["instructions"], self._worker["culprit"] = instructions, faulted_wave

    def run(self) -> int:
        """Run nothing, and end as `conclude` was told."""
        if self._worker["culprit"]:
            raise self._fault()
        return self.instructions
