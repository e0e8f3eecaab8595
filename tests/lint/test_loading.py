"""The object as ROCm's loader sees it. Files are edited by the layouts of the ELF standard."""

import io
import struct

import pytest
from elftools.elf.elffile import ELFFile

import gcnsim
from tests.support.kernels import built, listing_of, with_metadata

SOUND = with_metadata(listing_of("s_endpgm", kernarg_size=8))
HEADER_BYTES, OFFSET_AT, FILE_SIZE_AT = 56, 8, 32


def summaries(code):
    return [str(each).splitlines()[0] for each in gcnsim.lint(gcnsim.load(bytes(code)))]


@pytest.fixture
def code():
    return bytearray(built(SOUND, ".s"))


def loads(code):
    """The offset of each PT_LOAD header, by its flags."""
    elf = ELFFile(io.BytesIO(code))
    headers = enumerate(elf.iter_segments())
    start = elf["e_phoff"]
    return {h["p_flags"]: start + n * HEADER_BYTES for n, h in headers if h["p_type"] == "PT_LOAD"}


def test_a_sound_object(code):
    assert summaries(code) == []


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (".p2align 8", ".p2align 8\ns_nop 0", "code-object: k: its first instruction is at"),
        (".symbol: k.kd", ".symbol: gone.kd", "its metadata names gone.kd"),
        (".kernarg_segment_size: 8", ".kernarg_segment_size: 4", "its arguments end at byte 8"),
        (".end_amdhsa", ".amdhsa_group_segment_fixed_size 4\n.end_amdhsa", "metadata: the descr"),
    ],
)
def test_a_mistake_in_the_source(old, new, words):
    (summary,) = summaries(built(SOUND.replace(old, new), ".s"))
    assert words in summary


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"priv": 1}, "priv must be 0"),
        ({"user_sgpr_count": 1}, "enables 2 user SGPRs, and counts 1"),
        ({"group_segment_fixed_size": 65540}, "65,540 bytes of LDS, and the limit is 65,536"),
        ({"private_segment_fixed_size": 1 << 17}, "of scratch a lane, and the limit"),
        ({"kernel_code_entry_byte_offset": 0}, "where no instruction can"),
    ],
)
def test_a_mistake_in_the_descriptor(code, fields, words):
    descriptor = gcnsim.load(bytes(code))["k"].info.descriptor
    found = summaries(code.replace(bytes(descriptor), bytes(descriptor.replace(**fields))))
    (summary,) = (each for each in found if each.startswith("code-object"))
    assert words in summary


def test_segments_out_of_order(code):
    *_, first, second = (slice(at, at + HEADER_BYTES) for at in loads(code).values())
    code[first], code[second] = code[second], code[first]
    (summary,) = summaries(code)
    assert "PT_LOAD headers are not in order" in summary


@pytest.mark.parametrize(
    ("field", "change", "words"),
    [(FILE_SIZE_AT, -4, "no segment loads all of its section"), (OFFSET_AT, -4, "other bytes")],
)
def test_a_segment_that_disagrees_with_its_section(code, field, change, words):
    at = loads(code)[6] + field  # the writable one, which holds .dynamic
    struct.pack_into("<Q", code, at, struct.unpack_from("<Q", code, at)[0] + change)
    (summary,) = summaries(code)
    assert words in summary
    assert gcnsim.lint(gcnsim.load(bytes(code)), ignore="code-object") == []
