"""Instrumenting unlinked objects and code object v2, as LLVM builds and reads them."""

import functools
import io
import re
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable, GNUHashTable

import gcnsim
import instrument
from gcnsim.codeobject import CodeObject
from gcnsim.codeobject.instrumentation import Copies
from tests.instrument.clobbering import Inserting, probes
from tests.instrument.oracle import verified
from tests.support import oracles

pytestmark = pytest.mark.sampled

# It has direct and indirect calls, scratch, and each kind of data. It needs no headers.
SAMPLE = """
#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable
constant int weights[4] = {3, 5, 7, 11};
global int launches, bias = 100;
global int *global pointer = &bias;
__attribute__((noinline)) int weighted(int x) { return x * weights[x & 3]; }
__attribute__((noinline)) int biased(int x) { return x + *pointer; }

kernel void other(global int *out) { out[__builtin_amdgcn_workitem_id_x()] = 1; }
kernel void k(global int *out, char no) {
    int i = __builtin_amdgcn_workitem_id_x();
    volatile int squares[4];
    for (int j = 0; j < 4; j++) squares[j] = j * j;
    int (*operation)(int) = no ? biased : weighted;
    if (i % 3) out[i] = weighted(i) + operation(squares[i & 3]);
    if (i == 0) launches += 1;
}
"""
LANE = np.arange(64)
EXPECTED = (LANE % 3 != 0) * (LANE * np.array([3, 5, 7, 11])[LANE & 3] + (LANE & 3) ** 2 + 100)
ONE_WAVE = {"grid": 1, "block": 64}
KINDS = {
    "v2": {"version": 2, "linked": True},
    "unlinked v2": {"version": 2},
    "unlinked v5": {"version": 5},
}


