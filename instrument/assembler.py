"""Assembles and decodes inserted code, for the processor of the object that is being rewritten."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache

from gcnsim import isa
from gcnsim.isa import Constant, Instruction, Register
from gcnsim.isa.processors import Processor

Operand = Register | Constant | int | None

_PROCESSOR: ContextVar[Processor] = ContextVar("processor")
current_processor = _PROCESSOR.get


@contextmanager
def assembling_for(processor: Processor) -> Iterator[None]:
    token = _PROCESSOR.set(processor)
    try:
        yield
    finally:
        _PROCESSOR.reset(token)


def op(semantic: str, *operands: Operand, **modifiers: int) -> bytes:
    """Assemble one instruction. It is named by its semantic id, as mnemonics change meaning."""
    return _assembled(current_processor(), semantic, *operands, **modifiers)


def has_op(semantic: str) -> bool:
    return semantic in _mnemonics(current_processor())


def instructions_in(code: bytes) -> list[tuple[Instruction, bytes]]:
    """Split code into instructions, with their bytes. The last may be waiting for a literal."""
    return _decoded(current_processor(), code)


def waitcnt(vmcnt: int, lgkmcnt: int) -> bytes:
    return op("s_waitcnt", current_processor().wait_counters.operand(vmcnt, lgkmcnt))


@cache
def _mnemonics(processor: Processor) -> dict[str, str]:
    return {form.semantic: form.mnemonic for form in processor.forms.values()}


@lru_cache(1 << 16)
def _assembled(processor: Processor, semantic: str, *operands: Operand, **modifiers: int) -> bytes:
    mnemonic = _mnemonics(processor)[semantic]
    return isa.encode(isa.build(mnemonic, *operands, target=processor.name, **modifiers))


@lru_cache(1 << 16)
def _decoded(processor: Processor, code: bytes) -> list[tuple[Instruction, bytes]]:
    found, offset = [], 0
    while offset < len(code):
        instruction = isa.decode(code + bytes(4), offset, processor.name)
        found.append((instruction, code[offset : offset + instruction.size]))
        offset += instruction.size
    return found
