"""Checks and lockstep find the same behind their guards as when they follow every instruction."""

from random import Random

import numpy as np
import pytest

import gcnsim
from gcnsim.check.undefined import stretches
from gcnsim.check.waits.lookahead import Lookahead
from gcnsim.compare.candidate import Candidate
from gcnsim.compare.reference import Reference
from gcnsim.engine.codegen import native
from tests.support.checks import kernel_of
from tests.support.kernels import example

SEEDS = range(160)


def random_lines(random):
    """Code with too few waits and nops, and with registers that only some lanes have written."""

    def vgpr():
        return f"v{random.randrange(4, 12)}"

    def sgpr():
        return f"s{random.randrange(12, 18)}"

    def pair():
        return random.choice(["vcc", "s[12:13]", "s[14:15]"])

    def wait():
        return f"s_waitcnt vmcnt({random.randrange(3)}) lgkmcnt({random.choice([0, 0, 1, 15])})"

    kinds = [
        (5, lambda: f"v_add_u32 {vgpr()}, {random.choice([vgpr(), sgpr(), 'v0'])}, {vgpr()}"),
        (3, lambda: f"v_mov_b32 {vgpr()}, {random.randrange(9)}"),
        (1, lambda: f"v_mul_f32_e64 {vgpr()}, -{vgpr()}, {vgpr()} clamp"),
        (1, lambda: f"v_and_b32 {vgpr()}, 0, {vgpr()}"),
        (1, lambda: f"v_cmp_gt_u32_e64 {pair()}, {vgpr()}, v0"),
        (1, lambda: f"v_cndmask_b32_e64 {vgpr()}, 0, v0, {pair()}"),
        (1, lambda: f"v_mov_b32_dpp {vgpr()}, {vgpr()} row_shr:1"),
        (1, lambda: f"v_readlane_b32 {sgpr()}, {vgpr()}, {sgpr()}"),
        (2, lambda: f"s_add_u32 {sgpr()}, {random.choice([sgpr(), '1'])}, 2"),
        (1, lambda: f"s_mov_b64 exec, {random.choice([-1, -1, 15, '0xff00ff', pair()])}"),
        (0.3, lambda: "s_mov_b32 vcc_lo, 0"),
        (2, lambda: f"global_load_dword {vgpr()}, v1, s[2:3]"),
        (1, lambda: f"s_load_dword {sgpr()}, s[2:3], 1024"),
        (1, lambda: f"ds_read_b32 {vgpr()}, v1"),
        (1, lambda: f"ds_write_b32 v1, {vgpr()}"),
        (1, lambda: f"ds_read_b32 {vgpr()}, {vgpr()}"),
        (2, lambda: f"global_store_dword v1, {vgpr()}, s[2:3]"),
        (5, wait),
        (1, lambda: f"s_nop {random.randrange(3)}"),
    ]
    weights, makers = zip(*kinds, strict=True)
    lines = [f"v_mov_b32 v{n}, 0" for n in range(4, 12) if random.random() < 0.8]
    lines += [f"s_mov_b32 s{n}, 0" for n in range(12, 18) if random.random() < 0.8]
    lines += ["s_mov_b64 vcc, 0", "s_mov_b32 s20, 2", "again:"]
    for label in range(4):
        branch = random.choice(["scc0", "vccz", "execz"])
        body = [make() for make in random.choices(makers, weights, k=random.randrange(2, 10))]
        body.insert(random.randrange(len(body)), f"s_cbranch_{branch} to{label}")
        lines += [*body, f"to{label}:"]
    return [*lines, "s_sub_u32 s20, s20, 1", "s_cbranch_scc0 again"]


def cells():
    return np.arange(1024, dtype=np.uint32) % 7


def findings_of(lines):
    run = kernel_of(lines).launch(cells(), grid=2, block=64, check=True, threads=1)
    return [(each.kind, each.pc, each.count, each.message) for each in run.findings]


@pytest.mark.sampled
@pytest.mark.parametrize("first", SEEDS[::20])
def test_findings_are_those_of_a_wave_that_is_always_followed(first, monkeypatch):
    programs = [random_lines(Random(seed)) for seed in SEEDS[first:][:20]]
    guarded = [*map(findings_of, programs)]
    assert {"waitcnt", "hazard", "uninitialized"} <= {f[0] for found in guarded for f in found}
    monkeypatch.setattr(Lookahead, "is_harmless", lambda *_: False)
    monkeypatch.setattr(stretches, "_MOST_FAILURES", 0)
    for lines, found in zip(programs, guarded, strict=True):
        assert found == findings_of(lines), "\n".join(lines)


def test_compiled_code_needs_no_micro_op_for_each_instruction(monkeypatch):
    linked, addresses = set(), native.handler_addresses
    monkeypatch.setattr(native, "handler_addresses", lambda h: linked.update(h) or addresses(h))
    kernel = example("vadd.cl")
    kernel.launch(*np.ones((3, 64), np.float32), 64, grid=1, block=64)
    names = {handler.name for handler in linked}
    assert {"guard_defined", "guard_unwatched", "fast_global"} <= names
    assert not names & {"issue", "issue_access", "guard_rows", "guard_dwords"}


def verdict_on(lines, edited):
    verdict = gcnsim.compare(
        kernel_of(lines), kernel_of(edited), cells(), grid=1, block=64, check=False
    )
    found = verdict.divergence
    return verdict.lockstep, found and (found.kind, found.pc, found.culprit_pc, found.message)


@pytest.mark.sampled
@pytest.mark.parametrize("first", SEEDS[:60:20])
def test_verdicts_are_those_of_a_meeting_at_every_instruction(first, monkeypatch):
    pairs = []
    for random in map(Random, SEEDS[first:][:20]):
        edited = [*(lines := random_lines(random))]
        clobber = random.choice(["v_mov_b32 v{}, 77", "s_mov_b32 s1{}, 77", "v_mov_b32 v2{}, 0"])
        edited.insert(random.randrange(8, len(lines) - 2), clobber.format(random.randrange(4, 8)))
        pairs.append((lines, edited))
    guarded = [verdict_on(*pair) for pair in pairs]
    assert {found is None for lockstep, found in guarded if lockstep} == {True, False}
    for observer in (Reference, Candidate):
        monkeypatch.setattr(observer, "plan", lambda *_: None)
    assert guarded == [verdict_on(*pair) for pair in pairs]
