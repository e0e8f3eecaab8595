"""Works out where a code object's contents lie in memory, counted from its load address."""

from bisect import bisect_right
from dataclasses import dataclass, field

from gcnsim.codeobject import elf as e
from gcnsim.codeobject.region import FileRegion, align_up

MAX_IMAGE_SIZE = 1 << 30


@dataclass(frozen=True)
class Segment:
    """A loaded range of `size` bytes, which begins with `data` and is zero after it."""

    address: int
    size: int
    data: memoryview = field(repr=False)
    writable: bool
    executable: bool

    @property
    def end(self) -> int:
        return self.address + self.size


class ImageLayout:
    """The segments of a code object. An unlinked one gets a segment for each section, in order."""

    def __init__(self, elf: e.Elf) -> None:
        self._elf = elf
        self.linked = elf.header.type != e.ET_REL
        self.section_addresses: dict[int, int] = {}
        self.segments = self._load_segments() if self.linked else self._place_sections()
        self.end = max((segment.end for segment in self.segments), default=0)
        if self.end > MAX_IMAGE_SIZE:
            raise elf.file.error(
                f"it takes {self.end:,} bytes of memory, and the limit is {MAX_IMAGE_SIZE:,}"
            )

    def address_of(self, symbol: e.SymbolEntry) -> int | None:
        """Return a symbol's address, or None if it is undefined or its section is not loaded."""
        if not symbol.in_section or not self._elf.section(symbol.section).flags & e.SHF_ALLOC:
            return None
        return symbol.value + self.section_addresses.get(symbol.section, 0)

    def segment_at(self, address: int, size: int, what: str) -> Segment:
        index = bisect_right(self.segments, address, key=lambda segment: segment.address)
        if index and address + size <= self.segments[index - 1].end:
            return self.segments[index - 1]
        raise self._elf.file.error(f"corrupt: {what} at {address:#x} is outside every segment")

    def read(self, address: int, size: int, what: str) -> FileRegion:
        segment = self.segment_at(address, size, what)
        contents = FileRegion(segment.data, self._elf.file.origin)
        return contents.part(address - segment.address, size, what)

    def _load_segments(self) -> list[Segment]:
        file = self._elf.file
        segments: list[Segment] = []
        for header in sorted(self._elf.program_headers(), key=lambda header: header.address):
            if header.type != e.PT_LOAD:
                continue
            if header.file_size > header.memory_size:
                raise file.error("corrupt: a segment is larger in the file than in memory")
            if segments and header.address < segments[-1].end:
                raise file.error(f"corrupt: two segments overlap at {header.address:#x}")
            data = file.part(header.offset, header.file_size, "a segment").view
            writable, executable = bool(header.flags & e.PF_W), bool(header.flags & e.PF_X)
            segments.append(Segment(header.address, header.memory_size, data, writable, executable))
        return segments

    def _place_sections(self) -> list[Segment]:
        segments = []
        end = 0
        for index, section in enumerate(self._elf.sections):
            if not section.flags & e.SHF_ALLOC:
                continue
            address = self.section_addresses[index] = align_up(end, section.alignment)
            end = address + section.size
            if section.size:
                data = self._elf.contents(section).view
                writable = bool(section.flags & e.SHF_WRITE)
                executable = bool(section.flags & e.SHF_EXECINSTR)
                segments.append(Segment(address, section.size, data, writable, executable))
        return segments
