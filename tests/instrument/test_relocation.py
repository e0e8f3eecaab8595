"""Code means the same in its new place, however its control flows."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gcnsim
import instrument
from gcnsim.strategies import graphs
from gcnsim.strategies.assembly import long_branch
from instrument import assembly
from instrument.rewriting import jumps, layout
from tests.instrument import clobbering
from tests.instrument.clobbering import Inserting
from tests.instrument.harness import (
    assembled,
    check_k,
    compare_k,
    listing,
    publish,
    spans,
)
from tests.instrument.oracle import verified

pytestmark = pytest.mark.usefixtures("quick_assembler")

REACHES = st.sampled_from([16, 128, 512, 0x20000])


def reaching(reach):
    """A short reach makes small programs need the long branches that only huge ones do."""
    return mock.patch.object(layout, "_REACH", range(-reach, reach))


@settings(max_examples=25)
@given(graphs(data=True), REACHES)
def test_generated_control_flow(graph, reach):
    with reaching(reach):
        check_k(graph.module)


@settings(max_examples=8)
@given(graphs(data=True, crowded=True), st.sampled_from([128, 512]))
def test_generated_control_flow_without_a_dead_sgpr(graph, reach):
    with reaching(reach):
        check_k(graph.module)


@pytest.mark.sweep
@settings(max_examples=25)
@given(graphs(data=True), REACHES, st.randoms(use_true_random=False))
def test_generated_insertion_points(graph, reach, random):
    """Each point counts, and the simulator's own counts say how often it should."""
    module, expectations = graph.module, []
    probe = clobbering.overwriting(range(12), range(3))

    def insert(kernel):
        points = [(kernel.entry, lambda run: 2), (kernel.exit, lambda run: 2)]
        for block in kernel.blocks:
            points.append((block.entry, lambda run, pc=block.pc: run.counts.get(pc, 0)))
            for step in {block.steps[0], block.steps[-1], random.choice(block.steps)}:
                sides = [step.before, step.after][: 1 + (step.instruction.mnemonic != "s_endpgm")]
                points += [(side, lambda run, pc=step.pc: run.counts.get(pc, 0)) for side in sides]
        counts = kernel.variable("counts", len(points) + len(kernel.blocks))
        for number, (point, expected) in enumerate(sorted(points, key=lambda each: each[0][1:])):
            if random.random() < 0.5:
                extra = [instrument.Call(probe, lanes="all")] * (random.random() < 0.15)
                kernel.insert(point, *extra, instrument.Count(counts[number]))
                expectations.append((number, expected))
        # What enters a block does so along one of its edges.
        numbers = {block.pc: len(points) + n for n, block in enumerate(kernel.blocks)}
        for edge in (edge for block in kernel.blocks for edge in block.edges):
            kernel.insert(edge, instrument.Count(counts[numbers[edge.target]]))
        for pc, number in numbers.items():
            started = 2 * (pc == kernel.functions[0].pc)
            expectations.append((number, lambda run, pc=pc, n=started: run.counts.get(pc, 0) - n))

    with reaching(reach):
        patched = instrument.apply(module, clobbering.Inserting(insert))["k"]
    out = np.zeros(192, np.uint32)
    counts = verified(module["k"], patched, out, grid=2, block=64).variables["counts"]
    run = module["k"].launch(out, grid=2, block=64, count=True)
    assert [counts[n] for n, _ in expectations] == [expected(run) for _, expected in expectations]


def padding(size):
    """Never run. The simulator refuses its first instruction, and so translates no further."""
    rest = size - 4
    fills = f".fill {rest // 8}, 8, 0xbe8a00ff\n.fill {rest // 4 % 2}, 4, 0xbf800000"
    return f"s_sendmsghalt 1\n{fills}"


NOP_IN_EACH_BLOCK = Inserting(
    lambda kernel: [kernel.insert(each.entry, instrument.Code("s_nop 0")) for each in kernel.blocks]
)


def forward(distance):
    """The new branch has `distance` bytes to cross: the padding, and an inserted nop."""
    body = f"s_cmp_eq_u32 0, 0\ns_cbranch_scc1 .Lend\n{padding(distance - 4)}\n.Lend:\n"
    return assembled(body + "s_cselect_b32 s2, 5, 9\n" + publish(["s2"]))


def backward(distance):
    body = f"""
        s_mov_b32 s2, 2
        .Lloop: s_cbranch_execnz .Lover
        {padding(distance - 28)}
        .Lover: s_sub_u32 s2, s2, 1
        s_cmp_lg_u32 s2, 0
        s_cbranch_scc1 .Lloop
    """
    return assembled(body + publish(["s2"]))


@pytest.mark.parametrize(
    ("program", "distance", "displacement"),
    [(forward, 0x1FFFC, 0x7FFF), (backward, 0x20000, 0x8000)],
)
def test_a_branch_is_lengthened_just_past_the_end_of_its_range(program, distance, displacement):
    at_the_limit = listing(instrument.apply(program(distance), NOP_IN_EACH_BLOCK)["k"]).values()
    (branch,) = (each for each in at_the_limit if each.mnemonic == "s_cbranch_scc1")
    assert branch.operands["simm16"] == displacement
    past_it = listing(check_k(program(distance + 4), NOP_IN_EACH_BLOCK)).values()
    assert "s_setpc_b64" in {each.mnemonic for each in past_it}


@pytest.mark.sweep
@settings(max_examples=6)
@given(graphs(far=True), st.sampled_from(["block-count", "branch-divergence"]))
def test_generated_paddings_around_the_limit(graph, tool):
    check_k(graph.module, tool)


def test_compare_catches_a_long_branch_that_loses_scc(monkeypatch):
    monkeypatch.setattr(layout, "_REACH", range(-16, 16))
    check_k(forward(100))
    monkeypatch.setattr(jumps, "load_address", lambda *given: assembly.load_address(*given[:2]))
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
    monkeypatch.setattr(jumps, "original_pc", lambda _, pair: [assembly.op("s_getpc_b64", pair)])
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
    address = patched.info.entry
    for span in spans(patched):
        assert span.address == address
        address += span.size
    assert address == patched.info.entry + patched.info.size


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
        ("s_call_b64 s[2:3], -1\ns_endpgm", "it calls the kernel k"),
    ],
)
def test_control_flow_that_cannot_be_proved_is_refused(body, cause):
    with pytest.raises(gcnsim.CodeObjectError, match=cause):
        instrument.apply(assembled(body), "block-count")
