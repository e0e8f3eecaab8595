"""Every atomic, in LDS, global, flat, buffer and scalar memory."""

import itertools
import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

from gcnsim.isa import build
from tests.support.machine import (
    LANE,
    MASKS,
    SHARE,
    SIZE,
    SOME_LANES,
    access,
    active,
    covering,
    descriptor,
    dwords,
    each_covering,
    faults,
    mnemonics,
    noise,
    number_in,
    read,
    routed,
    run_with_lds,
    target_with,
    write,
)
from tests.support.wave import ALL_LANES, DEFAULT_MODE, s, v


def signed(value, bits):
    return value - (value >> bits - 1 << bits)


def flagged_dwords(old, data):
    pairs = zip(dwords(old, 2), dwords(data, 2), strict=True)
    return number_in(new - 2**31 if new >= 2**31 else kept for kept, new in pairs)


# Memory's new value, from its old one, two operands and the width.
INTEGER = {
    "swap": lambda old, a, b, bits: a,
    "cmpswap": lambda old, a, b, bits: a if old == b else old,
    "cmpst": lambda old, a, b, bits: b if old == a else old,
    "add": lambda old, a, b, bits: old + a,
    "sub": lambda old, a, b, bits: old - a,
    "rsub": lambda old, a, b, bits: a - old,
    "inc": lambda old, a, b, bits: 0 if old >= a else old + 1,
    "dec": lambda old, a, b, bits: a if old == 0 or old > a else old - 1,
    "umin": lambda old, a, b, bits: min(old, a),
    "umax": lambda old, a, b, bits: max(old, a),
    "smin": lambda old, a, b, bits: min(signed(old, bits), signed(a, bits)),
    "smax": lambda old, a, b, bits: max(signed(old, bits), signed(a, bits)),
    "and": lambda old, a, b, bits: old & a,
    "or": lambda old, a, b, bits: old | a,
    "xor": lambda old, a, b, bits: old ^ a,
    "mskor": lambda old, a, b, bits: old & ~a | b,
    "wrap": lambda old, a, b, bits: old - a if old >= a else old + b,
    "condxchg32": lambda old, a, b, bits: flagged_dwords(old, a),
}
INTEGER["wrxchg"] = INTEGER["write"] = INTEGER["swap"]
FLOAT_TYPES = {16: np.float16, 32: np.float32, 64: np.float64}


class Float:
    """A float as its bits, under the manual's rules for float atomics."""

    def __init__(self, pattern, bits):
        self.pattern, self.bits = pattern, bits
        self.quiet_bit = 1 << np.finfo(FLOAT_TYPES[bits]).nmant - 1
        self.value = np.array(pattern, f"u{bits // 8}").view(FLOAT_TYPES[bits])[()]
        self.is_nan = bool(np.isnan(self.value))
        self.is_signalling = self.is_nan and not pattern & self.quiet_bit
        self.quiet = pattern | self.quiet_bit

    def flushed(self, keep):
        sign = self.pattern & 1 << self.bits - 1
        is_denormal = self.pattern - sign < 2 * self.quiet_bit
        return Float(sign, self.bits) if is_denormal and not keep else self

    def rank(self, keep):
        return self.flushed(keep).value, not np.signbit(self.value)


def float_add(old, a, b, keep_in, keep_out):
    if old.is_nan or a.is_nan:
        return (old if old.is_nan else a).quiet
    with np.errstate(all="ignore"):
        total = old.flushed(keep_in).value + a.flushed(keep_in).value
    if np.isnan(total):
        return -old.quiet_bit % 2**old.bits
    return Float(int(total.view(f"u{old.bits // 8}")), old.bits).flushed(keep_out).pattern


def float_choice(choose):
    def update(old, a, b, keep_in, keep_out):
        if signalling := [each for each in (old, a) if each.is_signalling]:
            return signalling[0].quiet
        numbers = [each for each in (old, a) if not each.is_nan] or [old]
        return choose(numbers, key=lambda each: each.rank(keep_in)).pattern

    return update


