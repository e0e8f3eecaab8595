"""Lowers scalar ALU, program-control and cache-control instructions.

A handler's parameters take the instruction's sources in order, except those with a reserved name.
"""

from collections.abc import Callable
from functools import partial

from gcnsim.engine.emitter import DeferredFault, Emitter
from gcnsim.engine.ir import Label, Word
from gcnsim.isa import EXEC, SCC, VCC, Flow, Instruction, Register, symbols
from gcnsim.semantics import HANDLERS, Handler, Shape
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import Row, bit, i32
from gcnsim.semantics.wave_registers import HardwareRegisterId

_IMPLICIT = {"scc": SCC, "vcc": VCC, "exec_mask": EXEC}
_MESSAGE_INTERRUPT = 1
_DEBUG_TRAP = 3
_TRAP_CAUSES = {2: "the kernel aborted, by a failed assertion or __builtin_trap"}
_EXCEPTION_FLAGS = 9  # the low bits of TRAPSTS


def lower(out: Emitter, instruction: Instruction) -> None:
    _SPECIAL.get(instruction.semantic, _plain)(out, instruction)
    if instruction.flow in (Flow.JUMP, Flow.INDIRECT_JUMP, Flow.END):
        out.falls_through = False


def _plain(out: Emitter, instruction: Instruction) -> None:
    handler = HANDLERS[instruction.semantic]
    out.emit(handler, *_results(out, instruction, handler), *_arguments(out, instruction, handler))
    if handler.shape is Shape.HELPER and "next_pc" in handler.parameters:
        out.falls_through = False  # it finds the next record for itself


def _results(out: Emitter, instruction: Instruction, handler: Handler) -> list[int]:
    if handler.shape is Shape.HELPER:
        return []
    explicit = instruction.destinations
    implicit = (SCC if kind is bit else EXEC for kind in handler.results[len(explicit) :])
    return [out.destination(register) for register in (*explicit, *implicit)]


def _arguments(out: Emitter, instruction: Instruction, handler: Handler) -> list[Word]:
    sources = iter(instruction.sources)
    words: list[Word] = []
    for name, kind in handler.parameters.items():
        if kind is Wave:
            continue
        if kind is Row:
            words.append(out.destination(instruction.destinations[0]))
        elif name == "target":
            words.append(Label(instruction.branch_target(out.pc) or 0))
        elif name == "target_pc":
            words.append(out.constant(instruction.branch_target(out.pc) or 0))
        elif name == "next_pc":
            words.append(out.constant(out.pc + instruction.size))
        else:
            operand = instruction.destinations[0] if name == "old" else _IMPLICIT.get(name)
            operand = operand or next(sources)
            if isinstance(operand, int) and kind is i32:
                operand = (operand ^ 0x8000) - 0x8000
            words.append(out.scalar(operand, 1 if kind is bit else kind.bitwidth // 32))
    return words


def _move_relative(out: Emitter, instruction: Instruction, reads: bool) -> None:
    destination, source = instruction.operands["sdst"], instruction.operands["src0"]
    indexed = source if reads else destination
    if not isinstance(indexed, Register) or indexed.file != "s":
        raise DeferredFault("only numbered SGPRs can be indexed")
    if reads:
        out.emit("read_relative", out.destination(destination), indexed.index, indexed.count)
    else:
        out.emit("write_relative", out.scalar(source, indexed.count), indexed.index, indexed.count)


def _hardware_register(out: Emitter, instruction: Instruction) -> None:
    number, start, _ = symbols.HardwareRegister.unpack(instruction.simm16)
    if (
        number not in list(HardwareRegisterId)
        or number not in instruction.form.dialect.hardware_registers
    ):
        raise DeferredFault("this hardware register is reserved, or belongs to the trap handler")
    reads_flags = instruction.destinations and start < _EXCEPTION_FLAGS
    if number == HardwareRegisterId.TRAPSTS and reads_flags:
        raise DeferredFault("floating-point exception flags are not gathered")
    _plain(out, instruction)


def _trap(out: Emitter, instruction: Instruction) -> None:
    number = instruction.simm16 & 0xFF
    if number != _DEBUG_TRAP:  # which does nothing without a debugger
        raise DeferredFault(_TRAP_CAUSES.get(number, f"the kernel raised trap {number}"), "trap")
    out.emit("s_nop")


def _message(out: Emitter, instruction: Instruction) -> None:
    if instruction.simm16 & 15 != _MESSAGE_INTERRUPT:
        raise DeferredFault("only MSG_INTERRUPT has a receiver in a compute kernel")
    out.emit("interrupt")


def _halt(out: Emitter, instruction: Instruction) -> None:
    if instruction.semantic == "s_sendmsghalt" or instruction.simm16 & 1:
        raise DeferredFault(
            "deadlock: the wave halted, and only a debugger could resume it", "hang"
        )
    out.emit("s_nop")


def _kill(out: Emitter, instruction: Instruction) -> None:
    if instruction.simm16 & 1:
        raise DeferredFault("the wave killed itself", "trap")
    out.emit("s_nop")


_SPECIAL: dict[str, Callable[[Emitter, Instruction], None]] = {
    **dict.fromkeys(("s_movrels_b32", "s_movrels_b64"), partial(_move_relative, reads=True)),
    **dict.fromkeys(("s_movreld_b32", "s_movreld_b64"), partial(_move_relative, reads=False)),
    **dict.fromkeys(("s_getreg_b32", "s_setreg_b32", "s_setreg_imm32_b32"), _hardware_register),
    "s_trap": _trap,
    "s_sendmsg": _message,
    "s_sendmsghalt": _halt,
    "s_sethalt": _halt,
    "s_setkill": _kill,
}
