"""A dispatch that has no schedule of its own: the waves of another one start and run its waves."""

from gcnsim.engine.execute.dispatch import Dispatch
from gcnsim.engine.execute.execution import Execution


class Follower(Execution):
    """Both dispatches have one thread, the same grid and as many resident workgroups."""

    def __init__(self, dispatch: Dispatch) -> None:
        super().__init__(dispatch)
        self._launch["register_bytes"] = self._register_bytes
        [self._worker] = self._workers
        # What `startup.follow` takes.
        self.addresses = self._launch_address, *self._worker_addresses

    def conclude(self, instructions: int, faulted_wave: int) -> None:
        """`faulted_wave` is an address, or 0."""
        self._worker["instructions"], self._worker["culprit"] = instructions, faulted_wave

    def run(self) -> int:
        """Runs nothing, and ends as `conclude` was told."""
        if self._worker["culprit"]:
            raise self._fault()
        return self.instructions