def float_compare_and_store(old, a, b, keep_in, keep_out):
    equal = old.flushed(keep_in).value == a.flushed(keep_in).value
    return (b if equal else old).flushed(keep_in).pattern


FLOAT = {
    "add": float_add,
    "min": float_choice(min),
    "max": float_choice(max),
    "cmpst": float_compare_and_store,
}


def integer_edges(bits):
    half = 2 ** (bits // 2)
    return [0, 1, 2, half - 1, half, 2 ** (bits - 1) - 1, 2 ** (bits - 1), 2**bits - 1]


def float_edges(bits):
    info, unsigned = np.finfo(FLOAT_TYPES[bits]), f"u{bits // 8}"
    values = [0, info.smallest_subnormal, info.tiny, info.tiny * 1.5, 1 + info.eps, np.inf]
    patterns = np.array(values, info.dtype).view(unsigned).tolist()
    patterns += [patterns[-1] + 1, patterns[-1] + (1 << info.nmant - 1) + 2]
    return [*patterns, *(pattern | 1 << bits - 1 for pattern in patterns)]


class Atomic:
    """What a mnemonic says of its operation. `denormals` is MODE's two bits for its type."""

    def __init__(self, mnemonic, denormals=3):
        self.bits = 64 if mnemonic.endswith(("64", "_x2")) else 32
        self.size, self.dwords = self.bits // 8, self.bits // 32
        self.name = re.sub(r"(ds|.*_atomic)_|_rtn|_src2|_x2|_[biuf]\d\d", "", mnemonic)
        self.is_float, self.denormals = mnemonic[-3] == "f", denormals
        if self.name in ("min", "max") and not self.is_float:
            self.name = {"i": "s", "u": "u"}[mnemonic[-3]] + self.name
        self.operands = 2 if self.name in ("cmpswap", "cmpst", "mskor", "wrap") else 1

    def update(self, old, a, b):
        if self.name == "pk_add_bf16":
            halves = (np.uint32([old, a]) >> shift for shift in (0, 16))
            low, high = (np.add(*each.astype(np.uint16).view(bfloat16)) for each in halves)
            return int(high.view(np.uint16)) << 16 | int(low.view(np.uint16))
        if self.name == "pk_add":
            keep_in, keep_out = self.denormals & 1, self.denormals & 2
            low, high = (
                float_add(*(Float(x >> n & 0xFFFF, 16) for x in (old, a)), 0, keep_in, keep_out)
                for n in (0, 16)
            )
            return high << 16 | low
        if self.is_float:
            floats = (Float(each, self.bits) for each in (old, a, b))
            return FLOAT[self.name](*floats, self.denormals & 1, self.denormals & 2)
        return INTEGER[self.name](old, a, b, self.bits)

    def cases(self):
        """Memory's value and two operands, in batches of 64."""
        edges = float_edges(self.bits) if self.is_float else integer_edges(self.bits)
        if self.name == "pk_add":
            halves = float_edges(16)
            edges = [high << 16 | low for low, high in zip(halves, reversed(halves), strict=True)]
        if self.name == "pk_add_bf16":  # ones, ties, denormals and the largest
            edges = [0x3F80_3B80, 0x3B80_3F81, 0xBF80_0001, 0x0001_807F, 0x7F7F_4049, 0x8000_0000]
            edges += [0x4120_C2F7, 0x0080_8080]
        others = itertools.cycle(edges[1:6])
        triples = [(old, a, next(others)) for old, a in itertools.product(edges, edges)]
        if self.name == "cmpswap":
            triples = [(old, b, a) for old, a, b in triples]
        return [triples[start : start + 64] for start in range(0, len(triples), 64)]


APART, CONTENDED = LANE * SHARE + 8, LANE % 3 * SHARE + 8


def check(wave, atomic, run, result, partial_places=CONTENDED):
    """The operands are in v8 on. Lanes that share an address take turns from lane 0 up."""
    count = atomic.dwords
    scenes = (ALL_LANES, APART), (SOME_LANES, partial_places)
    for batch, (mask, places) in itertools.product(atomic.cases(), scenes):
        memory, wave.exec, wave.v[8:16] = noise(SIZE, np.uint8), mask, noise((8, 64))
        for lane, (old, a, b) in enumerate(batch):
            write(memory, places[lane], atomic.size, old)
            wave.v[8 : 8 + 2 * count, lane] = dwords(a, count) + dwords(b, count)
        expected, registers = memory.copy(), wave.v.copy()
        for lane in active(mask):
            old = read(expected, places[lane], atomic.size)
            write(expected, places[lane], atomic.size, atomic.update(old, *batch[lane][1:]))
            if result:
                registers[result.index : result.index + count, lane] = dwords(old, count)
        run(memory, places)
        np.testing.assert_array_equal(memory, expected)
        np.testing.assert_array_equal(wave.v[8:16], registers[8:16])


def set_denormals(wave, atomic):
    """The other width gets the opposite, and rounding is toward zero: neither may matter."""
    own, other = (4, 6) if atomic.bits == 32 else (6, 4)
    wave.mode = (
        DEFAULT_MODE & ~0xF0 | atomic.denormals << own | (3 - atomic.denormals) << other | 15
    )


MEMORY = mnemonics("global_atomic", "flat_atomic", "buffer_atomic")
FLOAT_ADDS = [name for name in MEMORY if name.endswith(("f16", "f32"))]
LDS = [
    name
    for name in mnemonics(*(f"ds_{name}_" for name in (*INTEGER, "min", "max")))
    if "src2" in name or not name.startswith("ds_write")
]


@pytest.mark.parametrize("returns", [0, 1])
@pytest.mark.parametrize(("mnemonic", "route"), routed(sorted({*MEMORY} - {*FLOAT_ADDS})))
def test_integer_atomic_in_memory(wave, mnemonic, route, returns):
    atomic = Atomic(mnemonic)
    data = v(8, atomic.dwords * atomic.operands)
    result = v(8 if route == "descriptor" else 12, atomic.dwords) if returns else None

    def run(memory, places):
        access(wave, mnemonic, route, memory, places, result, [data], glc=returns)

    check(wave, atomic, run, result, APART if route == "private_aperture" else CONTENDED)


@pytest.mark.parametrize("mode", [0x300, 0x3FF])
@pytest.mark.parametrize(("mnemonic", "route"), routed(FLOAT_ADDS))
def test_memory_flushes_f32_and_never_f16_whatever_the_mode(wave, mnemonic, route, mode):
    def run(memory, places):
        access(wave, mnemonic, route, memory, places, data=[v(8)])

    wave.mode = mode
    check(wave, Atomic(mnemonic, denormals=0 if mnemonic.endswith("32") else 3), run, None)


def of_later_targets(*prefixes):
    return sorted({*mnemonics(*prefixes, targets=["gfx950"])} - {*mnemonics(*prefixes)})


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("mnemonic", "route"),
    [
        each
        for each in routed(
            FLOAT_ADDS + of_later_targets("global_atomic", "flat_atomic", "buffer_atomic")
        )
        if "aperture" not in each.values[1]
    ],
)
def test_float_atomics_return_from_gfx90a_on(wave, mnemonic, route):
    wave.target, wave.mode = max(target_with(mnemonic), "gfx90a"), 0x30F
    atomic = Atomic(mnemonic, denormals=0 if mnemonic.endswith("32") else 3)
    result = v(8 if route == "descriptor" else 12, atomic.dwords)
    returns = {"glc" if wave.target == "gfx90a" else "sc0": 1}

    def run(memory, places):
        access(wave, mnemonic, route, memory, places, result, [v(8, atomic.dwords)], **returns)

    check(wave, atomic, run, result)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("mnemonic", each_covering(of_later_targets("ds_add", "ds_pk_add")))
