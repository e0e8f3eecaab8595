"""The values that a tool can pass to inserted code, beside numbers and registers."""

from dataclasses import dataclass, field, replace
from enum import Enum
from operator import index

import numpy as np
import numpy.typing as npt

from gcnsim.analysis.graph import Step
from gcnsim.errors import CodeObjectError
from gcnsim.isa import Constant, Register
from instrument.assembly import DataLabel


def array_shape(dtype: npt.DTypeLike, count: int) -> tuple[np.dtype[np.generic], int]:
    """Check a variable's type and length, and raise `TypeError` or `ValueError` if they are bad."""
    empty = np.empty(0, dtype)
    if index(count) < 0 or empty.dtype.hasobject or empty.ndim > 1 or not empty.itemsize:
        raise ValueError(f"{count} elements of {empty.dtype}")
    return empty.dtype, index(count)


@dataclass(frozen=True)
class Variable:
    """An array in device memory, which starts as zeros. As an argument it is a pointer."""

    name: str
    dtype: np.dtype[np.generic]
    count: int
    kernel: str | None = field(repr=False)  # None if the object's kernels share it
    offset: int = field(default=0, repr=False)

    def __getitem__(self, element: int) -> "Variable":
        """Return the part of the array that begins with this element."""
        if not isinstance(element, int | np.integer) or not 0 <= element < self.count:
            raise CodeObjectError(f"{self.name} has {self.count} elements, and so no [{element}]")
        offset = self.offset + index(element) * self.dtype.itemsize
        return replace(self, count=self.count - index(element), offset=offset)

    @property
    def label(self) -> DataLabel:
        return DataLabel((self.kernel, self.name), self.offset)


@dataclass(frozen=True)
class WaveVariable:
    """A 64-bit value that each wave has to itself. It starts as zero, and is passed by value."""

    kernel: str
    number: int


class Captured(Enum):
    """A value that a wave was given when it started, whatever has since become of its register."""

    WORKGROUP_X = "workgroup_id_x"
    WORKGROUP_Y = "workgroup_id_y"
    WORKGROUP_Z = "workgroup_id_z"
    WORKITEM_X = "workitem_id_x"
    WORKITEM_Y = "workitem_id_y"
    WORKITEM_Z = "workitem_id_z"
    KERNARG = "kernarg_segment_ptr"


@dataclass(frozen=True)
class Address:
    """The 64-bit address that a memory instruction is about to use, in each lane."""

    step: Step
    second: bool = False  # choose the second address of an instruction such as ds_read2_b32

    def __post_init__(self) -> None:
        if not isinstance(self.step, Step):
            raise CodeObjectError(f"Address takes a step, not a {type(self.step).__name__}")
        access = self.step.access
        if access is None or access.addresses <= self.second:
            which = "second address" if access else "address"
            raise CodeObjectError(f"{self.step.instruction} has no {which}")


Number = int | float | np.integer | np.floating
Argument = Number | Constant | Register | Variable | WaveVariable | Captured | Address
