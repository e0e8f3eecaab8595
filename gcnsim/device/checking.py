"""The `check` and `ignore` keywords: which findings a launch looks for, and which it sets aside."""

from dataclasses import dataclass

import numpy as np

from gcnsim.check import CHECKS, ON_REQUEST
from gcnsim.device.ignoring import Ignore, ignores_in, known_kind, texts_in
from gcnsim.device.options import LaunchOptions


@dataclass(frozen=True)
class Checking:
    """How one launch is checked."""

    kinds: tuple[str, ...]
    ignores: tuple[Ignore, ...]
    raises: bool
    """Whether findings raise `CheckError`, as they do unless the user has asked for them."""


def known_kinds() -> list[str]:
    return [*(kind for kinds in CHECKS for kind in kinds), "metadata", *ON_REQUEST]


def checking_of(options: LaunchOptions) -> Checking:
    check, known = options.get("check"), known_kinds()
    usual = [kind for kind in known if kind not in ON_REQUEST]
    if check is None or isinstance(check, bool | np.bool):
        wanted = usual if check is None or check else []
    else:
        names = texts_in("check", check, "True, False or kinds")
        named = [known_kind(each, known) for each in names if each != "all"]
        wanted = known if "all" in names else named
    return Checking(
        kinds=tuple(kind for kind in known if kind in wanted),
        ignores=ignores_in(options.get("ignore"), known),
        raises=check is None,
    )
