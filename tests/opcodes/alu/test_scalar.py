"""Every scalar ALU opcode that computes a value, against the manual."""

import itertools
import operator
from random import Random
from typing import NamedTuple

import pytest

from gcnsim.isa import EXEC, M0, VCC, Constant, build
from tests.opcodes.alu import samples
from tests.opcodes.alu.integer_models import (
    extract,
    first_one,
    leading_signs,
    leading_zeros,
    reversed_bits,
)
from tests.opcodes.alu.operation import Type, fields, joined, signed
from tests.support.wave import s


class Model(NamedTuple):
    result: Type | None
    inputs: list[str]  # the type of a source; k or uk for SIMM16; old or scc
    function: object  # gives the exact result, or for a comparison SCC
    scc: object  # from the exact result and the inputs; None leaves it alone


MODELS = {}


def define(mnemonics, signature, function, scc=None):
    for name in mnemonics.split():
        result, inputs = signature.replace("T", name.rpartition("_")[2]).split("=")
        type = Type.named(result.strip()) if result else None
        MODELS[f"s_{name}"] = Model(type, inputs.split(), function, scc)


def carries(exact, *_):
    return not 0 <= exact < 2**32


def overflows(exact, *_):
    return not -(2**31) <= exact < 2**31


def define_bitwise(w):
    def nonzero(exact, *_):
        return exact % 2**w != 0

    def quads(a):
        return [quad != 0 for quad in fields(a, 4, w // 4)]

    def field(is_signed):
        return lambda a, place: extract(a, place % w, (place >> 16) % 128, is_signed)

    define(f"mov_b{w}", "T = T", lambda a: a)
    define(f"cmov_b{w}", "T = T old scc", lambda a, old, scc: a if scc else old)
    define(f"cselect_b{w}", "T = T T scc", lambda a, b, scc: a if scc else b)
    define(f"not_b{w}", "T = T", operator.invert, nonzero)
    for name, function in LOGIC.items():
        define(f"{name}_b{w}", "T = T T", function, nonzero)
    define(f"lshl_b{w}", "T = T u32", lambda a, n: a << n % w, nonzero)
    define(f"lshr_b{w} ashr_i{w}", "T = T u32", lambda a, n: a >> n % w, nonzero)
    define(f"bfm_b{w}", "T = u32 u32", lambda size, at: 2 ** (size % w) - 1 << at % w)
    define(f"bfe_u{w}", "T = T u32", field(False), nonzero)
    define(f"bfe_i{w}", "T = T u32", field(True), nonzero)
    define(f"brev_b{w}", "T = T", lambda a: reversed_bits(a, w))
    define(f"wqm_b{w}", "T = T", lambda a: joined(quads(a), 4) * 15, nonzero)
    define(f"quadmask_b{w}", "T = T", lambda a: joined(quads(a), 1), nonzero)
    define(f"bcnt0_i32_b{w}", "i32 = T", lambda a: w - a.bit_count(), nonzero)
    define(f"bcnt1_i32_b{w}", "i32 = T", int.bit_count, nonzero)
    define(f"ff0_i32_b{w}", "i32 = T", lambda a: first_one(~a % 2**w))
    define(f"ff1_i32_b{w}", "i32 = T", first_one)
    define(f"flbit_i32_b{w}", "i32 = T", lambda a: leading_zeros(a, w))
    define(f"bitset0_b{w}", "T = u32 old", lambda n, old: old & ~(1 << n % w))
    define(f"bitset1_b{w}", "T = u32 old", lambda n, old: old | 1 << n % w)
    define(f"bitcmp0_b{w}", "= T u32", lambda a, n: a >> n % w & 1 == 0)
    define(f"bitcmp1_b{w}", "= T u32", lambda a, n: a >> n % w & 1 == 1)


LOGIC = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "andn2": lambda a, b: a & ~b,
    "orn2": lambda a, b: a | ~b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
}
define_bitwise(32)
define_bitwise(64)
define("flbit_i32", "i32 = T", lambda a: leading_signs(a, 32))
define("flbit_i32_i64", "i32 = T", lambda a: leading_signs(a, 64))
define("sext_i32_i8 sext_i32_i16", "i32 = T", lambda a: a)
define("bitreplicate_b64_b32", "b64 = T", lambda a: joined(fields(a, 1, 32), 2) * 3)
define("pack_ll_b32_b16", "b32 = b32 b32", lambda a, b: joined([a, b], 16))
define("pack_lh_b32_b16", "b32 = b32 b32", lambda a, b: joined([a, b >> 16], 16))
define("pack_hh_b32_b16", "b32 = b32 b32", lambda a, b: joined([a >> 16, b >> 16], 16))

define("add_u32", "T = T T", operator.add, carries)
define("sub_u32", "T = T T", operator.sub, carries)
define("addc_u32", "T = T T scc", lambda a, b, scc: a + b + scc, carries)
define("subb_u32", "T = T T scc", lambda a, b, scc: a - b - scc, carries)
define("add_i32", "T = T T", operator.add, overflows)
define("sub_i32", "T = T T", operator.sub, overflows)
for n in range(1, 5):
    define(f"lshl{n}_add_u32", "T = T T", lambda a, b, n=n: (a << n) + b, carries)
define("mul_i32", "T = T T", operator.mul)
define("mul_hi_u32 mul_hi_i32", "T = T T", lambda a, b: a * b >> 32)
define("min_i32 min_u32", "T = T T", min, lambda _, a, b: a < b)
define("max_i32 max_u32", "T = T T", max, lambda _, a, b: a > b)
define("abs_i32", "T = T", abs, lambda exact, a: exact != 0)
define("absdiff_i32", "T = T T", lambda a, b: abs(signed(a - b, 32)), lambda _, a, b: a != b)

define("movk_i32", "T = k", lambda k: k)
define("cmovk_i32", "T = k old scc", lambda k, old, scc: k if scc else old)
define("addk_i32", "T = k old", operator.add, overflows)
define("mulk_i32", "T = k old", operator.mul)

for name in ("eq", "lg", "gt", "ge", "lt", "le"):
    relation = getattr(operator, name.replace("lg", "ne"))
    define(f"cmp_{name}_i32 cmp_{name}_u32", "= T T", relation)
    define(f"cmpk_{name}_i32", "= T k", relation)
    define(f"cmpk_{name}_u32", "= T uk", relation)
define("cmp_eq_u64", "= T T", operator.eq)
define("cmp_lg_u64", "= T T", operator.ne)

RESULT = 8
IMMEDIATES = {"k": Type.named("i16"), "uk": Type.named("u16")}
STATE = ("old", "scc")


def covering(mnemonics):
    return [pytest.param(name, marks=pytest.mark.covers(name)) for name in sorted(mnemonics)]


def number(bits, type):
    return signed(bits, type.width) if type.kind == "i" else bits % 2**type.width


def operand_types(model):
    return [IMMEDIATES.get(name) or Type.named(name) for name in model.inputs if name not in STATE]


def check(wave, mnemonic, operands, patterns, result=RESULT):
    """`patterns` are the bits that `operands` stand for."""
    model = MODELS[mnemonic]
    numbers = list(map(number, patterns, operand_types(model)))
    if "old" in model.inputs:
        numbers.append(number(int(wave.get64(wave.s, result)), model.result))
    numbers += [wave.scc] * ("scc" in model.inputs)
    exact, sgprs = model.function(*numbers), wave.s.tolist()
    if model.result:
        sgprs[result : result + model.result.dwords] = fields(exact, 32, model.result.dwords)
        operands = [s(result, model.result.dwords), *operands]
    scc = exact if not model.result else model.scc(exact, *numbers) if model.scc else wave.scc

    instruction = build(mnemonic, *operands)
    wave.run(instruction)
    assert (wave.s.tolist(), wave.scc) == (sgprs, scc), f"{instruction} of {[*map(hex, numbers)]}"


def inputs(mnemonic, random):
    """Edges against each other, equal and random values, and for s_bfe each kind of field."""
    types = operand_types(MODELS[mnemonic])
    for _ in range(12):
        yield [samples.sample(type, random) for type in types]
    choices = [samples.edges(type) for type in types]
    if len(types) == 2:
        choices = [[edges[0], edges[1], *edges[-6:-3], edges[-1]] for edges in choices]
        yield from ([edge, edge] for edge in samples.edges(types[1])[2:-6])
        yield from ([samples.sample(types[0], random), n] for n in (31, 32, 63, 64))
    if "bfe" in mnemonic:
        places = itertools.product((0, 1, 24, 31, 32, 64, 127, 129), (0, 9, 31, 63))
        top = 1 << types[0].width - 1
        choices = [[top | samples.sample(types[0], random)], [w << 16 | at for w, at in places]]
    yield from itertools.product(*choices)


def scramble(wave, random):
    wave.sgpr_grant, wave.vgpr_grant = 32, 4
    wave.scc, wave.exec = random.getrandbits(1), random.choice([0, random.getrandbits(64)])
    wave.set64(wave.s, RESULT, samples.sample(Type.named("2i32"), random))


@pytest.mark.parametrize("mnemonic", covering(MODELS))
def test_edge_and_random_values(wave, mnemonic):
    model, random = MODELS[mnemonic], Random(mnemonic)
    for patterns in inputs(mnemonic, random):
        scramble(wave, random)
        operands = []
        for n, (name, bits) in enumerate(zip(model.inputs, patterns, strict=False)):
            wave.set64(wave.s, 2 * n, bits)
            is_immediate = name in IMMEDIATES
            operands.append(bits % 2**16 if is_immediate else s(2 * n, Type.named(name).dwords))
        check(wave, mnemonic, operands, patterns)
        if "scc" in model.inputs:
            wave.scc ^= 1
            check(wave, mnemonic, operands, patterns)


@pytest.mark.parametrize(
    "mnemonic", covering(m for m in MODELS if IMMEDIATES.keys().isdisjoint(MODELS[m].inputs))
)
def test_constants_and_a_result_over_a_source(wave, mnemonic):
    types, random = operand_types(MODELS[mnemonic]), Random(mnemonic)
    for kind in ("inline", "literal", "register"):
        scramble(wave, random)
        patterns = [samples.sample(type, random) for type in types]
        operands = [s(2 * n, type.dwords) for n, type in enumerate(types)]
        for n, bits in enumerate(patterns):
            wave.set64(wave.s, 2 * n, bits)
        n = random.randrange(len(types))
        if kind == "inline":
            operands[n] = patterns[n] = random.randint(-16, -1)
        elif kind == "literal":
            patterns[n] = random.getrandbits(32) | 1 << 31
            is_extended = types[n] == Type.named("i64")
            patterns[n] = signed(patterns[n], 32) % 2**64 if is_extended else patterns[n]
            operands[n] = Constant(patterns[n], literal=True)
        check(wave, mnemonic, operands, patterns, result=2 * n if kind == "register" else RESULT)


EXEC_LOGIC = {
    **{f"s_{name}_saveexec_b64": function for name, function in LOGIC.items()},
    "s_andn1_saveexec_b64": lambda a, exec: ~a & exec,
    "s_orn1_saveexec_b64": lambda a, exec: ~a | exec,
    "s_andn1_wrexec_b64": lambda a, exec: ~a & exec,
    "s_andn2_wrexec_b64": lambda a, exec: a & ~exec,
}


@pytest.mark.parametrize("result", [0, 2], ids=["in place", "apart"])
@pytest.mark.parametrize("mnemonic", covering(EXEC_LOGIC))
def test_logic_on_exec(wave, mnemonic, result):
    masks = [0, 2**64 - 1, 1 << 63, 0x0123_4567_89AB_CDEF, 0xFEDC_BA98_7654_3210]
    for source, before in itertools.product(masks, masks):
        after = EXEC_LOGIC[mnemonic](source, before) % 2**64
        wave.exec, wave.scc = before, int(after == 0)
        wave.set64(wave.s, 0, source)
        wave.run(build(mnemonic, s(result, 2), s(0, 2)))
        assert wave.get64(wave.s, result) == (after if "wrexec" in mnemonic else before)
        assert (wave.exec, wave.scc) == (after, after != 0)


def test_special_registers_are_sources_and_results(wave):
    wave.exec, wave.vcc, wave.m0 = 0xFF00_0000_0000_00F0, 0x0F00_0000_0000_0F0F, 5
    wave.run(
        build("s_xor_b64", EXEC, EXEC, VCC),
        build("s_add_u32", M0, M0, EXEC.dwords()[0]),
        build("s_not_b32", VCC.dwords()[1], EXEC.dwords()[1]),
    )
    assert (wave.exec, wave.m0, wave.vcc) == (0xF000_0000_0000_0FFF, 0x1004, 0x0FFF_FFFF_0000_0F0F)
