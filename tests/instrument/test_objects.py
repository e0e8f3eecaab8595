"""The file that is written, as LLVM and pyelftools read it."""

import io
import itertools
import re
import subprocess
from pathlib import Path

import msgpack
import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable, GNUHashTable

import gcnsim
import instrument
from gcnsim.codeobject import CodeObject
from gcnsim.strategies.assembly import fill, publish, sgprs
from tests.instrument.clobbering import Inserting, probes
from tests.instrument.harness import assembled, listing, spans
from tests.instrument.oracle import verified
from tests.instrument.test_snippets import HIP_PROBES
from tests.support import oracles
from tests.support.kernels import built, hip

CALLERS = Path(__file__).with_name("callers.hip").read_text()
# Variables that are reached through the global offset table, so that relocations name symbols.
MANY_SYMBOLS = "\n".join(
    [
        ".data",
        *(f".globl x{n}\n.type x{n},@object\nx{n}: .quad x{n}\n.size x{n}, 8" for n in range(40)),
    ]
)
MODULES = {
    "calls": lambda: hip(CALLERS, "-O2", "-g"),
    "stripped": lambda: hip(CALLERS, "-O2", "-Wl,--strip-all"),
    "relocations": lambda: assembled("s_endpgm", MANY_SYMBOLS),
    "raised grant": lambda: assembled(f"{fill(sgprs(2, 32))}\ns_branch 0\n{publish(sgprs(2, 32))}"),
}


def call_a_probe_with_relocations(kernel):
    out = kernel.variable("out", 64, np.int32)
    nested = probes(HIP_PROBES, ".hip", stack=256)["nested"]
    kernel.insert(kernel.entry, instrument.Call(nested, out, 7))


FIRST_TOOLS = {"probe": Inserting(call_a_probe_with_relocations), "hostcalls": "hostcall-trace"}


@pytest.fixture(
    params=[*itertools.product(MODULES, ["", *FIRST_TOOLS])], ids="-".join, scope="module"
)
def objects(request):
    name, first = request.param
    module = MODULES[name]()
    patched = instrument.apply(module, FIRST_TOOLS[first]) if first else module
    return module.objects[0], instrument.apply(patched, "block-count").objects[0]


