"""Reads maps from an untrusted file, and checks the type of every value."""

import reprlib
from typing import Any, Self, TypeVar

import msgpack

from gcnsim.codeobject.region import FileRegion

_T = TypeVar("_T")
_REQUIRED: Any = object()


class Record:
    """A map from a note or from the metadata, whose values are checked as they are taken out."""

    subject = "metadata"

    def __init__(self, entries: object, file: FileRegion) -> None:
        if not isinstance(entries, dict):
            raise file.error(
                f"corrupt {self.subject}: a {type(entries).__name__} where a map belongs"
            )
        self.entries: dict[Any, Any] = entries
        self.file = file

    @classmethod
    def unpack(cls, contents: FileRegion, what: str, version: int, **options: bool) -> Self:
        """Read a MessagePack map that gcnsim wrote, and refuse any other format version."""
        try:
            document = cls(msgpack.unpackb(contents.view, **options), contents)
        except (TypeError, ValueError, msgpack.UnpackException) as error:
            raise contents.error(f"corrupt {what}: {error}") from None
        document.require_version(what, version)
        return document

    def require_version(self, what: str, version: int) -> None:
        """Refuse any other format version. A document without one has the first."""
        if (found := self.get("version", int, 1)) != version:
            raise self.file.error(
                f"its {what} has format version {found}, and this release reads only"
                f" version {version}"
            )

    def child(self, key: str) -> Self:
        return type(self)(self.get(key, dict), self.file)

    def get(self, key: str, kind: type[_T], default: _T = _REQUIRED) -> _T:
        if key not in self.entries:
            if default is _REQUIRED:
                raise self.file.error(f"corrupt {self.subject}: {key} is missing")
            return default
        return self._checked(key, self.entries[key], kind)

    def optional(self, key: str, kind: type[_T]) -> _T | None:
        return self.get(key, kind) if key in self.entries else None

    def list_of(self, key: str, kind: type[_T]) -> list[_T]:
        return [self._checked(key, item, kind) for item in self.get(key, list, [])]

    def triple(self, key: str) -> tuple[int, int, int] | None:
        """Return three numbers, or None if they are absent or all zero."""
        match self.list_of(key, int):
            case [] | [0, 0, 0]:
                return None
            case [x, y, z]:
                return x, y, z
        raise self.file.error(f"corrupt {self.subject}: {key} does not have three numbers")

    def records(self, key: str) -> list["Record"]:
        return [Record(item, self.file) for item in self.get(key, list, [])]

    def _checked(self, key: str, value: object, kind: type[_T]) -> _T:
        if not isinstance(value, kind) or (isinstance(value, int) and value < 0):
            raise self.file.error(f"corrupt {self.subject}: {key} cannot be {reprlib.repr(value)}")
        return value
