"""What a comparison gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from gcnsim.device.run import Run

Method = Literal["note", "map", "inferred", "results"]
_METHODS = {
    "note": "in lockstep, by the map in the second object",
    "map": "in lockstep, by the given map",
    "inferred": "in lockstep, by a map inferred from the two binaries",
    "results": "by what each leaves",
}
_MOST_LISTED = 8


@dataclass(frozen=True, kw_only=True)
class Divergence:
    """The first difference between two kernels."""

    kind: str
    """In lockstep "register", "load" or "control"; at the end "memory", "stdout" or "hostcall"; or
    the kind of a fault or finding that only the second kernel has, such as "hang". It is "pinned"
    where memory that is shared with a host thread leaves a doubt.
    """
    message: str
    pc: int | None = None
    """The first wrong instruction of the second kernel, where one is known."""
    original_pc: int | None = None
    """The instruction of the original that answers to it."""
    culprit_pc: int | None = None
    """The instruction that caused the difference. In lockstep, it was inserted or rewritten."""
    culprit_line: str | None = None
    """Without lockstep, the culprit's source line, such as "vadd.cl:14"."""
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


class Share(NamedTuple):
    """How many of something ran."""

    ran: int
    total: int

    def __str__(self) -> str:
        return f"{self.ran:,} of {self.total:,}"


@dataclass(frozen=True, kw_only=True)
class CodeCoverage:
    """How much of some code ran. A conditional branch has two edges."""

    instructions: Share
    edges: Share

    def __str__(self) -> str:
        return f"{self.instructions} instructions, {self.edges} branch edges"


@dataclass(frozen=True, kw_only=True)
class IdleCode:
    """Inserted instructions in a row that never ran."""

    pc: int
    instructions: int
    place: str
    """Such as "vadd+0x2c"."""


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """What a verdict rests on: the code that ran, out of all that each kernel can reach."""

    original: CodeCoverage
    other: CodeCoverage
    inserted: CodeCoverage | None = None
    """The part of `other` that stands for nothing in the original. It is known only in lockstep."""
    never_ran: Sequence[IdleCode] = ()

    def __str__(self) -> str:
        parts = {"the original": self.original, "the second kernel": self.other}
        if self.inserted and self.inserted.instructions.total:
            parts["inserted code"] = self.inserted
        lines = [f"covered in {name}: {part}" for name, part in parts.items()]
        lines += [
            f"never ran: {each.instructions:,} inserted at {each.place} (pc {each.pc:#x})"
            for each in self.never_ran[:_MOST_LISTED]
        ]
        if (more := len(self.never_ran) - _MOST_LISTED) > 0:
            lines.append(f"never ran: inserted code at {more:,} more places")
        return "\n".join(lines)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The outcome of `compare`. It is true if the kernels are equivalent."""

    divergence: Divergence | None
    original: Run
    other: Run | None
    """None if it faulted."""
    method: Method = "results"
    """Where lockstep got its map, or "results" if the two were compared only by what they left."""
    remarks: Sequence[str] = ()
    """Why it was that method, such as why a map was not used."""
    coverage: Coverage | None = None
    inconclusive: bool = False
    """Whether `divergence` may be chance, as when the original's result depends on the schedule."""

    @property
    def equivalent(self) -> bool:
        return self.divergence is None

    @property
    def lockstep(self) -> bool:
        """Whether the two were compared at every instruction, and not only by what they left."""
        return self.method != "results"

    @property
    def basis(self) -> str:
        """How the verdict was reached and what it covered, in words."""
        lines = f"compared {_METHODS[self.method]}", *self.remarks, self.coverage
        return "\n".join(map(str, filter(None, lines)))

    def __bool__(self) -> bool:
        return self.equivalent

    def __str__(self) -> str:
        if self.equivalent:
            return "equivalent"
        return f"{'inconclusive' if self.inconclusive else 'not equivalent'}\n{self.divergence}"