def llvm(tool, *arguments):
    done = subprocess.run([oracles.program(tool), *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_llvm_reads_it_without_a_warning(objects, tmp_path):
    path = tmp_path / "patched.hsaco"
    path.write_bytes(objects[1].data)
    text = llvm("llvm-readelf-19", "--all", "--gnu-hash-table", "--hash-symbols", path)
    assert "Invalid AMDGPU Metadata" not in text
    assert [int(count) for count in re.findall(r"\.sgpr_count: +(\d+)", text)] == [
        kernel[".sgpr_count"] for kernel in objects[1].metadata["amdhsa.kernels"]
    ]
    code = llvm("llvm-objdump-19", "--disassemble", "--section=.text.gcnsim", path)
    assert all(f"<{name}>:" in code for name in objects[0].kernels)
    assert "_atomic_add_x2" in code
    assert ".long" not in code


def test_both_hash_tables_find_every_exported_symbol(objects):
    """By way of the program headers and the dynamic section alone, as a loader goes."""
    elf = ELFFile(io.BytesIO(objects[1].data))
    dynamic = next(elf.iter_segments("PT_DYNAMIC"))
    symbols = elf.get_section_by_name(".dynsym")
    strings = elf.get_section_by_name(".dynstr")
    assert dynamic.get_table_offset("DT_SYMTAB") == (symbols["sh_addr"], symbols["sh_offset"])
    assert dynamic.get_table_offset("DT_STRTAB") == (strings["sh_addr"], strings["sh_offset"])
    assert next(dynamic.iter_tags("DT_STRSZ"))["d_val"] == strings["sh_size"]
    exported = {name: each for name, each in objects[1].symbols.items() if each.exported}
    assert {f"{name}.block_counts" for name in objects[0].kernels} <= exported.keys()
    gnu = GNUHashTable(elf, dynamic.get_table_offset("DT_GNU_HASH")[1], symbols)
    sysv = ELFHashTable(elf, dynamic.get_table_offset("DT_HASH")[1], None, symbols)
    for name, symbol in exported.items():
        assert (
            gnu.get_symbol(name)["st_value"] == sysv.get_symbol(name)["st_value"] == symbol.address
        )


def test_segments_are_in_order_and_hold_their_sections(objects):
    elf = ELFFile(io.BytesIO(objects[1].data))
    loads = list(elf.iter_segments("PT_LOAD"))
    addresses = [load["p_vaddr"] for load in loads]
    assert addresses == sorted(addresses)  # ROCm's loader sizes the image by the last
    assert all((load["p_vaddr"] - load["p_offset"]) % load["p_align"] == 0 for load in loads)
    for section in elf.iter_sections():
        if section["sh_flags"] & 2 and section["sh_type"] != "SHT_NOBITS":
            (load,) = (load for load in loads if load.section_in_segment(section))
            assert section["sh_addr"] - load["p_vaddr"] == section["sh_offset"] - load["p_offset"]
    owners = [n["n_name"] for each in elf.iter_segments("PT_NOTE") for n in each.iter_notes()]
    assert owners[0] == "AMDGPU"
    assert set(owners[1:]) == {"gcnsim"}


def test_only_kernels_move(objects):
    original, patched = objects
    assert patched.relocations[: len(original.relocations)] == original.relocations
    for name, symbol in original.symbols.items():
        if name in original.kernels:
            assert patched.symbols[name].address == patched.kernels[name].entry
            assert patched.kernels[name].entry % 256 == 0
        else:
            assert patched.symbols[name] == symbol


def test_descriptor_metadata_and_dynamic_section_agree(objects):
    code = objects[1]
    for kernel in code.kernels.values():
        descriptor, metadata = kernel.descriptor, kernel.metadata
        assert metadata[".sgpr_count"] <= descriptor.sgpr_grant < metadata[".sgpr_count"] + 16
        assert metadata[".vgpr_count"] <= descriptor.vgpr_grant < metadata[".vgpr_count"] + 4
        assert metadata[".private_segment_fixed_size"] == descriptor.scratch_size
        assert metadata[".kernarg_segment_size"] == descriptor.kernarg_size == kernel.kernarg_size
    dynamic = next(ELFFile(io.BytesIO(code.data)).iter_segments("PT_DYNAMIC"))
    tables = dynamic.get_relocation_tables().values()
    found = [entry["r_offset"] for table in tables for entry in table.iter_relocations()]
    assert found == [relocation.address for relocation in code.relocations]


@pytest.mark.parametrize("options", ["-g", "-gdwarf-4", "-g -Wl,--compress-debug-sections=zlib"])
def test_the_new_code_has_the_old_source_lines(options, tmp_path):
    def lines(module, addresses):
        module.save(path := tmp_path / "object.hsaco")
        text = llvm(
            "llvm-symbolizer-19", "--no-inlines", "-f=none", "-e", path, *map(hex, addresses)
        )
        return [place.rpartition(":")[0] for place in text.split()]

    module = hip(CALLERS, "-O2", *options.split())
    patched = instrument.apply(module, "branch-divergence")
    copied = [s for s in spans(patched["calls"]) if s.size == s.old_size]
    pairs = [(s.address + n, s.old_address + n) for s in copied for n in range(0, s.size, 4)]
    new, old = zip(*pairs, strict=True)
    known = [
        (a, b)
        for a, b in zip(lines(patched, new), lines(module, old), strict=True)
        if b[-2:] != ":0"
    ]
    assert len({line for line, _ in known}) > 5
    assert all(ours == theirs for ours, theirs in known)
    before, after = module.objects[0], patched.objects[0]
    assert [*map(after.source_line, new)] == [*map(before.source_line, old)]
    patched.save(tmp_path / "object.hsaco")
    assert "No errors" in llvm("llvm-dwarfdump-19", "--verify", tmp_path / "object.hsaco")


def test_it_survives_llvm_strip(tmp_path):
    module = hip(CALLERS, "-O2")
    path = tmp_path / "patched.hsaco"
    instrument.apply(module, "block-count").save(path)
    llvm("llvm-strip-19", path)
    verified(module["calls"], gcnsim.load(path)["calls"], np.ones(64, np.int32), grid=1, block=64)


def test_the_note_is_as_documented():
    module = assembled("s_cbranch_execz 1\ns_sleep 0\ns_endpgm")
    patched = instrument.apply(module, "block-count")["k"]
    old, new = module["k"].info.entry, patched.info.entry
    section = ELFFile(io.BytesIO(patched.code.data)).get_section_by_name(".note.gcnsim")
    (note,) = section.iter_notes()
    assert (note["n_name"], note["n_type"]) == ("gcnsim", 0x494E5354)
    copies = [
        pc
        for pc, each in listing(patched).items()
        if each.mnemonic in ("s_cbranch_execz", "s_sleep", "s_endpgm")
    ]
    spans = [
        span
        for n, (start, pc) in enumerate(
            zip([new, *(pc + 4 for pc in copies)], copies, strict=False)
        )
        for span in ([start, pc - start, old + 4 * n, 0], [pc, 4, old + 4 * n, 4])
    ]
    variables = {
        name: {"symbol": f"k.{name}", "type": "<u8", "length": length}
        for name, length in (("block_counts", 3), ("cut_short", 1))
    }
    kernel = {
        "original_entry": old,
        "original_descriptor": bytes(module["k"].info.descriptor),
        "spans": spans,
        "functions": [],
        "scratch_shift": 0,
        "steady_flat_scratch": True,
        "variables": variables,
        "facts": [[old + 4 * n, f"k+{4 * n:#x}", 1] for n in range(3)],
    }
    document = {"version": 1, "tool": "block-count", "kernels": {"k": kernel}}
    assert msgpack.unpackb(note["n_descdata"]) == document


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"\xa7version\x01", b"\xa7version\x02", "format version 2, and this release reads only"),
        (b"\xa3<u8", b"\xa3<x8", "corrupt instrumentation note"),
        (b"\xa5spans\x92\x94", b"\xa5spans\x94\x92", "corrupt instrumentation note"),
        (b"\xa5facts", b"\xa5fasts", "note is not one that block-count wrote"),
        (b"\xa3<u8", b"\xa3|V0", "corrupt instrumentation note"),
        (b"\xa5k+0x0", b"\x81\xa1k\xa2x0", "note is not one that block-count wrote"),
        (b"\xa7version\x01", b"\xc1version\x01", "corrupt instrumentation note"),
        (b"\xa9functions", b"\xa9junctions", "functions is missing"),
    ],
)
def test_a_note_that_is_not_understood_is_refused(old, new, cause):
    data = bytes(instrument.apply(assembled("s_endpgm"), "block-count").objects[0].data)
    assert old in data
    kernel = gcnsim.load(data.replace(old, new))["k"]
    with pytest.raises(gcnsim.CodeObjectError, match=cause):
        instrument.report(kernel, kernel.launch(0, grid=1, block=64))


