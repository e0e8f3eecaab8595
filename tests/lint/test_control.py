"""Where control goes, and what it finds there."""

import re

import pytest

import gcnsim
from tests.support.checks import kernel_of, text_at
from tests.support.kernels import built, listing_of

NO_INSTRUCTION = ".long 0xffffffff"
TWO_SCALARS = ".long 0xd1010000, 0x00000200"  # v_add_f32_e64 v0, s0, s1
SECOND_KERNEL = re.sub(r"\bk\b", "next", listing_of("s_endpgm"))


def lint(body, after=""):
    return gcnsim.lint(gcnsim.load(built(listing_of(body) + after, ".s")))


def jump(distance):
    sums = f"s_add_u32 s8, s8, {distance}\ns_addc_u32 s9, s9, {-(distance < 0)}"
    return f"s_getpc_b64 s[8:9]\n{sums}\ns_setpc_b64 s[8:9]"


@pytest.mark.parametrize(
    "fault",
    [NO_INSTRUCTION, TWO_SCALARS, "s_branch 9000", "s_cbranch_execnz -9000", jump(14), jump(-4096)],
)
def test_what_makes_a_launch_fault_is_found_in_the_same_words(fault):
    kernel = gcnsim.load(built(listing_of(f"s_nop 0\n{fault}\ns_endpgm\ns_endpgm"), ".s"))["k"]
    with pytest.raises(gcnsim.KernelFault) as raised:
        kernel.launch(grid=1, block=64)
    (finding,) = gcnsim.lint(kernel)
    is_target = raised.value.kind == "memory-fault"
    assert finding.kind == ("branch-target" if is_target else raised.value.kind)
    assert finding.pc == raised.value.pc
    ours, theirs = (each.splitlines()[0] for each in (finding.message, raised.value.args[1]))
    assert re.sub("at .*,", "", ours) == re.sub("at .*,", "", theirs)


@pytest.mark.parametrize(
    "fault", [NO_INSTRUCTION, TWO_SCALARS, "s_branch 9000", "v_mov_b32 v99, 0"]
)
def test_only_code_that_a_wave_can_reach_counts(fault):
    def reached(*before):
        return len(lint("\n".join([*before, fault, "end: s_endpgm"])))

    assert reached("s_cmp_eq_u32 s2, 123456", "s_cbranch_scc0 end") == 1
    assert reached("s_branch end") == reached("s_trap 2") == reached("s_cbranch_execnz end") == 0
    assert reached("s_cmp_eq_u32 s2, 1", "s_cbranch_scc0 end", "s_cbranch_scc1 end") == 0
    assert reached("s_call_b64 s[30:31], end") == 0


def test_a_back_edge_that_lands_in_a_literal_is_blamed_and_nothing_else():
    loop = "s_sub_u32 s2, s2, 0xffffffe0\ns_cmp_lg_u32 s2, 0\ns_cbranch_scc1 {}\ns_endpgm"
    assert lint(loop.format(-4)) == []
    (finding,) = lint(loop.format(-3))
    assert "in the middle of s_sub_u32" in finding.message
    assert text_at(finding, "at").startswith("s_cbranch_scc1")
    assert finding.pc - finding.related_pc == 12


def test_a_trampoline_that_returns_past_the_rest_of_a_patched_instruction():
    trampoline = "out: s_add_u32 s8, s8, 4\ns_addc_u32 s9, s9, 0\ns_setpc_b64 s[8:9]"
    report = lint(f"s_call_b64 s[8:9], out\n{NO_INSTRUCTION}\ns_endpgm\n{trampoline}")
    assert (report, [*report.unfollowed]) == ([], ["indirect-jump"])


@pytest.mark.parametrize("size", ["", ".size k, . - k"])
@pytest.mark.parametrize(
    ("after", "words"), [("", "off the end of the code"), (SECOND_KERNEL, "into the kernel next")]
)
def test_a_kernel_without_an_end(size, after, words):
    (finding,) = lint(f"v_mov_b32 v1, 0\n{size}", after)
    assert finding.message.startswith(f"after v_mov_b32 the wave runs {words}")


@pytest.mark.parametrize(
    "last", ["s_swappc_b64 s[30:31], s[0:1]", "s_cbranch_scc1 end\ns_endpgm\nend:"]
)
def test_a_compiler_may_leave_nothing_where_no_wave_goes(last):
    report = lint(f"{last}\n.size k, . - k", SECOND_KERNEL)
    assert (report, len(report.unfollowed["function-end"])) == ([], 1)


def test_a_trampoline_in_another_section_is_held_to_its_kernels_grant():
    def findings(register):
        far = f'.section .tool,"ax"\nfar: s_mov_b32 {register}, 0\ns_endpgm\n.text'
        return gcnsim.lint(
            kernel_of(["v_cmp_eq_u32 vcc, 0, v0", "s_branch far\n.size k, . - k", far])
        )

    assert findings("s45") == []
    (finding,) = findings("s46")
    assert "overlaps VCC in a grant of 48 SGPRs" in finding.message
    assert "in      kernel k\n" in finding.message


def test_a_call_into_another_object_is_followed_if_that_is_loaded():
    caller = listing_of("""
        .weak probe
        s_getpc_b64 s[8:9]
        s_add_u32 s8, s8, probe@gotpcrel32@lo+4
        s_addc_u32 s9, s9, probe@gotpcrel32@hi+12
        s_load_dwordx2 s[8:9], s[8:9], 0
        s_waitcnt lgkmcnt(0)
        s_swappc_b64 s[30:31], s[8:9]
        s_endpgm
    """)
    library = """
        .text
        .globl probe
        .type probe,@function
        probe: v_mov_b32 v40, 0
        ds_read_b32 v1, v0
        v_mov_b32 v1, 0
        s_setpc_b64 s[30:31]
    """
    caller, library = built(caller, ".s"), built(library, ".s")

    def lint_of(*objects):
        report = gcnsim.lint(gcnsim.load(*objects))
        return [each.kind for each in report], [*report.unfollowed]

    assert lint_of(caller, library) == (["register-grant", "waitcnt"], [])
    assert lint_of(caller) == ([], ["indirect-call"])
    assert lint_of(library) == (["waitcnt"], [])
