"""Small files that stand for vast amounts of memory or work."""

import struct

import msgpack
import pytest

import gcnsim
from gcnsim.codeobject import demangle, elf, read
from gcnsim.codeobject.containers import bundles
from gcnsim.codeobject.instrumentation import OWNER, TYPE, Copies, NoteRecord, kernel_map
from gcnsim.codeobject.region import FileRegion
from tests.support.binaries import compressed_bundle, elf_file, note
from tests.support.kernels import assembly


def test_a_decompression_bomb_is_refused_unopened():
    with pytest.raises(gcnsim.CodeObjectError, match=r"the limit for a file of \d+"):
        read(compressed_bundle(b"", declared=1 << 30))


def test_so_are_many_small_ones():
    one = compressed_bundle(bundles.MAGIC + bytes(1 << 20))
    with pytest.raises(gcnsim.CodeObjectError, match="holds no AMDGPU code object"):
        read(one * 10)
    with pytest.raises(gcnsim.CodeObjectError, match="the limit for a file of"):
        read(one * 100)


def test_a_bomb_in_a_debug_section():
    header = struct.pack("<I4xQ8x", 2, 1 << 30)
    code = elf_file((".debug_line", 1, elf.SHF_COMPRESSED, header))
    with pytest.raises(gcnsim.CodeObjectError, match="the limit for a file of"):
        read(code)[0].source_line(0)


def test_entries_of_a_bundle_may_not_share_their_bytes():
    entry = struct.pack("<3Q", 0, 16, 1) + b"x"
    with pytest.raises(gcnsim.CodeObjectError, match="entries overlap"):
        read(bundles.MAGIC + struct.pack("<Q", 2) + 2 * entry)


def test_nor_may_sections():
    data = bytearray(elf_file((".note", elf.SHT_NOTE, 0, bytes(12_000))))
    data += data[-64:] * 1000
    struct.pack_into("<H", data, 60, 1003)
    with pytest.raises(gcnsim.CodeObjectError, match="sections hold more bytes than it has"):
        read(bytes(data))[0].metadata  # noqa: B018


def test_names_may_share_their_ends_only_so_far():
    names = elf.StringTable(FileRegion(memoryview(b"x" * 10_000 + b"\0"), "table"))
    assert {names[0] for _ in range(1000)} == {"x" * 10_000}
    with pytest.raises(gcnsim.CodeObjectError, match="names overlap"):
        [names[offset] for offset in range(1000)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"a: &a [1]\nKernels: [*a, *a]", "alias"),
        (b"- " * 2000, "recursion"),
        (b'Printf: ["\\Uffffffff"]', "not YAML"),
        (b'Printf: ["\\ud800"]', "surrogates"),
    ],
    ids=["alias", "depth", "character", "surrogate"],
)
def test_yaml_that_llvm_does_not_write(text, cause):
    [code] = read(elf_file((".note", elf.SHT_NOTE, 0, note(b"AMD", 10, text))))
    with pytest.raises(gcnsim.CodeObjectError, match=cause):
        code.metadata  # noqa: B018


def test_a_line_table_of_endless_nameless_folders():
    abbreviation = bytes([1, 0x11, 0, 0x10, 0x17, 0, 0, 0])  # a unit with only DW_AT_stmt_list
    unit = struct.pack("<IHBBIBI", 13, 5, 1, 8, 0, 1, 0)
    header = struct.pack("<IHBBI6B", 100, 5, 8, 0, 50, 1, 1, 1, 0, 1, 1)
    folders = b"\0" + b"\xff" * 8 + b"\x7f"
    sections = {"abbrev": abbreviation, "info": unit, "line": header + folders}
    [code] = read(elf_file(*((f".debug_{name}", 1, 0, data) for name, data in sections.items())))
    with pytest.raises(gcnsim.CodeObjectError, match="folders that have no name"):
        code.source_line(0)


@pytest.mark.parametrize(
    ("span", "original"), [([64, 32, 0, 32], 4), ([-(2**62), 2**63, -(2**62) - 4, 2**63], 68)]
)
def test_a_note_that_maps_code_onto_itself(span, original):
    kernels = {"k": {"original_entry": 0, "spans": [span]}}
    contents = msgpack.packb({"version": 1, "tool": "t", "kernels": kernels})
    [code] = read(elf_file((".note.gcnsim", elf.SHT_NOTE, 0, note(OWNER, TYPE, contents))))
    assert Copies(code).original_of(68) == original


def test_a_note_that_moves_scratch_out_of_the_address_space():
    kernel = {"original_entry": 0, "spans": [], "scratch_shift": 2**60}
    with pytest.raises(gcnsim.CodeObjectError, match="no scratch moves by"):
        kernel_map(NoteRecord(kernel, FileRegion(memoryview(b""), "note")))


def test_a_name_that_would_overflow_the_demanglers_stack():
    assert demangle("_Z1fPPi") == "f(int**)"
    for nesting in ("P", "1AI", "Z1f", "A_"):
        assert demangle("_Z1f" + nesting * (16_000 // len(nesting)) + "i")
    assert demangle(name := "_Z1f" + "P" * 1_000_000 + "i") == name


def test_a_wave_that_runs_into_a_segments_zeros_faults():
    data = bytearray(assembly("s_nop 0").code.data)
    tables = elf.Elf(FileRegion(memoryview(bytes(data)), "k"))
    for index, header in enumerate(tables.program_headers()):
        at = tables.header.program_headers_offset + 56 * index
        if header.type == elf.PT_LOAD and header.flags & elf.PF_X:
            struct.pack_into("<Q", data, at + 40, 1 << 29)
        elif header.flags & elf.PF_W:
            struct.pack_into("<I", data, at, 0)  # it would lie in the way
    with pytest.raises(gcnsim.KernelFault, match=r"after s_nop .* which is not code"):
        gcnsim.load(data)["k"].launch(grid=1, block=1)
