"""Reads AMDGPU code objects, and the containers that they come in."""

from gcnsim.codeobject.codeobject import CodeObject
from gcnsim.codeobject.containers.reader import read
from gcnsim.codeobject.descriptor import Descriptor
from gcnsim.codeobject.kernels import Argument, KernelInfo
from gcnsim.codeobject.layout import Segment
from gcnsim.codeobject.occupancy import Occupancy, occupancy
from gcnsim.codeobject.symbols import Symbol, demangle
from gcnsim.codeobject.target import Target

__all__ = [
    "Argument",
    "CodeObject",
    "Descriptor",
    "KernelInfo",
    "Occupancy",
    "Segment",
    "Symbol",
    "Target",
    "demangle",
    "occupancy",
    "read",
]