def llvm(tool, *arguments, data=b"", suffix=""):
    """Run a program on `data`, which it finds as IN. Return what it prints, or writes to OUT."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, f"IN{suffix}"), Path(folder, "OUT")
        source.write_bytes(data)
        command = [oracles.program(tool), *arguments, source.name]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return output.read_bytes() if output.exists() else done.stdout


@functools.cache
def built(source, *options, version=5, linked=False, suffix=".cl"):
    flags = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx906", f"-mcode-object-version={version}"]
    if suffix == ".cl":
        flags += ["-nogpulib", "-cl-no-stdinc", "-cl-std=CL2.0", "-cl-kernel-arg-info", "-O2"]
    clang = "clang-14" if version < 4 else "clang-19"
    data = llvm(clang, *flags, *options, "-c", "-o", "OUT", data=source.encode(), suffix=suffix)
    return llvm("ld.lld-19", "-shared", "-o", "OUT", data=data) if linked else data


def sample(kind, *options):
    return gcnsim.load(built(SAMPLE, "-g", "-ffunction-sections", *options, **KINDS[kind]))


def verified_sample(module, patched):
    return verified(module["k"], patched["k"], np.zeros(64, np.int32), 1, **ONE_WAVE)


def call(probe, *arguments):
    return Inserting(lambda kernel: kernel.insert(kernel.entry, instrument.Call(probe, *arguments)))


@pytest.fixture(params=KINDS, scope="module")
def twice(request):
    """The sample, and the same with two tools in it."""
    module = sample(request.param)
    once = instrument.apply(module, "branch-divergence")
    return module, instrument.apply(gcnsim.load(once.objects[0].data), "block-count")


@pytest.mark.parametrize("tool", instrument.TOOLS)
@pytest.mark.parametrize("kind", ["v2", "unlinked v5"])
def test_each_tool_reports_the_addresses_of_the_given_object(kind, tool, tmp_path):
    module = sample(kind)
    instrument.apply(module, tool, ["k"]).save(tmp_path / "patched.hsaco")
    patched = gcnsim.load(tmp_path / "patched.hsaco")
    assert (patched["k"].code.version, patched["k"].code.linked) == (KINDS[kind]["version"], True)
    verified_sample(module, patched)


def test_it_can_be_instrumented_again(twice):
    module, patched = twice
    out = np.zeros(64, np.int32)
    verdict = gcnsim.compare(module["k"], patched["k"], out, 1, **ONE_WAVE)
    assert (verdict.equivalent, verdict.method, verdict.remarks) == (True, "note", ())
    run = patched["k"].launch(out, 1, **ONE_WAVE)
    assert out.tolist() == EXPECTED.tolist()
    decisions = instrument.report(patched["k"], run, "branch-divergence").decisions
    assert sum(each.diverged or 0 for each in decisions) == 2
    assert instrument.report(patched["k"], run).blocks[0].count == 1
    assert [*gcnsim.lint(patched)] == []


def test_llvm_reads_and_strips_it(twice):
    module, patched = twice
    data = bytes(patched.objects[0].data)
    assert "DYN (Shared object file)" in llvm("llvm-readelf-19", "--all", data=data)
    assert "No errors" in llvm("llvm-dwarfdump-19", "--verify", data=data)
    listing = llvm("llvm-objdump-19", "--disassemble", data=data)
    assert {"<k>:", "<k.original>:", "<weighted>:"} <= {*listing.split()}
    assert ".long" not in listing
    stripped = gcnsim.load(llvm("llvm-strip-19", "-o", "OUT", data=data))
    assert gcnsim.compare(
        module["k"], stripped["k"], EXPECTED.astype("i4"), 1, **ONE_WAVE
    ).equivalent


def test_it_meets_the_demands_of_rocms_loader(twice):
    """See loader/executable.cpp and libamdhsacode/amd_elf_image.cpp in ROCR-Runtime."""
    module, patched = twice
    elf = ELFFile(io.BytesIO(patched.objects[0].data))
    addresses = [load["p_vaddr"] for load in elf.iter_segments("PT_LOAD")]
    assert addresses[0] == 0
    assert addresses == sorted(addresses)
    (table,) = elf.iter_sections("SHT_RELA")
    assert {each["r_info_type"] for each in table.iter_relocations()} <= {3, 13}
    *_, last = elf.iter_sections("SHT_NOTE")
    assert (last.name == ".note") == (module["k"].code.version == 2)

    dynamic, symbols = next(elf.iter_segments("PT_DYNAMIC")), elf.get_section_by_name(".dynsym")
    assert dynamic.get_table_offset("DT_SYMTAB")[0] == symbols["sh_addr"]
    for hashes in (
        GNUHashTable(elf, dynamic.get_table_offset("DT_GNU_HASH")[1], symbols),
        ELFHashTable(elf, dynamic.get_table_offset("DT_HASH")[1], None, symbols),
    ):
        assert hashes.get_symbol("k")["st_value"] == patched["k"].code.symbols["k"].address
    (hidden,) = elf.get_section_by_name(".symtab").get_symbol_by_name("weights")
    assert hidden["st_info"]["bind"] == "STB_LOCAL"


@pytest.mark.parametrize("options", ["-g", "-gz=zlib"])
def test_an_unlinked_object_keeps_its_source_lines(options):
    module = sample("unlinked v5", options)
    before, after = module["k"], instrument.apply(module, "block-count")["k"]
    entries = hex(before.info.entry), hex(after.info.entry)
    found = llvm("llvm-symbolizer-19", "-f=none", *entries, "-e", data=after.code.data).split()
    assert [Path(place).name.split(":")[:2] for place in found] == [["IN.cl", "10"]] * 2


def test_no_section_of_the_original_is_taken_for_inserted_code():
    """The check for races would otherwise ignore a kernel's own locks."""
    module = sample("unlinked v5")
    before, after = module["k"].code, instrument.apply(module, "hostcall-trace", ["k"])["k"].code
    own = [before.kernels["k"].entry, *(before.symbols[f].address for f in ("weighted", "biased"))]
    assert [*filter(Copies(after).is_inserted, own)] == []
    probe = next(each for each in after.code_sections if each.name == ".text.probes")
    assert Copies(after).is_inserted(probe.address)


IMPORTER = """
extern global int outside;
int twice(int);
kernel void k(global int *out) { *out = twice(outside); }
"""
EXPORTER = "global int outside = 21; int twice(int x) { return 2 * x; }"


