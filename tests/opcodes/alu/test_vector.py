"""Every vector ALU opcode against its model: edge values, encodings, modifiers and modes."""

import itertools
import re
from contextlib import suppress
from functools import cache
from random import Random

import numpy as np
import pytest

from gcnsim import isa
from gcnsim.isa import EXEC, VCC, Constant, build
from tests.opcodes.alu import ieee, samples
from tests.opcodes.alu.operation import OPERATIONS, fields
from tests.opcodes.alu.prediction import (
    BROADCAST_0,
    ROW_MIRROR,
    Prediction,
    lane_values,
    source_roles,
)
from tests.support.machine import target_with
from tests.support.wave import ALL_LANES, DEFAULT_MODE, LANES, s, v

# Sources start at v0, v4 and v8, or s0. Each instruction of a batch has its own results.
MASK_IN, MASK_OUT, FIRST_EXEC, FIRST_VCC = s(2, 2), s(4, 2), s(6, 2), s(8, 2)
FIRST_RESULT, FIRST_SAVED, BATCH = 12, 12, 7
SUFFIXES = ("_e32", "_e64", "_sdwa", "_dpp")


def cases(condition=lambda operation: True):
    return [
        pytest.param(mnemonic, marks=pytest.mark.covers(mnemonic))
        for mnemonic, operation in sorted(OPERATIONS.items())
        if condition(operation)
    ]


def uses_floats(operation):
    return any(type and type.format for type in (operation.result, *operation.sources))


@cache
def target_of(mnemonic):
    """gfx90a has more encodings of some opcodes."""
    target, has_more = target_with(mnemonic), "f64" in mnemonic or mnemonic == "v_pk_fmac_f16"
    return "gfx90a" if target == "gfx908" and has_more else target


def plain(mnemonic, suffix):
    """On VGPRs and without modifiers. None where the opcode lacks the encoding."""
    operation = OPERATIONS[mnemonic]
    operands = [v(FIRST_RESULT, operation.result.dwords)] if operation.result else []
    operands += [MASK_OUT if suffix == "_e64" else VCC] * operation.mask_out
    for n, (role, type) in enumerate(zip(source_roles(mnemonic), operation.sources, strict=False)):
        operands.append(-1.75 if role == "literal" else v(4 * n, type.dwords))
    operands += [MASK_IN if suffix == "_e64" else VCC] * ("mask" in operation.extras)
    controls = [{"dpp_ctrl": each} for each in (ROW_MIRROR, BROADCAST_0)]
    for modifiers in controls if suffix == "_dpp" else [{}]:
        with suppress(isa.EncodeError):
            return build(mnemonic + suffix, *operands, target=target_of(mnemonic), **modifiers)
    return None


def encodings(mnemonic):
    return [instruction for suffix in SUFFIXES if (instruction := plain(mnemonic, suffix))]


def changed(instruction, changes):
    """With as many of the changes as the encoding can hold."""
    for name, value in changes.items():
        with suppress(isa.EncodeError):
            instruction = instruction.replace(**{name: value})
    return instruction


def with_other_sources(instruction, random):
    """With an SGPR, an inline integer, an inline float and a literal."""
    sources = OPERATIONS[instruction.mnemonic].sources
    kinds = {"VOP1": 4, "VOP2": 4, "VOPC": 4}.get(instruction.encoding, 3)
    for kind in range(0 if "dpp_ctrl" in instruction.modifiers else kinds):
        n = 0 if kinds == 4 else random.randrange(len(sources))
        type = sources[n]
        literal = random.getrandbits(31) << 32 * (type.format is ieee.F64)
        operand = [
            s(0, type.dwords),
            random.randint(-16, 64),
            random.choice([0.5, -1.0, 2.0, -4.0]),
            Constant(literal, literal=True),
        ][kind]
        if kind and type.size == 64 and type.count == 2:  # a constant has only a low half
            low = {
                name: instruction.modifiers[name] & ~(1 << n) for name in ("op_sel", "op_sel_hi")
            }
            instruction = instruction.replace(**low)
        yield changed(instruction, {f"src{n}": operand})


