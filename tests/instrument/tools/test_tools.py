"""What the built-in tools report, on kernels whose answer is known."""

import dataclasses
import json
from unittest import mock

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim.device.hostcall import logs, packets
from instrument.tools import CallTrace, MemoryTrace
from tests.instrument import oracle
from tests.instrument.harness import assembled, check_k
from tests.instrument.oracle import verified
from tests.support import hostcalls
from tests.support.kernels import EXAMPLES, built, hip, opencl

STRIDED = """
kernel void k(global int *out, int stride) {
    local int tile[2048];
    int i = get_local_id(0) * stride;
    tile[i] = out[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i == 0) out[0] = tile[stride];
}
"""
EVERY_ADDRESSING_MODE = """
    s_add_u32 flat_scratch_lo, s2, s5
    s_addc_u32 flat_scratch_hi, s3, 0
    s_load_dwordx2 s[8:9], s[0:1], 0
    v_lshlrev_b32 v1, 2, v0
    v_and_b32 v2, 3, v0
    v_and_b32 v3, 12, v1
    s_mov_b32 s10, 512
    s_mov_b32 s11, 0x27000
    s_mov_b32 s12, 8
    s_mov_b32 m0, 0x10040
    s_waitcnt lgkmcnt(0)
    s_lshl_b32 s4, s4, 9  // Each workgroup has its own 512 bytes.
    s_add_u32 s8, s8, s4
    s_addc_u32 s9, s9, 0
    v_mov_b32 v5, s9
    v_add_co_u32 v4, vcc, s8, v1
    v_addc_co_u32 v5, vcc, 0, v5, vcc
    global_load_ubyte v6, v[4:5], off offset:3
    v_add_u32 v7, 16, v1
    global_store_short v7, v0, s[8:9] offset:-16
    flat_atomic_add v[4:5], v0 offset:8
    scratch_store_dwordx2 v3, v[0:1], off offset:4
    scratch_store_byte off, v0, s12 offset:1
    ds_write2st64_b32 v1, v0, v0 offset0:1 offset1:2
    ds_add_u32 v3, v0 offset:16
    ds_write_addtid_b32 v0 offset:4
    ds_append v7 offset:8
    s_buffer_load_dword s13, s[8:11], s12 offset:0x184
    s_load_dwordx2 s[14:15], s[8:9], 0x198
    buffer_store_dword v0, v1, s[8:11], s12 offen offset:4
    s_or_b32 s9, s9, 0x100000
    s_nop 4
    buffer_store_dwordx2 v[2:3], v[2:3], s[8:11], 4 idxen offen
    s_or_b32 s9, s9, 0x80000000
    tbuffer_store_format_xy v[2:3], v2, s[8:11], 0 format:[BUF_DATA_FORMAT_32_32] idxen
    s_endpgm
"""


def divergent():
    return gcnsim.load(built((EXAMPLES / "divergent.s").read_text(), ".s"))


