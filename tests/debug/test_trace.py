"""Instruction traces."""

import json
from collections import Counter

import numpy as np
import pytest

import gcnsim
from tests.support.debugging import CALLS
from tests.support.kernels import assembly, example, opencl


def divergent(abc, **filters):
    return gcnsim.trace(example("divergent.s"), *abc, 500, grid=2, block=256, **filters)


def writes(text):
    trace = gcnsim.trace(assembly(f"{text}\ns_endpgm"), grid=1, block=64)
    return [entry.writes for entry in trace][-2]


def test_it_has_every_instruction_that_a_launch_counts(abc):
    trace = divergent(abc)
    pcs = Counter(entry.pc for entry in trace)
    assert not abc[2].any()
    run = example("divergent.s").launch(*abc, 500, grid=2, block=256, count=True)
    assert pcs == run.counts
    assert trace.run.instructions == run.instructions


def test_its_writes_add_up_to_the_registers_of_each_wave(tickets):
    launch = {"grid": 1, "block": 128}
    registers = [{}, {}]
    for entry in gcnsim.trace(tickets, np.zeros(4, np.uint32), **launch):
        registers[entry.wave] |= entry.writes
    with gcnsim.debug(tickets, np.zeros(4, np.uint32), **launch) as debugger:
        debugger.resume()
        for wave, written in zip(debugger.waves, registers, strict=True):
            assert {"s8", "scc", "exec_lo", "v4"} <= written.keys()
            for name in written.keys() - {"s4", "s5"}:  # the pointer to each one's own array
                assert np.ravel(written[name])[0] == np.ravel(wave[name])[0]


def test_two_traces_of_one_launch_are_the_same_text():
    kernel, data = opencl(CALLS, "-g", "-O2")["calls"], np.arange(64, dtype=np.int32)
    first, second = (
        [str(entry) for entry in gcnsim.trace(kernel, data, 2, grid=1, block=64, stack=1024)]
        for _ in range(2)
    )
    assert first == second
    assert any("s_swappc_b64 s[30:31]" in line and " s30=" in line for line in first)


@pytest.mark.parametrize(
    ("filters", "waves", "offsets"),
    [
        ({"waves": 3, "pcs": "divergent+0x30"}, [3], [0x30]),
        ({"waves": ["6..7", "(0,0,0)/1"], "pcs": "divergent+0x30"}, [1, 6, 7], [0x30]),
        ({"waves": range(2), "pcs": "divergent+8..divergent+0x18"}, [0, 1], [8, 0x10, 0x18]),
        ({"waves": [], "pcs": "divergent"}, [], []),
    ],
)
def test_filters(abc, filters, waves, offsets):
    found = [(entry.wave, entry.location) for entry in divergent(abc, **filters)]
    assert found == [(wave, f"divergent+{offset:#x}") for wave in waves for offset in offsets]


def test_filters_by_number_function_and_line(abc):
    entry = example("divergent.s").info.entry
    assert len(list(divergent(abc, waves=0, pcs=[entry, range(entry + 1, entry + 17)]))) == 3
    kernel, data = opencl(CALLS, "-g", "-O2")["calls"], np.arange(64, dtype=np.int32)

    def traced(pcs):
        return list(gcnsim.trace(kernel, data, 2, grid=1, block=64, stack=1024, pcs=pcs))

    assert traced("recurse") == [e for e in traced(None) if e.location.startswith("recurse+")]
    assert traced("mix") == traced(["test.cl:2", "test.cl:3"]) != []


@pytest.mark.parametrize(
    "filters", [{"waves": "3..1"}, {"waves": 8}, {"pcs": "divergent+8..divergent+0"}]
)
def test_a_filter_that_could_match_nothing_is_refused_at_once(abc, filters):
    with pytest.raises(gcnsim.Error, match=r"begin|there is no wave"):
        divergent(abc, **filters)


def test_text_and_json(abc):
    entry, *_ = divergent(abc, waves=7, pcs="divergent+0x58")
    lanes = " ".join(str(lane % 8 + 1) for lane in range(52))
    assert str(entry).split(None, 3) == [
        *("wave", "7", "divergent+0x58"),
        f"{'v_add_u32_e32 v4, 1, v4':<43} v4=[{lanes} -*12]",
    ]
    assert json.loads(json.dumps(entry.to_json())) == {
        "version": 1,
        "wave": 7,
        "pc": example("divergent.s").info.entry + 0x58,
        "location": "divergent+0x58",
        "text": "v_add_u32_e32 v4, 1, v4",
        "exec": "0x000fffffffffffff",
        "writes": {"v4": [*map(int, lanes.split()), *[None] * 12]},
        "stores": [],
    }


def test_writes_that_the_operands_do_not_name():
    assert writes("s_mov_b32 m0, 3\ns_movreld_b32 s4, 9") == {"s7": 9}
    assert writes("s_set_gpr_idx_on 2, gpr_idx(DST)\nv_mov_b32 v1, 5") == {"v3": (5,) * 64}
    assert writes("s_setvskip 1, 0\nv_mov_b32 v1, 5") == {}
    assert writes("v_mov_b32 v200, 5") == {}
    assert writes("s_mov_b64 exec, 0\nv_writelane_b32 v0, 7, 1")["v0"][:3] == (0, 7, 2)
    assert writes("s_setreg_imm32_b32 hwreg(HW_REG_MODE), 0x3f1") == {"mode": 0x3F1}


