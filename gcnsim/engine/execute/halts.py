"""Says why a dispatch stopped short of its end, and where its waves were."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


class Cause(Enum):
    """The reason why a dispatch cannot finish."""

    FAULT = auto()
    DEADLOCK = auto()
    UNANSWERED = auto()  # all waves wait, and the host has not changed pinned memory in time
    ABANDONED = auto()  # a deadlock that a running host thread might have ended, and has not
    LAUNCH_BUDGET = auto()
    GROUP_BUDGET = auto()
    CHIP_BUDGET = auto()  # GROUP_BUDGET in a timed run, where resident workgroups share it


@dataclass(frozen=True)
class HaltedWave:
    """A wave as it stood when its dispatch halted."""

    pc: int  # of the instruction that faulted or waits; otherwise of the next one
    state: Any  # a copy of its WAVE
    address: int  # of the whole wave, for as long as the execution lives


class Halt(Exception):
    """The dispatch cannot finish. The first of `waves` is the one most to blame."""

    def __init__(self, cause: Cause, waves: list[HaltedWave]) -> None:
        self.cause, self.waves = cause, waves
