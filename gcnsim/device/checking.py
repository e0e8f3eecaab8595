"""The `check` and `ignore` keywords: which findings a launch looks for, and which it sets aside."""

from dataclasses import dataclass

import numpy as np

from gcnsim.check import CHECKS, ON_REQUEST
from gcnsim.device.ignoring import Ignore, ignores_in, known_kind, texts_in
from gcnsim.device.options import LaunchOptions

_USUAL = (*(kind for kinds in CHECKS for kind in kinds), "metadata")  # which needs no observer
KINDS = (*_USUAL, *ON_REQUEST)


@dataclass(frozen=True)
class Checking:
    """How one launch is checked."""

    kinds: tuple[str, ...]
    ignores: tuple[Ignore, ...]
    raises: bool
    """Whether findings raise `CheckError`, as they do unless the user has asked for them."""


def checking_of(options: LaunchOptions) -> Checking:
    check = options.get("check")
    if check is None or isinstance(check, bool | np.bool):
        wanted = [*_USUAL] if check is None or check else []
    else:
        names = texts_in("check", check, "True, False or kinds")
        named = [known_kind(each, KINDS) for each in names if each != "all"]
        wanted = [*KINDS] if "all" in names else named
    return Checking(
        kinds=tuple(kind for kind in KINDS if kind in wanted),
        ignores=ignores_in(options.get("ignore"), KINDS),
        raises=check is None,
    )
