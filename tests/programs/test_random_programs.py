"""A quick set of random programs. `python -m tests.programs.differential` runs any number."""

import io

import pytest
from elftools.elf.elffile import ELFFile

import gcnsim
from gcnsim import isa
from tests.programs.differential import Batch, Build, builds
from tests.support.random_programs import generate, source_of

pytestmark = pytest.mark.sampled

# The large one runs short of registers.
PROGRAMS = [*(generate(seed) for seed in range(12)), generate(12, size=30)]


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    return Batch(PROGRAMS, tmp_path_factory.mktemp("programs") / "quick.cl")


@pytest.fixture(scope="module")
def optimised(batch):
    return Build("ziglang", "-O2", "mubuf").compile(batch.path)


def instructions_of(code):
    """Each with its offset in the file."""
    text = ELFFile(io.BytesIO(code)).get_section_by_name(".text")
    decoded = isa.disassemble(text.data(), text["sh_offset"])
    return [(offset, instruction) for offset, instruction, _ in decoded if instruction]


@pytest.mark.parametrize("build", builds(), ids=str)
def test_random_programs_agree_with_pocl(batch, build):
    code = build.compile(batch.path)
    assert batch.disagreements(gcnsim.load(code), check=build.scratch == "mubuf") == {}

    mnemonics = {instruction.mnemonic for _, instruction in instructions_of(code)}
    assert ("scratch_load_dword" in mnemonics) == (build.scratch == "flat-scratch")
    assert ("buffer_load_dword" in mnemonics) == (build.scratch == "mubuf")


def with_opcode_replaced(code, right, wrong):
    patched = bytearray(code)
    for offset, instruction in instructions_of(code):
        if instruction.mnemonic == right and instruction.encoding in ("VOP2", "SOP1"):
            replacement = isa.build(wrong, *instruction.operands.values())
            patched[offset : offset + instruction.size] = isa.encode(replacement)
    return patched


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("v_xor_b32", "v_or_b32"),
        ("v_ashrrev_i32", "v_lshrrev_b32"),
        ("v_sub_f32", "v_subrev_f32"),
        ("s_and_saveexec_b64", "s_or_saveexec_b64"),
    ],
)
def test_a_wrong_opcode_is_noticed(batch, optimised, right, wrong):
    assert batch.disagreements(gcnsim.load(with_opcode_replaced(optimised, right, wrong)))


def test_the_quick_set_has_every_construct():
    source = source_of(PROGRAMS)
    constructs = ["for (", "do {", "break;", "continue;", "switch (", ") return", "NOINLINE static"]
    constructs += [
        "private ",
        "typedef struct",
        "barrier(",
        "convert_",
        " / ",
        " % ",
        " << ",
        " >> ",
    ]
    constructs += ["[(uint)", "char ", "short ", "int ", "long ", "float ", "double ", ".s1"]
    assert [each for each in constructs if each not in source] == []


def test_a_seed_always_gives_the_same_program():
    assert generate(5) == generate(5)
    assert generate(5).text.replace("p5", "p6") != generate(6).text
