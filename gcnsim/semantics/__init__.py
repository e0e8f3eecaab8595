"""Defines what each opcode computes, by family. Importing a family registers its handlers."""

from gcnsim.semantics import control, small_floats, wave_registers
from gcnsim.semantics.alu import (
    comparison,
    conversion,
    cross_lane,
    floating,
    integer,
    modifiers,
    packed,
    scalar,
    transcendental,
)
from gcnsim.semantics.handlers import HANDLERS, Handler, Shape
from gcnsim.semantics.matrix import aligned, products
from gcnsim.semantics.memory import addressing, atomics, bounds, fast_paths, formats, transfer

__all__ = ["HANDLERS", "Handler", "Shape"]
