"""Code means the same in its new place, however its control flows."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gcnsim
import instrument
from instrument import layout, snippets
from tests.instrument.harness import (
    assembled,
    check_k,
    compare_k,
    fill,
    listing,
    publish,
    sgprs,
    spans,
)

# s[0:1] holds the arguments' address, s2 bounds the loops, and s[4:5] is for long branches.
VALUES = sgprs(6, 30)
CONDITIONS = ["scc0", "scc1", "vccz", "vccnz", "execz", "execnz"]

value = st.sampled_from(VALUES)
pair = st.sampled_from([f"s[{n}:{n + 1}]" for n in range(6, 30, 2)])
operation = st.one_of(
    st.builds("s_addc_u32 {}, {}, {}".format, value, value, value),
    st.builds("s_mul_i32 {}, {}, 0x9e3779b1".format, value, value),
    st.builds("s_cselect_b32 {}, {}, {}".format, value, value, value),
    st.builds("s_bitcmp1_b32 {}, {}".format, value, st.integers(0, 7)),
    st.builds("v_cmp_gt_u32 vcc, {}, v0".format, st.integers(0, 64)),
    st.builds("s_and_saveexec_b64 {}, vcc".format, pair),
    st.builds("s_mov_b64 exec, {}".format, st.sampled_from(["0", "-1", "vcc"])),
    st.builds("v_add_u32 v1, {}, v1".format, value),
    st.builds(".fill {}, 4, 0xbf800000".format, st.integers(1, 60)),  # s_nop
)


def long_branch(label):
    return f"""
        s_getpc_b64 s[4:5]
        1: s_add_u32 s4, s4, ({label} - 1b) & 0xffffffff
        s_addc_u32 s5, s5, ({label} - 1b) >> 32
        s_setpc_b64 s[4:5]
    """


@st.composite
def programs(draw):
    count = draw(st.integers(2, 8))
    lines = [fill(VALUES), "s_mov_b32 s2, 12", "s_mov_b64 vcc, 5", "v_mov_b32 v1, 0"]
    lines.append("s_cmp_eq_u32 0, 0")
    for block in range(count):
        target = draw(st.integers(0, count))
        lines.append(f".L{block}:")
        if target <= block:
            lines += ["s_sub_u32 s2, s2, 1", f"s_cbranch_scc1 .L{count}"]
        lines += draw(st.lists(operation, max_size=4))
        junk = "\n.fill 3, 4, 0xffffffff"  # does not decode
        conditional = [f"s_cbranch_{condition} .L{target}" for condition in CONDITIONS]
        jumps = [f"s_branch .L{target}", long_branch(f".L{target}")]
        lines.append(draw(st.sampled_from([*conditional, *(jump + junk for jump in jumps), ""])))
    published = draw(st.just(VALUES) | st.lists(value, unique=True))
    lines += [f".L{count}:", "s_cselect_b32 s2, 1, 0", publish(["s2", "vcc_lo", *published])]
    return "\n".join(lines)


@settings(max_examples=40)
@given(programs(), st.sampled_from([16, 128, 512, 0x20000]))
def test_generated_control_flow(body, reach):
    # A short reach makes small programs need the long branches that only huge ones do.
    with mock.patch.object(layout, "_REACH", range(-reach, reach)):
        check_k(assembled(body))


def padding(size):
    return f".fill {size // 8}, 8, 0xbe8a00ff\n.fill {size // 4 % 2}, 4, 0xbf800000"


def forward(distance):
    """The new branch has `distance` bytes to cross: the padding, and a counter that saves SCC."""
    body = f"s_cmp_eq_u32 0, 0\ns_cbranch_scc1 .Lend\n{padding(distance - 48)}\n.Lend:\n"
    return assembled(body + "s_cselect_b32 s2, 5, 9\n" + publish(["s2"]))


def backward(distance):
    body = f"""
        s_mov_b32 s2, 2
        .Lloop: {padding(distance - 52)}
        s_sub_u32 s2, s2, 1
        s_cmp_lg_u32 s2, 0
        s_cbranch_scc1 .Lloop
    """
    return assembled(body + publish(["s2"]))


@pytest.mark.parametrize(
    ("program", "distance", "displacement"),
    [(forward, 0x1FFFC, 0x7FFF), (backward, 0x20000, 0x8000)],
)
def test_a_branch_is_lengthened_just_past_the_end_of_its_range(program, distance, displacement):
    at_the_limit = listing(instrument.apply(program(distance), "block-count")["k"]).values()
    (branch,) = (each for each in at_the_limit if each.mnemonic == "s_cbranch_scc1")
    assert branch.operands["simm16"] == displacement
    past_it = listing(check_k(program(distance + 4))).values()
    assert "s_setpc_b64" in {each.mnemonic for each in past_it}


def test_compare_catches_a_long_branch_that_loses_scc(monkeypatch):
    far_jump = snippets.far_jump

    def careless(site, destination):
        site.scc_is_live = False
        return far_jump(site, destination)

    monkeypatch.setattr(layout, "_REACH", range(-16, 16))
    check_k(forward(100))
    monkeypatch.setattr(snippets, "far_jump", careless)
    assert not compare_k(forward(100), instrument.apply(forward(100), "block-count")).equivalent


def data_beside_the_code():
    """No compiler's idiom: the pc is kept, SCC is live across it, and a load adds the offset."""
    body = f"""
        s_cmp_eq_u32 0, 1
        s_getpc_b64 s[2:3]
        .Lbase: s_cselect_b32 s4, 5, 9
        s_mov_b32 s6, .Ldata - .Lbase
        s_branch 0
        s_load_dword s5, s[2:3], s6
        s_waitcnt lgkmcnt(0)
        {publish(["s4", "s5"])}
        .Ldata: .long 0xfffffedc
    """
    return assembled(body)


