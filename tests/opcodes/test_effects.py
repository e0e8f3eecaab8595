"""What the instruction set says that each form reads and writes, against what execution touches.

Liveness, and so every instrumented kernel, is only as right as these declarations.
"""

import re
import zlib
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from gcnsim.isa import EXEC, FLAT_SCRATCH, M0, MODE, SCC, VCC, Flow, Register, build
from tests.opcodes.specimens import forms_by_mnemonic, refusal, specimens
from tests.support.wave import LANES, XNACK_MASK, a, s, v

pytestmark = pytest.mark.sampled

PAIRS = {pair.file: pair for pair in (VCC, EXEC, FLAT_SCRATCH, XNACK_MASK)}
# VSKIP and GPR indexing are left out: they change what every vector instruction touches.
ARITHMETIC_MODE, FP16_OVFL = 0x80_03FF, 0x80_0000  # the last is refused with a later MFMA
PITCH = 16  # bytes of each kind of memory for a lane
BUFFER_FORMAT = 0xFAC | 7 << 12 | 14 << 15  # four floats, in order
TRIES = 500  # the search ends as soon as it has shown everything
# The test's own registers: an image of LDS or scratch, each lane's address in it, EXEC while
# that is moved, and whether control fell through.
IMAGE, IMAGE_ADDRESS, SAVED_EXEC, FELL_THROUGH = v(16, 4), v(20), s(26, 2), s(28)
SCRATCH_DESCRIPTOR = s(0, 4)

# No registers are left to look at. Fork and join keep a stack in SGPRs, as docs/isa.md says.
# Conversions of 32 values take more registers than a trial has, and a lone scale is refused.
UNOBSERVABLE = re.compile(
    r"s_endpgm|s_sendmsghalt|s_cbranch_(._fork|join)|v_cvt_.*pk(16|32)_.*|v_mfma_ld_scale_b32"
)
# Their declarations are wider than anything that these trials can show: a constant comparison, a
# hint, a register that only a non-zero M0 would spare, a bit of MODE that stays off.
CAUTIOUSLY_DECLARED = re.compile(
    r"v_cmpx?_(f|t|tru)_.*|s_(atc_probe|dcache_discard|sendmsg|ttracedata|movreld).*"
    r"|s_set_gpr_idx_off"
)


def values(random, *shape):
    """Bits that often compare equal, and are often floats of a useful size."""
    noise = random.integers(0, 2**32, shape, np.uint32)
    moderate = noise & 0x83FF_83FF | 0x3C00_3C00
    special = random.choice(np.uint32([0, 0, 1, 2, 0x7FFF_FFFF, 0xFFFF_FFFF]), shape)
    return np.choose(random.integers(0, 4, shape), [noise, moderate, special, special])


@cache
def registers(agprs):
    singles = [*map(s, range(4, 26)), *(half for p in PAIRS.values() for half in p.dwords())]
    return [*map(v, range(16)), *map(a, range(agprs)), *singles, M0, SCC, MODE]


