"""Holds each tool's report against what the simulator saw the original kernel do."""

import contextlib
from collections import Counter, defaultdict
from unittest import mock

import numpy as np

import gcnsim
import instrument
from gcnsim import isa
from gcnsim.check import CHECKS
from gcnsim.codeobject.instrumentation import OWNER, TYPE
from gcnsim.engine.observer import Observer
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import at
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import Immediate, i64
from tests.support.traces import Tracer, table_of

_MOST_ACCESSES = 1 << 16


@helper
def note_access(wave: Wave, table: Immediate, pc: Immediate) -> None:
    words = at(i64, table)
    words[0] += 1
    row = 67 * min(words[0], _MOST_ACCESSES + 1)
    words[row], words[row + 1], words[row + 2] = wave.workgroup << 4 | wave.index, pc, wave.lanes
    for lane in range(64):
        words[row + 3 + lane] = wave.addresses[lane]


class Witness(Tracer):
    def __init__(self, base):
        super().__init__(base)
        self._accesses = table_of(_MOST_ACCESSES, 67)

    def observe(self, out, instruction):
        found = [n for n, op in enumerate(out.micro_ops) if op.handler.name.startswith("address_")]
        is_pair = "offset1" in instruction.modifiers  # which makes one access if they are equal
        chosen = [found[-1], found[0]] if is_pair else found[:1]
        if "_src2_" in instruction.mnemonic:  # its operand is fetched first
            chosen = found[-1:]
        for index in chosen:
            with out.inserting_at(index + 1):
                out.emit("note_access", self._accesses.ctypes.data, out.pc - self.base)
        super().observe(out, instruction)

    def steps(self):
        """The columns wave, pc and EXEC, with each wave's rows together and in order."""
        rows = self.rows()
        return rows[np.argsort(rows[:, 0], kind="stable")].T

    def accesses(self):
        """The first of them, and how many there were."""
        count = int(self._accesses[0, 0])
        return self._accesses[1 : min(count, _MOST_ACCESSES) + 1], count


@contextlib.contextmanager
def _witnessing(original):
    """The first launch gets a witness in place of the checks: the second may have no finding at
    all, so what the original has does not matter.
    """
    contexts, witnesses = [], []

    def is_first(context):
        contexts.append(context)
        return context is contexts[0]

    def witness(context):
        if not is_first(context):
            return Observer()
        witnesses.append(Witness(original.image.base))
        return witnesses[0]

    def unless_first(check):
        return lambda context: Observer() if is_first(context) else check(context)

    checks = {kinds: unless_first(check) for kinds, check in CHECKS.items()}
    with mock.patch.dict(CHECKS, checks | {("witness",): witness}):
        yield witnesses


