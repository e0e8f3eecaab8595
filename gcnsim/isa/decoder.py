"""Decodes bytes into instructions."""

from collections.abc import Iterator
from functools import lru_cache
from struct import Struct

from gcnsim.isa.errors import DecodeError
from gcnsim.isa.form import Form
from gcnsim.isa.instruction import Instruction, from_word
from gcnsim.isa.layouts import MATCH_ORDER, VOP3PX2
from gcnsim.isa.processors import DEFAULT_TARGET, processor_named

_DWORD = Struct("<I")
_QWORD = Struct("<Q")
_SCALES_MASK, _SCALES = VOP3PX2.mask % 2**64, VOP3PX2.match % 2**64

# Compiled code repeats itself: rocSPARSE's 7 million instructions are 400,000 distinct words.
_CACHE_SIZE = 1 << 16
_instruction = lru_cache(_CACHE_SIZE)(from_word)


def decode(code: bytes | memoryview, offset: int = 0, target: str = DEFAULT_TARGET) -> Instruction:
    """Decode the instruction that starts at `offset`."""
    available = len(code) - offset
    if offset < 0 or available < 4:
        raise DecodeError(f"truncated: offset {offset} of {len(code)} bytes holds no whole dword")
    (word,) = _DWORD.unpack_from(code, offset)
    form, size = _identify(word, target)
    if size == 8:
        if available < 8:
            raise DecodeError(f"truncated: {form.mnemonic} needs 8 bytes and has {available}")
        (word,) = _QWORD.unpack_from(code, offset)
        if word & _SCALES_MASK == _SCALES and available >= VOP3PX2.size:
            return _scaled(code[offset : offset + VOP3PX2.size], target) or _instruction(form, word)
    return _instruction(form, word)


def _scaled(code: bytes | memoryview, target: str) -> Instruction | None:
    """Decode a word of scales and the next as one instruction, if that is an MFMA to scale."""
    word = int.from_bytes(code, "little")
    form = processor_named(target).forms.get((VOP3PX2.name, VOP3PX2["op"].get(word)))
    return _instruction(form, word) if form and word & VOP3PX2.mask == VOP3PX2.match else None


@lru_cache(_CACHE_SIZE)
def _identify(dword: int, target: str) -> tuple[Form, int]:
    forms = processor_named(target).forms
    for layout in MATCH_ORDER:
        if dword & layout.mask == layout.match:
            opcode = layout["op"].get(dword)
            if form := forms.get((layout.name, opcode)):
                return form, form.size(dword)
            raise DecodeError(f"{target} has no {layout.name} opcode {opcode} ({dword:#010x})")
    raise DecodeError(f"{dword:#010x} belongs to no encoding")


def disassemble(
    code: bytes | memoryview, address: int = 0, target: str = DEFAULT_TARGET
) -> Iterator[tuple[int, Instruction | None, bytes]]:
    """Yield each address, its instruction (None for a dword that does not decode) and its bytes."""
    offset = 0
    while offset < len(code):
        try:
            instruction = decode(code, offset, target)
        except DecodeError:
            instruction = None
        size = instruction.size if instruction else 4
        yield address + offset, instruction, bytes(code[offset : offset + size])
        offset += size
