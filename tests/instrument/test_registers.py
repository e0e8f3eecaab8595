"""Which registers inserted code borrows, and what happens to the grant."""

import pytest

import gcnsim
import instrument
from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.liveness import Liveness
from gcnsim.strategies.assembly import fill, publish, sgprs
from instrument import Code, Count
from tests.instrument.clobbering import Inserting
from tests.instrument.harness import assembled, check_k, compare_k, inserted

SPLIT = "s_branch 0"  # a block begins after it
FLAT_SCRATCH = "s_mov_b64 flat_scratch, 0"


def count_in_memory(kernel):
    """A counter that other code is given gets no tally, and so borrows two pairs of SGPRs."""
    count = kernel.variable("count")
    for block in kernel.blocks[1:2]:
        kernel.insert(block.entry, Count(count), Code([], count))


IN_MEMORY = Inserting(count_in_memory)


def holding(names, setup="", **options):
    """A kernel in which s[0:1] and `names` are live where its second block begins."""
    return assembled("\n".join([setup, fill(names), SPLIT, publish(names)]), **options)


def borrowed(patched):
    """What the second block's counter writes, other than SCC."""
    written = {each for instruction in inserted(patched)[-1] for each in instruction.writes}
    return {str(each) for each in written - {isa.SCC}}


@pytest.mark.parametrize(
    ("live", "setup", "xnack", "expected", "sgpr_count", "grant"),
    [
        (sgprs(2, 28), "", "-", sgprs(28, 32), 32, 32),
        (sgprs(2, 29), "", "-", sgprs(30, 34), 34, 48),
        ([*sgprs(2, 26), "vcc_lo"], "", "-", sgprs(26, 30), 32, 32),
        ([*sgprs(2, 28), "vcc_lo"], "", "-", sgprs(28, 32), 34, 48),
        (sgprs(2, 28), "s_mov_b64 vcc, 0", "-", ["s28", "s29", "vcc_lo", "vcc_hi"], 32, 32),
        ([*sgprs(2, 24), "vcc_hi"], "", "+", sgprs(24, 28), 32, 32),
        ([*sgprs(2, 26), "vcc_hi"], "", "+", sgprs(26, 30), 34, 48),
        ([*sgprs(2, 22), "vcc_lo"], FLAT_SCRATCH, "-", sgprs(22, 26), 32, 32),
        ([*sgprs(2, 24), "vcc_lo"], FLAT_SCRATCH, "-", sgprs(24, 28), 34, 48),
        (
            [*sgprs(2, 6), *sgprs(8, 20), *sgprs(22, 32)],
            "",
            "-",
            ["s6", "s7", "s20", "s21"],
            32,
            32,
        ),
    ],
)
def test_the_grant_rises_only_to_clear_the_special_registers(
    live, setup, xnack, expected, sgpr_count, grant
):
    module = holding(live, setup, sgprs=28 if xnack == "+" else 32, target=f"gfx908:xnack{xnack}")
    assert module["k"].info.descriptor.sgpr_grant == 32
    patched = check_k(module, IN_MEMORY)
    assert borrowed(patched) == set(expected)
    assert patched.info.descriptor.sgpr_grant == grant
    assert patched.info.metadata[".sgpr_count"] == sgpr_count


def test_vcc_is_not_borrowed_from_a_kernel_that_uses_its_place():
    # A flat access names FLAT_SCRATCH, and compilers reserve nothing for it if there is no scratch.
    module = holding(sgprs(2, 32), "s_mov_b64 exec, 0\nflat_load_dword v5, v[6:7]")
    assert borrowed(check_k(module, IN_MEMORY)) == set(sgprs(32, 36))


def test_the_last_four_sgprs_can_be_borrowed():
    assert borrowed(check_k(holding(sgprs(2, 98), sgprs=98), IN_MEMORY)) == set(sgprs(98, 102))


def test_live_registers_are_saved_when_too_few_are_dead():
    assert {"s0", "s1"} < borrowed(check_k(holding(sgprs(2, 100), sgprs=100), IN_MEMORY))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("s_mov_b32 s40, 0", "uses s40, and its grant has only 32 SGPRs"),
        ("v_mov_b32 v8, 0", "uses v8, and its grant has only 8 VGPRs"),
        ("s_mov_b32 s31, 0\nv_cmp_eq_u32 vcc, 0, v0", "uses s31, .* also a special register"),
        (f"s_mov_b32 s26, 0\n{FLAT_SCRATCH}", "uses s26, .* also a special register"),
    ],
)
def test_numbers_that_would_change_meaning_are_refused(body, cause):
    with pytest.raises(gcnsim.CodeObjectError, match=cause):
        instrument.apply(assembled(f"{body}\ns_endpgm"), "block-count")


