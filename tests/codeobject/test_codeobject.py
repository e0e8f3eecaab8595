import json
import re

import pytest
import yaml

from gcnsim.codeobject import Target, demangle, read
from gcnsim.errors import CodeObjectError

BARE_KERNELS = """
.text
.p2align 8
one:  s_nop 0
inside:
      s_nop 1
      s_endpgm
.p2align 8
two:  s_endpgm
.rodata
.irp name, one, two
.p2align 6
.amdhsa_kernel \\name
  .amdhsa_kernarg_size 24
  .amdhsa_next_free_sgpr 1
  .amdhsa_next_free_vgpr 1
.end_amdhsa_kernel
.endr
"""


def only(path):
    (code,) = read(path)
    return code


def readelf(llvm, path, option):
    return json.loads(llvm.run("llvm-readelf-19", "--elf-output-style=JSON", option, path))[0]


def test_version_and_kernel_names(sample):
    path, version, linked = sample
    code = only(path)
    assert (code.version, code.linked, code.target.processor) == (version, linked, "gfx906")
    assert list(code.kernels) == ["first", "second"]
    assert "helper" not in code.kernels
    assert bytes(code.data) == path.read_bytes()


def test_arguments_are_the_same_in_every_version(sample):
    first, second = only(sample[0]).kernels.values()
    assert [
        (each.name, each.offset, each.size, each.kind, each.address_space)
        for each in first.arguments
        if not each.hidden
    ] == [
        ("out", 0, 8, "global_buffer", "global"),
        ("no", 8, 1, "by_value", None),
        ("tile", 12, 4, "dynamic_shared_pointer", "local"),
        ("vector", 16, 16, "by_value", None),
        ("table", 32, 8, "global_buffer", "constant"),
    ]
    assert first.arguments[0].type_name == "float*"
    assert (first.required_workgroup_size, first.max_workgroup_size) == ((64, 2, 1), 128)
    assert (second.required_workgroup_size, second.descriptor.lds_size) == (None, 400)


def test_v2_metadata_reads_as_the_same_compiler_writes_v3(llvm):
    source = 'int printf(constant char *, ...); kernel void k(int x) { printf("%d", x); }'
    v2, v3 = (only(llvm.compile(source=source, version=v, target="gfx906")) for v in (2, 3))
    assert v2.printf_formats == v3.printf_formats == ["1:1:4:%d"]
    assert v2.kernels["k"].arguments == v3.kernels["k"].arguments
    old, new = v2.kernels["k"].metadata, v3.kernels["k"].metadata
    for key in new.keys() - {".args", ".symbol"}:
        assert old.get(key, 0) == new[key], key


@pytest.mark.parametrize("version", [3, 4, 5, 6])
def test_metadata_is_what_readelf_prints(llvm, version):
    path = llvm.sample(version, True)
    document = re.search(r"---.*\.\.\.", llvm.run("llvm-readelf-19", "-n", path), re.S)[0]
    expected = yaml.safe_load(document.replace("!str no", "'no'").replace(" no\n", " 'no'\n"))
    assert only(path).metadata == expected


@pytest.mark.parametrize(("standard", "uniform"), [("CL1.2", True), ("CL2.0", False)])
def test_uniform_workgroups(llvm, standard, uniform):
    path = llvm.compile(f"-cl-std={standard}", source="kernel void k(void) {}")
    assert only(path).kernels["k"].uniform_workgroups is uniform


def test_objects_linked_together_keep_the_metadata_of_each(llvm):
    parts = [llvm.compile(source=f"kernel void {name}(int {name}_x) {{}}") for name in "ab"]
    kernels = only(llvm.link(*parts)).kernels
    assert [kernel.arguments[0].name for kernel in kernels.values()] == ["a_x", "b_x"]


def test_symbols_are_what_readelf_lists(llvm):
    path = llvm.sample(5, True)
    expected = {
        entry["Name"]["Name"]: (entry["Value"], entry["Size"], entry["Binding"]["Name"] != "Local")
        for entry in (item["Symbol"] for item in readelf(llvm, path, "-s")["Symbols"])
        if entry["Section"]["Name"] not in ("Undefined", "Absolute")
    }
    symbols = only(path).symbols
    assert {n: (s.address, s.size, s.exported) for n, s in symbols.items()} == expected
    assert [symbols[n].kind for n in ("helper", "zeros", "_DYNAMIC")] == [
        "function",
        "object",
        "other",
    ]


def test_segments_are_what_readelf_lists(llvm):
    path = llvm.sample(5, True)
    headers = [item["ProgramHeader"] for item in readelf(llvm, path, "-l")["ProgramHeaders"]]
    assert [
        (each.address, each.size, len(each.data), 4 + 2 * each.writable + each.executable)
        for each in only(path).segments
    ] == [
        (each["VirtualAddress"], each["MemSize"], each["FileSize"], each["Flags"]["Value"])
        for each in headers
        if each["Type"]["Name"] == "PT_LOAD"
    ]


