import subprocess
import sys

import numpy as np
import pytest

import gcnsim
from tests.support import oracles
from tests.support.kernels import EXAMPLES, built, example, hip

ONE = {"grid": 1, "block": 1}
NAMES = """
namespace blas { template <class T, int N> __global__ void scale(T *x) { *x *= N; } }
template __global__ void blas::scale<float, 2>(float *);
template __global__ void blas::scale<int, 3>(int *);
__global__ void fill(int *x) { *x = 1; }
"""
GLOBALS = """
__device__ int counter = 40;
__constant__ int steps[2] = {1, 2};
__device__ int *where = &counter;
extern "C" __global__ void bump(int *out) { *out = *where += steps[1]; }
"""
LIBRARY = """
#pragma GCC visibility push(default)
global int calls;
int triple(int x) { calls++; return 3 * x; }
"""
USES_LIBRARY = """
__attribute__((visibility("default"))) int triple(int);
kernel void k(global int *x) { *x = triple(*x) + 1; }
"""


@pytest.mark.parametrize(
    "name",
    [
        "blas::scale<int, 3>",
        "scale<int,3>",
        "void blas::scale<int, 3>(int*)",
        "_ZN4blas5scaleIiLi3EEEvPT_",
    ],
)
def test_a_kernel_answers_to_its_demangled_name(name):
    assert hip(NAMES)[name].name == "_ZN4blas5scaleIiLi3EEEvPT_"


def test_unknown_and_ambiguous_names_list_the_choices():
    module = hip(NAMES)
    with pytest.raises(gcnsim.CodeObjectError, match=r"any of 2 kernels.*scale<float, 2>"):
        module["scale"]
    with pytest.raises(KeyError, match=r"^there is no kernel fil; .*fill\(int\*\)"):
        module["fil"]


def test_globals_are_read_and_written_by_name_and_last_between_launches():
    module, out = hip(GLOBALS), np.zeros(1, np.int32)
    module["bump"].launch(out, **ONE)
    assert out[0] == module.globals["counter"].view(np.int32)[0] == 42
    module.globals["steps"] = np.array([0, 100], np.int32)
    module["bump"].launch(out, **ONE)
    assert out[0] == 142
    assert module.globals["where"].view(np.uint64)[0] == gcnsim.address_of(
        module.globals["counter"]
    )
    assert hip(GLOBALS).globals["counter"].view(np.int32)[0] == 40
    with pytest.raises(gcnsim.LaunchError, match="counter has 4 bytes, and the value has 8"):
        module.globals["counter"] = np.int64(1)


def test_objects_loaded_together_resolve_each_others_symbols():
    user = built(USES_LIBRARY, ".cl", "-Wl,-z,undefs")
    module, x = gcnsim.load(user, built(LIBRARY, ".cl")), np.array([5], np.int32)
    module["k"].launch(x, **ONE)
    assert (x[0], module.globals["calls"].view(np.int32)[0]) == (16, 1)
    with pytest.raises(gcnsim.CodeObjectError, match="triple"):
        gcnsim.load(user)["k"].launch(x, **ONE)


def adds(kernel):
    a, c = np.arange(100, dtype=np.float32), np.zeros(100, np.float32)
    kernel.launch(a, a, c, 100, grid=2, block=64)
    return np.array_equal(c, 2 * a)


@pytest.mark.parametrize("processor", ["gfx900", "gfx906"])
def test_older_processors_run(processor):
    assert adds(example("divergent.cl", f"-mcpu={processor}"))


@pytest.mark.parametrize("processor", ["gfx700", "gfx902"])
def test_other_processors_load_and_are_refused_at_launch(processor):
    with pytest.raises(gcnsim.LaunchError, match=f"vadd is for {processor}; only .*gfx908"):
        adds(example("vadd.cl", f"-mcpu={processor}"))


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize(
    ("version", "processor"), [(2, "gfx900"), (2, "gfx906"), (3, "gfx908"), (4, "gfx908")]
)
def test_older_code_objects_run(tmp_path, version, processor, linked):
    (tmp_path / "k.cl").write_text("""
        constant float two[] = {2, 2, 2};
        kernel void k(global float *a, global float *b, global float *c, int n) {
            int i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x()
                + __builtin_amdgcn_workitem_id_x();
            volatile float spilled[4];
            if (i < n) { spilled[i % 4] = a[i]; c[i] = spilled[i % 4] * two[i % 3]; }
        }""")
    flags = f"-target amdgcn-amd-amdhsa -mcpu={processor} -mcode-object-version={version} -nogpulib"
    command = [oracles.program("clang-14"), *flags.split(), "-O2", "-c", "k.cl", "-o", "k.o"]
    subprocess.run(command, cwd=tmp_path, check=True)
    if linked:
        link = [oracles.program("ld.lld-19"), "-shared", "k.o", "-o", "k.so"]
        subprocess.run(link, cwd=tmp_path, check=True)
    assert adds(gcnsim.load(tmp_path / ("k.so" if linked else "k.o"))["k"])


@pytest.mark.parametrize("compression", [[], ["--offload-compress"]])
def test_a_bundle_gives_gfx908_unless_asked_for_another(tmp_path, compression):
    (tmp_path / "k.hip").write_text("""
        extern "C" __attribute__((global)) void k(int *x) {
        #ifdef __gfx908__
            *x = 908;
        #else
            *x = 906;
        #endif
        }""")
    targets = [f"--offload-arch={name}" for name in ("gfx906", "gfx908", "gfx90a")]
    flags = ["--cuda-device-only", "-nogpuinc", "-nogpulib", "-O2", *compression]
    subprocess.run(
        [oracles.program("clang-19"), *targets, *flags, "k.hip", "-o", "k.co"],
        cwd=tmp_path,
        check=True,
    )
    x = np.zeros(2, np.int32)
    gcnsim.load(tmp_path / "k.co")["k"].launch(x, **ONE)
    gcnsim.load(tmp_path / "k.co", target="gfx906")["k"].launch(x[1:], **ONE)
    assert x.tolist() == [908, 906]
    with pytest.raises(
        gcnsim.CodeObjectError, match="no code for gfx900, only for gfx906, gfx908, gfx90a"
    ):
        gcnsim.load(tmp_path / "k.co", target="gfx900")


def test_a_saved_module_loads_again(tmp_path):
    gcnsim.load(EXAMPLES / "divergent.s").save(tmp_path / "saved.hsaco")
    assert adds(gcnsim.load(str(tmp_path / "saved.hsaco"))["divergent"])
    assert [path.name for path in tmp_path.iterdir()] == ["saved.hsaco"]


def test_loading_does_not_import_numba():
    code = """if True:
        import sys, gcnsim.cli, instrument.cli
        gcnsim.load(sys.argv[1]).kernels
        print("numba" in sys.modules)"""
    printed = subprocess.check_output(
        [sys.executable, "-c", code, EXAMPLES / "divergent.s"], text=True
    )
    assert printed == "False\n"
