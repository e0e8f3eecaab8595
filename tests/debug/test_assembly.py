"""A few lines of assembly on one wave."""

import numpy as np
import pytest

import gcnsim

LANES = np.arange(64)
COPY = """
    v_lshlrev_b32 v1, 2, v0
    global_load_dword v2, v1, s[4:5]
    {wait}
    v_add_u32 v2, v2, v3
    global_store_dword v1, v2, s[4:5]
"""


def test_registers_go_in_and_come_out():
    given = {"v1": LANES / 4, "v[2:3]": 2.5, "a7": LANES - 1, "s4": 0.5, "s[6:7]": -2}
    given |= {"s[8:11]": [1, 2, 3, 4], "v9": np.float16([[1, 2]] * 64), "v10": np.float16(1)}
    given |= {"exec": 2**63 + 1, "vcc": 6, "scc": 1, "m0": 7, "s101": 5, "v255": 9}
    out = gcnsim.run_assembly(
        "v_add_f32 v1, s4, v1\ns_addc_u32 s5, s11, m0\nv_add_f64 v[2:3], v[2:3], 1.0",
        given,
        check=True,
    )
    assert out["v1.f32"].tolist() == [0.5, *LANES[1:63] / 4, 16.25]
    assert out["v[2:3].f64"][[0, 1, 63]].tolist() == [3.5, 2.5, 3.5]
    assert out["a7.i32"].tolist() == (LANES - 1).tolist()
    assert [out[name] for name in ("s5", "scc", "vcc", "s[6:7].i64", "s101")] == [12, 0, 6, -2, 5]
    assert [out[name][3] for name in ("v0", "v9", "v10", "v255")] == [3, 0x40003C00, 0x3C00, 9]
    assert not out.findings


def test_mode_takes_effect():
    text, given = "v_add_f32 v1, 1.0, v1", {"v1": 2.0**-30}
    assert gcnsim.run_assembly(text, given)["v1.f32"][0] == 1
    rounded_up = gcnsim.run_assembly(text, given | {"mode": 0x3F1})["v1.f32"][0]
    assert rounded_up == np.nextafter(np.float32(1), np.float32(2))


def test_a_buffer_is_updated_in_place_and_has_its_bounds():
    data, text = np.arange(64, dtype=np.uint32), COPY.format(wait="s_waitcnt vmcnt(0)")
    assert not gcnsim.run_assembly(text, {"s[4:5]": data, "v3": 100}, check=True).findings
    assert data.tolist() == (LANES + 100).tolist()
    with pytest.raises(gcnsim.KernelFault, match=r"(?s)which has 40 bytes.*assembly:3"):
        gcnsim.run_assembly(text, {"s[4:5]": data[:10], "v3": 100})


def test_the_checker_names_lines_and_knows_which_registers_were_given():
    data = np.arange(64, dtype=np.uint32)
    waitcnt, undefined = gcnsim.run_assembly(
        COPY.format(wait=""), {"s[4:5]": data}, check=True
    ).findings
    assert waitcnt.kind == "waitcnt"
    assert "assembly:5" in waitcnt.message
    assert "v3, which was never written" in undefined.message


def test_labels_lds_and_an_early_end():
    text = """top: s_add_u32 s0, s0, 1
        ds_add_rtn_u32 v3, v1, v0
        s_cmp_lt_u32 s0, 3
        s_cbranch_scc1 top
        s_endpgm
        s_mov_b32 s0, 0"""
    out = gcnsim.run_assembly(text, {"s0": 0, "v1": 65532})
    assert (out["s0"], out["v3"][0]) == (3, 0xBAADF00D + 2 * LANES.sum())
    with pytest.raises(gcnsim.KernelFault, match="assembly used up its budget of 9 "):
        gcnsim.run_assembly(text, {"s0": 0, "v1": 0}, max_instructions=9)


def test_an_error_of_the_assembler_names_its_line():
    with pytest.raises(gcnsim.CodeObjectError, match=r"(?s)^the assembly .*assembly:2:1.*v_foo"):
        gcnsim.run_assembly("s_nop 0\nv_foo v1")


@pytest.mark.parametrize(
    ("registers", "message"),
    [
        ({"s0": 2**32}, "no number of 4 bytes"),
        ({"s0": 1e50}, "no number of 4 bytes"),
        ({"s[0:1]": 0, "s1": 1}, "s1 is given twice"),
        ({"s0": "1"}, "no number of 4 bytes"),
        ({"s0": None}, "no number of 4 bytes"),
        ({"s0": [1, 2]}, "must have 4 bytes"),
        ({"v1": [1, 2]}, "one for each of 64"),
        ({"scc": 2}, "0 or 1"),
        ({"s102": 0}, "there is no register s102"),
        ({"x1": 0}, "there is no register x1"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(registers, message):
    with pytest.raises(gcnsim.Error, match=message):
        gcnsim.run_assembly("s_nop 0", registers)
