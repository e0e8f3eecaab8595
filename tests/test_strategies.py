"""What the strategies promise, and that they bring a rewriter's bugs out."""

import numpy as np
import pytest
from hypothesis import Phase, assume, find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

import instrument
from gcnsim import isa
from gcnsim.strategies import graphs, instructions
from tests.support import foreign

pytestmark = [pytest.mark.sampled, pytest.mark.usefixtures("quick_assembler")]

UNSHRUNK = settings(phases=[Phase.generate], max_examples=200)
NOP, S_BRANCH = 0xBF800000, 0xBF820000


def run_of(graph):
    """The executions of each offset in its code, and its output."""
    kernel, out = graph.module["k"], np.zeros(192, np.uint32)
    run = kernel.launch(out, grid=1, block=64, count=True, check=True, max_instructions=10_000)
    assert not run.findings
    return {pc - kernel.info.entry: count for pc, count in run.counts.items()}, out


def executed(graph, mnemonic):
    counts, listing = run_of(graph)[0], isa.disassemble(graph.code)
    return [(pc, each) for pc, each, _ in listing if pc in counts and each.mnemonic == mnemonic]


@given(instructions("SOPP", "v_mfma_*"))
def test_a_family_is_an_encoding_or_a_mnemonic(instruction):
    assert instruction.encoding == "SOPP" or instruction.mnemonic.startswith("v_mfma_")


@pytest.mark.parametrize(("family", "target"), [("VOP4", "gfx908"), ("v_mfma_*", "gfx906")])
def test_a_family_that_does_not_exist_is_refused(family, target):
    with pytest.raises(InvalidArgument, match=f"{target} has no encoding or mnemonic"):
        instructions("SOPP", family, target=target)


@pytest.mark.parametrize("displacement", [-131068, 131072])
def test_branches_reach_the_ends_of_their_range(displacement):
    branches = instructions("s_branch")
    assert find(branches, lambda each: each.branch_target(0) == displacement, settings=UNSHRUNK)


def test_instructions_shrink():
    with_a_literal = find(instructions("s_add_u32"), lambda each: each.size == 8)
    assert str(with_a_literal) in ("s_add_u32 s0, s0, 0", "s_add_u32 s0, 0, s0")


@settings(max_examples=5)
@given(graphs(data=True, crowded=True))
def test_a_graph_ends_with_no_finding_and_its_code_may_move(graph):
    run_of(graph)
    assert graph.compare(graph.with_code(isa.encode(isa.build("s_nop", 0)) + graph.code))


def loops(graph):
    return max(run_of(graph)[0].values()) > 1


def takes_a_long_branch(graph):
    return "s_setpc_b64" in graph.source and executed(graph, "s_setpc_b64")


def parts_its_lanes_three_ways(graph):
    return len(set(run_of(graph)[1][:64])) > 2


@pytest.mark.parametrize("does", [loops, takes_a_long_branch, parts_its_lanes_three_ways])
def test_some_graph(does):
    assert does(find(graphs(), does, settings=UNSHRUNK))


