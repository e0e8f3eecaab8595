"""Find the function, source line and stack frames of an address in loaded code."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import NamedTuple

from gcnsim import isa
from gcnsim.codeobject.dwarf.inlining import KERNEL_BODY, InlinedCall
from gcnsim.codeobject.instrumentation import Origins
from gcnsim.codeobject.names import short_name
from gcnsim.device.loader import Image, Images
from gcnsim.errors import Error


@dataclass(frozen=True)
class StackFrame:
    """One frame of a backtrace."""

    function: str
    pc: int  # in an outer frame, the pc of the call
    path: str | None
    line: int | None
    inlined: bool  # whether the function was inlined into the next frame's


class SourceScope(NamedTuple):
    """A function, real or inlined, and the line of it that an instruction belongs to."""

    call: InlinedCall | None
    line: tuple[str, int] | None


class LoadedCode:
    """All the code that a launch has loaded. Every pc here is a device address."""

    def __init__(self, images: Images) -> None:
        self.images = images
        self._origins = functools.cache(Origins)
        self.scopes = functools.cache(self._scopes)
        self.has_lines = functools.cache(self._has_lines)
        self._instructions = functools.cache(self._decoded)
        self._prologue_end = functools.cache(self._prologue_end_in)

    def function_around(self, pc: int) -> dict[int, isa.Instruction | None]:
        """Decode the function that holds `pc`, or the gap between symbols that does."""
        image = self.image_of(pc)
        extent = image.code.extent_at(pc - image.base)
        return self._instructions(image, extent.start, extent.stop)

    def frames(self, pc: int, levels: int | None = None) -> Iterator[StackFrame]:
        """Yield the function at `pc` and those inlined there, the innermost first."""
        image = self.image_of(pc)
        symbol = short_name(image.code.locate(pc - image.base).partition("+")[0])
        symbol = symbol.removeprefix(KERNEL_BODY)
        for call, line in reversed(self.scopes(pc)[:levels]):
            path, number = line or (None, None)
            function = short_name(call.symbol) if call else symbol
            yield StackFrame(function, pc - image.base, path, number, bool(call))

    def line_at(self, pc: int) -> tuple[str, int]:
        """Return the source line of `pc`, or of the next instruction that has one."""
        later = (each for each in self.function_around(pc) if each >= pc)
        if line := next(filter(None, (self.scopes(each)[-1].line for each in later)), None):
            return line
        raise Error("this code has no source lines; build it with -g")

    def variables_at(self, pc: int) -> list[str]:
        """List the names of the variables around an instruction."""
        image = self.image_of(pc)
        function = image.code.source_variables.function_at(self.origin(pc) - image.base)
        return [each.name for level in function.levels for each in level] if function else []

    def past_prologue(self, pc: int) -> int:
        """Move a pc on to where an unoptimised function has stored its parameters in its frame."""
        image = self.image_of(pc)
        extent = image.code.extent_at(pc - image.base)
        return max(pc, image.base + self._prologue_end(image, extent))

    def debug_traps(self) -> Iterator[int]:
        """Find each `s_trap 3`. A literal may look like one too, but no wave stops at a literal."""
        for image in self.images.loaded:
            trap = isa.encode(isa.build("s_trap", 3, target=image.code.target.processor))
            for match in re.finditer(re.escape(trap), image.initial):
                if match.start() % 4 == 0 and self.images.fetch(image.base + match.start()):
                    yield image.base + match.start()

    def origin(self, pc: int) -> int:
        """Map an address in instrumented code to the original instruction's."""
        image = self.image_of(pc)
        return image.base + self._origins(image.code).of(pc - image.base)

    def with_copies(self, pc: int) -> list[int]:
        image = self.image_of(pc)
        return [
            image.base + each for each in self._origins(image.code).with_copies(pc - image.base)
        ]

    def image_of(self, pc: int) -> Image:
        image = self.images.holding(pc)
        assert image is not None
        return image

    def _prologue_end_in(self, image: Image, extent: range) -> int:
        function = image.code.source_variables.function_at(extent.start)
        lines = image.code.lines.within(extent.start, extent.stop)
        if not function or function.is_optimised:
            return 0
        return next((line.start for line in lines if line.ends_prologue), 0)

    def _has_lines(self, pc: int) -> bool:
        """Tell whether the function that holds `pc` has any source lines."""
        image, pcs = self.image_of(pc), self.function_around(pc)
        return any(image.code.lines.within(min(pcs) - image.base, max(pcs) + 4 - image.base))

    def _scopes(self, pc: int) -> list[SourceScope]:
        """List the scopes that an instruction is in, the outermost first."""
        image = self.image_of(pc)
        address = self.origin(pc) - image.base
        line = next(image.code.lines.within(address, address + 1), None)
        calls = list(image.code.inlining.at(address))
        lines = [*((call.path, call.line) for call in calls), line and (line.path, line.number)]
        return list(map(SourceScope, [None, *calls], lines))

    def _decoded(self, image: Image, start: int, end: int) -> dict[int, isa.Instruction | None]:
        processor = image.code.target.processor
        listing = isa.disassemble(bytes(image.initial[start:end]), image.base + start, processor)
        return {pc: instruction for pc, instruction, _ in listing}


def file_name(path: str) -> str:
    return PureWindowsPath(path).name  # this accepts either slash
