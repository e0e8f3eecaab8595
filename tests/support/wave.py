"""One wavefront as a test bench: set its registers, run a few instructions, read them back.

Each run is a real launch, of a kernel that loads every register from a buffer, runs the
instructions, and stores every register again. The instructions are written into spare room in
the loaded kernel, so that the code around them is translated only once.
"""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import gcnsim
from gcnsim import isa
from gcnsim.isa import EXEC, FLAT_SCRATCH, M0, VCC, Register, build
from gcnsim.toolchain import compile_source

LANES = 64
ALL_LANES = 2**LANES - 1
DEFAULT_MODE = 0x3F0  # round to nearest, keep denormals, DX10_CLAMP and IEEE
XNACK_MASK = Register("xnack_mask", 0, 2)
ONE_REGISTER_FILE = "gfx90a", "gfx942", "gfx950"

_WHOLE_MODE = 31 << 11 | 1  # hwreg(HW_REG_MODE)
_ROOM = 1 << 16  # bytes of code in a kernel; a branch can cross it
_PAIRS = {"vcc": VCC, "exec": EXEC, "flat_scratch": FLAT_SCRATCH, "xnack_mask": XNACK_MASK}
_STATE = np.dtype(
    [
        ("s", "u4", 112),
        *((name, "u8") for name in _PAIRS),
        *((name, "u4") for name in ("m0", "scc", "mode", "finished")),
        ("entry", "u8"),
        ("vectors", "u4", (LANES, 512)),  # a lane's VGPRs, then its AGPRs
    ]
)
_state = np.zeros(1, _STATE)
_state_address = gcnsim.address_of(_state)


class Wave:
    """Before `run`, set any of:

    - `v`, `a` (rows of 64 dwords) and `s`; `exec`, `vcc`, `scc`, `m0`, `mode`, `flat_scratch` and
      `xnack_mask`. A run updates them. With `mode = None` the descriptor's MODE is kept.
    - `target`, `sgpr_grant`, `vgpr_grant`, `lds_size`, `max_instructions`, and `directives` for the
      descriptor, such as {"float_round_mode_32": 1}.
    - `scratch_size`. The code then starts with FLAT_SCRATCH set up, and with a descriptor for the
      wave's frame in s[0:3].

    Only registers inside the grants are loaded and stored, less the SGPR pair just under
    FLAT_SCRATCH: s0 to s39 in a grant of 48. LDS and scratch do not last from run to run.
    """

    def __init__(self):
        self.v = np.zeros((256, LANES), np.uint32)
        self.v[0] = np.arange(LANES)
        self.a = np.zeros((256, LANES), np.uint32)
        self.s = np.zeros(102, np.uint32)
        self.exec, self.mode = ALL_LANES, DEFAULT_MODE
        self.vcc = self.scc = self.m0 = self.flat_scratch = self.xnack_mask = 0
        self.target, self.sgpr_grant, self.vgpr_grant = "gfx908", 48, 32
        self.lds_size = self.scratch_size = 0
        self.max_instructions = 1_000_000
        self.directives = {}
        self.finished = False  # whether the last run came to the end of its instructions
        self.start = None  # where they began, counted as a fault's pc is
        self.executed = set()  # mnemonics, over all runs
        self._buffers = []

    def address_of(self, array):
        """Make an array reachable, for as long as this wave lives."""
        self._buffers.append(array)
        return gcnsim.address_of(array)

    def get64(self, file, first):
        """A register pair of `v`, `a` or `s`."""
        return file[first].astype(np.uint64) | file[first + 1].astype(np.uint64) << np.uint64(32)

    def set64(self, file, first, value):
        value = np.asarray(value, np.uint64)
        file[first], file[first + 1] = value.astype(np.uint32), value >> np.uint64(32)

    def run(self, *lines):
        """Lines are `isa.Instruction`s, bytes or assembly text. Text is much slower."""
        shape = _Shape(
            self.target,
            self.sgpr_grant,
            self.vgpr_grant,
            self.scratch_size,
            tuple(self.directives.items()),
            self.mode is not None,
        )
        snippet = _snippet(shape, _machine_code(shape.target, lines))
        self.start, self.finished = snippet.start, False
        self._put()
        _state["entry"] = snippet.address
        try:
            run = snippet.kernel.launch(
                grid=1,
                block=LANES,
                shared=self.lds_size,
                max_instructions=self.max_instructions,
                count=not snippet.is_straight,
                check=False,
            )
        except gcnsim.KernelFault as fault:
            self._note(snippet, [fault.pc])
            raise
        self._note(snippet, snippet.mnemonics if snippet.is_straight else run.counts)
        self.finished = bool(_state["finished"][0])
        if self.finished:
            self._take()
        return run

    def _note(self, snippet, pcs):
        self.executed.update(snippet.mnemonics[pc] for pc in pcs if pc in snippet.mnemonics)

    def _put(self):
        state = _state[0]
        state["s"][: len(self.s)] = self.s
        state["vectors"][:, :256], state["vectors"][:, 256:] = self.v.T, self.a.T
        for name in (*_PAIRS, "m0", "scc", "mode", "finished"):
            state[name] = getattr(self, name) or 0

    def _take(self):
        state = _state[0]
        self.s[:] = state["s"][: len(self.s)]
        self.v[:], self.a[:] = state["vectors"][:, :256].T, state["vectors"][:, 256:].T
        for name in (*_PAIRS, "m0", "scc", "mode"):
            setattr(self, name, int(state[name]))


