"""The intermediate form of an instruction: its micro-ops, and the memory accesses among them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, cast

from gcnsim.isa.traits import Space
from gcnsim.semantics import Handler
from gcnsim.semantics.state import Access


class Label(NamedTuple):
    """A word that linking replaces with the first record of the block at `pc`."""

    pc: int
    failures: tuple[type, ...] = ()  # the observers whose guards have led to this version of it


@dataclass(frozen=True)
class Ahead:
    """A word that linking replaces with a later record of the same instruction."""

    records: int


Word: TypeAlias = int | Label | Ahead


class MicroOp(NamedTuple):
    """One call of a handler, with a word for each of its results and parameters."""

    handler: Handler
    words: tuple[Word, ...]

    @property
    def named_words(self) -> dict[str, Word]:
        """A helper's words, by parameter name."""
        return dict(zip(self.handler.word_names, self.words, strict=True))


def is_pure(ops: Iterable[MicroOp]) -> bool:
    """Say whether micro-ops only compute on a wave's registers, and go straight on."""
    return all(op.handler.is_pure for op in ops)


@dataclass(slots=True, eq=False)
class MemoryAccess:
    """One access that an instruction makes, and the three micro-ops that make it.

    A pair, a wide buffer or scalar access, and a transfer to or from LDS each make several.
    """

    space: Space
    kind: Access
    size: int  # bytes a lane; 0 if `format_size` gives it
    address: MicroOp  # fills `wave.lanes` and `wave.addresses`
    translation: MicroOp  # checks those addresses, and fills `wave.pointers` with the host's
    move: MicroOp  # moves the data through the pointers
    format_size: int | None = None  # of a formatted access: a scalar operand that holds its size
    signed: bool = False
    operation: str = ""  # of an atomic, as in `MemoryTraits`

    @property
    def is_formatted(self) -> bool:
        return self.format_size is not None

    @property
    def is_fused(self) -> bool:
        """Whether one micro-op translates and loads, as for s_load_dword. It fills no pointers."""
        return self.move is self.translation

    @property
    def may_reach_lds(self) -> bool:
        return self.space in ("lds", "flat")

    @property
    def result(self) -> int | None:
        """The rows that receive what a load or an atomic reads. If it is fused, the SGPRs."""
        return None if self.kind is Access.WRITE else cast(int, self.move.words[0])

    @property
    def data(self) -> int | None:
        """The rows that a store writes, or those of an atomic's first operand if it has one."""
        words = self.move.named_words
        return cast(int | None, words.get("data", words.get("first")))