def test_other_processors_are_refused():
    module = gcnsim.load(built("kernel void k() {}", ".cl", "-mcpu=gfx700"))
    with pytest.raises(gcnsim.CodeObjectError, match="it is for gfx700"):
        instrument.apply(module, "block-count")


def test_code_that_the_loader_patches_is_refused():
    body = "s_nop 0\n.quad x0\ns_endpgm"  # zeros decode, until the loader fills them in
    with pytest.raises(gcnsim.CodeObjectError, match=r"k\+0x4: .* applies an R_AMDGPU_ABS64"):
        instrument.apply(assembled(body, MANY_SYMBOLS, linker="-z,notext"), "block-count")


def test_a_damaged_file_is_instrumented_or_refused():
    data = bytes(assembled("s_cbranch_execz 1\ns_nop 0\ns_endpgm").objects[0].data)
    random = np.random.default_rng(0)
    outcomes = set()
    for _ in range(500):
        damaged = bytearray(data)
        damaged[random.integers(len(data))] = random.choice([0, 1, 2, 4, 0x80, 0xFF])
        try:
            instrument.apply(gcnsim.Module([CodeObject(damaged, "damaged")]), "block-count")
            outcomes.add("instrumented")
        except gcnsim.CodeObjectError:
            outcomes.add("refused")
    assert outcomes == {"instrumented", "refused"}
