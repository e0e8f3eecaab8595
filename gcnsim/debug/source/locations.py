"""Resolve a location as users write it, such as "vadd+0x2c" or "vadd.cl:5", to pcs."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator

from gcnsim import isa
from gcnsim.codeobject.dwarf.inlining import InlinedCall
from gcnsim.codeobject.dwarf.lines import Line
from gcnsim.codeobject.names import matching, resolve_name
from gcnsim.debug.source.code import LoadedCode, file_name
from gcnsim.device.loader import Image
from gcnsim.errors import Error
from gcnsim.suggestions import suggestion

_NUMBER = r"0x[0-9a-fA-F]{1,16}|\d{1,18}"
_LINE = re.compile(r"(?:(?P<file>.+):)?(?P<line>\d{1,9})")
_ADDRESS = re.compile(rf"\*? *(?P<base>.+?) *(?:(?P<sign>[-+]) *(?P<offset>{_NUMBER}))?")
_RANGE = re.compile(r"(.+?)\.\.([^./\\].*)")
_GDB_RANGE = re.compile(rf"(?P<first>[^,<(]+?) *, *(?:\+ *(?P<length>{_NUMBER})|(?P<end>[^,]+))")
_AROUND = 6  # instructions on either side
_FALLS_THROUGH = isa.Flow.NEXT, isa.Flow.BRANCH, isa.Flow.CALL, isa.Flow.INDIRECT_CALL


class Locations:
    """A resolver of locations. It returns device addresses; a user's pcs are offsets in `home`."""

    def __init__(
        self, code: LoadedCode, home: Image, shown_file: Callable[[], str | None] = lambda: None
    ) -> None:
        self._shown_file = shown_file
        self._code, self._images, self._home = code, code.images, home

    def resolve(self, location: int | str, here: int) -> dict[int, int | None]:
        """Return a location's pcs, each with the number of scopes to show there, or None for all. A
        line without a file is taken from the file that is shown, or else that of `here`.
        """
        named = self._named(_as_text(location), here)
        return {copy: levels for pc, levels in named.items() for copy in self._code.with_copies(pc)}

    def nearest(self, location: str, here: int) -> int:
        """Return the location's pc that is nearest to `here`. Others may be in other kernels."""
        return min(self.resolve(location, here), key=lambda pc: abs(pc - here))

    def covered(self, place: int | str | range, here: int) -> Iterable[int]:
        """Return all the pcs of a function, a line, a range, or two locations: "a..b"."""
        if isinstance(place, range):
            base, end = self._home.base, min(place.stop, self._home.memory.size)
            return range(base + max(place.start + -place.start % 4, 0), base + end, 4)
        text = _as_text(place)
        if match := _RANGE.fullmatch(text):
            return self._ranges(text, *({*self.covered(end, here)} for end in match.groups()))
        code, pcs = self._code, set()
        for start, levels in self.resolve(text, here).items():
            function, scope = code.function_around(start), code.scopes(start)[(levels or 0) - 1]
            if _LINE.fullmatch(text):
                pcs |= {pc for pc in function if scope.line in (s.line for s in code.scopes(pc))}
            elif levels and (scope.call or code.origin(start) == code.origin(min(function))):
                pcs |= {pc for pc in function if scope.call in (s.call for s in code.scopes(pc))}
            else:
                pcs.add(start)
        return pcs

    def listing(self, where: int | str, here: int) -> list[int]:
        """List the instructions that a location covers, or if that is only one, those around it."""
        if isinstance(where, str) and (match := _GDB_RANGE.fullmatch(where.strip())):
            return self._between(match["first"], match["length"], match["end"], here)
        covered = [
            pc for pc in sorted(self.covered(where, here)) if pc in self._code.function_around(pc)
        ]
        if len(covered) != 1:
            return covered
        pcs = list(self._code.function_around(covered[0]))
        index = pcs.index(covered[0])
        return pcs[max(index - _AROUND, 0) : index + _AROUND + 1]

    def _between(self, first: str, length: str | None, end: str | None, here: int) -> list[int]:
        """List the instructions of a range as gdb writes it, which leaves out its end."""
        start = self.nearest(first, here)
        if end and re.fullmatch(r"0x[0-9a-fA-F]{1,16}", end):  # which need not be an instruction's
            stop = self._home.base + _number(end)
        else:
            stop = self.nearest(end, start) if end else start + _number(length or "0")
        if stop <= start:
            raise Error("the range ends before it begins")
        found = list[int]()
        while start < stop and self._images.fetch(start):
            function = self._code.function_around(start)
            found += [pc for pc in function if start <= pc < stop]
            start = max(function) + getattr(function[max(function)], "size", 4)
        return found

    def source_line(self, location: str, here: int) -> tuple[str, int]:
        """Return the path and the line number of any location."""
        if not (match := _LINE.fullmatch(location)):
            return self._code.line_at(self.nearest(location, here))
        if not match["file"]:
            return self._shown_file() or self._code.line_at(here)[0], int(match["line"])
        paths = {line.path for _, line in self._all_lines()}
        wanted = _with_slashes(match["file"]).removeprefix("./")
        found = sorted(path for path in paths if f"/{_with_slashes(path)}".endswith(f"/{wanted}"))
        if len(found) > 1:
            raise Error(f"{wanted} could be any of {', '.join(found)}")
        if not found:
            names = sorted(map(file_name, paths))
            hint = suggestion(wanted, names) or f"the files are {', '.join(names)}"
            raise Error(f"no code comes from {wanted}; {hint if paths else 'build it with -g'}")
        return found[0], int(match["line"])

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
            pc = self._symbols[resolve_name("function", base, self._symbols)][0]
        pc += _number(match["offset"] or "0") * (-1 if match["sign"] == "-" else 1)
        if not self._images.fetch(pc):
            raise Error(f"there is no code at {text}")
        if pc % 4 or pc not in self._code.function_around(pc):
            raise Error(f"{text} is in the middle of an instruction")
        return {pc: None}

    def _ranges(self, text: str, starts: set[int], ends: set[int]) -> list[int]:
        """Cover a range in each function that has both ends, as a template's instances do."""
        functions = {min(f): f.keys() for f in map(self._code.function_around, starts)}.values()
        pairs = [(starts & pcs, ends & pcs) for pcs in functions if ends & pcs] or [(starts, ends)]
        found = [
            pc
            for first, last in ((min(first), max(last)) for first, last in pairs)
            if self._code.image_of(first) is self._code.image_of(last)
            for pc in range(first, last + 4, 4)
        ]
        if not found:
            raise Error(f"{text} ends before it begins, or in another code object")
        return found

    def _starts_of_line(self, path: str, number: int) -> dict[int, int | None]:
        """Find a line's first instruction in each basic block, so that no wave runs it unseen. A
        line without code stands for the next that has some. An inlined call counts as code.
        """
        starts: dict[int, list[int]] = {}
        for image, span in self._all_lines():
            for _, line in self._code.scopes(image.base + span.start):
                if line and line[0] == path and line[1] >= number:
                    starts.setdefault(line[1], []).append(image.base + span.start)
        if not starts:
            raise Error(f"no code comes from line {number} of {path}, or from a later one")
        line, found = (path, min(starts)), dict[int, int | None]()
        functions = {id(each): each for each in map(self._code.function_around, starts[line[1]])}
        for function in functions.values():
            for block in _basic_blocks(function):
                for pc in block:
                    if line in (lines := [scope.line for scope in self._code.scopes(pc)]):
                        found[pc] = lines.index(line) + 1
                        break
        return found

    def _entries_of(self, name: str) -> dict[int, int | None]:
        """Find a label, or each function of that name and each place where one was inlined."""
        found: dict[int, int | None] = {
            pc: level
            for image in self._images.loaded
            for call, level in image.code.inlining.all()
            if matching(name, [call.symbol]) and call.code
            for pc in self._ways_into(call, image)
        }
        symbols = matching(name, self._symbols)
        if not found and not symbols:
            resolve_name("function", name, self._symbols)  # this raises, and suggests other names
        return found | {pc: 1 for symbol in symbols for pc in self._symbols[symbol]}

    def _ways_into(self, call: InlinedCall, image: Image) -> set[int]:
        """Find an inlined call's first instruction on each path, as branches may split it."""
        lowest = image.base + min(span.start for span in call.code)
        if not self._images.fetch(lowest):  # the linker drops unused code
            return set()
        function = self._code.function_around(lowest)
        own = {pc for pc in function if any(pc - image.base in span for span in call.code)}
        pending, reached = [min(function)], set[int]()
        for pc in pending:
            if pc not in reached and (instruction := function.get(pc)):
                reached.add(pc)
                pending += () if pc in own else _successors(pc, instruction)
        return reached & own or {lowest}

    @functools.cached_property
    def _symbols(self) -> dict[str, list[int]]:
        """The addresses of each code symbol, one for each object that has it, `home`'s first."""
        found: dict[str, list[int]] = {}
        for image in dict.fromkeys([self._home, *self._images.loaded]):
            kernels = image.code.kernels
            sections = {each.name: each for each in image.code.code_sections}
            for name, symbol in (sections | dict(image.code.symbols)).items():
                if symbol.kind != "object" and self._images.fetch(image.base + symbol.address):
                    address = kernels[name].entry if name in kernels else symbol.address
                    found.setdefault(name, []).append(image.base + address)
        return found

    def _all_lines(self) -> Iterator[tuple[Image, Line]]:
        for image in self._images.loaded:
            for line in image.code.lines.within(0, image.memory.size):
                pc = image.base + line.start
                # Skip code that the linker dropped, and the instrumenter's copies.
                if self._images.fetch(pc) and self._code.origin(pc) == pc:
                    yield image, line


def _successors(pc: int, instruction: isa.Instruction) -> list[int]:
    following = pc + instruction.size if instruction.flow in _FALLS_THROUGH else None
    return [each for each in (following, instruction.branch_target(pc)) if each is not None]


def _basic_blocks(function: dict[int, isa.Instruction | None]) -> Iterator[list[int]]:
    """Split a function into blocks that have one entry, but may have several exits."""
    targets = {each.branch_target(pc) for pc, each in function.items() if each}
    block: list[int] = []
    for pc, instruction in function.items():
        if pc in targets:
            yield block
            block = []
        block.append(pc)
        if not instruction or instruction.flow not in _FALLS_THROUGH:
            yield block
            block = []
    yield block


def _as_text(location: int | str) -> str:
    return location.strip() if isinstance(location, str) else f"*{location}"


def _number(text: str) -> int:
    return int(text, 16 if "x" in text else 10)


def _with_slashes(path: str) -> str:
    return path.replace("\\", "/")