def test_a_stripped_object_keeps_its_kernels(llvm):
    unlinked = llvm.compile()
    full, stripped = only(llvm.link(unlinked)), only(llvm.link("--strip-all", unlinked))
    assert dict(stripped.kernels) == dict(full.kernels)


def test_a_kernel_runs_from_its_entry_to_its_s_endpgm(sample):
    code = only(sample[0])
    image = bytes(code.image(0, lambda name: None))
    for kernel in code.kernels.values():
        symbol = code.symbols[kernel.name]
        assert kernel.entry == symbol.address + (256 if code.version == 2 else 0)
        assert image[: kernel.entry + kernel.size].endswith(bytes.fromhex("000081bf"))
        descriptor = bytes(kernel.descriptor)
        assert image[kernel.descriptor_address :].startswith(descriptor)
        assert code.locate(kernel.entry + 0x2C) == f"{kernel.name}+0x2c"
    assert code.locate(code.symbols["helper"].address) == "helper+0x0"
    assert code.locate(1 << 40) == "0x10000000000"


@pytest.mark.parametrize("linked", [True, False])
def test_assembly_without_metadata_types_or_sizes(llvm, linked):
    path = llvm.assemble(BARE_KERNELS)
    code = only(llvm.link(path) if linked else path)
    one, two = code.kernels.values()
    assert (one.arguments, one.kernarg_size, one.max_workgroup_size) == (None, 24, None)
    assert (one.size, two.size) == (256, 4)
    assert code.locate(one.entry + 8) == "one+0x8"
    assert code.source_line(one.entry) is None


def assert_lines_match_the_symbolizer(llvm, path):
    code = only(path)
    text = next(segment for segment in code.segments if segment.executable)
    addresses = range(text.address, text.end, 4)
    arguments = ("--no-inlines", "--basenames", "--output-style=JSON", f"--obj={path}")
    answers = json.loads(llvm.run("llvm-symbolizer-19", *arguments, *map(hex, addresses)))
    places = [answer["Symbol"][0] for answer in answers]
    expected = [f"{at['FileName']}:{at['Line']}" if at["Line"] else None for at in places]
    assert len(set(expected)) > 5
    assert [code.source_line(address) for address in addresses] == expected


def test_source_lines(llvm, sample):
    assert_lines_match_the_symbolizer(llvm, sample[0])


@pytest.mark.parametrize("flag", ["-gdwarf-4", "-gline-tables-only", "-gz=zlib", "-gz=zstd"])
def test_source_lines_in_other_forms(llvm, flag):
    assert_lines_match_the_symbolizer(llvm, llvm.compile("-g", flag))


def test_every_processor_that_llvm_knows(llvm):
    path = llvm.assemble("s_endpgm")
    data = bytearray(path.read_bytes())
    named = 0
    for machine in range(0x20, 0x60):
        data[48] = machine
        path.write_bytes(data)
        if name := re.search(r"Flags:.*?(gfx[\w-]+)", llvm.run("llvm-readelf-19", "-h", path)):
            assert only(path).target.processor == name[1]
            named += 1
    assert named > 45


@pytest.mark.parametrize(
    ("target_id", "sramecc", "xnack"),
    [
        ("gfx908", None, None),
        ("gfx908:xnack-", None, False),
        ("gfx908:sramecc+:xnack-", True, False),
        ("gfx90a:sramecc-:xnack+", False, True),
        ("gfx900", False, None),
        ("gfx1030", False, False),
    ],
)
def test_target_features(llvm, target_id, sramecc, xnack):
    target = only(llvm.compile(source="", target=target_id)).target
    assert (str(target), target.sramecc, target.xnack) == (target_id, sramecc, xnack)
    assert Target.parse(target_id) == target


@pytest.mark.parametrize("target_id", ["gfx803", "gfx900:xnack-", "gfx900:xnack+"])
def test_early_v2_objects_name_their_target_only_in_a_note(llvm, target_id):
    data = bytearray(llvm.compile(version=2, target=target_id).read_bytes())
    data[48:52] = bytes(4)
    assert str(only(bytes(data)).target) == target_id


def test_an_unknown_processor_is_listed_but_its_kernels_are_refused(llvm):
    data = bytearray(llvm.compile().read_bytes())
    data[48] = 0xEE
    code = only(bytes(data))
    assert "first" in code.kernels
    with pytest.raises(CodeObjectError, match="unknown-0xee is not supported"):
        code.kernels["first"]


def test_other_runtimes_are_refused_by_name(llvm):
    path = llvm.assemble("s_endpgm", "--target=amdgcn-amd-amdpal")
    with pytest.raises(CodeObjectError, match="built for PAL"):
        str(only(path).target)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("_Z4vaddPKfi", "vadd(float const*, int)"), ("f", "f"), ("_Zxx", "_Zxx"), ("", "")],
)
def test_demangle(name, expected):
    assert demangle(name) == expected
