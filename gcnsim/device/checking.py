"""The `check` and `ignore` keywords: which findings a launch looks for, and which it sets aside."""

import re
import reprlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gcnsim.analysis.allocator import blamed_line
from gcnsim.check import CHECKS, ON_REQUEST
from gcnsim.codeobject import CodeObject
from gcnsim.codeobject.names import matching
from gcnsim.device.options import LaunchOptions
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
            return blamed_line(code, pc) == f"{line['file']}:{line['number']}"
        wanted = _IN_FUNCTION.fullmatch(self.place)
        found = _IN_FUNCTION.fullmatch(code.locate(pc))
        if not wanted or not found or not matching(wanted["function"], [found["function"]]):
            return False
        return not wanted["offset"] or hex(int(wanted["offset"], 0)) == found["offset"]


@dataclass(frozen=True)
class Checking:
    """How one launch is checked."""

    kinds: tuple[str, ...]
    ignores: tuple[Ignore, ...]
    raises: bool
    """Whether findings raise `CheckError`, as they do unless the user has asked for them."""

    def require_lines(self, objects: Iterable[CodeObject]) -> None:
        """Refuse to ignore a line of code that has no lines, since that could never apply."""
        by_line = next((each for each in self.ignores if each.is_by_line), None)
        if by_line and not any(code.has_source_lines for code in objects):
            raise LaunchError(
                f"{by_line.kind}@{by_line.place} names a source line, and the code has none:"
                " build it with -g, or name a pc or a function"
            )


def checking_of(options: LaunchOptions) -> Checking:
    check, usual = options.get("check"), [kind for kinds in CHECKS for kind in kinds]
    known = [*usual, *ON_REQUEST]
    if check is None or isinstance(check, bool | np.bool):
        wanted = usual if check is None or check else []
    else:
        names = _texts("check", check, "True, False or kinds")
        named = [_kind(each, known) for each in names if each != "all"]
        wanted = known if "all" in names else named
    ignores = _texts("ignore", options.get("ignore") or (), "kinds, each with an optional @place")
    return Checking(
        kinds=tuple(kind for kind in known if kind in wanted),
        ignores=tuple(_ignore(each, known) for each in ignores),
        raises=check is None,
    )


def _texts(keyword: str, value: Any, expected: str) -> list[str]:
    texts = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(each, str) for each in texts):
        raise LaunchError(f"{keyword} takes {expected}, not {reprlib.repr(value)}")
    return texts


def _ignore(text: str, known: Collection[str]) -> Ignore:
    kind, at, place = map(str.strip, text.partition("@"))
    if at and not place:
        raise LaunchError(f"in {text}, a line, a pc or a function must follow the @")
    return Ignore(_kind(kind, known), place)


def _kind(name: str, known: Collection[str]) -> str:
    if name not in known:
        hint = suggestion(name, known) or f"the kinds are {', '.join(known)}"
        raise LaunchError(f"there is no kind of finding called {name}; {hint}")
    return name
