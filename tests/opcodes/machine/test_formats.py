"""Buffer loads and stores that convert between a format in memory and components in registers."""

import math

import numpy as np
import pytest

from gcnsim.isa import build
from tests.support.machine import (
    LANE,
    MASKS,
    SIZE,
    active,
    descriptor,
    each_covering,
    faults,
    mnemonics,
    noise,
    read,
    run_with_lds,
    write,
)
from tests.support.wave import s, v

# By code. A name gives the widths from the highest bits down, so x comes last.
DATA = [
    *(None, "8", "16", "8_8", "32", "16_16", "10_11_11", "11_11_10", "10_10_10_2", "2_10_10_10"),
    *("8_8_8_8", "32_32", "16_16_16_16", "32_32_32", "32_32_32_32"),
]
NUMBER = ["unorm", "snorm", "uscaled", "sscaled", "uint", "sint", None, "float"]
PLACES = 16 * LANE


def widths(data):
    return [int(width) for width in reversed(data.split("_"))]


def exists(data, number):
    if number == "float":
        return not {2, 8} & {*widths(data)}
    return number.endswith("int") or 32 not in widths(data)


FORMATS = [(d, n) for d in DATA for n in NUMBER if d and n and exists(d, n)]
SAMPLE = [("8_8_8_8", "snorm"), ("16_16", "sint"), ("16_16_16_16", "float"), ("8", "uint")]


def small_float(raw, width):
    """Five bits of exponent, and a sign only in a half."""
    fraction_bits = min(width - 5, 10)
    exponent, fraction = raw >> fraction_bits & 31, raw % 2**fraction_bits / 2**fraction_bits
    if exponent == 31:
        return math.nan if fraction else math.inf * (-1) ** (raw >> 15)
    return (-1.0) ** (raw >> 15) * (fraction + (exponent > 0)) * 2.0 ** (max(exponent, 1) - 15)


def value_of(raw, width, number):
    signed = raw - (raw >> width - 1 << width)
    if number == "float":
        return np.uint32(raw).view(np.float32) if width == 32 else small_float(raw, width)
    return {
        "unorm": raw / (2**width - 1),
        "snorm": max(signed / (2 ** (width - 1) - 1), -1.0),
        "uscaled": float(raw),
        "sscaled": float(signed),
        "uint": raw,
        "sint": signed,
    }[number]


def register_bits(value, d16=False):
    if isinstance(value, int):
        return value % 2 ** (16 if d16 else 32)
    return int(np.float16(value).view(np.uint16) if d16 else np.float32(value).view(np.uint32))


def elements(data, number):
    """For each lane, raw components that have a value of their own: edges first, then noise."""
    columns = []
    for n, width in enumerate(widths(data)):
        top = 2 ** (width - 1)
        raws = [
            0,
            1,
            top - 1,
            top,
            top + 1,
            2 * top - 1,
            *(noise(58, seed=n) >> 32 - width).tolist(),
        ]
        columns.append([0 if math.isnan(value_of(raw, width, number)) else raw for raw in raws])
    return list(zip(*columns, strict=True))


def packed(data, raws):
    return sum(raw << sum(widths(data)[:n]) for n, raw in enumerate(raws))


