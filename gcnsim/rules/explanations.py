"""The words of a finding, and the instructions that it names."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gcnsim.isa import Instruction


class Site(NamedTuple):
    """An instruction, and the device address at which it stands."""

    pc: int
    instruction: Instruction


class Mention(NamedTuple):
    """A further instruction that a finding names, under a label such as "written"."""

    label: str
    site: Site
    wave: tuple[int, int] | None = None  # the workgroup and the wave that ran it, if another did


class Explanation(NamedTuple):
    """The words of a finding, without its places."""

    kind: str
    summary: str
    mentions: Sequence[Mention] = ()  # the first is the finding's related instruction
    fix: str | None = None
    address: int | None = None  # in global memory; the finding names the element there
    culprit: Mention | None = None  # stands in for the reporter's instruction and wave
    is_cured_by: Callable[[int], bool] = lambda _: False  # tests the pc of a skipped barrier
    lds_offset: int | None = None  # the finding names the variable there
