"""How reports name an instruction, a wave and its lanes."""

import re
from collections.abc import Sequence

from gcnsim import isa
from gcnsim.analysis.blame import blamed_line
from gcnsim.codeobject import CodeObject
from gcnsim.codeobject.names import short_name
from gcnsim.device.loader import Image, Images
from gcnsim.device.reports.variables import VariableNames

_MOST_RUNS = 6


def labelled(label: str, text: str) -> str:
    return f"  {label:7} {text}"


def lanes_in(mask: int) -> str:
    """Name the lanes of a mask, as in "lanes 0-3, 8"."""
    runs = [match.span() for match in re.finditer("1+", f"{mask:064b}"[::-1])]
    names = [str(start) if end == start + 1 else f"{start}-{end - 1}" for start, end in runs]
    if len(names) > _MOST_RUNS:
        return f"lanes {mask:#018x}"
    return ("lane " if mask.bit_count() == 1 else "lanes ") + ", ".join(names)


def coordinates_of(workgroup: int, groups: Sequence[int]) -> tuple[int, int, int]:
    rows, x = divmod(workgroup, groups[0])
    z, y = divmod(rows, groups[1])
    return x, y, z


class Places:
    """Names instructions, which it is given by device address, and waves."""

    def __init__(
        self, images: Images, groups: tuple[int, ...], variables: VariableNames | None = None
    ) -> None:
        self.images, self._groups, self.variables = images, groups, variables

    def element(self, address: int | None, lds_offset: int | None = None) -> list[str]:
        """Return a line that names memory as the source does, if DWARF allows one."""
        if not self.variables:
            return []
        name = "" if address is None else self.variables.in_memory(address)
        name = name if lds_offset is None else self.variables.in_lds(lds_offset)
        return [labelled("element", name)] if name else []

    def relative(self, pc: int) -> int:
        """Return an instruction's address in its code object."""
        return pc - self._image(pc).base

    def in_object(self, pc: int) -> tuple[CodeObject, int]:
        """Return the code object that holds the instruction, and its address there."""
        return self._image(pc).code, self.relative(pc)

    def text(self, pc: int) -> str:
        try:
            return str(self.instruction(pc))
        except isa.DecodeError:
            return f".long {int.from_bytes(self.images.fetch(pc)[:4], 'little'):#010x}"

    def instruction(self, pc: int) -> isa.Instruction:
        return isa.decode(self.images.fetch(pc), target=self._image(pc).code.target.processor)

    def has_lanes(self, pc: int) -> bool:
        return self.instruction(pc).unit not in isa.Unit.SCALAR

    def name(self, pc: int) -> str:
        """Name an instruction's place, as in "vadd+0x2c"."""
        symbol, plus, offset = self._image(pc).code.locate(self.relative(pc)).partition("+")
        return f"{short_name(symbol)}{plus}{offset}"

    def line(self, label: str, pc: int) -> str:
        code, address = self.in_object(pc)
        parts = f"{self.name(pc)} (pc {address:#x})", blamed_line(code, address), self.text(pc)
        return labelled(label, "  ".join(filter(None, parts)))

    def wave(self, workgroup: int, index: int) -> str:
        return "workgroup ({},{},{}) wave {}".format(
            *coordinates_of(workgroup, self._groups), index
        )

    def _image(self, pc: int) -> Image:
        image = self.images.holding(pc)
        assert image is not None
        return image