def displacements(code):
    """Those of the branches, by offset. Decoding all the padding would be slow."""
    words = np.frombuffer(code, "<u4")
    offsets = (4 * np.flatnonzero((words >> 23 == 0x17F) & (words != NOP))).tolist()
    targets = {pc: isa.decode(code, pc).branch_target(pc) for pc in offsets}
    return {pc: (to - pc) // 4 - 1 for pc, to in targets.items() if to is not None}


@pytest.mark.sweep
def test_far_graphs_often_run_branches_at_both_ends_of_their_range():
    at_both_ends = []

    @settings(max_examples=20)
    @given(graphs(far=True, long_branches=False))
    def draw(graph):
        ran = run_of(graph)[0]
        found = {dwords for pc, dwords in displacements(graph.code).items() if pc in ran}
        at_both_ends.append(found >= {32767, -32768})

    draw()
    assert 5 <= sum(at_both_ends) < len(at_both_ends)


def with_one_more_dword(code, reach):
    """Lengthen the padding. A branch that `reach` rules out goes by way of an island in it."""
    words = np.frombuffer(code, "<u4").tolist()
    middle = len(words) // 2
    branches = displacements(code)
    words.insert(middle, S_BRANCH | len(branches))  # over the islands
    for n, (pc, dwords) in enumerate(branches.items(), 1):
        at, to = (each + (each >= middle) for each in (pc // 4, pc // 4 + 1 + dwords))
        if to - at - 1 not in reach:
            words[middle + n], to = S_BRANCH | (to - middle - n - 1) & 0xFFFF, middle + n
        words[at] = words[at] & ~0xFFFF | (to - at - 1) & 0xFFFF
    return np.array(words, "<u4").tobytes()


@pytest.mark.parametrize(
    ("reach", "is_right"),
    [(range(-32768, 32768), True), (range(-32769, 32768), False), (range(-32768, 32769), False)],
    ids=["right", "backwards", "forwards"],
)
def test_a_range_that_is_off_by_one_is_caught(reach, is_right):
    verdicts = []

    @settings(max_examples=4)
    @given(graphs(far=True, long_branches=False))
    def rewrite(graph):
        verdicts.append(graph.compare(graph.with_code(with_one_more_dword(graph.code, reach))))

    rewrite()
    assert all(verdicts) == is_right


@settings(max_examples=3)
@given(graphs(long_branches=False).filter(lambda graph: "s_branch" in graph.source))
def test_a_jump_that_lands_late_is_caught(graph):
    code, jumps = graph.code, executed(graph, "s_branch")
    assume(jumps)
    for pc, jump in jumps:
        late = isa.encode(jump.retarget(pc, jump.branch_target(pc) + 4))
        assert not graph.compare(graph.with_code(code[:pc] + late + code[pc + 4 :]))


COUNT = isa.build("v_add_u32", isa.Register("v", 9), 1, isa.Register("v", 0))


def counting(code, bypass=lambda branch: False, inserted=COUNT):
    """Insert an instruction before each. Branches for which `bypass` holds lead past that."""
    listing, new = [*isa.disassemble(code)], b""
    moved = {pc: pc + 4 * n for n, (pc, _, _) in enumerate(listing)}
    for pc, each, raw in listing:
        new += isa.encode(inserted)
        if each and (target := each.branch_target(pc)) is not None:
            raw = isa.encode(each.retarget(len(new), moved[target] + 4 * bypass(each)))
        new += raw
    return new


def with_a_trampoline(code):
    """It is meant for the kernel's second instruction, but nothing leads to it."""
    back = isa.build("s_branch", 0).retarget(len(code) + 4, isa.decode(code).size)
    return code + isa.encode(COUNT) + isa.encode(back)


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda code: counting(code, lambda branch: True),
        lambda code: counting(code, lambda branch: True, isa.build("s_nop", 0)),
        lambda code: counting(code, lambda branch: branch.flow is isa.Flow.BRANCH),
        lambda code: isa.encode(isa.build("s_branch", 1)) + isa.encode(COUNT) + code,
        with_a_trampoline,
        lambda code: code + counting(code),
    ],
    ids=["bypassed", "nops", "by conditions", "hopped over", "no springboard", "copy not entered"],
)
def test_inserted_code_that_nothing_leads_to_is_caught(rewrite):
    def is_caught(graph):
        divergence = graph.compare(graph.with_code(rewrite(graph.code))).divergence
        assert not divergence or divergence.kind == "unreached", divergence
        return divergence

    assert find(graphs(long_branches=False), is_caught, settings=UNSHRUNK)


@pytest.mark.sweep
@settings(max_examples=25)
@given(graphs(long_branches=False, data=True))
def test_inserted_code_may_idle_with_its_place(graph):
    verdict = graph.compare(graph.with_code(counting(graph.code)))
    assert verdict.equivalent, str(verdict)


@pytest.mark.sweep
@settings(max_examples=15)
@given(graphs(), st.sampled_from([*foreign.STYLES]), st.integers(0, 1000))
def test_what_real_rewriters_leave_idle_is_no_divergence(graph, style, seed):
    ours = instrument.apply(graph.module, "branch-divergence")
    theirs = foreign.rewrite(graph.module["k"], style, seed, argument=False).kernel.module
    for verdict in map(graph.compare, (ours, theirs)):
        assert verdict.equivalent, str(verdict)
