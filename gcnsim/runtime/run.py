"""What a launch gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Run:
    instructions: int
    """Wave-instructions executed."""
    stdout: str
    """What the kernel printed."""
    globals: Mapping[str, np.ndarray] = field(repr=False)
    """The device variables that the run used: the module's own, or in `compare` its copies."""
    counts: Mapping[int, int] | None = field(default=None, repr=False)
    """With `count=True`: how many times waves executed the instruction at each pc."""
    findings: Sequence[Any] = ()
    cycles: int | None = None
