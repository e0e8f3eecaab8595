"""The `ignore` keyword of launches and of `lint`, which sets findings aside by kind and place."""

import re
import reprlib
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from gcnsim.analysis.blame import blamed_line
from gcnsim.codeobject import CodeObject
from gcnsim.codeobject.names import matching
from gcnsim.device.loader import Images
from gcnsim.errors import LaunchError
from gcnsim.suggestions import suggestion

_NUMBER = r"0[xX][0-9a-fA-F]+|[1-9][0-9]*|0"
_LINE = re.compile(r"(?:.*[/\\])?(?P<file>.+):0*(?P<number>[0-9]+)")
_IN_FUNCTION = re.compile(rf"(?P<function>.+?)(?:\+(?P<offset>{_NUMBER}))?")


class Ignore(NamedTuple):
    """An entry of `ignore`: a kind of finding, at a place or, if that is empty, everywhere."""

    kind: str
    place: str

    @property
    def is_by_line(self) -> bool:
        return bool(_LINE.fullmatch(self.place))

    def covers(self, code: CodeObject, pc: int) -> bool:
        """Say whether the place holds the instruction at `pc`."""
        if not self.place:
            return True
        if re.fullmatch(_NUMBER, self.place):
            return pc == int(self.place, 0)
        if line := _LINE.fullmatch(self.place):
            named = f"{line['file']}:{line['number']}"
            return named in (blamed_line(code, pc), code.source_line(pc))
        wanted = _IN_FUNCTION.fullmatch(self.place)
        found = _IN_FUNCTION.fullmatch(code.locate(pc))
        if not wanted or not found or not matching(wanted["function"], [found["function"]]):
            return False
        return not wanted["offset"] or hex(int(wanted["offset"], 0)) == found["offset"]


def ignores_in(value: Any, known: Collection[str]) -> tuple[Ignore, ...]:
    texts = texts_in("ignore", value or (), "kinds, each with an optional @place")
    return tuple(_ignore(each, known) for each in texts)


def require_lines(ignores: Iterable[Ignore], objects: Iterable[CodeObject]) -> None:
    """Refuse to ignore a line of code that has no lines, since that could never apply."""
    by_line = next((each for each in ignores if each.is_by_line), None)
    if by_line and not any(code.has_source_lines for code in objects):
        raise LaunchError(
            f"{by_line.kind}@{by_line.place} names a source line, and the code has none:"
            " build it with -g, or name a pc or a function"
        )


def is_ignored(ignores: Iterable[Ignore], kind: str, pc: int, images: Images) -> bool:
    """Say whether an instruction is ignored, or the one of which it is an instrumented copy."""
    image = images.holding(pc)
    return image is not None and any(
        ignore.covers(image.code, each - image.base)
        for ignore in ignores
        if ignore.kind == kind
        for each in {pc, images.original_pc(pc)}
    )


def texts_in(keyword: str, value: Any, expected: str) -> list[str]:
    texts = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(each, str) for each in texts):
        raise LaunchError(f"{keyword} takes {expected}, not {reprlib.repr(value)}")
    return texts


def _ignore(text: str, known: Collection[str]) -> Ignore:
    kind, at, place = map(str.strip, text.partition("@"))
    if at and not place:
        raise LaunchError(f"in {text}, a line, a pc or a function must follow the @")
    return Ignore(known_kind(kind, known), place)


def known_kind(name: str, known: Collection[str]) -> str:
    if name not in known:
        hint = suggestion(name, known) or f"the kinds are {', '.join(known)}"
        raise LaunchError(f"there is no kind of finding called {name}; {hint}")
    return name