def stores(text):
    """Those of the last instruction, as text. s[4:5] points at 64 dwords, called A."""
    start = """
        s_add_u32 flat_scratch_lo, s2, s4
        s_addc_u32 flat_scratch_hi, s3, 0
        s_load_dwordx2 s[4:5], s[0:1], 0
        v_lshlrev_b32 v1, 2, v0
        v_add_u32 v2, 16, v0
        s_mov_b64 exec, 7"""
    kernel = assembly(
        f"{start}\n{text}\ns_endpgm",
        group_segment_fixed_size=512,
        private_segment_fixed_size=16,
        user_sgpr_flat_scratch_init=1,
        system_sgpr_workgroup_id_x=0,
        system_sgpr_private_segment_wavefront_offset=1,
    )
    data = np.full(64, 0x100, np.uint32)
    *_, entry, _ = gcnsim.trace(kernel, data, grid=1, block=64)
    found = " ".join(map(str, entry.stores))
    assert str(entry).endswith(found)
    address = gcnsim.address_of(data)
    return found.replace(f"{address:#x}", "A").replace(f"{address + 4:#x}", "A+4")


BUFFER = "s_mov_b32 s6, 8\ns_mov_b32 s7, 0x24fac\n"  # of two dwords
FLAT = "s_mov_b64 s[6:7], src_shared_base\nv_mov_b32 v2, s7\nv_writelane_b32 v1, s4, 1\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("global_load_dword v3, v1, s[4:5]", ""),
        ("s_mov_b64 exec, 0\nds_write_b32 v1, v2", ""),
        ("global_store_dword v1, v2, s[4:5]", "mem[A+4*lane]=[10 11 12 -*61]"),
        ("global_store_byte v0, v2, s[4:5]", "mem[A+1*lane].u8=[10 11 12 -*61]"),
        ("v_mov_b32 v1, 0\nglobal_atomic_add v1, v2, s[4:5]", "mem[A]=[133*3 -*61]"),
        ("s_mov_b32 s8, 5\ns_store_dword s8, s[4:5], 4", "mem[A+4]=[5 -*63]"),
        (f"{BUFFER}buffer_store_dword v2, v1, s[4:7], 0 offen", "mem[A+4*lane]=[10 11 -*62]"),
        (f"{BUFFER}buffer_store_format_x v2, v1, s[4:7], 0 offen", "mem[A+4*lane]=[10 11 -*62]"),
        ("v_mul_u32_u24 v1, v1, v1\nds_write_b16 v1, v2", "lds[0 10 40 -*61].u16=[10 11 12 -*61]"),
        ("ds_write_b32 v1, v2 offset:508", "lds[0x1fc]=[10 -*63]"),
        (
            "ds_write2_b32 v1, v0, v2 offset1:8",
            "lds[0x0+4*lane]=[0 1 2 -*61] lds[0x20+4*lane]=[10 11 12 -*61]",
        ),
        (
            "s_mov_b32 s8, 4\nscratch_store_dwordx2 off, v[1:2], s8",
            "scratch[0x4]=[0 4 8 -*61] scratch[0x8]=[10 11 12 -*61]",
        ),
        (
            f"{FLAT}v_writelane_b32 v2, s5, 1\nflat_store_dword v[1:2], v0",
            "lds[0x0+4*lane]=[0 - 2 -*61] mem[A]=[- 1 -*62]",
        ),
    ],
)
def test_stores(text, expected):
    assert stores(text) == expected


def test_its_stores_add_up_to_the_result_of_a_launch():
    kernel, data = opencl(CALLS, "-g", "-O2")["calls"], np.arange(100, dtype=np.int32)
    launch, rebuilt = {"grid": 1, "block": 100, "stack": 1024}, data.copy()
    for entry in gcnsim.trace(kernel, data, 2, **launch):
        for store in json.loads(json.dumps(entry.to_json()))["stores"]:
            for address, value in zip(store["addresses"], store["values"], strict=True):
                if store["space"] == "mem" and address:
                    rebuilt.view(np.uint32)[(address - gcnsim.address_of(data)) // 4] = value
    kernel.launch(data, 2, **launch)
    assert rebuilt.tolist() == data.tolist()


def test_it_streams():
    endless = assembly("1: s_add_u32 s2, s2, 1\ns_branch 1b")
    entries = iter(gcnsim.trace(endless, grid=1, block=64, max_instructions=1 << 60))
    assert [next(entries).writes.get("s2") for _ in range(601)][::300] == [1, 151, 301]
    once = gcnsim.trace(
        assembly("s_nop 0\n1: s_add_u32 s2, s2, 1\ns_branch 1b"),
        grid=1,
        block=64,
        pcs="k+0",
        max_instructions=1 << 60,
    )
    assert next(iter(once)).text == "s_nop 0"


def test_a_fault_is_raised_after_the_entry_of_its_instruction(abc):
    entries = []
    with pytest.raises(gcnsim.KernelFault) as raised:
        entries.extend(divergent((abc[0][:100], *abc[1:])))
    assert (entries[-1].wave, entries[-1].pc, entries[-1].writes) == (1, raised.value.pc, {})
