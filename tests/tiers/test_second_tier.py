"""Hot code gives the bits, the faults and the counts that it gave in the first tier."""

import copy
import os
import subprocess
import sys
from functools import cache
from random import Random

import numpy as np
import pytest

import gcnsim
from gcnsim import isa
from gcnsim.engine.codegen import fusion, native
from gcnsim.engine.execute.halts import Halt
from gcnsim.engine.translate import hot_code
from gcnsim.isa import EXEC, VCC, Constant, Register, Trait, Unit, build
from gcnsim.isa.processors import processor_named
from tests.opcodes.specimens import refusal, specimens
from tests.support.kernels import assembly
from tests.support.wave import ALL_LANES, DEFAULT_MODE, LANES, Wave, v

LENGTH = 16  # instructions of a random program
FLUSHING = DEFAULT_MODE & ~0xF0
NANS = [0x7FC0_0001, 0xFFC0_0002, 0x7F80_0003, 0x7FF8_7E04, 0xFFF0_FC05, 0x7C01_7D02]
EDGES = [*NANS, 0, 1, 1 << 31, 0x7F80_0000, 0xFF80_0000, 0x7C00_FC00, 0x007F_FFFF, 0xFFFF_FFFF]


@pytest.fixture
def promoted(monkeypatch):
    """Whatever has run once is hot. Gives the list of the strips that have been made since."""
    monkeypatch.setattr(hot_code, "WORTH_LOADING", 1)
    monkeypatch.setattr(hot_code, "WORTH_COMPILING", 1)
    strips, unit_of = [], native.strip_unit
    monkeypatch.setattr(native, "strip_unit", lambda each: strips.append(each) or unit_of(each))
    return strips


@cache
def alu_instructions(target):
    """Every form of every ALU opcode that stays within a wave's ordinary registers."""
    special = Trait.SETREG | Trait.GETREG
    names = {
        form.mnemonic
        for form in processor_named(target).forms.values()
        if form.unit in (Unit.VALU, Unit.SALU) and form.flow is isa.Flow.NEXT
        if not (refusal(form.mnemonic) or form.indexed or form.traits & special)
    }
    every = (each for name in sorted(names) for each in specimens(name, target))
    return [e for e in every if isa.MODE not in e.writes and "dpp_ctrl" not in e.modifiers]


def with_other_operands(instruction, random):
    """Take operands from so few registers that instructions depend on each other."""
    for role, old in instruction.operands.items():
        if isinstance(old, Register) and old.file in ("v", "s") and old.count <= 2:
            first = random.randrange(0, 8, old.count)
            choices = [Register(old.file, first, old.count)] * 4
            choices += [Register("s", first, old.count), Constant(random.choice([0, 1, 33]))]
            choices += [VCC, VCC, EXEC] if old.count == 2 else [Register("vcc")]
            try:
                instruction = instruction.replace(**{role: random.choice(choices)})
            except isa.EncodeError:
                continue
    return instruction


def random_wave(target, rng, has_edges):
    wave = Wave()
    wave.target = target
    # These are numbers near 1 as halves, as floats and as the top of a double.
    wave.v[:32] = (
        rng.integers(1 << 32, size=(32, LANES), dtype=np.uint32) & 0x807F_83FF | 0x3F803C00
    )
    wave.s[:32] = wave.v[1, :32]
    if has_edges:
        where = rng.random((32, LANES)) < 0.3
        wave.v[:32][where] = rng.choice(EDGES, where.sum())
    masks = [ALL_LANES, int(rng.integers(1 << 63)), int(rng.integers(1 << 12)) << 30, 0]
    wave.exec, wave.vcc = masks[rng.choice(4, p=[0.4, 0.4, 0.15, 0.05])], int(rng.integers(1 << 63))
    return wave


def state_after(wave, program):
    wave = copy.deepcopy(wave)
    run = wave.run(*program)
    return wave.v[:32].tolist(), wave.s.tolist(), wave.exec, wave.vcc, wave.scc, run.instructions


def runnable(program, target):
    """Leave out the forms that are refused for what the manual does not say of them."""
    wave = Wave()
    wave.target = target
    while True:
        try:
            wave.run(*program)
        except gcnsim.KernelFault as fault:
            ends = np.cumsum([each.size for each in program])
            del program[np.searchsorted(ends, fault.pc - wave.start, side="right")]
        else:
            return program


def tiers_agree(program, waves, monkeypatch, promoted):
    with monkeypatch.context() as cold:
        cold.setattr(hot_code, "WORTH_LOADING", 1 << 60)
        program = runnable(program, waves[0].target)
        first = [state_after(wave, program) for wave in waves]
    before = len(promoted)
    second = [state_after(wave, program) for wave in waves]
    assert len(promoted) > before
    return first == second