def verified(original, patched, *arguments, tool=None, **options):
    """The report, once the two have run in lockstep with no finding and it has proved right."""
    with _witnessing(original) as witnesses:
        verdict = gcnsim.compare(original, patched, *arguments, **options)
    assert verdict.equivalent, verdict
    assert verdict.lockstep
    assert not verdict.other.findings, verdict.other.findings[0]
    report = instrument.report(patched, verdict.other, tool)
    assert not report.missed_calls
    if report.tool in instrument.TOOLS:  # a user's own tool has no expected report
        groups = np.array([*np.atleast_1d(options.get("grid", 1)), 1, 1][:3])
        if "global_size" in options:
            sizes, block = (
                [*np.atleast_1d(options[n]), 1, 1][:3] for n in ("global_size", "block")
            )
            groups = -(-np.array(sizes) // block)

        def number(workgroup, wave):
            return int(np.ravel_multi_index(workgroup[::-1], groups[::-1])) << 4 | wave

        _CHECKS[report.tool](report, witnesses[0], number)
    return report


def verified_without_its_note(original, patched, *arguments, **options):
    """Hold a tool's output against the original as if another rewriter had made it."""
    owner = TYPE.to_bytes(4, "little") + OWNER
    objects = [
        bytes(code.data).replace(owner, bytes(len(owner))) for code in patched.module.objects
    ]
    foreign = patched.module.with_objects(gcnsim.load(*objects).objects)  # with Triton's arguments
    verdict = gcnsim.compare(original, foreign[patched.name], *arguments, **options)
    assert verdict.equivalent, verdict
    assert (verdict.method, verdict.remarks) == ("inferred", ())


def _sums(pcs, weights=None):
    values, which = np.unique(pcs, return_inverse=True)
    totals = np.bincount(which, weights, len(values)).astype(int)
    return Counter(dict(zip(values.tolist(), totals.tolist(), strict=True)))


def _by_pc(rows, field):
    """Functions that share code each have a copy of it."""
    totals = Counter()
    for row in rows:
        totals[row.pc] += getattr(row, field) or 0
    return totals


def _blocks(report, witness, _):
    _, pcs, _ = witness.steps()
    executed, counted = _sums(pcs), _by_pc(report.blocks, "count")
    assert counted == Counter({pc: executed[pc] for pc in counted})
    assert sum(block.count * block.instructions for block in report.blocks) == len(pcs)


def _instructions(report, witness, _):
    _, pcs, masks = witness.steps()
    for field, weights in ("count", None), ("lanes", np.bitwise_count(masks)):
        expected = Counter()
        for pc, total in _sums(pcs, weights).items():
            expected[witness.instructions[pc].mnemonic] += total
        assert Counter({each.mnemonic: getattr(each, field) for each in report.opcodes}) == expected
    assert report.instructions == len(pcs)


def _divergence(report, witness, _):
    _, pcs, masks = witness.steps()
    branches = {pc for pc, each in witness.instructions.items() if each.flow is isa.Flow.BRANCH}
    listed = {each.pc for each in report.decisions}
    assert branches & _sums(pcs).keys() <= listed
    # One that leads to the next instruction either way leaves no trace.
    telling = {pc for pc in branches if witness.instructions[pc].branch_target(pc) != pc + 4}
    before, after = masks[:-1], masks[1:]
    diverged = _sums(pcs[:-1], ((before & after) != 0) & ((before & ~after) != 0))
    for field, totals, among in (
        ("executed", _sums(pcs), listed),
        ("lanes", _sums(pcs, np.bitwise_count(masks)), listed),
        ("taken", _sums(pcs[:-1], pcs[1:] != pcs[:-1] + 4), telling),
        ("diverged", diverged, listed - branches),
    ):
        reported = _by_pc(report.decisions, field)
        assert {pc: reported[pc] for pc in among} == {pc: totals[pc] for pc in among}, field
    for pc in (+diverged).keys() - listed:  # only where a compiler puts EXEC back after a spill
        assert witness.instructions[pc].mnemonic in ("s_mov_b64", "s_endpgm")


def _memory(report, witness, number):
    accesses, count = witness.accesses()
    assert sum(site.executed for site in report.sites) == count
    assert len(report.records) + report.dropped == count
    assert not report.dropped or len(report.records) == 16384
    expected, recorded = defaultdict(list), defaultdict(list)
    active = accesses[:, 2:3] >> np.arange(64, dtype=np.uint64) & 1
    for row, addresses in zip(accesses[:, :3].tolist(), accesses[:, 3:] * active, strict=True):
        expected[row[0]].append((*row[1:], addresses.tobytes()))
    for _, site, workgroup, wave, lanes, _, _, addresses in report.records.tolist():
        recorded[number(workgroup, wave)].append(
            (report.sites[site].pc, lanes, addresses.tobytes())
        )
    for wave, records in recorded.items():
        assert records == expected[wave][: len(records)]


def _hostcalls(report, witness, number):
    waves, pcs, masks = witness.steps()
    starts = [each.pc for each in report.events if each.pc is not None]
    is_start = np.isin(pcs, starts)
    assert (report.calls, report.dropped) == (is_start.sum() + 2 * len(np.unique(waves)), 0)
    assert [number(each.workgroup, each.wave) for each in report.waves] == [*np.unique(waves)]
    for each in report.waves:
        assert (each.events[0], each.events[-1]) == (0, len(report.events) - 1)
    events = [pair for w in report.waves for pair in [*zip(w.events, w.lanes, strict=True)][1:-1]]
    assert [report.events[event].pc for event, _ in events] == pcs[is_start].tolist()
    assert [lanes for _, lanes in events] == masks[is_start].tolist()


def _calls(report, witness, number):
    waves, pcs, masks = witness.steps()
    flows = {pc: each.flow for pc, each in witness.instructions.items()}
    names = {each.pc: each.name for each in report.functions}
    leaving = [pc for pc, flow in flows.items() if flow not in (isa.Flow.NEXT, isa.Flow.BRANCH)]
    expected, returns = defaultdict(list), defaultdict(list)
    for n in np.flatnonzero(np.isin(pcs[:-1], leaving) & (waves[1:] == waves[:-1])).tolist():
        wave, pc, target = int(waves[n]), int(pcs[n]), int(pcs[n + 1])
        if flows[pc] in (isa.Flow.CALL, isa.Flow.INDIRECT_CALL):
            returns[wave].append(pc + 4)
        elif returns[wave][-1:] == [target]:
            returns[wave].pop()
            continue
        if target in names and flows[pc] is not isa.Flow.JUMP:
            expected[wave].append((names[target], len(returns[wave]), int(masks[n + 1])))
    totals = Counter(name for calls in expected.values() for name, _, _ in calls)
    assert Counter({each.name: each.calls for each in report.functions}) == totals
    assert sum(len(each.calls) for each in report.waves) + report.dropped == totals.total()
    for each in report.waves:
        traced = [(call.function, call.depth, call.lanes) for call in each.calls]
        assert traced == expected[number(each.workgroup, each.wave)][: len(traced)]


def _results(report, witness, _):
    _, pcs, masks = witness.steps()
    by_wave, by_lane = _sums(pcs), _sums(pcs, np.bitwise_count(masks))
    assert not report.flipped
    for pc, count in (+_by_pc(report.sites, "results")).items():
        is_vector = any(each.file in "va" for each in witness.instructions[pc].writes)
        assert count == (by_lane if is_vector else by_wave)[pc]


def _origins(report, witness, _):
    """The witness has no values. test_nan_check.py holds the counts against NumPy's."""
    assert {each.pc for each in report.origins} <= _sums(witness.steps()[1]).keys()


_CHECKS = {
    "block-count": _blocks,
    "instruction-count": _instructions,
    "branch-divergence": _divergence,
    "memory-trace": _memory,
    "hostcall-trace": _hostcalls,
    "call-trace": _calls,
    "nan-check": _origins,
    "fault-inject": _results,
}
