"""Run a few lines of assembly on one wave, whose registers are set first and read last."""

import functools
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gcnsim.api.module import Kernel, load
from gcnsim.codeobject.target import Target
from gcnsim.debug.storage import register_named, register_storage
from gcnsim.debug.waves import Registers
from gcnsim.device.memory.host_arrays import as_buffer, is_array
from gcnsim.device.options import LaunchOptions
from gcnsim.device.run import Finding
from gcnsim.device.running import RunningDispatch
from gcnsim.engine.emitter import Emitter, is_vector
from gcnsim.engine.float_environment import float_environment
from gcnsim.engine.observer import Observer, WaveSpace
from gcnsim.errors import CodeObjectError, LaunchError
from gcnsim.isa import EXEC, MODE, SCC, VCC, Flow, Instruction, Register
from gcnsim.isa.processors import processor_named
from gcnsim.isa.registers import MOST_VGPRS, NUMBERED_SGPRS
from gcnsim.semantics.state import LANES, REGISTERS
from gcnsim.toolchain.directives import vector_grant

_WAIT_STATES = "s_nop 15\ns_nop 15"  # more than any hazard needs
_MOVES = {"v": "v_mov_b32", "a": "v_accvgpr_write_b32"}
_COUNTS = {"s": NUMBERED_SGPRS, "v": MOST_VGPRS, "a": MOST_VGPRS}
_SOURCE = """
.text
.globl assembly
.protected assembly
.type assembly, @function
.type code, @function
.p2align 8
assembly:
{setup}
code:
# 1 "assembly"
{text}
.text
s_endpgm
.rodata
.p2align 6
.amdhsa_kernel assembly
{vectors}
.amdhsa_next_free_sgpr {sgprs}
.amdhsa_system_sgpr_workgroup_id_x 0
.amdhsa_float_denorm_mode_32 3
.end_amdhsa_kernel
"""


@dataclass(frozen=True, eq=False)
class AssemblyResult(Registers):
    """The registers as the wave ended."""

    findings: Sequence[Finding]
    ignored: Sequence[Finding]


class _Exchange(Observer):
    """Gives registers their values, unseen by the checks, and copies them all out at the end."""

    def __init__(self, last_of_setup: int, values: Mapping[int, Any], size: int) -> None:
        self._last_of_setup, self._values = last_of_setup, values
        self.registers = np.zeros(size, np.uint8)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        if out.pc == self._last_of_setup:
            for place, dwords in self._values.items():
                out.emit("copy", place, dwords.ctypes.data, dwords.nbytes)
        if instruction.flow is Flow.END:
            with out.inserting_at(0):
                out.emit("copy", self.registers.ctypes.data, REGISTERS, self.registers.size)


@float_environment()
def run_snippet(
    text: str, given: Mapping[str, Any], target: str, options: LaunchOptions
) -> AssemblyResult:
    if not isinstance(text, str) or not isinstance(given, Mapping):
        raise LaunchError("give assembly as text, and then a mapping from registers to values")
    values, pointers = dict[Register, np.ndarray](), dict[Register, np.ndarray]()
    for name, value in given.items():
        register = register_named(name)
        if again := values.keys() & register.dwords():
            raise LaunchError(f"{min(again)} is given twice")
        try:
            if register.file == "s" and register.count == 2 and is_array(value):
                pointers[register], value = as_buffer(value), 0  # until the launch has placed it
            values |= zip(register.dwords(), _dwords(register, value), strict=True)
        except ValueError as error:
            raise LaunchError(f"the value of {name} {error}") from None
    kernel = _kernel(_setup(values), text, target)
    all_lds = processor_named(kernel.target.processor).compute_unit.lds_size
    options = options | LaunchOptions(grid=1, block=LANES, shared=all_lds)
    launch = kernel.describe([*pointers.values()], options)
    for register, buffer in zip(pointers, launch.arguments.buffers.values(), strict=True):
        values |= zip(register.dwords(), _dwords(register, buffer.pointer), strict=True)
    exchange = _Exchange(
        kernel.image.base + kernel.code.symbols["code"].address - 4,
        {register_storage(r, launch.config).offset: dwords for r, dwords in values.items()},
        WaveSpace(launch.config).own_size - REGISTERS,
    )
    run = RunningDispatch(kernel.module.device, launch, [exchange]).run()
    return AssemblyResult(launch.config, exchange.registers, run.findings, run.ignored)