def test_any_arithmetic_on_the_pc_finds_its_data():
    check_k(data_beside_the_code())


def test_compare_catches_a_pc_that_is_not_corrected(monkeypatch):
    monkeypatch.setattr(
        snippets, "original_pc", lambda site, pair, pc: [snippets.assemble("s_getpc_b64", pair)]
    )
    module = data_beside_the_code()
    assert not compare_k(module, instrument.apply(module, "block-count")).equivalent


def test_older_llvm_subtracts_to_branch_back():
    body = """
        s_mov_b32 s2, 3
        .Lloop: s_sub_u32 s2, s2, 1
        s_cbranch_scc1 .Lend
        s_getpc_b64 s[4:5]
        1: s_sub_u32 s4, s4, 1b - .Lloop
        s_subb_u32 s5, s5, 0
        s_setpc_b64 s[4:5]
        .Lend:
    """
    check_k(assembled(body + publish(["s2"])))


def test_code_before_the_entry_may_fall_into_it():
    text = f"""
        .set .Lbefore, k - 4
        s_cmp_eq_u32 s2, 0
        s_mov_b32 s2, 1
        s_cbranch_scc1 .Lbefore
        {publish(["s2"])}
    """
    # s2 is the workgroup's id, and the kernel is preceded by padding.
    module = assembled(text, before="s_nop 0")
    patched = instrument.apply(module, "block-count")
    verdict = compare_k(module, patched)
    assert verdict.equivalent
    blocks = instrument.report(patched["k"], verdict.other).blocks
    assert [(blocks[0].location, blocks[0].count), (blocks[-1].location, blocks[-1].count)] == [
        ("k+0x0", 3),
        ("k-0x4", 1),
    ]


@pytest.mark.parametrize("ending", ["s_trap 2\n.long -1", "s_nop 0"], ids=["trap", "off the end"])
def test_a_path_that_never_returns_is_not_followed_and_still_stops(ending):
    body = f"s_cmp_eq_u32 s2, 2\ns_cbranch_scc1 .Lnever\n{publish([])}\n.Lnever: {ending}"
    patched = check_k(assembled(body, after=".long -1"))
    with pytest.raises(gcnsim.KernelFault, match="trap"):
        patched.launch(np.zeros(192, np.uint32), grid=3, block=64)


def test_the_address_map_covers_the_new_code_without_gaps():
    patched = instrument.apply(data_beside_the_code(), "block-count")["k"]
    address = patched._info.entry
    for span in spans(patched):
        assert span.address == address
        address += span.size
    assert address == patched._info.entry + patched._info.size


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("s_setpc_b64 s[0:1]", r"k\+0x0: the target of s_setpc_b64 s\[0:1\] cannot be proved"),
        (long_branch("k").replace("s_setpc_b64 s[4:5]", "s_setpc_b64 s[6:7]"), "cannot be proved"),
        (long_branch("k").replace("s4, s4", "s4, s6"), "cannot be proved"),
        (f"s_cbranch_scc0 1f\n{long_branch('k')}", "cannot be proved"),
        ("s_cbranch_join s0", "s_cbranch_join goes to an address that no operand gives"),
        ("s_nop 0\n.long -1", r"k\+0x4: reachable code does not decode"),
        ("s_branch 0x7000", "holds no instruction"),
        ("s_cbranch_scc0 1\ns_mov_b32 s2, 0xbf800001\ns_endpgm", "lands inside s_mov_b32"),
        ("s_call_b64 s[2:3], 0\ns_endpgm", "calls code that the kernel also runs directly"),
    ],
)
def test_control_flow_that_cannot_be_proved_is_refused(body, cause):
    with pytest.raises(gcnsim.CodeObjectError, match=cause):
        instrument.apply(assembled(body), "block-count")