@pytest.mark.parametrize("version", [2, 5])
def test_imports_are_left_to_the_loader(version):
    sources = IMPORTER, EXPORTER
    module = gcnsim.load(*(built(s, "-fvisibility=default", version=version) for s in sources))
    patched, out = instrument.apply(module, "block-count", ["k"]), np.zeros(1, np.int32)
    verdict = gcnsim.compare(module["k"], patched["k"], out, grid=1, block=1)
    assert (verdict.equivalent, verdict.method) == (True, "note")
    assert instrument.report(patched["k"], verdict.other).missed_calls == 1
    patched["k"].launch(out, grid=1, block=1)
    assert out[0] == 42
    table = llvm("llvm-readelf-19", "--dyn-syms", data=patched["k"].code.data)
    assert sorted(re.findall(r"NOTYPE +GLOBAL DEFAULT +UND (\w+)", table)) == ["outside", "twice"]


def v2_assembly(body="s_endpgm", after="", linked=False, **fields):
    """The kernel `k`, written as in AMD's examples: for version 2.0, and without metadata."""
    fields = {"enable_sgpr_kernarg_segment_ptr": 1, "user_sgpr_count": 2} | fields
    header = "\n".join(f"{name} = {value}" for name, value in fields.items())
    text = f"""
        .hsa_code_object_version 2,0
        .hsa_code_object_isa 9,0,6,"AMD","AMDGPU"
        .text
        .globl k
        .p2align 8
        .amdgpu_hsa_kernel k
        k:
        .amd_kernel_code_t
        {header}
        .end_amd_kernel_code_t
        {body}
        {after}
    """
    return built(text, version=2, linked=linked, suffix=".s")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: built(IMPORTER), r"k\+0x\w+ reaches outside by an R_AMDGPU_REL32_LO.* link it"),
        (
            lambda: v2_assembly("s_mov_b32 s0, x@abs32@lo\ns_endpgm", ".data\nx: .long 0"),
            r"k\+0x4 reaches .* by an R_AMDGPU_ABS32.* position-independent",
        ),
    ],
)
def test_what_the_linker_refuses_is_refused(data, cause):
    with pytest.raises(AssertionError, match=r"ld\.lld-19: error"):
        llvm("ld.lld-19", "-shared", "-o", "OUT", data=data())
    with pytest.raises(gcnsim.CodeObjectError, match=cause):
        instrument.apply(gcnsim.load(data()), "block-count")


def v2_metadata(code):
    """Return the first kernel's metadata and the rest, as LLVM's strict parser understands them."""
    elf = ELFFile(io.BytesIO(code.data))
    notes = elf.get_section_by_name(".note").iter_notes()
    (text,) = (note["n_descdata"].decode() for note in notes if note["n_type"] == 10)
    source = f".amd_amdgpu_hsa_metadata\n{text}\n.end_amd_amdgpu_hsa_metadata".encode()
    flags = "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx906", "--amdhsa-code-object-version=2"
    printed = llvm("llvm-mc-14", *flags, data=source)
    return yaml.safe_load(printed[printed.index("---") : printed.index("\n...")])


def test_a_v2_header_and_its_metadata_say_what_the_new_code_needs():
    module = sample("v2")
    patched = instrument.apply(module, "hostcall-trace", ["other"])["other"]
    (was, untouched), (now, still) = (
        v2_metadata(code)["Kernels"] for code in (module["k"].code, patched.code)
    )
    assert still == untouched
    assert now["Args"][:1] == was["Args"][:1]
    assert [each["ValueKind"] for each in now["Args"][1:5]] == [
        *(f"HiddenGlobalOffset{axis}" for axis in "XYZ"),
        "HiddenHostcallBuffer",
    ]
    symbol = patched.code.symbols["other"]
    header = patched.code.code_in(range(symbol.address, symbol.address + 256))
    figures = struct.unpack_from("<16xq36xI8xQ4xHH", header)
    names = "PrivateSegmentFixedSize", "KernargSegmentSize", "NumSGPRs", "NumVGPRs"
    assert figures == (256, *(now["CodeProps"][name] for name in names))
    assert now["CodeProps"]["NumVGPRs"] > was["CodeProps"]["NumVGPRs"]
    assert patched.code.locate(symbol.address + 256) == "other+0x0"