@functools.lru_cache(maxsize=64)
def _kernel(setup: str, text: str, target: str) -> Kernel:
    processor = processor_named(Target.requested(target).processor)
    vectors = vector_grant(processor, MOST_VGPRS, MOST_VGPRS)
    source = _SOURCE.format(setup=setup, text=text, vectors=vectors, sgprs=NUMBERED_SGPRS)
    with TemporaryDirectory() as folder:
        path = Path(folder, "assembly.s")
        path.write_text(source, "utf-8", "replace")
        try:
            return load(path, options=["-g", f"-mcpu={target}"])["assembly"]
        except CodeObjectError as error:
            raise CodeObjectError(str(error).replace(str(path), "the assembly")) from None


def _setup(values: Mapping[Register, np.ndarray]) -> str:
    """Write each given register once, so that the checks see it as defined."""
    lines = []
    for register in sorted(values.keys() - {MODE, *EXEC.dwords()}):
        if register.index >= _COUNTS.get(register.file, 2):
            raise LaunchError(f"there is no register {register}")
        move = _MOVES.get(register.file, "s_mov_b32")
        lines.append("s_cmp_eq_u32 0, 0" if register == SCC else f"{move} {register}, 0")
    if values.keys() & VCC.dwords():
        lines.append("s_mov_b64 vcc, vcc")  # which brings VCCZ up to date
    if MODE in values:  # which decides how the code is translated
        lines.append(f"s_setreg_imm32_b32 hwreg(HW_REG_MODE), {values[MODE][0]}")
    return "\n".join([*lines, _WAIT_STATES])


def _dwords(register: Register, value: Any) -> np.ndarray:
    """Return a row for each dword of the register, with a column for each of its lanes."""
    lanes, size = LANES if is_vector(register) else 1, 4 * register.count
    array = np.asarray(value)
    if array.dtype.kind == "f" and not isinstance(value, np.ndarray | np.generic | float):
        array = np.asarray(value, object)  # or integers on both sides of 2**63 would be floats
    if array.ndim == 0 or not is_vector(register):
        array = np.stack([array] * lanes)
    if len(array) != lanes:
        raise ValueError(f"must be one for all lanes or one for each of {LANES}, not {len(array)}")
    rows = array.reshape(lanes, -1)
    if rows.dtype.kind in "iuf" and rows[0].nbytes == size:
        data = rows.astype(rows.dtype.newbyteorder("<")).tobytes()
    elif rows.shape[1] in (1, register.count):
        data = b"".join(_bytes(number, size // rows.shape[1]) for number in rows.flat)
    else:
        raise ValueError(f"must have {size} bytes, or be one number, or one for each dword")
    dwords = np.frombuffer(data, np.uint32).reshape(lanes, -1).T.copy()
    if register == SCC and dwords[0, 0] > 1:
        raise ValueError("must be 0 or 1")
    return dwords


def _bytes(number: Any, size: int) -> bytes:
    if isinstance(number, np.float16):
        return number.tobytes().ljust(size, b"\0")
    if isinstance(number, float | np.floating) and size in (4, 8):
        with suppress(OverflowError):
            return struct.pack("<f" if size == 4 else "<d", number)
    is_integer = isinstance(number, int | np.integer | np.bool)
    if is_integer and -(1 << 8 * size - 1) <= int(number) < 1 << 8 * size:
        return int(number).to_bytes(size, "little", signed=bool(number < 0))
    raise ValueError(f"cannot be {number}, which is no number of {size} bytes")