class Access:
    """One instruction, with its data from v4 on."""

    def __init__(self, wave, mnemonic, data, number):
        self.wave, self.data, self.number = wave, data, number
        self.count, self.d16 = len(mnemonic.rpartition("_")[2]), "d16" in mnemonic
        self.size, self.first_half = sum(widths(data)) // 8, "_hi_" in mnemonic
        self.registers = v(4, -(-self.count // 2) if self.d16 else self.count)
        codes = DATA.index(data), NUMBER.index(number)
        if mnemonic.startswith("t"):  # which must ignore the descriptor's format and selectors
            modifiers = dict(zip(("dfmt", "nfmt"), codes, strict=True))
            self.fields = {"selectors": (7, 1, 0, 4)}
        else:
            modifiers, self.fields = {}, {"data_format": codes[0], "number_format": codes[1]}
        self.instruction = build(mnemonic, self.registers, v(2), s(8, 4), 0, offen=1, **modifiers)

    def put(self, rows, lane, raws):
        """Lay components out in registers. Those that the format lacks are zero."""
        values = map(value_of, raws, widths(self.data), [self.number] * 4)
        bits = [*(register_bits(value, self.d16) for value in values), 0, 0, 0][: self.count]
        if self.d16:
            bits = np.array([*[0] * self.first_half, *bits, 0], np.uint16)
            bits = bits[: 2 * self.registers.count].view(np.uint32)
        rows[4 : 4 + self.registers.count, lane] = bits

    def run(self, memory, **fields):
        self.wave.s[8:12] = descriptor(self.wave.address_of(memory), **self.fields, **fields)
        self.wave.v[2] = PLACES
        self.wave.run(self.instruction)


def check_load(wave, mnemonic, data, number, mask):
    access, memory = Access(wave, mnemonic, data, number), noise(1024, np.uint8)
    wave.exec, wave.v[4:12] = mask, noise((8, 64))
    expected, lanes = wave.v.copy(), elements(data, number)
    for lane in active(mask):
        write(memory, PLACES[lane], access.size, packed(data, lanes[lane]))
        access.put(expected, lane, lanes[lane])
    access.run(memory)
    np.testing.assert_array_equal(wave.v[4:12], expected[4:12], f"{data} {number}")


def check_store(wave, mnemonic, data, number, mask):
    """Storing what a load would give restores memory. Components not supplied become zero."""
    access, memory = Access(wave, mnemonic, data, number), noise(1024, np.uint8)
    wave.exec, wave.v[4:12] = mask, noise((8, 64))
    expected, lanes = memory.copy(), elements(data, number)
    for lane in active(mask):
        raws = lanes[lane]
        access.put(wave.v, lane, raws)
        if number == "snorm":  # -1 has two codes, and a store gives the higher
            raws = [raw + (raw == 2 ** (w - 1)) for raw, w in zip(raws, widths(data), strict=True)]
        write(expected, PLACES[lane], access.size, packed(data, raws[: access.count]))
    access.run(memory)
    np.testing.assert_array_equal(memory, expected, f"{data} {number}")


@pytest.mark.parametrize(("data", "number"), FORMATS)
def test_every_format(wave, data, number):
    check_load(wave, "buffer_load_format_xyzw", data, number, MASKS[0])
    check_store(wave, "buffer_store_format_xyzw", data, number, MASKS[0])


@pytest.mark.parametrize(
    "mnemonic", each_covering(mnemonics("buffer_load_format", "tbuffer_load_format"))
)
def test_every_load(wave, mnemonic):
    for data, number in SAMPLE:
        for mask in MASKS[1:3]:
            check_load(wave, mnemonic, data, number, mask)


@pytest.mark.parametrize(
    "mnemonic", each_covering(mnemonics("buffer_store_format", "tbuffer_store_format"))
)
def test_every_store(wave, mnemonic):
    for data, number in SAMPLE:
        for mask in MASKS[1:3]:
            check_store(wave, mnemonic, data, number, mask)


@pytest.mark.parametrize(
    ("data", "number", "value", "raw"),
    [
        ("8", "unorm", 1.5, 255),
        ("8", "unorm", -0.1, 0),
        ("8", "unorm", 0.5, 128),
        ("8", "unorm", math.nan, 0),
        ("8", "snorm", -3.0, 0x81),
        ("8", "snorm", math.inf, 0x7F),
        ("8", "uscaled", 300.0, 255),
        ("8", "sscaled", -300.0, 0x80),
        ("8", "uint", 256, 255),
        ("8", "sint", -129, 0x80),
        ("16", "sint", 40000, 0x7FFF),
        ("10_11_11", "float", -1.0, 0),
        ("10_11_11", "float", 1e9, 0x7BF),
        ("10_11_11", "float", math.inf, 0x7C0),
    ],
)
def test_store_saturates(wave, data, number, value, raw):
    access, memory = Access(wave, "buffer_store_format_x", data, number), np.zeros(1024, np.uint8)
    wave.v[4] = register_bits(value)
    access.run(memory)
    assert read(memory, 0, 4) == raw


@pytest.mark.parametrize(
    ("value", "half"), [(1 + 2**-10 - 2**-20, 0x3C00), (-1e9, 0xFBFF), (math.inf, 0x7C00)]
)
def test_d16_load_truncates_an_f32(wave, value, half):
    Access(wave, "buffer_load_format_d16_x", "32", "float").run(np.full(256, value, np.float32))
    assert wave.v[4, 0] == half


@pytest.mark.parametrize(
    ("mnemonic", "expected"),
    [
        ("d16_x", [0xAAAA_0001]),
        ("d16_hi_x", [0x0001_BBBB]),
        ("d16_xyz", [0x0002_0001, 0xAAAA_0003]),
    ],
)
def test_without_ecc_a_d16_load_keeps_the_spare_half(wave, mnemonic, expected):
    wave.target, wave.v[4:6] = "gfx900", 0xAAAA_BBBB
    access = Access(wave, f"buffer_load_format_{mnemonic}", "32_32_32", "uint")
    access.run(np.arange(1, 257, dtype=np.uint32))
    assert wave.v[4 : 4 + len(expected), 0].tolist() == expected


@pytest.mark.parametrize(("number", "one"), [("uint", 1), ("float", 0x3F80_0000)])
def test_selectors_route_a_load_and_a_selected_one_survives_the_range_check(wave, number, one):
    access = Access(wave, "buffer_load_format_xyzw", "32_32_32_32", number)
    access.run(np.arange(10, 14, dtype=np.uint32), records=16, selectors=(7, 1, 0, 5))
    assert wave.v[4:8, :2].T.tolist() == [[13, one, 0, 11], [0, one, 0, 0]]


def test_selectors_route_a_store_the_opposite_way(wave):
    access, memory = (
        Access(wave, "buffer_store_format_xyzw", "8_8_8_8", "uint"),
        np.zeros(4, np.uint8),
    )
    wave.v[4:8] = [[1], [2], [3], [4]]
    access.run(memory, records=4, selectors=(6, 5, 4, 7))
    assert memory.tolist() == [3, 2, 1, 4]


def test_store_of_a_component_that_no_selector_names_is_refused(wave):
    access = Access(wave, "buffer_store_format_xy", "8_8", "uint")
    with faults("illegal-instruction", "buffer_store_format_xy"):
        access.run(np.zeros(1024, np.uint8), selectors=(4, 4, 0, 1))


@pytest.mark.parametrize(("data", "number"), [(15, 4), (4, 6), (1, 7), (9, 7)])
def test_format_that_does_not_exist_is_refused(wave, data, number):
    wave.s[8:12] = descriptor(wave.address_of(noise(4)), data_format=data, number_format=number)
    with faults("illegal-instruction", f"data format {data}, number format {number}"):
        wave.run(build("buffer_load_format_x", v(4), None, s(8, 4), 0))


def test_formatted_load_into_lds(wave):
    source, lds, wave.v[2] = np.arange(64, dtype=np.uint8), np.zeros(SIZE, np.uint8), LANE
    wave.s[8:12] = descriptor(wave.address_of(source), data_format=1, number_format=2)
    run_with_lds(wave, lds, build("buffer_load_format_x", v(2), s(8, 4), 0, offen=1, lds=1))
    np.testing.assert_array_equal(lds.view(np.float32)[:64], LANE)
