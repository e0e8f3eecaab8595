"""A cycle-level model of the whole chip. It decides when an instruction runs, never what it does.

Importing this package does not import numba.
"""

from gcnsim.timing.machine import Machine
from gcnsim.timing.results import Timing

__all__ = ["Machine", "Timing"]