def s(first, count=1):
    return Register("s", first, count)


def v(first, count=1):
    return Register("v", first, count)


def a(first, count=1):
    return Register("a", first, count)


class _Shape(NamedTuple):
    """What the kernel around the instructions depends on."""

    target: str
    sgpr_grant: int = 48
    vgpr_grant: int = 32
    scratch_size: int = 0
    directives: tuple = ()
    sets_mode: bool = True

    @property
    def has_fixed_scratch(self):
        return self.target in ("gfx942", "gfx950")

    @property
    def pairs(self):
        """Those that the bench sets. It reads all that the target has."""
        unset = {"flat_scratch"} if self.scratch_size or self.has_fixed_scratch else set()
        return {name: pair for name, pair in self.readable.items() if name not in unset}

    @property
    def readable(self):
        missing = {"xnack_mask"} if self.target == "gfx803" else set()
        return {name: pair for name, pair in _PAIRS.items() if name not in missing}

    @property
    def pointer(self):
        return s(min(self.sgpr_grant, 108) - 8, 2)


class _Snippet(NamedTuple):
    kernel: gcnsim.Kernel
    start: int
    address: int  # of the start, on the device
    mnemonics: dict  # by pc
    is_straight: bool


class _Bench:
    """A loaded kernel: the prologue, the epilogue, and then room for snippets."""

    def __init__(self, shape, agprs):
        self.kernel = gcnsim.load(_blank_kernel(shape._replace(sets_mode=True)))["bench"]
        self._image = self.kernel.module.images.load(self.kernel.code)
        self._free = self.kernel.info.entry
        self._end = self._free + _ROOM
        self._write(_prologue(shape, agprs))
        self._epilogue = self._write(_epilogue(shape, agprs))

    def has_room_for(self, code):
        return self._free + len(code) + 4 <= self._end

    def add(self, code):
        """Gives the code's pc and its address."""
        assert self.has_room_for(code)
        leave = _BRANCH.retarget(self._free + len(code), self._epilogue)
        start = self._write(code + isa.encode(leave))
        return start, self._image.base + start

    def _write(self, code):
        start, self._free = self._free, self._free + len(code)
        self._image.initial[start : self._free] = self._image.memory.data[start : self._free] = code
        return start


_benches = {}


