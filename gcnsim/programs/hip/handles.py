"""The objects that a program knows by an opaque pointer."""

import itertools
from typing import ClassVar, TypeVar

from gcnsim.programs.hip.errors import HipError

_Object = TypeVar("_Object", bound="Handled")
_NUMBERS = itertools.count(1 << 56, 16)  # which are no addresses, and are never used twice


class Handled:
    """An object that may have a handle."""

    error: ClassVar[str] = "InvalidValue"  # of a call that is given some other number for one
    handle = 0


class Handles:
    """The live objects of one process."""

    def __init__(self) -> None:
        self._objects: dict[int, Handled] = {}

    def add(self, value: Handled) -> int:
        """Return an object's handle, which it is given if it has none."""
        value.handle = value.handle or next(_NUMBERS)
        self._objects[value.handle] = value
        return value.handle

    def get(self, handle: int, kind: type[_Object]) -> _Object:
        if not isinstance(found := self._objects.get(handle), kind):
            raise HipError(kind.error)
        return found

    def holds(self, handle: int, kind: type[Handled]) -> bool:
        return isinstance(self._objects.get(handle), kind)

    def remove(self, value: Handled) -> None:
        self._objects.pop(value.handle, None)