def with_modifiers(instruction, random):
    mnemonic, sources = instruction.mnemonic, OPERATIONS[instruction.mnemonic].sources
    every = (1 << len(sources)) - 1
    floats = sum(1 << n for n, type in enumerate(sources) if type.format or "cndmask" in mnemonic)
    has_halves = "_mix" in mnemonic or re.fullmatch(r"v_pk_\w+32", mnemonic)
    halves = sum(1 << n for n, type in enumerate(sources) if type.width == 16 or has_halves)
    masks = dict.fromkeys(("neg", "abs", "neg_lo"), floats)
    if mnemonic in ("v_dot2c_f32_f16", "v_pk_fmac_f16"):
        masks = {}  # see test_undocumented.py
    masks["neg_hi"] = floats & halves
    masks["op_sel"] = halves | 8 * OPERATIONS[mnemonic].keeps_other_half * ("_mix" not in mnemonic)
    masks["sext"] = every & ~floats if "src0_sel" in instruction.modifiers else 0
    changes = {name: random.getrandbits(4) & mask for name, mask in masks.items()}
    changes["op_sel_hi"] = every & ~(random.getrandbits(3) & halves)
    changes |= {name: random.randrange(7) for name in ("src0_sel", "src1_sel", "dst_sel")}
    changes |= {"dst_unused": random.randrange(3), "omod": random.randrange(4)}
    known = {name: value for name, value in changes.items() if name in instruction.modifiers}
    return instruction.replace(**known)


def load(wave, operation, random, columns=()):
    """Fill sources and destinations, with `columns` for the first sources."""

    def put(first, type, column):
        wave.v[first : first + type.dwords] = np.array(
            [fields(bits, 32, type.dwords) for bits in column], np.uint32
        ).T

    def sampled(type):
        return random.choices(samples.pool(type), k=LANES)

    for n, type in enumerate(operation.sources):
        put(4 * n, type, columns[n] if n < len(columns) else sampled(type))
    if operation.result:
        put(FIRST_RESULT, operation.result, sampled(operation.result))
        wave.v[FIRST_RESULT:][: 4 * BATCH] = np.tile(wave.v[FIRST_RESULT:][:4], (BATCH, 1))
    wave.s[:2] = wave.v[:2, random.randrange(LANES)]
    wave.set64(wave.s, MASK_IN.index, random.getrandbits(64))
    wave.vcc = random.getrandbits(64)


def partial_exec(random):
    """Mirrored within each row and with its first lane on, so that DPP reads none that is off."""
    bits = random.getrandbits(64) | random.getrandbits(64) | 0x0001_0001_0001_0001
    return sum((bits >> min(lane, lane ^ 15) & 1) << lane for lane in range(LANES))


def check(wave, instructions):
    """Run instructions, each from the same state, and hold every register to the predictions."""
    wave.target, wave.vgpr_grant = target_of(instructions[0].mnemonic), FIRST_RESULT + 4 * BATCH
    wave.set64(wave.s, FIRST_EXEC.index, wave.exec)
    wave.set64(wave.s, FIRST_VCC.index, wave.vcc)
    vgprs, sgprs, scalars = wave.v.copy(), wave.s.copy(), (wave.exec, wave.vcc, wave.scc, wave.mode)
    code, predictions = [], {}
    for n, instruction in enumerate(instructions):
        result = instruction.operands.get("vdst")
        if n and result and result.index == FIRST_RESULT:
            instruction = instruction.replace(vdst=v(FIRST_RESULT + 4 * n, result.count))
        predictions[n] = instruction, Prediction(wave, instruction)
        code += [instruction, *saving_masks(instruction.operands.get("sdst"), FIRST_SAVED + 4 * n)]
    wave.run(*code)

    for n, (instruction, prediction) in predictions.items():
        where = f"{instruction}, with MODE {wave.mode:#x}"
        if result := instruction.operands.get("vdst"):
            for lane, got in enumerate(lane_values(wave, result)):
                assert got in prediction.results[lane], (
                    f"{where}: lane {lane} made {got:#x} of"
                    f" {[hex(column[lane]) for column in prediction.sources]},"
                    f" not {' or '.join(map(hex, prediction.results[lane]))}"
                )
            vgprs[result.index :][: result.count] = wave.v[result.index :][: result.count]
        if "sdst" in instruction.operands:
            mask, exec = (int(wave.get64(wave.s, FIRST_SAVED + 4 * n + k)) for k in (0, 2))
            lane = (mask ^ prediction.mask).bit_length() - 1
            assert mask == prediction.mask, (
                f"{where}: lane {lane} has the wrong bit for"
                f" {[hex(column[lane]) for column in prediction.sources]}"
            )
            assert exec == (mask if "cmpx" in instruction.mnemonic else wave.exec), where
    assert np.array_equal(wave.v, vgprs)
    assert np.array_equal(wave.s[: MASK_OUT.index], sgprs[: MASK_OUT.index])
    assert (wave.exec, wave.vcc, wave.scc, wave.mode) == scalars