def launched(tool, n=128, **options):
    kernel = instrument.apply(divergent(), tool)["divergent"]
    run = kernel.launch(*np.ones((3, n), np.float32), n, grid=n // 64, block=64, **options)
    return instrument.report(kernel, run)


@pytest.mark.parametrize("tool", instrument.TOOLS)
def test_a_report_is_text_and_json(tool):
    report = launched(tool)
    assert str(report).startswith(f"{tool} of divergent: ")
    assert len(str(report).splitlines()) > 3 or tool in ("call-trace", "nan-check")
    assert json.loads(json.dumps(report.to_json())) == report.to_json()


def test_the_example_diverges_on_seven_of_its_eight_trips():
    decisions = launched("branch-divergence").decisions
    assert [(d.executed, d.diverged) for d in decisions if d.diverged] == [(2 * 8, 2 * 7)]
    assert [(d.executed, d.taken) for d in decisions if d.taken] == [(2 * 8, 2 * 7)]


@pytest.mark.parametrize(
    ("narrowing", "diverged"),
    [
        ("v_add_u32 v1, -8, v0\nv_cmpx_lt_i32 vcc, -1, v1", [2]),
        ("s_andn2_b64 exec, -1, 7", [2]),
        ("s_or_b64 exec, 1, 2", [2]),
        ("s_or_saveexec_b64 s[4:5], -1\ns_mov_b64 s[4:5], 7\ns_mov_b64 exec, s[4:5]", [2]),
        ("s_mov_b64 exec, 7\ns_or_saveexec_b64 s[4:5], -1\ns_mov_b64 exec, s[4:5]", [2]),
        ("s_or_b64 exec, exec, 7", []),
    ],
)
def test_a_decision_is_told_from_the_way_in_which_compilers_spill(narrowing, diverged):
    kernel = instrument.apply(assembled(f"{narrowing}\ns_endpgm"), "branch-divergence")["k"]
    report = instrument.report(kernel, kernel.launch(0, grid=2, block=64))
    assert [each.diverged for each in report.decisions] == diverged


@pytest.mark.parametrize(
    ("stride", "lines", "fewest", "conflicts"),
    [(0, 1, 1, 0), (1, 4, 4, 0), (2, 8, 4, 2), (3, 12, 4, 0), (16, 64, 4, 30), (32, 64, 4, 62)],
)
def test_coalescing_and_bank_conflicts_of_a_stride(stride, lines, fewest, conflicts):
    kernel = instrument.apply(opencl(STRIDED), "memory-trace")["k"]
    memory = np.zeros(2048 + 16, np.int32)
    out = memory[-gcnsim.address_of(memory) % 64 // 4 :]
    sites = instrument.report(kernel, kernel.launch(out, stride, grid=1, block=64)).sites
    load, store = (
        next(site for site in sites if (site.space, site.kind) == wanted)
        for wanted in (("global", "load"), ("lds", "store"))
    )
    assert (load.lines, load.fewest_lines, store.bank_conflicts) == (lines, fewest, conflicts)


@pytest.mark.parametrize(
    ("access", "unit"),
    [
        ("ds_read_u8 v2, v1", 1),
        ("ds_write_b32 v1, v1", 4),
        ("ds_read2_b32 v[2:3], v1 offset1:5", 4),
        ("ds_read_b64 v[2:3], v1", 8),
        ("ds_read_b96 v[2:4], v1", 16),
        ("ds_read_b128 v[2:5], v1", 16),
        ("ds_add_u32 v1, v0", 4),
        ("ds_add_u32 v1, v0\nds_append v2", 4),
    ],
)
def test_the_timing_model_counts_the_same_bank_conflicts(access, unit):
    scattered = f"""
        v_mad_u32_u24 v1, v0, v0, s2
        v_mul_u32_u24 v1, 0x9e37, v1
        v_bfe_u32 v1, v1, 5, 9
        v_mul_u32_u24 v1, {unit}, v1
        s_mov_b32 m0, 0
        s_mov_b32 exec_hi, 0xff00f3
    """
    module = assembled(f"{scattered}\n{access}\ns_endpgm", group_segment_fixed_size=8192)
    traced, shape = instrument.apply(module, "memory-trace")["k"], {"grid": 8, "block": 64}
    sites = instrument.report(traced, traced.launch(0, **shape)).sites
    timed = module["k"].launch(0, **shape, timing=True).timing.counters["SQ_LDS_BANK_CONFLICT"]
    assert sum(site.bank_conflicts for site in sites) == timed > 0


def test_every_addressing_mode():
    enabled = {"user_sgpr_flat_scratch_init": 1, "system_sgpr_private_segment_wavefront_offset": 1}
    module = assembled(EVERY_ADDRESSING_MODE, scratch=32, group_segment_fixed_size=1024, **enabled)
    check_k(module, "memory-trace")


def test_a_flat_access_is_costed_by_where_each_lane_goes():
    module = hip("""
        __device__ __attribute__((noinline)) void put(int *p) { *p = 1; }
        extern "C" __global__ void k(int *out) {
            __shared__ int tile[1024];
            int own, i = threadIdx.x;
            put(i < 4 ? &tile[32 * i] : i < 36 ? &own : out);
        }
    """)
    patched = instrument.apply(module, "memory-trace")["k"]
    report = verified(module["k"], patched, np.zeros(1, np.int32), grid=1, block=64)
    (site,) = (site for site in report.sites if site.space == "flat")
    assert (site.bank_conflicts, site.lines) == (3, 3 + 1)  # lanes 4 to 35 of a row, and `out`


def test_inserted_code_does_not_hide_from_the_checker_that_a_load_is_atomic():
    module = opencl("""kernel void k(global int *out) {
        local atomic_int most;
        if (get_local_id(0) == 0) atomic_init(&most, 0);
        barrier(CLK_LOCAL_MEM_FENCE);
        int seen = atomic_load_explicit(&most, memory_order_relaxed), own = get_local_id(0);
        while (seen < own && !atomic_compare_exchange_weak(&most, &seen, own)) {}
        barrier(CLK_LOCAL_MEM_FENCE);
        *out = atomic_load(&most);
    }""")
    twice = instrument.apply(instrument.apply(module, "memory-trace"), "block-count")
    out = np.zeros(1, np.int32)
    assert not twice["k"].launch(out, grid=1, block=128, check=True).findings
    assert out == 127


def test_calls_are_traced_with_their_depth_until_the_buffer_is_full():
    source = """__attribute__((noinline)) __device__ int f(int n) { return n ? 3^f(n-1)*n : 1; }
        extern "C" __global__ void k(int *out) {
            *out = f(*out);
        }"""
    module, reports = hip(source, "-g"), []
    for tool in "call-trace", CallTrace(capacity=4):
        patched = instrument.apply(module, tool)["k"]
        reports.append(verified(module["k"], patched, np.int32([3]), grid=1, block=1))
    whole, cut = ([(c.depth, c.source[-1]) for c in each.waves[0].calls] for each in reports)
    assert whole == [(1, "3"), (2, "1"), (3, "1"), (4, "1")]
    assert (cut, reports[1].dropped, reports[1].functions[0].calls) == (whole[:2], 2, 4)
    assert str(reports[0]).splitlines()[2].split()[:3] == ["f", "4", "4"]


def test_accesses_that_do_not_fit_are_counted():
    report = launched(MemoryTrace(capacity=5))
    assert (len(report.records), report.dropped) == (5, 2 * 7 - 5)


def test_kernels_share_one_trace_buffer():
    source = "kernel void a(global int *x) { *x = 1; } kernel void b(global int *x) { x[1] = 2; }"
    patched, out = instrument.apply(opencl(source), "memory-trace"), np.zeros(2, np.int32)
    patched["a"].launch(out, grid=3, block=1)
    run = patched["b"].launch(out, grid=1, block=1)
    for name, address, count in ("a", 0, 3), ("b", 4, 1):
        addresses = instrument.report(patched[name], run).records["addresses"][:, 0]
        assert (addresses == gcnsim.address_of(out) + address).sum() == count


def test_hostcalls_that_the_host_does_not_keep_are_counted(monkeypatch):
    monkeypatch.setattr(logs, "MOST_CALLS", 10)
    report = launched("hostcall-trace")
    assert (report.calls, report.dropped) == (10, 2 * 14 - 10)


def test_hostcalls_without_a_host_function_are_counted():
    with mock.patch.object(logs, "HOST_LOG", "never set"):
        report = launched("hostcall-trace")
    assert (report.calls, report.dropped) == (0, 2 * 14)


@pytest.mark.parametrize("options", [{"threads": 2}, {"timing": True}], ids=str)
def test_waves_wait_when_there_are_too_few_packets(options):
    expected, init = launched("hostcall-trace", 2048, threads=1), packets.Packets.__init__
    with mock.patch.object(packets.Packets, "__init__", lambda self, _, at: init(self, 3, at)):
        assert launched("hostcall-trace", 2048, **options) == expected
    assert expected.calls == 32 * 14


@pytest.mark.sweep
def test_hostcall_trace_inside_the_kernels_own_hostcalls():
    module = gcnsim.load(
        hostcalls.with_rocm('extern "C" __global__ void k() { printf("hello\\n"); }')
    )
    patched = instrument.apply(module, "hostcall-trace")["k"]
    assert patched.launch(grid=2, block=65).stdout == "hello\n" * 130
    verified(module["k"], patched, grid=2, block=1)


@pytest.mark.parametrize(
    ("tool", "rows", "field"),
    [
        ("block-count", "blocks", "count"),
        ("instruction-count", "opcodes", "lanes"),
        ("branch-divergence", "decisions", "lanes"),
        ("memory-trace", "sites", "pc"),
        ("hostcall-trace", "waves", "wave"),
        ("fault-inject", "sites", "results"),
    ],
)
def test_the_oracle_notices_a_report_that_is_off_by_one(tool, rows, field, monkeypatch):
    def wrong(*arguments):
        found = report(*arguments)
        first, *rest = getattr(found, rows)
        changed = dataclasses.replace(first, **{field: getattr(first, field) + 1})
        return dataclasses.replace(found, **{rows: [changed, *rest]})

    report, module = instrument.report, divergent()
    monkeypatch.setattr(oracle.instrument, "report", wrong)
    kernels = module["divergent"], instrument.apply(module, tool)["divergent"]
    with pytest.raises(AssertionError):
        verified(*kernels, *np.ones((3, 64), np.float32), 64, grid=1, block=64)