def scc_across_a_block(value):
    body = f"s_cmp_eq_u32 1, {value}\n{SPLIT}\ns_cselect_b32 s2, 5, 9\n{publish(['s2'])}"
    return assembled(body)


@pytest.mark.parametrize("value", [0, 1])
def test_scc_survives(value):
    check_k(scc_across_a_block(value), IN_MEMORY)


@pytest.mark.parametrize("mask", [0, 1, "0xff00", -1])
def test_a_wave_counts_once_under_any_exec(mask):
    check_k(assembled(f"s_mov_b64 exec, {mask}\n{SPLIT}\nv_mov_b32 v0, 7\n{publish([])}"))


INDEXED = f"""
    {fill(sgprs(2, 12))}
    s_mov_b32 m0, 1
    {SPLIT}
    s_movrels_b32 s20, s2
    {publish(["s20"])}
"""


def test_an_indexed_read_may_need_any_register():
    assert borrowed(check_k(assembled(INDEXED, sgprs=24), IN_MEMORY)) == set(sgprs(32, 36))


def reading_callee():
    """The callee takes s2, s3 and SCC, which the kernel itself never reads."""
    body = f"{fill(['s2', 's3'])}\ns_cmp_eq_u32 0, 1\n{SPLIT}\ns_call_b64 s[30:31], f\n"
    callee = "f: s_addc_u32 s9, s2, s3\ns_setpc_b64 s[30:31]"
    return assembled(body + publish(["s9"]), callee)


def test_what_a_callee_reads_is_live():
    patched = check_k(reading_callee(), IN_MEMORY)
    assert borrowed(patched).isdisjoint(["s2", "s3"])
    assert len(borrowed(patched)) == 5  # two pairs, and one for SCC


def test_a_write_that_vskip_may_cancel_does_not_kill():
    def second_block_borrows(first):
        body = f"{first}\n{SPLIT}\nv_cmp_eq_u32 s[2:3], 0, v0\n{publish(['s2', 's3'])}"
        return borrowed(instrument.apply(assembled(body), IN_MEMORY)["k"])

    assert "s2" in second_block_borrows("s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s0")
    assert "s2" not in second_block_borrows("s_setreg_b32 hwreg(HW_REG_MODE), s0")
    assert "s2" not in second_block_borrows("s_setvskip s0, 0")


def test_a_counter_waits_for_loads_into_what_it_borrows():
    # Nothing reads s[2:5], and their load is still in flight at the second block.
    body = f"s_load_dwordx2 s[2:3], s[0:1], 0\ns_memtime s[4:5]\n{SPLIT}\n{publish([])}"
    (counter,) = inserted(check_k(assembled(body), IN_MEMORY))
    assert str(counter[0]) == str(counter[-1]) == "s_waitcnt lgkmcnt(0)"


def test_no_padding_comes_between_the_pc_and_its_offset():
    module = assembled(
        f"s_load_dword s9, s[0:1], 0\n{SPLIT}\ns_waitcnt lgkmcnt(0)\n{publish(['s9'])}"
    )
    code = Code("s_getpc_b64 s[20:21]\ns_add_u32 s20, s20, s9")
    patched = check_k(module, Inserting(lambda kernel: kernel.insert(kernel.blocks[1].entry, code)))
    assert [each.mnemonic for each in inserted(patched)[0]] == [
        "s_waitcnt",
        "s_getpc_b64",
        "s_add_u32",
    ]


def test_counters_carry_into_their_high_half():
    patched = instrument.apply(assembled("s_endpgm"), "block-count")
    patched.globals["k.block_counts"].view("<u8")[0] = 2**32 - 1
    run = patched["k"].launch(0, grid=3, block=64)
    assert instrument.report(patched["k"], run).blocks[0].count == 2**32 + 2


@pytest.mark.parametrize(
    ("module", "overlooked"),
    [
        (lambda: scc_across_a_block(0), registers.SCC),
        (lambda: holding([*sgprs(2, 28), "vcc_lo"]), registers.VCC),
        (lambda: holding(sgprs(2, 8)), 1 << 2 | 1 << 3),
        (lambda: assembled(INDEXED, sgprs=24), 1 << 2 | 1 << 3),
        (reading_callee, 1 << 2 | 1 << 3),
        (reading_callee, registers.SCC),
    ],
    ids=["scc", "vcc", "sgpr", "indexed", "callee's sgpr", "callee's scc"],
)
def test_compare_catches_liveness_that_overlooks_a_register(monkeypatch, module, overlooked):
    before = Liveness.before
    monkeypatch.setattr(Liveness, "before", lambda *place: before(*place) & ~overlooked)
    verdict = compare_k(module(), instrument.apply(module(), IN_MEMORY))
    assert verdict.divergence.kind == "register"