@cache
def saving_masks(mask, first):
    if mask is None:
        return []
    moves = [(s(first, 2), mask), (s(first + 2, 2), EXEC), (EXEC, FIRST_EXEC)]
    return [build("s_mov_b64", *move) for move in moves + [(VCC, FIRST_VCC)] * (mask == VCC)]


def edge_columns(operation, random):
    """Every pair of edges of the first two sources, a wave at a time."""
    types = operation.sources[:2]
    rows = list(itertools.product(*map(samples.edges, types)))
    for start in range(0, len(rows), LANES):
        lanes = [rows[(start + lane) % len(rows)] for lane in range(LANES)]
        yield [
            [samples.filled(type, [row[n]] * type.count, random) for row in lanes]
            for n, type in enumerate(types)
        ]


@pytest.mark.parametrize("mnemonic", cases())
def test_edge_and_random_values(wave, mnemonic):
    operation, random = OPERATIONS[mnemonic], Random(mnemonic)
    forms = encodings(mnemonic)
    instructions = [forms[0]]
    if operation.result:
        instructions += [f.replace(clamp=1) for f in forms if "clamp" in f.modifiers][:1]
    # A v_cmpx is its v_cmp and a move, so the sweep would add nothing.
    for columns in () if "cmpx" in mnemonic else edge_columns(operation, random):
        load(wave, operation, random, columns)
        check(wave, instructions)
    for wave.exec in (ALL_LANES, random.getrandbits(64), 1 << 63, 0):
        load(wave, operation, random)
        check(wave, instructions)


@pytest.mark.sampled
@pytest.mark.parametrize("mnemonic", cases())
def test_encodings_operands_and_modifiers(wave, mnemonic):
    operation, random = OPERATIONS[mnemonic], Random(mnemonic)
    variants = []
    for instruction in encodings(mnemonic):
        modified = [with_modifiers(instruction, random) for _ in range(3)]
        variants += [instruction, modified[0], changed(modified[1], {"clamp": 1})]
        variants += with_other_sources(modified[2], random)
    variants = list(dict.fromkeys(variants))
    for start in range(0, len(variants), BATCH):
        wave.exec = partial_exec(random)
        load(wave, operation, random)
        check(wave, variants[start : start + BATCH])


@pytest.mark.parametrize("mnemonic", cases(lambda operation: operation.result))
def test_result_may_overwrite_its_sources(wave, mnemonic):
    operation, random = OPERATIONS[mnemonic], Random(mnemonic)
    instruction = with_modifiers(random.choice(encodings(mnemonic)), random)
    result = v(random.randrange(len(operation.sources)) * 4, operation.result.dwords)
    for wave.exec in (ALL_LANES, partial_exec(random)):
        load(wave, operation, random)
        check(wave, [instruction.replace(vdst=result)])


def modes():
    """The two precisions differ in each, so that neither can follow the other's field."""
    for rounding in range(4):
        yield DEFAULT_MODE | rounding | (rounding + 1) % 4 << 2
    for denormals in range(4):
        yield ieee.IEEE | ieee.DX10_CLAMP | denormals << 4 | 3 - denormals << 6
    yield 0  # omod needs IEEE off and denormal results flushed
    yield 0x60
    yield ieee.FP16_OVFL | ieee.TO_ZERO | ieee.UP << 2
    yield ieee.FP16_OVFL | DEFAULT_MODE


@pytest.mark.sampled
@pytest.mark.parametrize("mnemonic", cases(uses_floats))
def test_floats_follow_the_mode(wave, mnemonic):
    operation, random = OPERATIONS[mnemonic], Random(mnemonic)
    widest = plain(mnemonic, "_e64") or plain(mnemonic, "_e32")
    if "_mix" in mnemonic:
        widest = widest.replace(op_sel_hi=0b010)
    instructions = [widest]
    if operation.result:
        modified = ({"clamp": 1}, {"omod": random.choice([1, 2])}, {"omod": 3})
        instructions += [changed(widest, changes) for changes in modified]
    # A comparison sees only whether its sources are flushed.
    for wave.mode in modes() if operation.result else (0x390, 0x360):
        load(wave, operation, random)
        check(wave, list(dict.fromkeys(instructions)))


@pytest.mark.parametrize("target", sorted({*isa.TARGETS} - {"gfx803"}))
def test_every_encoding_of_a_modelled_opcode_is_tried(target):
    tried = {(i.encoding, i.mnemonic) for mnemonic in OPERATIONS for i in encodings(mnemonic)}
    forms = {(form.encoding, form.mnemonic) for form in isa.forms(target)}
    assert sorted(form for form in forms - tried if form[1] in OPERATIONS) == []
