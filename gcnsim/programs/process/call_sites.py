"""Names the places in a running program from which it has called HIP."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gcnsim.analysis.blame import HIP_HEADER
from gcnsim.codeobject import elf as e
from gcnsim.codeobject.containers.reader import open_file
from gcnsim.codeobject.layout import ImageLayout
from gcnsim.codeobject.names import short_name
from gcnsim.errors import CodeObjectError

if TYPE_CHECKING:
    from gcnsim.codeobject.dwarf.inlining import Inlining
    from gcnsim.codeobject.dwarf.lines import LineTable

_MAPPING = re.compile(r"(\w+)-(\w+) \S+ (\w+) \S+ \S+ *(.*)")
_HIP_WRAPPER = re.compile(r"hip[A-Z]|.*__device_stub__")


class _Mapping(NamedTuple):
    addresses: range
    offset: int
    name: str  # a file's path, a word such as "[stack]", or nothing


class CallSite(NamedTuple):
    """One call of HIP. Putting it into words reads debug information, so it waits for a report."""

    function: str
    frames: tuple[int, ...]
    process: "ProcessMap"

    def __str__(self) -> str:
        place = self.process.place_of(self.frames)
        return f"{self.function} at {place}" if place else self.function


class ProcessMap:
    """What is mapped in a process, as of when it was last seen alive."""

    def __init__(self, pid: int) -> None:
        self._folder = Path("/proc", str(pid))
        self._text = ""

    def refresh(self) -> None:
        with contextlib.suppress(OSError):
            self._text = os.fsdecode((self._folder / "maps").read_bytes()) or self._text

    def thread_count(self) -> int | None:
        try:
            return sum(1 for _ in (self._folder / "task").iterdir())
        except OSError:
            return None

    def parent(self) -> int | None:
        try:
            return int((self._folder / "stat").read_bytes().rpartition(b")")[2].split()[1])
        except OSError:
            return None

    def path_of(self, name: str) -> Path:
        """Return a path that means here what a name means to the process."""
        return self._folder / "cwd" / name

    def mapping_at(self, address: int) -> _Mapping | None:
        self.refresh()
        for start, end, offset, name in _MAPPING.findall(self._text):
            if address in (addresses := range(int(start, 16), int(end, 16))):
                return _Mapping(addresses, int(offset, 16), name)
        return None

    def place_of(self, frames: tuple[int, ...]) -> str | None:
        """Name the innermost caller that is the program's own, and no wrapper of HIP's."""
        return next((place for frame in frames if frame for place in self._places(frame - 1)), None)

    def _places(self, address: int) -> Iterator[str]:
        mapping = self.mapping_at(address)
        if mapping and mapping.name.startswith("/"):
            with contextlib.suppress(CodeObjectError):  # a report does without what is unreadable
                offset = address - mapping.addresses.start + mapping.offset
                yield from _host_file(mapping.name).places(offset)


class _HostFile:
    def __init__(self, path: str) -> None:
        self._name, self._elf = Path(path).name, e.Elf(open_file(Path(path)))

    def places(self, offset: int) -> Iterator[str]:
        """Yield the line of the code at an offset of the file, or else its function."""
        headers = self._elf.program_headers()
        holder = next((h for h in headers if 0 <= offset - h.offset < h.file_size), None)
        address = offset - holder.offset + holder.address if holder else offset
        name, start = self._function_at(address)
        if _HIP_WRAPPER.match(name):
            return
        if not (line := next(self._lines.within(address, address + 1), None)):
            yield f"{name or self._name}+{address - start:#x}"
        elif not HIP_HEADER.search(line.path):
            yield str(line)
        else:
            calls = reversed([*self._inlining.at(address)])
            yield from (call.place for call in calls if not HIP_HEADER.search(call.path))

    def _function_at(self, address: int) -> tuple[str, int]:
        found = (each for each in self._symbols if 0 <= address - each[1].value < each[1].size)
        return next(((short_name(name), entry.value) for name, entry in found), ("", 0))

    @functools.cached_property
    def _symbols(self) -> list[tuple[str, e.SymbolEntry]]:
        return [*self._elf.defined_symbols()]

    @functools.cached_property
    def _lines(self) -> "LineTable":
        from gcnsim.codeobject.dwarf.lines import LineTable  # pyelftools is slow to import

        return LineTable(self._elf, ImageLayout(self._elf))

    @functools.cached_property
    def _inlining(self) -> "Inlining":
        from gcnsim.codeobject.dwarf.inlining import Inlining

        return Inlining(self._elf, ImageLayout(self._elf))


_host_file = functools.lru_cache(16)(_HostFile)
