"""Mistakes with device malloc, each beside its sound twin."""

import functools
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim.check.allocator.blocks import REMEMBERED
from gcnsim.device.hostcall.heap import Heap
from gcnsim.toolchain import compile_source
from tests.support import oracles
from tests.support.checks import lines_blamed, lines_marked
from tests.support.hostcalls import with_rocm
from tests.support.kernels import assembly, listing_of

pytestmark = pytest.mark.sampled

MISTAKES = {
    "overrun": ("heap", "writes 4 bytes at offset 20 of a block of 20 bytes"),
    "underrun": ("heap", "at offset -4 of a block of 64 bytes"),
    "large_overrun": ("heap", "at offset 4096 of a block of 4,096 bytes"),
    "use_after_free": ("heap", "reads 4 bytes at offset 0 of a freed block of 8 bytes"),
    "double_free": ("heap", "a block of 100 bytes is freed twice"),
    "wild_free": ("heap", "free is given offset 4 of a block of 100 bytes"),
    "neighbour": ("heap", "at offset 1024 of a block of 1,024 bytes"),
    "reused": ("heap", "at offset 0 of a freed block of 1,024 bytes"),
    "leak": ("leak", "36 bytes from malloc, in 3 blocks, were not freed"),
    "fresh": ("uninitialized", "bytes of a block from malloc that had no defined value"),
}
FUNCTIONS = [*MISTAKES, "churn"]
KERNELS = Path(__file__).with_name("heap_kernels.h").read_text()
COMMON = f"""
#define CASES {" ".join(f"case {n}: {f}(out, bug); break;" for n, f in enumerate(FUNCTIONS))}
#define FREE(p) ({{ RELEASE(p); __asm__ volatile("" ::: "memory"); }})  // and no tail call
#line 1
{KERNELS}"""
HIP = f"""
#define KERNEL extern "C" __global__ void
#define FUNCTION __device__ __attribute__((noinline))
#define GLOBAL
#define ID (blockIdx.x * blockDim.x + threadIdx.x)
#define MALLOC(size) (int *)malloc(size)
#define RELEASE(p) free((void *)(p))
{COMMON}"""
NEW = HIP.replace("(int *)malloc(size)", "new int[(size) / 4]").replace(
    "free((void *)(p))", "delete[] (p)"
)
OPENCL = f"""
global void *__ockl_dm_alloc(ulong);
void __ockl_dm_dealloc(ulong);
#define KERNEL kernel void
#define FUNCTION __attribute__((noinline))
#define GLOBAL global
#define ID get_global_id(0)
#define MALLOC(size) (global int *)__ockl_dm_alloc(size)
#define RELEASE(p) __ockl_dm_dealloc((ulong)(p))
{COMMON}"""
WAVE = {"grid": 1, "block": 64}


@functools.cache
def code_of(build):
    if build == "hip":
        return with_rocm(HIP, 5, "-O2", "-g")
    if build == "new at -O0":
        return with_rocm(NEW, 5, "-O0", "-g")
    with_rocm(HIP, 5, "-O2", "-g")  # which skips the test without ROCm's libraries
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "test.cl")).write_text(OPENCL)
        return compile_source(path, ["-g"], str(oracles.program("clang-19")))


@functools.cache
def _loaded(build):
    if build == "instrumented":
        return instrument.apply(_loaded("hip"), "block-count")
    return gcnsim.load(code_of(build))


def module_of(build="hip"):
    """A module that has an empty heap, and keeps its translations."""
    module = _loaded(build)
    module.device.heap = Heap()
    return module


def run_of(module, name, bug, grid=1, **options):
    arguments = np.zeros(64 * grid, np.int32), FUNCTIONS.index(name), bug
    return module["mistake"].launch(
        *arguments, grid=grid, block=64, stack=4096, check="all", **options
    )


def findings_of(build, name, bug, **options):
    return run_of(module_of(build), name, bug, **options).findings