@cache
def _snippet(shape, code):
    decoded = {pc: i for pc, i, _ in isa.disassemble(code, 0, shape.target) if i is not None}
    key = shape, any(each.names_agprs for each in decoded.values())
    if key not in _benches or not _benches[key].has_room_for(code):
        _benches[key] = _Bench(*key)
    start, address = _benches[key].add(code)
    return _Snippet(
        _benches[key].kernel,
        start,
        address,
        {start + pc: instruction.mnemonic for pc, instruction in decoded.items()},
        all(instruction.flow is isa.Flow.NEXT for instruction in decoded.values()),
    )


def _offset(field):
    return _STATE.fields[field][1]


def _encoded(instructions):
    return b"".join(map(isa.encode, instructions))


def _point_at_state(shape):
    for n, half in enumerate(shape.pointer.dwords()):
        yield build("s_mov_b32", half, _state_address >> 32 * n & 0xFFFF_FFFF)


def _scalar(mnemonic, shape, register, field, skip=0):
    return build(mnemonic, register, shape.pointer, None, offset=_offset(field) + 4 * skip)


def _describe_vectors():
    """Into s[4:7]: a buffer that gives each lane its own row, so that no VGPR holds an address."""
    stride, add_thread_id = _STATE["vectors"].itemsize // LANES, 1 << 23
    base = _state_address + _offset("vectors")
    for n, word in enumerate((base & 0xFFFF_FFFF, base >> 32 | stride << 16, -1, add_thread_id)):
        yield build("s_mov_b32", s(4 + n), word)
    yield build("s_mov_b64", EXEC, -1)


def _move_vectors(mnemonic, shape, skip=0):
    for n in range(0, shape.vgpr_grant, 4):
        yield build(mnemonic, v(n, 4), None, s(4, 4), 0, offset=4 * (skip + n))
    yield build("s_waitcnt", 0)


@cache
def _prologue(shape, agprs):
    code = []
    if (
        shape.scratch_size and not shape.has_fixed_scratch
    ):  # s[4:5] is flat_scratch_init, and s6 the wave's offset
        for result, base in ((s(0, 2), s(0, 2)), (FLAT_SCRATCH, s(4, 2))):
            code.append(build("s_add_u32", result.dwords()[0], base.dwords()[0], s(6)))
            code.append(build("s_addc_u32", result.dwords()[1], base.dwords()[1], 0))
    code += _describe_vectors()
    if agprs:
        code += _move_vectors("buffer_load_dwordx4", shape, 256)
        code += [build("v_accvgpr_write_b32", a(n), v(n)) for n in range(shape.vgpr_grant)]
    code += _move_vectors("buffer_load_dwordx4", shape)
    code += _point_at_state(shape)

    def fetch(field):
        load = "s_load_dwordx2" if field in _PAIRS else "s_load_dword"
        return _scalar(load, shape, s(4, 1 + (field in _PAIRS)), field), build("s_waitcnt", 0)

    for field, register in shape.pairs.items():
        code += [*fetch(field), build("s_mov_b64", register, s(4, 2))]
    code += [*fetch("m0"), build("s_mov_b32", M0, s(4))]
    code += [*fetch("scc"), build("s_cmp_lg_u32", s(4), 0)]
    if shape.sets_mode:
        code += [*fetch("mode"), build("s_setreg_b32", _WHOLE_MODE, s(4))]
    for n in range(4 if shape.scratch_size else 0, shape.pointer.index, 4):
        code.append(_scalar("s_load_dwordx4", shape, s(n, 4), "s", n))
    code += [build("s_waitcnt", 0), _scalar("s_load_dwordx2", shape, shape.pointer, "entry")]
    return _encoded([*code, build("s_waitcnt", 0), build("s_setpc_b64", shape.pointer)])


