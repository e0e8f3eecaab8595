"""Decoding and encoding are inverses, and constants are what hardware supplies."""

import re
import sys
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gcnsim import isa
from gcnsim.isa import (
    TARGETS,
    Constant,
    DecodeError,
    EncodeError,
    Register,
    build,
    decode,
    disassemble,
    encode,
)
from gcnsim.strategies import instructions

V0, V1, S0 = Register("v", 0), Register("v", 1), Register("s", 0)


@settings(max_examples=1000)
@given(st.binary(min_size=8, max_size=8), st.sampled_from(TARGETS))
def test_any_bytes_are_refused_or_encode_to_themselves(code, target):
    try:
        instruction = decode(code, 0, target)
    except DecodeError:
        return
    assert encode(instruction) == code[: instruction.size]
    assert str(instruction).startswith(instruction.mnemonic)
    assert all(register.count == 1 for register in instruction.reads | instruction.writes)


@pytest.mark.parametrize("target", TARGETS)
def test_every_form_encodes_to_the_bytes_it_came_from(samples, target):
    assert all(encode(instruction) == code for code, instruction in samples(target))


@settings(max_examples=500)
@given(instructions(), st.data())
def test_a_changed_value_is_stored_exactly_or_refused(before, data):
    assert decode(encode(before)) == before
    values = {**before.operands, **before.modifiers}
    assume(values)
    name = data.draw(st.sampled_from(sorted(values)))
    if isinstance(values[name], Register):
        value = Register(values[name].file, data.draw(st.integers(-1, 260)), values[name].count)
    elif isinstance(values[name], Constant):
        value = Constant(data.draw(st.integers(0, 2**64)), literal=True)
    else:
        value = data.draw(st.integers(0, 20) | st.integers(0, 2**22))
    try:
        after = decode(encode(before.replace(**{name: value})))
    except EncodeError:
        return
    assert {**after.operands, **after.modifiers} == values | {name: value}


@pytest.mark.parametrize(
    ("code", "bits"),
    [
        pytest.param("c10080be", 0xFFFFFFFF, id="s_mov_b32 -1"),
        pytest.param("c10180be", 2**64 - 1, id="s_mov_b64 -1"),
        pytest.param("f20080be", 0x3F800000, id="s_mov_b32 1.0"),
        pytest.param("f20180be", 0x3FF0000000000000, id="s_mov_b64 1.0"),
        pytest.param("f80080be", 0x3E22F983, id="s_mov_b32 1/2pi"),
        pytest.param("f84a007e", 0x3FC45F306DC9C882, id="v_rcp_f64 1/2pi"),
        pytest.param("f87a007e", 0x3118, id="v_rcp_f16 1/2pi"),
        pytest.param("f27a007e", 0x3C00, id="v_rcp_f16 1.0"),
        pytest.param("c17a007e", 0xFFFFFFFF, id="v_rcp_f16 -1"),
        pytest.param("f200004c", 0x3F800000, id="v_add_u16 1.0"),
        pytest.param("00408fd3f2000218", 0x3C00, id="v_pk_add_f16 1.0"),
        pytest.param("00408ad3f2000218", 0x3F800000, id="v_pk_add_u16 1.0"),
        pytest.param("0000a0d3f2000204", 0x3F800000, id="v_fma_mix_f32 1.0, single"),
        pytest.param("0000a0d3f200020c", 0x3C00, id="v_fma_mix_f32 1.0, half"),
        pytest.param("ff0180be00000080", 0x80000000, id="s_mov_b64 literal"),
        pytest.param("ff00809000000080", 0xFFFFFFFF80000000, id="s_ashr_i64 literal"),
        pytest.param("ff00c27d00000080", 0xFFFFFFFF80000000, id="v_cmp_lt_i64 literal"),
        pytest.param("ff00d27d00000080", 0x80000000, id="v_cmp_lt_u64 literal"),
        pytest.param("ff4a007e0000f83f", 0x3FF8000000000000, id="v_rcp_f64 literal"),
        pytest.param("ff7a007e78563412", 0x12345678, id="v_rcp_f16 literal"),
    ],
)
def test_a_constant_holds_the_bits_that_its_operand_sees(request, code, bits):
    instruction = decode(bytes.fromhex(code))
    assert instruction.mnemonic == request.node.callspec.id.split()[0]
    assert instruction.operands["src0"].bits == bits


def test_a_literal_can_be_forced_and_stays_one():
    forced = build("s_mov_b32", S0, Constant(0, literal=True))
    assert encode(forced).hex() == "ff0080be00000000"
    assert forced.replace(sdst=Register("s", 1)).size == 8
    assert forced.replace(src0=0).size == 4
    assert forced != build("s_mov_b32", S0, 0)


def test_instructions_are_immutable_values():
    built = build("v_mov_b32", V0, V1)
    assert {built} == {decode(memoryview(b"....\x01\x03\x00\x7e"), 4, "gfx900")}
    with pytest.raises(AttributeError):
        built.size = 8
    with pytest.raises(TypeError):
        built.operands["vdst"] = V1


def test_the_target_decides_what_bytes_mean():
    mix = bytes.fromhex("0000a0d301030604")
    names = [decode(mix, 0, target).mnemonic for target in ("gfx900", "gfx906", "gfx908")]
    assert names == ["v_mad_mix_f32", "v_fma_mix_f32", "v_fma_mix_f32"]


def test_disassemble_steps_over_what_does_not_decode():
    code = bytes.fromhex("ff0080be78563412 ffffffff 000081bf ff0080be 0102")
    assert [(at, each and str(each), raw.hex()) for at, each, raw in disassemble(code, 256)] == [
        (256, "s_mov_b32 s0, 0x12345678", "ff0080be78563412"),
        (264, None, "ffffffff"),
        (268, "s_endpgm", "000081bf"),
        (272, None, "ff0080be"),
        (276, None, "0102"),
    ]


def test_the_package_imports_only_the_standard_library():
    sources = Path(isa.__file__).parent.rglob("*.py")
    text = "\n".join(source.read_text() for source in sources)
    imported = set(re.findall(r"^ *(?:from|import) (\w+)", text, re.MULTILINE))
    assert imported - sys.stdlib_module_names == {"gcnsim"}