@pytest.mark.parametrize("name", MISTAKES)
@pytest.mark.parametrize("build", ["hip", "opencl", "new at -O0", "instrumented"])
def test_a_mistake_is_blamed_on_its_lines(build, name):
    kind, words = MISTAKES[name]
    assert not findings_of(build, name, 0)
    found = [
        each for each in findings_of(build, name, 1) if name != "wild_free" or each.kind != "leak"
    ]
    assert {each.kind for each in found} == {kind}
    for finding in found:  # of which an unrolled loop gives several
        assert words in finding.message
        assert lines_blamed(finding) == lines_marked(KERNELS, name)


@pytest.mark.parametrize("name", ["overrun", "use_after_free", "large_overrun"])
def test_the_verdict_is_the_same_on_several_threads(name):
    assert not findings_of("hip", name, 0, grid=16, threads=4)
    found = [
        each for each in findings_of("hip", name, 1, grid=16, threads=4) if each.kind == "heap"
    ]
    assert [(lines_blamed(each), each.count) for each in found] == [
        (lines_marked(KERNELS, name), 16)
    ]


def test_blocks_that_threads_take_in_turn_are_sound():
    assert not findings_of("hip", "churn", 40, grid=16, threads=4)


def test_checking_changes_no_pointer():
    offsets = []
    for check in (False, True):
        module, blocks = module_of(), np.zeros((4, 64), np.int64)
        for row, size in zip(blocks.view(np.uint64), (16, 5000, 16, 5000), strict=True):
            module["allocate"].launch(row, size, **WAVE, check=check)
            module["release"].launch(row, **WAVE, check=check)
        offsets.append((blocks - blocks[0, 0]).tolist())
    assert offsets[0] == offsets[1]