@cache
def _epilogue(shape, agprs):
    code = [build("s_waitcnt", 0), *_point_at_state(shape)]
    for n in range(0, shape.pointer.index, 4):
        code.append(_scalar("s_store_dwordx4", shape, s(n, 4), "s", n))
    code.append(build("s_waitcnt", 0))
    # In the order of the fields of _STATE.
    pairs = enumerate(shape.readable.values())
    code += [build("s_mov_b64", s(2 * n, 2), pair) for n, pair in pairs]
    code += [_scalar("s_store_dwordx4", shape, s(n, 4), "vcc", n) for n in (0, 4)]
    code += [
        build("s_waitcnt", 0),
        build("s_mov_b32", s(0), M0),
        build("s_cselect_b32", s(1), 1, 0),
        build("s_getreg_b32", s(2), _WHOLE_MODE),
        build("s_mov_b32", s(3), 1),
        _scalar("s_store_dwordx4", shape, s(0, 4), "m0"),
        build("s_dcache_wb"),
        build("s_setreg_imm32_b32", _WHOLE_MODE, DEFAULT_MODE),
        *_describe_vectors(),
        *_move_vectors("buffer_store_dwordx4", shape),
    ]
    if agprs:
        code += [build("v_accvgpr_read_b32", v(n), a(n)) for n in range(shape.vgpr_grant)]
        code += _move_vectors("buffer_store_dwordx4", shape, 256)
    return _encoded([*code, build("s_endpgm")])


_BRANCH = build("s_branch", 0)
_KERNEL = """
.text
.globl bench
.p2align 8
.type bench, @function
bench:
{text}
.size bench, . - bench
.rodata
.p2align 6
.amdhsa_kernel bench
{directives}
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: bench, .symbol: bench.kd, .kernarg_segment_size: 0, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: {shape.scratch_size},
     .wavefront_size: 64, .sgpr_count: {shape.sgpr_grant}, .vgpr_count: {shape.vgpr_grant},
     .max_flat_workgroup_size: 64}}
.end_amdgpu_metadata
"""


def _assembled(shape, text):
    directives = {
        "next_free_sgpr": shape.pointer.index + 2,
        "next_free_vgpr": shape.vgpr_grant,
        "private_segment_fixed_size": shape.scratch_size,
        "user_sgpr_private_segment_buffer": 1,
        "user_sgpr_flat_scratch_init": 1,
        "system_sgpr_workgroup_id_x": 0,
        "system_sgpr_private_segment_wavefront_offset": int(shape.scratch_size > 0),
        **dict(shape.directives),
    }
    if shape.target in ONE_REGISTER_FILE:
        directives |= {"accum_offset": shape.vgpr_grant, "next_free_vgpr": 2 * shape.vgpr_grant}
    if shape.has_fixed_scratch:
        del (
            directives["user_sgpr_private_segment_buffer"],
            directives["user_sgpr_flat_scratch_init"],
        )
        enabled = directives.pop("system_sgpr_private_segment_wavefront_offset")
        directives["enable_private_segment"] = enabled
    lines = "\n".join(f".amdhsa_{name} {value}" for name, value in directives.items())
    with TemporaryDirectory() as folder:
        path = Path(folder, "bench.s")
        path.write_text(_KERNEL.format(text=text, directives=lines, shape=shape))
        return compile_source(path, [f"-mcpu={shape.target}"], "ziglang")


def _as_text(code):
    return ".byte " + ", ".join(map(str, code))


@cache
def _blank_kernel(shape):
    return _assembled(shape, f".rept {_ROOM // 4}\ns_endpgm\n.endr")


def _machine_code(target, lines):
    parts = [isa.encode(line) if isinstance(line, isa.Instruction) else line for line in lines]
    if not any(isinstance(part, str) for part in parts):
        return b"".join(parts)
    return _assemble(target, "\n".join(p if isinstance(p, str) else _as_text(p) for p in parts))


@cache
def _assemble(target, text):
    fence = b"edge of the code"
    data = _assembled(_Shape(target), f"{_as_text(fence)}\n{text}\n{_as_text(fence)}")
    return data.split(fence)[1]
