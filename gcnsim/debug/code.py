"""The loaded code as users speak of it: locations, functions, source lines and frames."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gcnsim import isa
from gcnsim.codeobject.lines import Line
from gcnsim.debug.inlining import KERNEL_BODY, InlinedCall, Inlining
from gcnsim.debug.origins import Origins
from gcnsim.errors import Error
from gcnsim.runtime.images import Image, Images
from gcnsim.runtime.names import matching, resolve_name, short_name
from gcnsim.suggestions import suggestion

_NUMBER = r"0x[0-9a-fA-F]{1,16}|\d{1,18}"
_LINE = re.compile(r"(?:(?P<file>.+):)?(?P<line>\d{1,9})")
_ADDRESS = re.compile(rf"\*? *(?P<base>.+?) *(?:(?P<sign>[-+]) *(?P<offset>{_NUMBER}))?")
_STRETCH = re.compile(r"(.+?)\.\.([^./\\].*)")
_AROUND = 6  # instructions on either side
_DEBUG_TRAP = isa.encode(isa.build("s_trap", 3))
_GOES_ON = isa.Flow.NEXT, isa.Flow.BRANCH, isa.Flow.CALL, isa.Flow.INDIRECT_CALL


@dataclass(frozen=True)
class Frame:
    function: str
    pc: int
    """In an outer frame, that of the call."""
    path: str | None
    line: int | None
    inlined: bool
    """Whether the function was inlined into the next frame's."""


class Scope(NamedTuple):
    """A function, real or inlined, and the line of it that an instruction belongs to."""

    call: InlinedCall | None
    line: tuple[str, int] | None


