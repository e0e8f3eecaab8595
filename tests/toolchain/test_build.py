import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gcnsim.codeobject import read
from gcnsim.errors import CodeObjectError
from gcnsim.toolchain import SUFFIXES, compile_source, discovery
from gcnsim.toolchain.prelude import opencl_headers
from tests.support import oracles

pytestmark = pytest.mark.sampled

EXAMPLES = Path(__file__).parents[2] / "examples"
SOURCES = sorted(path for path in EXAMPLES.iterdir() if path.suffix in SUFFIXES)
ONE_OF_EACH = ["vadd.cl", "reduce.hip", "divergent.s"]

WITH_HOST_CODE = """
#include <hip/hip_runtime.h>
#include <algorithm>
#include <cmath>
#include <iostream>
#include <vector>
using namespace std;

__device__ float3 operator+(float3 a, float3 b) { return make_float3(a.x + b.x, 0, 0); }

extern "C" __global__ void __launch_bounds__(128) scale(float *x, int n) {
    assert(n > 0);
    float3 v = make_float3(std::sqrt(x[0]), pow(x[1], 2), std::min(x[2], x[3]));
    x[min(n, 3)] = (v + v).x + v.y + v.z + std::abs(x[4]) + isnan(x[5]);
}

int main() {
    vector<float> host(64);
    float *device;
    if (hipMalloc(&device, 256) != hipSuccess)
        return 1;
    scale<<<1, dim3(64)>>>(device, 64);
    hipLaunchKernelGGL(scale, 1, 64, 0, 0, device, 64);
    cout << sqrt(host[0]) << max(1, 2) << endl;
}
"""


@pytest.fixture(params=["ziglang", "clang-19"])
def compiler(request):
    return request.param if request.param == "ziglang" else oracles.program(request.param)


