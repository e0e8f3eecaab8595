"""Reads the bytes of an untrusted file, and checks every bound."""

from collections.abc import Iterator
from dataclasses import dataclass
from struct import Struct
from typing import Any

from gcnsim.errors import CodeObjectError


def align_up(value: int, alignment: int) -> int:
    return value + -value % max(alignment, 1)


@dataclass(frozen=True)
class FileRegion:
    """A view of part of a file. `origin` is what an error calls that file."""

    view: memoryview
    origin: str

    def __len__(self) -> int:
        return len(self.view)

    def error(self, cause: str) -> CodeObjectError:
        return CodeObjectError(f"{self.origin}: {cause}")

    def startswith(self, magic: bytes) -> bool:
        return self.view[: len(magic)] == magic

    def part(self, offset: int, size: int, what: str) -> "FileRegion":
        if not 0 <= offset <= offset + size <= len(self):
            raise self.error(
                f"truncated or corrupt: {what} needs {size:,} bytes at offset {offset:,}"
                f" of {len(self):,}"
            )
        return FileRegion(self.view[offset : offset + size], self.origin)

    def after(self, offset: int) -> "FileRegion":
        return FileRegion(self.view[offset:], self.origin)

    def called(self, origin: str) -> "FileRegion":
        return FileRegion(self.view, origin)

    def unpack(self, layout: Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.part(offset, layout.size, what).view)

    def rows(self, layout: Struct, what: str) -> Iterator[tuple[Any, ...]]:
        if len(self) % layout.size:
            raise self.error(f"corrupt: {what} does not hold a whole number of entries")
        return layout.iter_unpack(self.view)
