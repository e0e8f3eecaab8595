"""Lint's own arithmetic, held against the simulator's."""

import itertools

import numpy as np

from gcnsim import isa
from gcnsim.isa import EXEC, SCC, Constant, Register
from gcnsim.isa.processors import DEFAULT_PROCESSOR
from gcnsim.lint.feasibility import operations
from gcnsim.lint.feasibility.paths import SymbolicWave
from gcnsim.lint.feasibility.terms import halves
from tests.support.kernels import assembly

MODELLED = {*operations.SCALAR_OPERATIONS, *operations.VECTOR_OPERATIONS}
MODELLED |= {
    name for name in operations.VECTOR_COMPARISONS if "_f" not in name and "cmpx" not in name
}
EDGES = [0, 1, 31, 0x8_0004, 0x1F_0013, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF, 0x9E37_79B9]
REGISTERS = [Register("s", n) for n in range(8, 16)]
FIRST = {"sdst": 8, "vdst": 8, "src0": 10, "src1": 12, "src2": 14}


def instance(form):
    """An instruction that reads s[10:15] or v[10:15], and writes s[8:9] or v8."""

    def choices(role):
        if role == "simm16":
            return [0x8004]
        files = "v" if role == "vdst" or (form.unit is isa.Unit.VALU and role != "sdst") else "s"
        return [Register(files, FIRST[role], count) for count in (1, 2)]

    for operands in itertools.product(*(choices(slot.role) for slot in form.slots)):
        try:
            return isa.build(form.mnemonic + form.suffix, *operands)
        except isa.EncodeError:
            continue
    raise AssertionError(form.mnemonic)


def modelled(instruction, row):
    wave = SymbolicWave()
    setup = [isa.build("s_mov_b64", EXEC, -1)]
    for register, value in zip(REGISTERS, row, strict=True):
        setup += [isa.build("s_mov_b32", register, Constant(value, literal=True))]
        setup += [isa.build("v_mov_b32", Register("v", register.index), register)]
    for each in (*setup, isa.build("s_bitcmp1_b32", REGISTERS[-1], 0), instruction):
        wave.run(each, is_displaced=False)
    vector = wave.in_each_lane(Register("v", 8))[0]
    return [*map(wave.read, [*REGISTERS[:2], SCC]), *halves(wave.read(EXEC)), vector]


def simulated(instructions, rows):
    """A workgroup for each row runs each instruction from the row's values."""
    lines = ["s_lshl_b32 s3, s2, 5", f"s_mul_i32 s2, s2, {24 * len(instructions)}"]
    lines += ["s_load_dwordx4 s[4:7], s[0:1], 0", "s_waitcnt lgkmcnt(0)", "v_mov_b32 v1, s2"]
    for instruction in instructions:
        lines += ["s_load_dwordx8 s[8:15], s[4:5], s3", "s_waitcnt lgkmcnt(0)"]
        lines += [f"v_mov_b32 v{each.index}, {each}" for each in REGISTERS]
        lines += ["s_bitcmp1_b32 s15, 0", str(instruction), "s_cselect_b32 s10, 1, 0"]
        lines += ["s_mov_b64 s[12:13], exec", "s_mov_b64 exec, -1"]
        lines += [f"v_mov_b32 v{n}, s{s}" for n, s in enumerate((8, 9, 10, 12, 13), 2)]
        lines += ["v_mov_b32 v7, v8", "global_store_dwordx4 v1, v[2:5], s[6:7]"]
        lines += ["global_store_dwordx2 v1, v[6:7], s[6:7] offset:16", "v_add_u32 v1, 24, v1"]
    out = np.zeros((len(rows), len(instructions), 6), np.uint32)
    kernel = assembly("\n".join([*lines, "s_endpgm"]), kernarg_size=16)
    kernel.launch(rows, out, grid=len(rows), block=64, check=False)
    return out.tolist()


def test_each_modelled_opcode_computes_what_the_simulator_does():
    forms = [each for each in DEFAULT_PROCESSOR.forms.values() if each.semantic in MODELLED]
    instructions = [instance(each) for each in forms if each.suffix in ("", "_e64")]
    assert len(instructions) > 150
    rows = np.random.default_rng(0).choice(EDGES, (16, 8)).astype(np.uint32)
    rows[:3, 4:6] = rows[:3, 2:4]  # equal sources
    for row, results in zip(rows.tolist(), simulated(instructions, rows), strict=True):
        for instruction, expected in zip(instructions, results, strict=True):
            ours = modelled(instruction, row)
            known = [(a, b) for a, b in zip(ours, expected, strict=True) if isinstance(a, int)]
            assert len(known) >= (4 if "_co_" in instruction.mnemonic else 6), instruction
            assert all(a == b for a, b in known), (instruction, row, ours, expected)