def test_gaps_between_v2_arguments_are_filled():
    """The slot for hostcalls is taken, so the probe gets a block of its own, after a gap."""
    metadata = """.amd_amdgpu_hsa_metadata
        Version: [1, 0]
        Kernels:
          - Name: k
            SymbolName: k@kd
            Args:
              - {Name: no, Size: 4, Align: 4, ValueKind: ByValue}
              - {Size: 8, Align: 8, ValueKind: HiddenNone}
              - {Size: 8, Align: 8, ValueKind: HiddenNone}
              - {Size: 8, Align: 8, ValueKind: HiddenNone}
              - {Size: 8, Align: 8, ValueKind: HiddenPrintfBuffer}
              - {Size: 8, Align: 8, ValueKind: HiddenNone}
        .end_amd_amdgpu_hsa_metadata"""
    module = gcnsim.load(v2_assembly(after=metadata, kernarg_segment_byte_size=48))
    patched = instrument.apply(module, "hostcall-trace")["k"]
    assert verified(module["k"], patched, np.int32(1), **ONE_WAVE).calls == 3
    offsets = {each.kind: each.offset for each in patched.info.arguments}
    assert (offsets["hidden_printf_buffer"], offsets["hidden_hostcall_buffer"]) == (32, 72)
    assert v2_metadata(patched.code)["Kernels"][0]["CodeProps"]["KernargSegmentSize"] == 104


def test_a_probe_prints_in_v2():
    say = probes('void say(int n) { printf("probe: %d\\n", n); }', ".cl")["say"]
    patched = instrument.apply(sample("v2"), call(say, 7), ["other"])["other"]
    assert patched.launch(np.zeros(1, np.int32), grid=1, block=1).stdout == "probe: 7\n"
    assert len(v2_metadata(patched.code)["Printf"]) == 1


@pytest.mark.parametrize("linked", [True, False])
def test_version_2_0_rises_only_for_relocations(linked):
    def minor_version(tool):
        patched = instrument.apply(gcnsim.load(v2_assembly(linked=linked)), tool)["k"]
        patched.launch(**ONE_WAVE)
        notes = llvm("llvm-readelf-19", "--notes", data=patched.code.data)
        return re.search(r"Major: 2, Minor: (\d)\]", notes)[1]

    source = "global int x, *global volatile p = &x; void f() { *p = 1; }"
    assert minor_version("block-count") == "0"
    assert minor_version(call(probes(source, ".cl")["f"])) == "1"


def test_too_many_user_sgprs_are_refused():
    enabled = ["private_segment_buffer", "dispatch_ptr", "queue_ptr", "dispatch_id"]
    enabled += [f"grid_workgroup_count_{axis}" for axis in "xyz"]
    data = v2_assembly(user_sgpr_count=15, **{f"enable_sgpr_{name}": 1 for name in enabled})
    source = "void f(int n) { volatile int a[9]; a[n] = n; }"
    with pytest.raises(gcnsim.CodeObjectError, match="17 user SGPRs"):
        instrument.apply(gcnsim.load(data), call(probes(source, ".cl")["f"], 1))


def test_a_v2_kernel_that_runs_off_its_end_stops_there():
    module = gcnsim.load(v2_assembly("s_nop 0\n.size k, . - k", ".p2align 8"))
    with pytest.raises(gcnsim.KernelFault, match="s_trap 2"):
        instrument.apply(module, "block-count")["k"].launch(**ONE_WAVE)


@pytest.mark.parametrize("version", [2, 5])
def test_a_damaged_file_is_instrumented_or_refused(version):
    source = "global int x, *global p = &x; extern global int y; kernel void k() { *p = y; }"
    data = built(source, "-fvisibility=default", version=version)
    random = np.random.default_rng(0)
    outcomes = set()
    for _ in range(150):
        damaged = bytearray(data)
        damaged[random.integers(len(data))] = random.choice([0, 1, 2, 4, 0x80, 0xFF])
        try:
            instrument.apply(gcnsim.Module([CodeObject(damaged, "damaged")]), "block-count")
            outcomes.add("instrumented")
        except gcnsim.CodeObjectError:
            outcomes.add("refused")
    assert outcomes == {"instrumented", "refused"}