class Trial:
    """One instruction, set up so that it can run and its results can be seen."""

    def __init__(self, wave, instruction):
        self.wave, self.instruction = wave, instruction
        self.random = np.random.default_rng(zlib.crc32(str(instruction).encode()))
        self.memory = np.zeros(4 * LANES * PITCH, np.uint32)
        self.address = wave.address_of(self.memory)
        agprs = 64 * any(r.file == "a" for r in instruction.reads | instruction.writes)
        self.registers = registers(agprs)
        self.unchecked = set(XNACK_MASK.dwords()) if wave.target == "gfx803" else set()
        self.mode_bits = ARITHMETIC_MODE & ~(FP16_OVFL * bool(instruction.matrix))
        wave.vgpr_grant = agprs or 24
        wave.lds_size, wave.scratch_size = (
            LANES * PITCH,
            2 * PITCH * ("scratch" in instruction.mnemonic),
        )
        self.code = self._code()

    def _code(self):
        instruction = self.instruction
        code = [instruction]
        if instruction.flow is not Flow.NEXT:
            code.append(build("s_mov_b32", FELL_THROUGH, 1))
        if instruction.flow in (Flow.INDIRECT_JUMP, Flow.INDIRECT_CALL):
            target = instruction.operands["src0"]
            self.unchecked |= set(target.dwords())
            code = [build("s_call_b64", target, 1), build("s_branch", 2), *code]
        fill, dump = [], []
        if self.wave.target in ("gfx942", "gfx950"):
            self.unchecked |= set(FLAT_SCRATCH.dwords())
            store = build("scratch_store_dwordx4", None, IMAGE, None, target="gfx942")
            fill = [store] * bool(self.wave.scratch_size)
        elif self.wave.scratch_size:
            self.unchecked |= set(FLAT_SCRATCH.dwords())
            fill = [build("buffer_store_dwordx4", IMAGE, None, SCRATCH_DESCRIPTOR, 0)]
            dump = [build("buffer_load_dwordx4", IMAGE, None, SCRATCH_DESCRIPTOR, 0)]
        if instruction.encoding == "DS" or instruction.moves_through_lds:
            fill.append(build("ds_write_b128", IMAGE_ADDRESS, IMAGE))
            dump = [build("ds_read_b128", IMAGE, IMAGE_ADDRESS)]
        return [*in_all_lanes(fill), *code, *in_all_lanes(dump)]

    def random_state(self):
        """A value for each register; a row for a vector one."""
        rows = values(self.random, len(self.registers), LANES)
        if self.random.random() < 0.3:
            rows[:, 0] &= 1  # so that even 64-bit scalars are sometimes equal
        state = {
            register: row if register.file in "va" else row[0]
            for register, row in zip(self.registers, rows, strict=True)
        }
        state[SCC] = self.random.integers(2)
        state[MODE] = self.random.integers(2**32) & self.mode_bits
        return state

    def runnable_state(self):
        state, operands = self.random_state(), self.instruction.operands
        encoding, lanes = self.instruction.encoding, self.random.permutation(LANES)
        state["memory"] = values(self.random, self.memory.size)
        state["image"] = values(self.random, 4, LANES)
        if self.random.random() < 0.3:
            state["memory"][:32] &= 1
        offset = 4 * self.random.integers(4)

        def point(role, *words):
            if role in operands:
                state.update(zip(operands[role].dwords(), words, strict=False))

        def halves(address):
            return address & 0xFFFF_FFFF, address >> 32

        base = self.address + 4 * offset
        low, high = halves(base)
        descriptor = low, high | PITCH << 16, self.memory.nbytes // 2, BUFFER_FORMAT
        point("srsrc", *descriptor)
        point("sbase", *(descriptor if "buffer" in self.instruction.mnemonic else (low, high)))
        point("soffset", offset & 8)
        point("addr", self.random.integers(0, LANES // 2, LANES) * PITCH)
        if encoding == "SCRATCH":
            point("saddr", offset)
            point("vaddr", lanes % 4 * 4)
        elif encoding in ("MUBUF", "MTBUF"):
            point("vaddr", lanes, lanes // 2 * PITCH)
        elif "saddr" in operands:
            point("saddr", low, high)
            point("vaddr", lanes * PITCH)
        else:
            point("vaddr", *halves(base + lanes * PITCH))
        if self.instruction.indexed:
            state[M0] = 0  # otherwise the declarations are only a guess
        elif M0 in self.instruction.reads and encoding not in ("SOP1", "SOPC", "SOPP"):
            state[M0] = offset
        if "_tr_" in self.instruction.mnemonic:
            state |= dict.fromkeys(EXEC.dwords(), 0xFFFF_FFFF)
        return state

    def run(self, state):
        wave, after = self.wave, {}
        for register in self.registers:
            if register.file in "vas":
                getattr(wave, register.file)[register.index] = state[register]
        for name, pair in PAIRS.items():
            low, high = (int(state[half]) for half in pair.dwords())
            setattr(wave, name, high << 32 | low)
        wave.m0, wave.scc, wave.mode = state[M0], state[SCC], state[MODE]
        self.memory[:], wave.v[IMAGE.index :][:4] = state["memory"], state["image"]
        wave.v[IMAGE_ADDRESS.index], wave.s[FELL_THROUGH.index] = np.arange(LANES) * PITCH, 0
        wave.run(*self.code)
        assert wave.finished

        files = {file: getattr(wave, file).copy() for file in "vas"}
        for register in self.registers:
            if register.file in files:
                after[register] = files[register.file][register.index]
            else:
                after[register] = getattr(wave, register.file) >> 32 * register.index & 0xFFFF_FFFF
        after["memory"], after["image"] = self.memory.copy(), files["v"][IMAGE.index :][:4]
        after["path"] = files["s"][FELL_THROUGH.index]
        return after

    def changed(self, before, after):
        return {r for r in self.registers if differ(before[r], after[r])} - self.unchecked

    def results(self, before, after):
        """Memory, the path taken, and the declared results, less the lanes that EXEC turns off."""
        results = [after[key] for key in ("memory", "image", "path")]
        lanes = np.unpackbits(
            np.uint32([before[half] for half in EXEC.dwords()]).view("u1"), bitorder="little"
        )
        for register in sorted(self.instruction.writes):
            is_masked = register.file in "va" and register not in self.instruction.reads
            results.append(after[register] * lanes if is_masked else after[register])
        return b"".join(np.uint32(result).tobytes() for result in results)


def differ(x, y):
    return (x != y).any() if isinstance(x, np.ndarray) else x != y


def in_all_lanes(instructions):
    if not instructions:
        return []
    wait = build("s_waitcnt", 0)
    enter = build("s_mov_b64", SAVED_EXEC, EXEC), build("s_mov_b64", EXEC, -1)
    return [wait, *enter, *instructions, wait, build("s_mov_b64", EXEC, SAVED_EXEC)]


def undeclared(trial):
    """What the instruction wrote, and whether it read anything, beyond its declarations."""
    instruction = trial.instruction
    written, read = set(), set()
    for _ in range(4 if instruction.mnemonic.startswith(("s_", "ds_")) else 1):
        before = trial.runnable_state()
        other = before | {
            r: x for r, x in trial.random_state().items() if r not in instruction.reads
        }
        if MODE not in instruction.reads:
            other[MODE] = before[MODE] ^ trial.mode_bits
        if SCC not in instruction.reads:
            other[SCC] = before[SCC] ^ 1
        runs = [(state, trial.run(state)) for state in (before, other)]
        written |= trial.changed(*runs[0]) | trial.changed(*runs[1])
        if trial.results(*runs[0]) != trial.results(*runs[1]):
            read |= {
                register
                for register in trial.registers
                if trial.results(*runs[0])
                != trial.results(before, trial.run(before | {register: other[register]}))
            } or {"several at once"}
    return written - instruction.writes, read


def idle(trial):
    """The declared results that never changed, and the declared sources that never mattered."""
    instruction = trial.instruction
    unwritten = set(instruction.writes)
    groups = [operand for operand in instruction.operands.values() if isinstance(operand, Register)]
    groups += [VCC, SCC] + [M0] * (not instruction.indexed)
    unread = {
        group for group in groups if instruction.reads & set(group.dwords()) - trial.unchecked
    }
    if instruction.modifiers.get("dst_sel") == 1:
        unread &= {instruction.operands["vdst"]}  # one byte of a result may well be constant
    for _ in range(TRIES):
        if not unwritten and not unread:
            break
        before, other = trial.runnable_state(), trial.runnable_state()
        after = trial.run(before)
        unwritten -= trial.changed(before, after)
        for group in sorted(unread):
            state = before | {register: other[register] for register in group.dwords()}
            if trial.results(before, after) != trial.results(state, trial.run(state)):
                unread.remove(group)
    return unwritten, unread


@pytest.mark.parametrize(
    "mnemonic",
    sorted(m for m in forms_by_mnemonic() if not refusal(m) and not UNOBSERVABLE.fullmatch(m)),
)
def test_declared_effects_are_the_real_ones(wave, mnemonic):
    wave.target = forms_by_mnemonic()[mnemonic][0]
    for instruction in specimens(mnemonic):
        trial = Trial(wave, instruction)
        assert undeclared(trial) == (set(), set()), str(instruction)
        if not CAUTIOUSLY_DECLARED.fullmatch(mnemonic):
            assert idle(trial) == (set(), set()), str(instruction)


def misdeclared(instruction, reads=(), writes=()):
    """With these registers added to its declarations, or taken from them."""
    names = ("mnemonic", "encoding", "operands", "modifiers", "flow", "indexed")
    return SimpleNamespace(
        **{name: getattr(instruction, name) for name in names},
        reads=instruction.reads ^ set(reads),
        writes=instruction.writes ^ set(writes),
    )


@pytest.mark.parametrize(
    ("mistake", "check", "found"),
    [
        ({"writes": [SCC]}, undeclared, ({SCC}, set())),
        ({"reads": [SCC]}, undeclared, (set(), {SCC})),
        ({"reads": [s(12)]}, undeclared, (set(), {s(12)})),
        ({"writes": [M0]}, idle, ({M0}, set())),
        ({"reads": [M0]}, idle, (set(), {M0})),
    ],
)
def test_a_wrong_declaration_is_found(wave, mistake, check, found):
    trial = Trial(wave, build("s_addc_u32", s(8), s(12), s(14)))
    trial.instruction = misdeclared(trial.instruction, **mistake)
    assert check(trial) == found
