"""What a comparison gives back."""

from dataclasses import dataclass, replace
from typing import Any

from gcnsim.device.run import Run


@dataclass(frozen=True, kw_only=True)
class Divergence:
    """The first difference between two kernels."""

    kind: str
    """In lockstep "register", "load" or "control"; at the end "memory", "stdout" or "hostcall"; or
    the kind of a fault or finding that only the second kernel has, such as "hang".
    """
    message: str
    pc: int | None = None
    """The first wrong instruction of the second kernel, where one is known."""
    original_pc: int | None = None
    """The instruction of the original that answers to it."""
    culprit_pc: int | None = None
    """The inserted or rewritten instruction that caused the difference."""
    register: str | None = None
    lane: int | None = None
    buffer: str | None = None
    index: tuple[int, ...] | None = None
    """The first element of `buffer` that differs."""
    values: tuple[Any, Any] | None = None
    """What the two kernels have in `register`, or at `index`."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


def extended(divergence: Divergence, *lines: str, **changes: Any) -> Divergence:
    return replace(divergence, message="\n".join([divergence.message, *lines]), **changes)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The outcome of `compare`. It is true if the kernels are equivalent."""

    divergence: Divergence | None
    original: Run
    other: Run | None
    """None if it faulted."""
    lockstep: bool = False
    """Whether the two were compared at every instruction, and not only by what they left."""
    inconclusive: bool = False
    """Whether `divergence` may be chance, as when the original's result depends on the schedule."""

    @property
    def equivalent(self) -> bool:
        return self.divergence is None

    def __bool__(self) -> bool:
        return self.equivalent

    def __str__(self) -> str:
        if self.equivalent:
            return "equivalent"
        return f"{'inconclusive' if self.inconclusive else 'not equivalent'}\n{self.divergence}"