@pytest.fixture
def source(tmp_path, monkeypatch):
    """Writes a file into the working folder, and gives its relative path."""
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        Path(name).write_bytes(text.encode())
        return Path(name)

    return write


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """A folder that is all of PATH, on a machine without ROCm's own clang."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("GCNSIM_COMPILER", raising=False)
    monkeypatch.setattr(discovery, "_rocm_roots", list)
    return folder


def build(path, *options, compiler="ziglang"):
    (code,) = read(compile_source(path, options, compiler))
    return code


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.name)
def test_examples_compile(path, compiler):
    code = build(path, compiler=compiler)
    assert (str(code.target), code.linked, list(code.kernels)) == ("gfx908", True, [path.stem])


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_options_override_the_defaults(name):
    code = build(EXAMPLES / name, "-mcpu=gfx906:xnack-", "-mcode-object-version=4", "-g")
    (kernel,) = code.kernels.values()
    assert (str(code.target), code.version) == ("gfx906:xnack-", 4)
    assert code.source_line(kernel.entry + kernel.size - 4).startswith(f"{name}:")


@pytest.mark.parametrize("standard", ["CL1.2", "CL2.0", "CL3.0"])
def test_every_header_compiles_under_every_standard(source, standard):
    text = """kernel void k(global float *x, global int *n, local float *tile) {
        float whole;
        tile[0] = fract(x[0], &whole) + convert_float(clz(*n)) + sub_group_reduce_add(x[1]);
        vstore2(select((float2)tile[1], vload2(0, x), (int2)atomic_inc(n)), 0, x);
        printf("%f", whole);
    }"""
    code = build(source("k.cl", text), f"-cl-std={standard}", "-Wall", "-Werror")
    assert list(code.kernels) == ["k"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("k.cl", "kernel void NAME(global float *out) { out[get_global_id(0)] = sin(*out) * n; }"),
        ("k.hip", 'extern "C" __global__ void NAME(float *out) { *out = sinf(*out) * n; }'),
    ],
)
def test_macros_reach_the_source_but_not_the_headers(source, name, text):
    assert list(build(source(name, text), "-DNAME=chosen", "-Dn=3", "-D", "r=4").kernels) == [
        "chosen"
    ]


@pytest.mark.parametrize("name", [*ONE_OF_EACH, "divergent.S"])
def test_a_file_from_windows_with_an_awkward_name_gives_the_same_code(source, name):
    def image(path):
        return build(path).image(0, {}.get)

    text = (EXAMPLES / name.lower()).read_text()
    clean = source(name, text)
    awkward = source(
        f"-my $copy; of {name.replace('.cl', '.CL')}", "\ufeff" + text.replace("\n", "\r\n")
    )
    assert image(awkward) == image(clean)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_the_result_is_the_same_every_time(name, compiler):
    first, second = (compile_source(EXAMPLES / name, ["-g"], compiler) for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("my k.cl", "\nkernel void k(void) { oops; }", "my k.cl:2:23: error: use of undeclared"),
        ("my k.hip", "\n__global__ void k() { oops; }", "my k.hip:2:23: error: use of undeclared"),
        ("my k.s", "s_nop 0\n  s_oops", "my k.s:2:3: error: invalid instruction"),
        (
            "k.cl",
            "int absent(void); kernel void k(void) { absent(); }",
            "undefined .*symbol: absent",
        ),
    ],
)
def test_errors_are_the_compilers_own(source, compiler, name, text, message):
    with pytest.raises(CodeObjectError, match=message):
        compile_source(source(name, text), compiler=compiler)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("k.cl", "kernel void k(global float *x) { *x = tgamma(*x); }"),
        ("k.hip", "__global__ void k(float *x) { *x = tgammaf(*x); }"),
    ],
)
def test_a_function_that_only_rocm_has_is_named(source, name, text):
    with pytest.raises(CodeObjectError, match=r"error: .*'tgammaf?'"):
        build(source(name, text))
    assert len(build(source(name, text), compiler=oracles.program("clang-19")).kernels) == 1


def test_a_symbol_may_be_left_for_another_code_object(source):
    path = source("k.s", ".data\n.quad elsewhere")
    assert [each.symbol for each in build(path, "-Wl,-z,undefs").relocations] == ["elsewhere"]


def test_assembly_includes_from_its_own_folder(tmp_path):
    (tmp_path / "part.inc").write_text("included: s_endpgm\n")
    (tmp_path / "k.s").write_text('.include "part.inc"')
    assert "included" in build(tmp_path / "k.s").symbols


@pytest.mark.parametrize("name", ["k.s", "k.S"])
def test_assembly_may_declare_its_target(source, name):
    path = source(name, '\t.amdgcn_target "amdgcn-amd-amdhsa--gfx906:xnack-"\ns_endpgm')
    assert str(build(path).target) == "gfx906:xnack-"


def test_naming_any_opencl_function_includes_every_header_that_defines_it(source):
    headers = Path(discovery.__file__).with_name("include")
    text = "".join(f'#include "{header}"\n' for header in (headers / "opencl").iterdir())
    command = [sys.executable, "-m", "ziglang", "clang", "--target=amdgcn", "-cl-std=CL2.0"]
    command += ["-cl-no-stdinc", "-nogpulib", "-E", source("all.cl", text)]
    expanded = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    defined = {
        (f"opencl/{header}", name)
        for header, code in re.findall(
            r'^# \d+ ".*/opencl/(\w+\.h)".*((?:\n(?!# ).*)*)', expanded, re.M
        )
        for name in re.findall(r"nodebug\)\) \w+ ([a-z]\w*)\(", code)
        if header != "atomics.h"  # workitems.h always includes it
    }
    assert len(defined) > 500
    assert {
        (header, name) for header, name in defined if header not in opencl_headers(name)
    } == set()


def test_hip_with_host_code(source, compiler):
    code = build(source("program.cpp", WITH_HOST_CODE), compiler=compiler)
    assert code.kernels["scale"].max_workgroup_size == 128
    assert "main" not in code.symbols


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("forced", ["ziglang", None])
def test_opencl_printf_is_never_dropped(source, forced, level):
    path = source("k.cl", 'kernel void k(int x) { printf("%d", x); }')
    code = build(path, level, compiler=forced)
    assert code.printf_formats == ["1:1:4:%d"]
    assert "hidden_printf_buffer" in [each.kind for each in code.kernels["k"].arguments]


def test_an_installed_clang_comes_first_unless_the_variable_says_otherwise(monkeypatch):
    oracles.program("clang-19")
    monkeypatch.setenv("GCNSIM_COMPILER", "ziglang")
    zig = compile_source(EXAMPLES / "vadd.cl")
    assert zig == compile_source(EXAMPLES / "vadd.cl", compiler="ziglang")
    monkeypatch.delenv("GCNSIM_COMPILER")
    assert compile_source(EXAMPLES / "vadd.cl") != zig


@pytest.mark.skipif(os.name != "posix", reason="needs scripts that run as programs")
def test_a_clang_that_cannot_build_for_the_gpu_is_passed_over(bare_machine):
    for name in ("clang-99", "ld.lld"):
        (bare_machine / name).write_text(f"#!{sys.executable}\nraise SystemExit('no such target')")
        (bare_machine / name).chmod(0o755)
    path = EXAMPLES / "vadd.cl"
    assert compile_source(path) == compile_source(path, compiler="ziglang")
    with pytest.raises(CodeObjectError, match="no such target"):
        compile_source(path, compiler="clang-99")


def test_device_libraries_that_lack_a_symbol_are_passed_over(bare_machine, monkeypatch, tmp_path):
    """As when clang is much newer than they are."""
    libraries = next(Path("/usr/lib").glob("*/amdgcn/bitcode"), None)
    if not libraries or not Path("/usr/bin/ld.lld-19").exists():
        oracles.missing("Debian's rocm-device-libs and lld-19")
    broken = shutil.copytree(libraries, tmp_path / "rocm/amdgcn/bitcode")
    shutil.copy(broken / "oclc_unsafe_math_off.bc", broken / "oclc_daz_opt_off.bc")
    monkeypatch.setattr(discovery, "_rocm_flags", lambda _: [(f"--rocm-device-lib-path={broken}",)])
    for name in ("clang", "ld.lld"):
        (bare_machine / name).symlink_to(f"/usr/bin/{name}-19")
    assert compile_source(path := EXAMPLES / "nbody.cl") == compile_source(path, compiler="ziglang")
    assert compile_source(path := EXAMPLES / "vadd.cl") != compile_source(path, compiler="ziglang")


@pytest.mark.parametrize("forced", ["ziglang", None])
def test_without_any_compiler_the_error_says_what_to_install(bare_machine, monkeypatch, forced):
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(CodeObjectError, match="pip install ziglang"):
        compile_source(EXAMPLES / "vadd.cl", compiler=forced)


@pytest.mark.parametrize(
    ("name", "options", "forced", "message"),
    [
        ("absent.cl", [], None, "absent.cl: no such file"),
        ("notes.txt", [], None, "ends in one of .cl"),
        ("vadd.cl", [], "no-such-clang", "no-such-clang is neither"),
        ("vadd.cl", ["--no-such-option"], "ziglang", "no-such-option"),
        ("vadd.cl", ["-mcpu=gfx9999"], "ziglang", "gfx9999"),
        ("vadd.cl", "-O0 -g", "ziglang", "options are a list"),
    ],
)
def test_bad_requests(name, options, forced, message):
    with pytest.raises(CodeObjectError, match=message):
        compile_source(EXAMPLES / name, options, forced)


@pytest.mark.parametrize("how", ["crash", "llvm_fatal_error"])
def test_a_crash_of_the_compiler_is_told_from_an_error_in_the_source(source, compiler, how):
    with pytest.raises(CodeObjectError, match=r"crashed on k\.cl: try other options"):
        build(source("k.cl", f"#pragma clang __debug {how}\n"), compiler=compiler)


def test_printf_compiles_with_debug_information(source, compiler):
    path = source("k.cl", 'kernel void k(int x) { printf("%d", x); }')
    [entry] = build(path, "-g", compiler=compiler).printf_formats
    assert entry.endswith("%d")


def test_arguments_of_hip_kernels_have_names(source):
    code = build(source("k.hip", 'extern "C" __global__ void k(float *x, int n) {}'))
    assert [each.name for each in code.kernels["k"].arguments[:2]] == ["x", "n"]


@pytest.mark.parametrize("suffix", [".s", ".S"])
@pytest.mark.parametrize("name", ["k", "two\nlines", 'a"b', "a\\", "-o", "@k", "\udce9"])
def test_assembly_keeps_its_bytes_and_its_name_is_not_assembled(source, name, suffix):
    path = source(name + suffix, "")
    path.write_bytes(b'.data\nt: .ascii "caf\xe9"\n')
    code = build(path, "-g")
    assert bytes(code.image(0, {}.get)[code.symbols["t"].address :]) == b"caf\xe9"


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_a_clang_without_a_linker_takes_one_of_another_version(monkeypatch, tmp_path):
    clang, linker = oracles.program("clang-14"), oracles.program("ld.lld-19")
    (tmp_path / "ld.lld-19").symlink_to(linker)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "k.s").write_text("here: s_endpgm")
    assert "here" in build(tmp_path / "k.s", compiler=clang).symbols
