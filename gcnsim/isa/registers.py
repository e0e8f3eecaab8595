"""Registers, and the numbers by which operand fields name them."""

from dataclasses import dataclass
from functools import cache

from gcnsim.isa.errors import DecodeError, EncodeError


@dataclass(frozen=True, slots=True, order=True)
class Register:
    """A register or a tuple of them: `count` consecutive dwords of a file, from `index` on."""

    file: str
    index: int = 0
    count: int = 1

    def __str__(self) -> str:
        if self.file in _NUMBERED:
            if self.count == 1:
                return f"{self.file}{self.index}"
            return f"{self.file}[{self.index}:{self.index + self.count - 1}]"
        if self.file in _PAIRS and self.count == 1:
            return self.file + ("_hi" if self.index else "_lo")
        return f"src_{self.file}" if self.file in SOURCES else self.file

    @cache  # noqa: B019, as there are only so many registers
    def dwords(self) -> tuple["Register", ...]:
        return tuple(Register(self.file, self.index + n) for n in range(self.count))


VCC = Register("vcc", 0, 2)
EXEC = Register("exec", 0, 2)
FLAT_SCRATCH = Register("flat_scratch", 0, 2)
SCC = Register("scc")
M0 = Register("m0")
MODE = Register("mode")

LANES = 64  # of a wave, and so of each vector register
NUMBERED_SGPRS, MOST_VGPRS = 102, 256  # that an operand can name; there are as many AGPRs
ID_BITS = 10  # of each work-item id, where they share v0
RELATIVE = 4  # in place of an operand's bit in the indexing mode: v_movrel* adds all of M0
FIRST_VGPR = 256
FIRST_AGPR = 768

# Values that can only be read. As a 64-bit operand they have a count of 2.
SOURCES = {
    "shared_base": 235,
    "shared_limit": 236,
    "private_base": 237,
    "private_limit": 238,
    "pops_exiting_wave_id": 239,
    "vccz": 251,
    "execz": 252,
    "scc": 253,
    "lds_direct": 254,
}
APERTURES = frozenset({"shared_base", "shared_limit", "private_base", "private_limit"})
_NUMBERED = ("s", "v", "a", "ttmp")
_PAIRS = ("vcc", "exec", "flat_scratch", "xnack_mask")
_CODES = {
    "s": range(NUMBERED_SGPRS),
    "flat_scratch": range(102, 104),
    "xnack_mask": range(104, 106),
    "vcc": range(106, 108),
    "ttmp": range(108, 124),
    "m0": range(124, 125),
    "null": range(125, 126),
    "exec": range(126, 128),
    "v": range(FIRST_VGPR, FIRST_VGPR + MOST_VGPRS),
    "a": range(FIRST_AGPR, FIRST_AGPR + MOST_VGPRS),
} | {file: range(code, code + 1) for file, code in SOURCES.items()}
_WIDEN_TO_64_BITS = {"null", *SOURCES} - {"lds_direct"}


@cache
def register_at(code: int, count: int) -> Register:
    """Return the register of `count` dwords that an operand code names."""
    file = next((file for file, codes in _CODES.items() if code in codes), None)
    if file is None:
        raise DecodeError(f"operand code {code} is reserved")
    register = Register(file, code - _CODES[file].start, count)
    alignment = min(count, 4)
    if file in ("s", "ttmp") and register.index % alignment:
        raise DecodeError(f"{register} is misaligned: it must start at a multiple of {alignment}")
    size = 2 if file in _WIDEN_TO_64_BITS else len(_CODES[file])
    if register.index + count > size:
        raise DecodeError(f"{count} dwords from {Register(file, register.index)} do not exist")
    return register


def code_of(register: Register) -> int:
    codes = _CODES.get(register.file, range(0))
    if not 0 <= register.index < len(codes):
        raise EncodeError(f"no operand code names {register!r}")
    return codes[register.index]