@pytest.mark.sampled
@pytest.mark.parametrize("part", range(8))
@pytest.mark.parametrize("target", ["gfx908", "gfx950"])
def test_random_programs_of_every_opcode_agree(target, part, promoted, monkeypatch):
    random, rng = Random(part), np.random.default_rng(part)
    every = alu_instructions(target)
    chosen = [*{each.mnemonic: each for each in Random(0).sample(every, len(every))}.values()]
    chosen = chosen[part::8]
    for first in range(0, len(chosen) - 1, LENGTH):
        program = [with_other_operands(each, random) for each in chosen[first:][:LENGTH]]
        waves = [random_wave(target, rng, has_edges=n > 3) for n in range(8)]
        for wave in waves[3::4]:
            wave.mode = FLUSHING
        assert tiers_agree(program, waves, monkeypatch, promoted), "\n".join(map(str, program))


def sums_of_nans(first):
    wave = Wave()
    wave.v[1:5] = np.random.default_rng(0).choice(NANS[:3], (4, LANES))
    negated = build("v_xor_b32", v(first), Constant(1 << 31, literal=True), v(2))
    sums = [build(f"v_{name}_f32", v(1), v(first), v(1)) for name in ("mul", "add", "fmac")]
    return [negated, *sums, build("v_fmac_f32", v(4), v(first), v(3))], [wave]


def test_nan_payloads_are_the_first_tiers(promoted, monkeypatch):
    assert tiers_agree(*sums_of_nans(5), monkeypatch, promoted)


def test_nan_payloads_would_differ_without_the_guard(promoted, monkeypatch, tmp_path):
    monkeypatch.setattr(fusion, "FLOATS", ())
    monkeypatch.setattr(native._linker().cache, "folder", tmp_path)
    monkeypatch.setattr(native, "_addresses", dict(native._addresses))
    assert not tiers_agree(*sums_of_nans(6), monkeypatch, promoted)


WALK = """
    s_load_dwordx2 s[2:3], s[0:1], 0
    v_lshlrev_b32 v1, 2, v0
    v_mov_b32 v2, 0
    s_waitcnt lgkmcnt(0)
again:
    v_add_u32 v2, 3, v2
    v_xor_b32 v3, v2, v0
    s_add_u32 s4, s4, 0
    global_store_dword v1, v3, s[2:3]
    v_add_u32 v1, 256, v1
    v_mov_b32 v4, v1
    s_branch again
"""


def failure_of(kernel, **options):
    cells = np.zeros((500, LANES), np.uint32)
    with pytest.raises(gcnsim.KernelFault) as caught:
        kernel.launch(cells, grid=1, block=LANES, **options)
    return caught.value.kind, caught.value.pc, cells.tolist()


@pytest.mark.parametrize("check", [False, True])
def test_faults_and_budgets_stop_at_the_same_instruction(check, request):
    budgets = [None, *range(1000, 1008)]
    kernel = assembly(WALK, kernarg_size=8)
    first = [failure_of(kernel, check=check, max_instructions=each) for each in budgets]
    assert len({pc for _, pc, _ in first}) == 7
    assert {kind for kind, _, _ in first} == {"memory-fault", "hang"}

    strips = request.getfixturevalue("promoted")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gcnsim.engine.execute.execution.Execution.run", in_short_slices)
        assert first == [failure_of(kernel, check=check, max_instructions=n) for n in budgets]
    assert strips


def in_short_slices(execution):
    """Run a few trips, so that the loop is hot when the next slice begins."""
    dispatch = execution.dispatch
    budget, dispatch.max_instructions = dispatch.max_instructions, 100
    with pytest.raises(Halt):
        execution.run_slice()
    dispatch.max_instructions = budget
    while not execution.run_slice():
        pass


LONG_RUN = """
import sys
import numpy as np
from gcnsim.engine.codegen import fusion
from tests.support.kernels import assembly
build = fusion.strip_module
fusion.strip_module = lambda *arguments: print("built") or build(*arguments)
kernel = assembly(f'''
    s_mov_b32 s4, {sys.argv[1]}
again:
    v_mul_lo_u32 v0, v0, v0
    v_add_u32 v0, {sys.argv[2]}, v0
    s_sub_u32 s4, s4, 1
    s_cbranch_scc0 again
    s_endpgm''')
kernel.launch(grid=1, block=64, check=False)
"""


def test_only_hot_code_is_compiled_and_only_once():
    def builds(trips):
        command = [sys.executable, "-c", LONG_RUN, str(trips), literal]
        return subprocess.check_output(command).count(b"built")

    literal = str(int.from_bytes(os.urandom(3)) + 100)  # so that no earlier run has cached it
    assert [builds(10_000), builds(2_000_000), builds(2_000_000)] == [0, 1, 0]
