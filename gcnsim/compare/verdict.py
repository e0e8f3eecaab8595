"""What a comparison gives back."""

from dataclasses import dataclass
from typing import Any

from gcnsim.runtime.run import Run


@dataclass(frozen=True, kw_only=True)
class Divergence:
    kind: str
    """One of "memory", "stdout", or the kind of the second kernel's fault, such as "hang"."""
    message: str
    pc: int | None = None
    """Where the second kernel faulted."""
    buffer: str | None = None
    index: tuple[int, ...] | None = None
    """The first element of `buffer` that differs."""
    values: tuple[Any, Any] | None = None
    """What the two kernels left there."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


@dataclass(frozen=True, kw_only=True)
class Verdict:
    divergence: Divergence | None
    original: Run
    other: Run | None
    """None if it faulted."""

    @property
    def equivalent(self) -> bool:
        return self.divergence is None

    def __bool__(self) -> bool:
        return self.equivalent

    def __str__(self) -> str:
        return "equivalent" if self.equivalent else f"not equivalent\n{self.divergence}"