def test_later_float_atomics_in_lds(wave, mnemonic):
    wave.target, atomic = target_with(mnemonic), Atomic(mnemonic)
    result = v(12, atomic.dwords) if "_rtn_" in mnemonic else None

    def run(memory, places):
        access(wave, mnemonic, "lds", memory, places, result, [v(8, atomic.dwords)])

    check(wave, atomic, run, result)


def with_denormal_modes(names):
    return [
        covering(name, mode) for name in names for mode in (range(4) if name[-3] == "f" else [3])
    ]


@pytest.mark.parametrize(
    ("mnemonic", "denormals"), with_denormal_modes(name for name in LDS if "src2" not in name)
)
def test_atomic_in_lds(wave, mnemonic, denormals):
    atomic = Atomic(mnemonic, denormals)
    data = [v(8 + n * atomic.dwords, atomic.dwords) for n in range(atomic.operands)]
    result = v(9, atomic.dwords) if "_rtn_" in mnemonic else None  # over an operand

    def run(memory, places):
        access(wave, mnemonic, "lds", memory, places, result, data)

    set_denormals(wave, atomic)
    check(wave, atomic, run, result)


@pytest.mark.parametrize("distance", [6, -2, "per lane"])
@pytest.mark.parametrize("mnemonic", [covering(name) for name in LDS if "src2" in name])
def test_operand_from_a_second_place_in_lds(wave, mnemonic, distance):
    atomic = Atomic(mnemonic)
    if distance == "per lane":
        distances, offset = np.where(LANE % 2, 4, -2), 0x8000
        wave.v[2] = APART | (distances & 0x7FFF) << 17
    else:
        distances, offset = np.full(64, distance), distance & 0x7FFF
        wave.v[2] = APART
    for batch, wave.exec in itertools.product(atomic.cases(), (ALL_LANES, SOME_LANES)):
        memory = noise(SIZE, np.uint8)
        for place, dwords_away, (old, a, _) in zip(APART, distances, batch, strict=True):
            write(memory, place, atomic.size, old)
            write(memory, place + 4 * dwords_away, atomic.size, a)
        expected = memory.copy()
        for lane in active(wave.exec):
            write(expected, APART[lane], atomic.size, atomic.update(*batch[lane]))
        run_with_lds(wave, memory, build(mnemonic, v(2), offset=offset))
        np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize("returns", [0, 1])
