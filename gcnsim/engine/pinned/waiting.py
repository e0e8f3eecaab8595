"""Lets the simulator sleep while its waves wait for a host thread."""

import time

# Waiting waves run for this many instructions between naps, as a busy host answers within them.
POLLING = 1 << 13
LONGEST_TRIP = 64  # instructions from one look to the next, in a loop that does nothing else

_SHORTEST_NAP, _LONGEST_NAP = 20e-6, 0.05  # seconds, as are the rest
_NAP_PER_WORK = 12  # which leaves the core idle for 92% of a long wait
_NAP_OF_ONE_WAVE = 0.005
_PATIENCE = 0.02  # before more workgroups start, for the host may be waiting for their requests


class HostWait:
    """The time for which no wave has done anything but wait. Naps grow with it."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.restart()

    def restart(self) -> None:
        self._began = self._woke = self._extended = time.monotonic()
        self.is_long = False

    def extend(self) -> None:
        """Count the timeout from now."""
        self._extended = time.monotonic()

    def nap(self) -> bool:
        """Sleep for a moment, or return False if the time is up."""
        now = time.monotonic()
        waited = now - self._began
        if self.is_long and now - self._extended >= self._timeout:
            return False
        self.is_long = waited >= min(_PATIENCE, self._timeout)
        _nap(waited, min(_NAP_PER_WORK * (now - self._woke), _LONGEST_NAP))
        self._woke = time.monotonic()
        return True


def nap_since(began: int) -> int:
    """Sleep for compiled code, and return the time. Times are in microseconds, and 0 is now."""
    _nap(time.monotonic() - began / 1e6 if began else 0, _NAP_OF_ONE_WAVE)
    return time.monotonic_ns() // 1000


def _nap(waited: float, longest: float) -> None:
    time.sleep(max(min(waited / 4, longest), _SHORTEST_NAP))
