"""Definitions that several of the built-in tools share."""

from gcnsim import isa
from instrument.interface import Captured

WORKITEM = Captured.WORKITEM_X, Captured.WORKITEM_Y, Captured.WORKITEM_Z  # for probes.h's wave_of


def writes_exec(instruction: isa.Instruction) -> bool:
    return not instruction.writes.isdisjoint(isa.EXEC.dwords())
