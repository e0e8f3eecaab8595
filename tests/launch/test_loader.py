"""What ROCm's loader and the command processor ask of a code object, and do with it."""

import subprocess

import numpy as np
import pytest
from click.testing import CliRunner

import gcnsim
import instrument
from gcnsim.cli import main
from gcnsim.codeobject import Descriptor
from tests.support import oracles
from tests.support.kernels import EXAMPLES, assembly, built, hip

ONE = {"grid": 1, "block": 1}
CONSTRUCTED = """
#pragma GCC visibility push(default)
global int counter = 1;
__attribute__((constructor(102))) static void later(void) { counter *= 10; printf("up\\n"); }
__attribute__((constructor(101))) static void sooner(void) { counter += 3; }
__attribute__((destructor)) static void last(void) { printf("down from %d\\n", counter); }
kernel void k(global int *out) { *out = ++counter; printf("k\\n"); }
"""
DOUBLES_THE_COUNTER = """
extern __attribute__((visibility("default"))) global int counter;
__attribute__((constructor)) static void twice(void) { counter *= 2; }
"""
FAULTS_IF_ASKED = """
global int counter, *global where;
__attribute__((constructor)) static void first(void) {
    *(volatile global int *)&counter += 1;
    *where = 1;
}
kernel void k(void) {}
"""
MANAGED = """
__managed__ int counter = 5;
namespace ns { __managed__ double table[3] = {1, 2, 3}; }
extern "C" __global__ void k(int *out) { *out = counter++ + ns::table[2]; }
"""
PLACED = """
.text
.p2align 8
{}
.globl k
.protected k
.type k,@function
k: s_endpgm
.rodata
.p2align 6
{}
.amdhsa_kernel k
.amdhsa_next_free_vgpr 4
.amdhsa_next_free_sgpr 8
.end_amdhsa_kernel
"""


def constructed():
    return gcnsim.load(built(CONSTRUCTED, ".cl"))


def value(module, name="counter"):
    return module.globals[name].view(np.int32)[0]


def test_init_kernels_run_once_before_the_first_launch_and_fini_kernels_at_unloading():
    module, out = constructed(), np.zeros(1, np.int32)
    assert (module["k"].launch(out, **ONE).stdout, out[0]) == ("up\nk\n", 41)
    assert (module["k"].launch(out, **ONE).stdout, out[0]) == ("k\n", 42)
    assert [run.stdout for run in module.unload()] == ["down from 42\n"]
    assert (module.unload(), value(module)) == ([], 42)
    with pytest.raises(gcnsim.LaunchError, match="has been unloaded"):
        module["k"].launch(out, **ONE)


def test_init_kernels_run_before_a_variable_is_read_or_written():
    assert value(constructed()) == 40
    module, out = constructed(), np.zeros(1, np.int32)
    module.globals["counter"] = np.int32(7)
    assert (module["k"].launch(out, **ONE).stdout, out[0]) == ("up\nk\n", 8)


def test_an_init_kernel_that_the_user_has_launched_is_not_run_again():
    module = constructed()
    assert module["amdgcn.device.init"].launch(**ONE).stdout == "up\n"
    assert value(module) == 40


def test_an_object_is_initialised_after_those_that_it_imports_from():
    importer = built(DOUBLES_THE_COUNTER, ".cl", "-Wl,-z,undefs")
    module, out = gcnsim.load(importer, built(CONSTRUCTED, ".cl")), np.zeros(1, np.int32)
    module["k"].launch(out, **ONE)
    assert out[0] == 81


def test_a_faulting_init_kernel_stops_every_use_and_leaves_no_trace():
    module = gcnsim.load(built(FAULTS_IF_ASKED, ".cl"))
    for use in (lambda: module["k"].launch(**ONE), lambda: value(module)):
        with pytest.raises(gcnsim.KernelFault, match=r"amdgcn\.device\.init"):
            use()
    code = module.objects[0]
    assert module.images.load(code).memory[code.symbols["counter"].address] == 0


def test_comparing_instrumenting_and_debugging_start_from_initialised_variables():
    module, out = constructed(), np.zeros(1, np.int32)
    patched = instrument.apply(module, "block-count")
    for other in (patched, constructed()):
        verdict = gcnsim.compare(module["k"], other["k"], out, **ONE)
        assert verdict.equivalent
        assert value(verdict.other) == 41
    patched["k"].launch(out, **ONE)
    assert out[0] == 41
    entries = gcnsim.trace(constructed()["k"], out, **ONE)
    assert [*entries]
    assert value(entries.run) == 41


def test_the_command_line_runs_all_three_kernels(tmp_path):
    (path := tmp_path / "k.hsaco").write_bytes(built(CONSTRUCTED, ".cl"))
    result = CliRunner().invoke(main, ["run", str(path), "--grid=1", "--block=1", "-a", "int32:1"])
    assert result.exit_code == 0
    assert result.output.startswith("up\nk\ndown from 41\n")


def test_a_managed_variable_is_known_by_its_value():
    module, out = hip(MANAGED), np.zeros(1, np.int32)
    module["k"].launch(out, **ONE)
    assert (out[0], value(module)) == (8, 6)
    module.globals["ns::table"] = np.array([0.0, 0, 100])
    patched = instrument.apply(module, "block-count")
    for other in (patched, hip(MANAGED, "-O0")):
        verdict = gcnsim.compare(module["k"], other["k"], out, **ONE)
        assert verdict.equivalent
        assert value(verdict.other) == 7
    module["k"].launch(out, **ONE)
    assert out[0] == 106