@pytest.mark.parametrize(("size", "check"), [(24, None), (24, False), (8192, False)])
def test_blocks_are_known_whichever_launch_allocates_and_frees_them(size, check):
    module, blocks = module_of(), np.zeros(64, np.uint64)
    poke = functools.partial(module["poke"].launch, blocks, **WAVE, check=True)
    at, malloc = lines_marked(KERNELS, "poke"), lines_marked(KERNELS, "allocate")
    module["allocate"].launch(blocks, size, **WAVE, check=check)
    assert not poke(size // 4 - 1).findings
    assert [*map(lines_blamed, poke(size // 4).findings)] == [at | malloc]
    module["release"].launch(blocks, **WAVE, check=check)
    assert [*map(lines_blamed, poke(0).findings)] == [
        at | malloc | lines_marked(KERNELS, "release")
    ]


def test_what_was_written_is_known_until_a_launch_is_not_checked():
    module, blocks = module_of(), np.zeros(64, np.uint64)

    def kinds_at(index):
        run = module["peek"].launch(blocks, index, np.zeros(64, np.int32), **WAVE, check=True)
        return [finding.kind for finding in run.findings]

    module["allocate"].launch(blocks, 16, **WAVE)
    module["poke"].launch(blocks, 0, **WAVE)
    assert (kinds_at(0), kinds_at(1)) == ([], ["uninitialized"])
    module["poke"].launch(blocks, 1, **WAVE, check=False)
    assert (kinds_at(0), kinds_at(1)) == ([], [])


def test_a_fork_has_its_own_copy_of_what_is_known():
    module, blocks = module_of(), np.zeros(64, np.uint64)
    module["allocate"].launch(blocks, 16, **WAVE)

    def in_a_fork(name, *arguments):
        verdict = gcnsim.compare(module[name], module[name], blocks, *arguments, **WAVE)
        return [[each.kind for each in run.findings] for run in (verdict.original, verdict.other)]

    assert in_a_fork("release") == in_a_fork("poke", 0) == [[], []]
    assert in_a_fork("poke", 4) == [["heap"]] * 2
    assert in_a_fork("peek", 0, np.zeros(64, np.int32)) == [["uninitialized"]] * 2
    module["release"].launch(blocks, **WAVE)


def test_leaks_are_listed_on_request_and_include_earlier_launches():
    module, blocks = module_of(), np.zeros(64, np.uint64)
    run = module["allocate"].launch(blocks, 16, **WAVE, check=True)
    assert (run.findings, "heap" in run.checked, "leak" in run.checked) == ((), True, False)
    release = functools.partial(module["release"].launch, grid=1, check=["leak"])
    (finding,) = release(blocks, block=60).findings
    assert (finding.kind, finding.count) == ("leak", 4)
    line = lines_marked(KERNELS, "allocate")["malloc"]
    run = release(blocks[60:], block=1, ignore=[f"leak@test.hip:{line}"])
    assert (run.findings, [each.count for each in run.ignored]) == ((), [3])
    assert not release(blocks[61:], block=3).findings


def test_a_free_that_faults_is_explained():
    module, array = module_of(), np.zeros(64, np.int32)
    pointers = np.array([gcnsim.address_of(array) + 4], np.uint64)
    with pytest.raises(gcnsim.KernelFault) as raised:
        module["release"].launch(pointers, grid=1, block=1)
    (finding,) = raised.value.findings
    assert f"free is given {pointers[0]:#x}, which is in no block" in finding.message
    assert lines_blamed(finding) == {"at": lines_marked(KERNELS, "release")["freed"]}


@pytest.mark.parametrize("option", ["--strip-all", "--strip-symbol=__ockl_dm_dealloc"])
def test_an_allocator_that_lacks_a_symbol_is_not_checked_and_the_run_says_so(option):
    strip = [oracles.program("llvm-strip-19"), option, "-", "-o", "-"]
    code = subprocess.run(strip, input=code_of("hip"), capture_output=True, check=True).stdout
    run = run_of(gcnsim.load(code), "churn", 3)
    assert not run.findings
    assert "uninitialized" in run.checked
    assert not {"heap", "leak"} & {*run.checked}


# This allocator gives out whichever address is in v[2:3], so a test chooses where blocks lie.
# s[4:5] is memory of the heap, and s[6:7] an array. One lane runs.
ASSEMBLY = """
.macro malloc offset, size, to
    v_mov_b32 v0, \\size
    v_mov_b32 v1, 0
    v_add_u32_e64 v2, s4, \\offset
    v_mov_b32 v3, s5
    s_call_b64 s[30:31], __ockl_dm_alloc
    v_mov_b32 v[\\to], v0
    v_mov_b32 v[\\to+1], v1
.endm
.macro free from
    v_mov_b32 v0, v[\\from]
    v_mov_b32 v1, v[\\from+1]
    s_call_b64 s[30:31], __ockl_dm_dealloc
.endm
    s_load_dwordx4 s[4:7], s[0:1], 0
    v_mov_b32 v15, 0
    s_waitcnt lgkmcnt(0)
    malloc 0, 16, 4  // first
    malloc 16, 16, 6  // second
    {}
    s_endpgm
.type __ockl_dm_alloc,@function
__ockl_dm_alloc:
    v_mov_b32 v0, v2
    v_mov_b32 v1, v3
    s_setpc_b64 s[30:31]
.type __ockl_dm_dealloc,@function
__ockl_dm_dealloc:
    s_setpc_b64 s[30:31]
"""
WAIT = "s_waitcnt 0"
# The kernel, with what is {faulty|sound}; and the calls that are blamed.
LISTINGS = {
    "into a neighbour": (["global_store_dword v[4:5], v15, off offset:{16|12}  // at"], "first"),
    "back into a neighbour": (
        ["v_add_u32 v6, {-1|0}, v6", "flat_store_byte v[6:7], v15  // at"],
        "second",
    ),
    "across the end": (["global_store_dwordx2 v[6:7], v[4:5], off offset:{12|8}  // at"], "second"),
    "an atomic": (["global_atomic_swap v[6:7], v15, off offset:{16|12}  // at"], "second"),
    "a scalar load": (["s_load_dword s8, s[4:5], {32|28}  // at"], "second"),
    "a buffer": (
        [
            "s_mov_b32 s6, 64",
            "s_mov_b32 s7, 0x20000",
            "buffer_load_dword v8, off, s[4:7], 0 offset:{32|28}  // at",
        ],
        "second",
    ),
    "a pointer that went through LDS and an array": (
        [
            *("ds_write_b64 v15, v[4:5]", "ds_read_b64 v[8:9], v15", WAIT),
            *("global_store_dwordx2 v15, v[8:9], s[6:7]", WAIT),
            *("global_load_dwordx2 v[10:11], v15, s[6:7]", WAIT),
            "global_store_dword v[10:11], v15, off offset:{16|12}  // at",
        ],
        "first",
    ),
    "a use after reuse": (
        ["free 4  // freed", "malloc 0, 16, 8", "global_store_dword v[{4:5|8:9}], v15, off  // at"],
        "first",
    ),
    "a double free": (["free 6  // freed", "free {6|4}  // at"], "second"),
    "a double free after reuse": (
        ["free 4  // freed", "malloc 0, 8, 8", "free {4|8}  // at"],
        "first",
    ),
    "a wild free": (["v_add_u32 v6, {8|0}, v6", "free 6  // at"], "second"),
}


def run_listing(lines, **options):
    kernel = assembly(ASSEMBLY.format("\n".join(lines)), "-g", group_segment_fixed_size=8)
    memory = np.uint64(kernel.module.device.heap.devmem(0, 4096)[0])
    run = kernel.launch(
        memory, np.zeros(2, np.uint64), grid=1, block=1, **{"check": True} | options
    )
    return run.findings


@pytest.mark.parametrize(("lines", "block"), LISTINGS.values(), ids=LISTINGS)
def test_assembly(lines, block):
    faulty, sound = (
        [re.sub(r"{(.*)\|(.*)}", side, each) for each in lines] for side in (r"\1", r"\2")
    )
    assert not run_listing(sound)
    (finding,) = run_listing(faulty)
    text = listing_of(ASSEMBLY.format("\n".join(faulty))).splitlines()
    marks = {
        label: text[line - 1].partition("// ")[2] for label, line in lines_blamed(finding).items()
    }
    freed = {"freed": "freed"} if "freed" in lines[0] else {}
    assert (finding.kind, marks) == ("heap", {"at": "at", "malloc": block} | freed)


def test_a_block_that_is_too_old_to_be_remembered_has_no_finding():
    others = [f"s_mov_b32 s8, {REMEMBERED // 64}", "s_mov_b64 exec, -1", "1: malloc 32, 8, 8"]
    others += [
        "s_sub_u32 s8, s8, 1",
        "s_cmp_lg_u32 s8, 0",
        "s_cbranch_scc1 1b",
        "s_mov_b64 exec, 1",
    ]
    uses = "global_store_dword v[4:5], v15, off", "free 4"
    (finding,) = run_listing([*others, *uses, "global_store_dword v[8:9], v15, off offset:8"])
    assert "offset 8 of a block of 8 bytes" in finding.message


def test_a_leak_in_assembly():
    assert not run_listing(["free 4", "free 6"], check="all")
    (finding,) = run_listing(["free 4"], check="all")
    text = listing_of(ASSEMBLY).splitlines()
    assert text[lines_blamed(finding)["at"] - 1].endswith("second")


@pytest.mark.parametrize(
    "lines",
    [
        ["v_sub_u32 v8, v6, v4", "v_add_u32 v4, v8, v4"],
        ["v_not_b32 v8, v4", "v_add_u32 v4, v8, v4", "v_add3_u32 v4, v4, s4, 17"],
        ["v_add_u32 v8, 16, s4", "v_sub_u32 v8, v8, v4", "v_add_u32 v4, v8, v4"],
        ["s_mov_b64 vcc, -1", "v_cndmask_b32 v4, v4, v6, vcc"],
        ["v_swap_b32 v4, v6"],
        ["s_set_gpr_idx_on 2, gpr_idx(DST)", "v_mov_b32 v2, v6", "s_set_gpr_idx_off"],
        [
            *("ds_write_b32 v15, v4", "free 4", "malloc 0, 16, 4"),
            *("ds_wrxchg_rtn_b32 v8, v15, v4", "ds_read_b32 v4, v15", WAIT),
        ],
    ],
    ids=[
        "a difference",
        "a complement",
        "a new base",
        "a choice",
        "a swap",
        "an index",
        "an atomic",
    ],
)
def test_a_pointer_that_has_become_another_block_s_is_sound(lines):
    assert not run_listing([*lines, "global_store_dword v[4:5], v15, off"])