class Code:
    """A pc here is a device address."""

    def __init__(self, images: Images, home: Image) -> None:
        self._images, self._home = images, home
        self._inlining, self._origins = functools.cache(Inlining), functools.cache(Origins)
        self.scopes = functools.cache(self._scopes)
        self.has_lines = functools.cache(self._has_lines)
        self._instructions = functools.cache(self._decoded)

    def resolve(self, location: int | str, here: int) -> dict[int, int | None]:
        """Its pcs, each with how many of the scopes there it speaks of, or None for all.

        A line without a file is one of the file that `here` is in.
        """
        return {
            image.base + copy: levels
            for pc, levels in self._named(_as_text(location), here).items()
            for image in [self._image(pc)]
            for copy in self._origins(image.code).with_copies(pc - image.base)
        }

    def _named(self, text: str, here: int) -> dict[int, int | None]:
        if _LINE.fullmatch(text):
            return self._starts_of_line(*self.source_line(text, here))
        if not (match := _ADDRESS.fullmatch(text)):
            raise Error("give a location: a pc such as 0x1a2c, a symbol, symbol+0x2c or file:line")
        base = match["base"]
        if base == "$pc":
            pc = here
        elif re.fullmatch(_NUMBER, base):
            pc = self._home.base + _number(base)
        elif not match["offset"]:
            return self._entries_of(base)
        else:
            pc = self._symbols[resolve_name("function", base, self._symbols)]
        pc += _number(match["offset"] or "0") * (-1 if match["sign"] == "-" else 1)
        if not self._images.fetch(pc):
            raise Error(f"there is no code at {text}")
        if pc % 4 or pc not in self.function_around(pc):
            raise Error(f"{text} is in the middle of an instruction")
        return {pc: None}

    def covered(self, place: int | str | range, here: int) -> Iterable[int]:
        """All the pcs of a function, a line or a range, or from one location to another: "a..b"."""
        if isinstance(place, range):
            base, end = self._home.base, min(place.stop, self._home.memory.size)
            return range(base + max(place.start + -place.start % 4, 0), base + end, 4)
        text = _as_text(place)
        if match := _STRETCH.fullmatch(text):
            return self._stretches(text, *({*self.covered(end, here)} for end in match.groups()))
        pcs = set()
        for start, levels in self.resolve(text, here).items():
            function, scope = self.function_around(start), self.scopes(start)[(levels or 0) - 1]
            if _LINE.fullmatch(text):
                pcs |= {pc for pc in function if scope.line in (s.line for s in self.scopes(pc))}
            elif levels and (scope.call or self._origin(start) == self._origin(min(function))):
                pcs |= {pc for pc in function if scope.call in (s.call for s in self.scopes(pc))}
            else:
                pcs.add(start)
        return pcs

    def listing(self, where: int | str, here: int) -> list[int]:
        """The instructions that it covers. If that is only one, those around it."""
        covered = [pc for pc in sorted(self.covered(where, here)) if pc in self.function_around(pc)]
        if len(covered) != 1:
            return covered
        pcs = list(self.function_around(covered[0]))
        index = pcs.index(covered[0])
        return pcs[max(index - _AROUND, 0) : index + _AROUND + 1]

    def debug_traps(self) -> Iterator[int]:
        """A literal may look like one too, but no wave stops at a literal."""
        for image in self._images.loaded:
            for match in re.finditer(re.escape(_DEBUG_TRAP), image.initial):
                if match.start() % 4 == 0 and self._images.fetch(image.base + match.start()):
                    yield image.base + match.start()

    def source_line(self, location: str, here: int) -> tuple[str, int]:
        """The path and the line of any location."""
        if not (match := _LINE.fullmatch(location)):
            return self._line_at(min(self.resolve(location, here)))
        if not match["file"]:
            return self._line_at(here)[0], int(match["line"])
        paths = {line.path for _, line in self._all_lines()}
        wanted = _with_slashes(match["file"]).removeprefix("./")
        found = sorted(path for path in paths if f"/{_with_slashes(path)}".endswith(f"/{wanted}"))
        if len(found) > 1:
            raise Error(f"{wanted} could be any of {', '.join(found)}")
        if not found:
            names = sorted(_with_slashes(path).rpartition("/")[2] for path in paths)
            hint = suggestion(wanted, names) or f"the files are {', '.join(names)}"
            raise Error(f"no code comes from {wanted}; {hint if paths else 'build it with -g'}")
        return found[0], int(match["line"])

    def function_around(self, pc: int) -> dict[int, isa.Instruction | None]:
        """Its instructions by pc. Without a symbol, those from `pc` to the end of the segment."""
        image = self._image(pc)
        code, address = image.code, pc - image.base
        name, _, offset = code.locate(address).rpartition("+")
        start = address - int(offset, 16) if name else address
        end = next(segment.end for segment in code.segments if address < segment.end)
        if name and code.symbols[name].address <= address < code._end_of(code.symbols[name]):
            end = code._end_of(code.symbols[name])
        return self._instructions(image, start, end)

    def frames(self, pc: int, levels: int | None = None) -> Iterator[Frame]:
        """The innermost first."""
        image = self._image(pc)
        symbol = short_name(image.code.locate(pc - image.base).partition("+")[0])
        symbol = symbol.removeprefix(KERNEL_BODY)
        for call, line in reversed(self.scopes(pc)[:levels]):
            path, number = line or (None, None)
            function = short_name(call.symbol) if call else symbol
            yield Frame(function, pc - image.base, path, number, bool(call))

    def _stretches(self, text: str, starts: set[int], ends: set[int]) -> list[int]:
        """One in each function that has both ends, as a template's instances do. Or else one."""
        functions = {min(f): f.keys() for f in map(self.function_around, starts)}.values()
        pairs = [(starts & pcs, ends & pcs) for pcs in functions if ends & pcs] or [(starts, ends)]
        found = [
            pc
            for first, last in ((min(first), max(last)) for first, last in pairs)
            if self._image(first) is self._image(last)
            for pc in range(first, last + 4, 4)
        ]
        if not found:
            raise Error(f"{text} ends before it begins, or in another code object")
        return found

    def _origin(self, pc: int) -> int:
        """Where its work was done before any instrumentation."""
        image = self._image(pc)
        return image.base + self._origins(image.code).of(pc - image.base)

    def _has_lines(self, pc: int) -> bool:
        """Whether the function around it has any."""
        image, pcs = self._image(pc), self.function_around(pc)
        return any(image.code._lines.within(min(pcs) - image.base, max(pcs) + 4 - image.base))

    def _scopes(self, pc: int) -> list[Scope]:
        """The outermost first."""
        image = self._image(pc)
        address = self._origin(pc) - image.base
        line = next(image.code._lines.within(address, address + 1), None)
        calls = list(self._inlining(image.code).at(address))
        lines = [*((call.path, call.line) for call in calls), line and (line.path, line.number)]
        return list(map(Scope, [None, *calls], lines))

    def _line_at(self, pc: int) -> tuple[str, int]:
        """Or that of the next instruction that has one."""
        later = (each for each in self.function_around(pc) if each >= pc)
        if line := next(filter(None, (self.scopes(each)[-1].line for each in later)), None):
            return line
        raise Error("this code has no source lines; build it with -g")

    def _starts_of_line(self, path: str, number: int) -> dict[int, int | None]:
        """Its first instruction in each basic block, so that no wave runs any of it unseen.
        A line without code stands for the next that has some. A call that was inlined is code.
        """
        starts: dict[int, list[int]] = {}
        for image, span in self._all_lines():
            for _, line in self.scopes(image.base + span.start):
                if line and line[0] == path and line[1] >= number:
                    starts.setdefault(line[1], []).append(image.base + span.start)
        if not starts:
            raise Error(f"no code comes from line {number} of {path}, or from a later one")
        line, found = (path, min(starts)), dict[int, int | None]()
        for function in {id(f): f for f in map(self.function_around, starts[line[1]])}.values():
            for block in _basic_blocks(function):
                for pc in block:
                    if line in (lines := [scope.line for scope in self.scopes(pc)]):
                        found[pc] = lines.index(line) + 1
                        break
        return found

    def _entries_of(self, name: str) -> dict[int, int | None]:
        """Of a label, or of each function of that name and each place where one was inlined."""
        found: dict[int, int | None] = {
            image.base + min(span.start for span in call.code): level
            for image in self._images.loaded
            for call, level in self._inlining(image.code).all()
            if matching(name, [call.symbol]) and call.code
        }
        found |= {self._symbols[symbol]: 1 for symbol in matching(name, self._symbols)}
        return found or {self._symbols[resolve_name("function", name, self._symbols)]: 1}

    @functools.cached_property
    def _symbols(self) -> dict[str, int]:
        return {
            name: image.base
            + (image.code.kernels[name].entry if name in image.code.kernels else symbol.address)
            for image in [*self._images.loaded, self._home]
            for name, symbol in image.code.symbols.items()
            if symbol.kind != "object" and self._images.fetch(image.base + symbol.address)
        }

    def _all_lines(self) -> Iterator[tuple[Image, Line]]:
        for image in self._images.loaded:
            for line in image.code._lines.within(0, image.memory.size):
                pc = image.base + line.start
                if self._images.fetch(pc) and self._origin(pc) == pc:  # not dropped, and no copy
                    yield image, line

    def _decoded(self, image: Image, start: int, end: int) -> dict[int, isa.Instruction | None]:
        processor = image.code.target.processor
        listing = isa.disassemble(bytes(image.initial[start:end]), image.base + start, processor)
        return {pc: instruction for pc, instruction, _ in listing}

    def _image(self, pc: int) -> Image:
        image = self._images.holding(pc)
        assert image is not None
        return image


def _basic_blocks(function: dict[int, isa.Instruction | None]) -> Iterator[list[int]]:
    """Each has one way in, at its start. It may have several ways out."""
    targets = {each.branch_target(pc) for pc, each in function.items() if each}
    block: list[int] = []
    for pc, instruction in function.items():
        if pc in targets:
            yield block
            block = []
        block.append(pc)
        if not instruction or instruction.flow not in _GOES_ON:
            yield block
            block = []
    yield block


def _as_text(location: int | str) -> str:
    return location.strip() if isinstance(location, str) else f"*{location}"


def _number(text: str) -> int:
    return int(text, 16 if "x" in text else 10)


def _with_slashes(path: str) -> str:
    return path.replace("\\", "/")