@pytest.mark.parametrize(
    ("padding", "message"),
    [
        (("s_nop 0", ""), r"first instruction is at 0x\w+04, and must be aligned to 256 bytes"),
        (("", ".long 0"), r"descriptor is at 0x\w+4, and must be aligned to 64 bytes"),
    ],
)
def test_a_misaligned_kernel_can_be_inspected_but_not_launched(tmp_path, padding, message):
    sound = gcnsim.load(built(PLACED.format("", ""), ".s"))["k"]
    sound.launch(**ONE)
    (path := tmp_path / "k.hsaco").write_bytes(built(PLACED.format(*padding), ".s"))
    with pytest.raises(gcnsim.LaunchError, match=message):
        gcnsim.load(path)["k"].launch(**ONE)
    with pytest.raises(gcnsim.LaunchError, match=message):
        gcnsim.compare(sound, gcnsim.load(path)["k"], **ONE)
    for command in ("info", "disasm"):
        assert CliRunner().invoke(main, [command, str(path)]).exit_code == 0


def test_a_descriptor_field_that_must_be_zero_is_named():
    kernel = assembly("s_endpgm")
    old = kernel.info.descriptor
    data = bytes(kernel.code.data).replace(bytes(old), bytes(old.replace(priority=2)))
    with pytest.raises(gcnsim.LaunchError, match="descriptor's priority must be 0, and is 2"):
        gcnsim.load(data)["k"].launch(**ONE)


def test_the_bits_that_must_be_zero_are_those_that_llvm_does_not_disassemble(tmp_path):
    sound = assembly("s_endpgm").info.descriptor
    flipped = [
        (int.from_bytes(sound.data, "little") | 1 << n).to_bytes(64, "little") for n in range(512)
    ]
    text = ".rodata\n.p2align 6\n" + "".join(
        f".type b{n}.kd,@object\n.size b{n}.kd,64\nb{n}.kd: .byte {str([*data])[1:-1]}\n"
        for n, data in enumerate(flipped)
    )
    (path := tmp_path / "k.hsaco").write_bytes(built(text, ".s"))
    command = [oracles.program("llvm-objdump-19"), "-D", "-j", ".rodata", path]
    listings = subprocess.check_output(command, text=True).split(".kd>:")[1:]
    llvm = {n for n, listing in enumerate(listings) if ".end_amdhsa_kernel" not in listing}
    ours = {
        n for n, data in enumerate(flipped) if Descriptor(data, sound.target).forbidden_fields()
    }
    # AMDGPUUsage has these as "must be 0" too: RSRC2's ENABLE_TRAP_HANDLER, and kernarg preloading.
    assert ours == llvm | {52 * 8 + 6, *range(464, 480)}


@pytest.mark.parametrize(
    ("code", "device", "runs"),
    [
        ("gfx908", "gfx908:sramecc+:xnack-", True),
        ("gfx908:xnack-", "amdgcn-amd-amdhsa--gfx908:xnack-:sramecc+", True),
        ("gfx908:sramecc-:xnack+", "gfx908", True),
        ("gfx908:xnack+", "gfx908:sramecc+:xnack-", False),
        ("gfx908:sramecc-", "gfx908:sramecc+", False),
        ("gfx906", "gfx908:xnack-", False),
    ],
)
def test_a_target_id_selects_compatible_code(code, device, runs):
    data = built(PLACED.format("", ""), ".s", f"-mcpu={code}")
    if runs:
        assert list(gcnsim.load(data, target=device)) == ["k"]
    else:
        with pytest.raises(gcnsim.CodeObjectError, match="has no code for gfx908:"):
            gcnsim.load(data, target=device)


@pytest.mark.parametrize(
    "target", ["gfx908:xnack", "gfx908:", "gfx908:xnak+", "gfx908:xnack+:xnack-", "gfx900:sramecc+"]
)
def test_a_malformed_target_id_is_refused(target):
    with pytest.raises(gcnsim.CodeObjectError, match="it may have"):
        gcnsim.load(EXAMPLES / "vadd.cl", target=target)


@pytest.mark.parametrize("name", ["vadd.cl", "reduce.hip"])
@pytest.mark.parametrize(
    ("target", "canonical"),
    [("gfx900", "gfx900"), ("gfx906:xnack-:sramecc+", "gfx906:sramecc+:xnack-")],
)
def test_source_is_compiled_for_the_target(name, target, canonical):
    options = [str(EXAMPLES / name), "--target", target, "--compiler", "ziglang"]
    for command, shown in (("info", f"{name}: {canonical}, code"), ("disasm", "s_endpgm")):
        assert shown in CliRunner().invoke(main, [command, *options]).output


def test_code_for_any_setting_runs_with_the_devices():
    """With ECC, a 16-bit load clears the other half. With XNACK, a load may be replayed."""
    data = assembly(
        """
        s_load_dwordx2 s[0:1], s[0:1], 0
        v_mov_b32 v0, 0
        v_mov_b32 v1, -1
        s_waitcnt 0
        global_load_short_d16 v1, v0, s[0:1]
        global_load_dword v0, v0, s[0:1]
        s_waitcnt 0
        global_store_dword v0, v1, s[0:1]
        s_endpgm"""
    ).code.data

    def outcome(target):
        out = np.zeros(1, np.uint32)
        module = instrument.apply(gcnsim.load(data, target=target), "block-count")
        return bool(module["k"].launch(out, **ONE, check=True).findings), out[0]

    assert outcome("gfx908:sramecc+:xnack-") == (False, 0)
    assert outcome("gfx908:sramecc-:xnack+") == (True, 0xFFFF_0000)
