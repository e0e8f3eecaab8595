"""What each opcode computes, by family. Importing a family registers its handlers."""

from gcnsim.semantics import (
    addressing,
    atomics,
    bounds,
    comparison,
    control,
    conversion,
    cross_lane,
    floating,
    formats,
    integer,
    matrix,
    modifiers,
    packed,
    scalar_alu,
    shortcuts,
    transcendental,
    transfer,
    wave_registers,
)
from gcnsim.semantics.handlers import HANDLERS, Handler, Shape

__all__ = ["HANDLERS", "Handler", "Shape"]