@pytest.mark.parametrize("mnemonic", each_covering(mnemonics("s_atomic", "s_buffer_atomic")))
def test_scalar_atomic_happens_once_whatever_exec_is(wave, mnemonic, returns):
    atomic, memory = Atomic(mnemonic), noise(32, np.uint8)
    count, base = atomic.dwords, s(8, 4 if "buffer" in mnemonic else 2)
    wave.s[8:12] = descriptor(wave.address_of(memory), 32)
    instruction = build(mnemonic, s(12, count * atomic.operands), base, None, offset=8, glc=returns)
    for (old, a, b), wave.exec in zip(atomic.cases()[0][::5], itertools.cycle(MASKS)):
        write(memory, 8, atomic.size, old)
        wave.s[12 : 12 + 2 * count] = dwords(a, count) + dwords(b, count)
        expected = memory.copy()
        write(expected, 8, atomic.size, atomic.update(old, a, b))
        wave.run(instruction)
        np.testing.assert_array_equal(memory, expected)
        assert wave.s[12 : 12 + 2 * count].tolist() == [
            *dwords(old if returns else a, count),
            *dwords(b, count),
        ]


@pytest.mark.parametrize(
    ("mnemonic", "route"),
    routed(["ds_add_u64", *(f"{each}_atomic_add_x2" for each in ("global", "flat", "buffer"))]),
)
def test_misaligned_atomic_faults(wave, mnemonic, route):
    with faults("memory-fault", "(?s)must be aligned to its size.*lane 5"):
        access(
            wave, mnemonic, route, noise(SIZE, np.uint8), APART + 4 * (LANE == 5), data=[v(8, 2)]
        )


def test_conditional_exchange_ignores_the_low_and_high_bits_of_its_address(wave):
    memory = np.zeros(SIZE, np.uint8)
    wave.exec, wave.v[2], wave.v[8], wave.v[9] = 1, 0x1_0013, 0x8000_0005, 0x8000_0006
    run_with_lds(wave, memory, build("ds_condxchg32_rtn_b64", v(4, 2), v(2), v(8, 2), offset=4))
    assert memory.view(np.uint32)[3:7].tolist() == [0, 5, 6, 0]
