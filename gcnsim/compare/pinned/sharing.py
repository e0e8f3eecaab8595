"""Decide which pinned memory a comparison shares with the host, and which it copies and compares.

Memory that the original uses is copied like any other, unless the original waits for the host.
A trial run on copies tells, since it ends at once where a wave would wait.
"""

from dataclasses import replace
from typing import NamedTuple

from gcnsim.api.module import Kernel
from gcnsim.compare.pair import Pair, SharedInput, Side, budget_after
from gcnsim.compare.verdict import Divergence, Verdict
from gcnsim.device.memory.address_space import HOST_ARRAYS
from gcnsim.device.memory.buffers import Buffer
from gcnsim.device.reports.places import labelled
from gcnsim.device.run import Run
from gcnsim.engine.execute.dispatch import STEADY
from gcnsim.errors import KernelFault, Unanswered


class _Trial(NamedTuple):
    used: list[Buffer]
    awaited: Buffer | None = None
    run: Run | None = None


def share_pinned_memory(given: SharedInput, other: Kernel) -> list[str]:
    """Tell `given` what to share, and return remarks for the verdict."""
    if not HOST_ARRAYS.pinned():
        return []
    pair = Pair(given, other)
    first, second = (
        pair.first(check=False, host_timeout=0),
        pair.second(check=False, host_timeout=0),
    )
    ours, theirs = first.memory.detached, second.memory.detached
    trial = _trial(first) if ours else _Trial([])
    arguments = first.launch.arguments.buffers.values()
    unused = [each for each in ours if each.overlaps(arguments) and not each.overlaps(trial.used)]
    copied, awaited = trial.used, trial.awaited
    if trial.run and (copied or unused):
        # Only a second kernel that waits for the host has a reason to write the original's arrays.
        waits_on = _trial(second, trial.run).awaited
        copied = copied if waits_on else copied + unused
        awaited = waits_on if waits_on and waits_on.overlaps(trial.used) else None
    if awaited:
        copied, given.awaited = [], awaited.name
    given.shares = lambda buffer: not buffer.overlaps(copied)
    names = dict.fromkeys(each.name for each in (*ours, *theirs) if given.shares(each))
    return [f"{name} is pinned: it is shared with the host, and not compared" for name in names]


def _trial(side: Side, after: Run | None = None) -> _Trial:
    """Run a side on its copies of pinned memory, and see which of them it uses."""
    side.device.pin_copies()
    running, awaited, run = side.start(STEADY, budget=budget_after(after)), None, None
    try:
        run = running.run()
    except Unanswered as fault:
        awaited = running.memory.nearest(fault.address)
    except KernelFault:
        pass  # which the comparison itself will meet
    table = running.pinned
    used = [each for each in running.memory.pinned if table and table.is_used(each.address)]
    return _Trial(used, awaited, run)


def in_doubt(verdict: Verdict, awaited: str | None) -> Verdict:
    """Withhold a verdict of "equivalent" by results, if the original has talked with the host."""
    if not awaited or verdict.divergence:
        return verdict
    message = (
        f"the other results agree, but {awaited} is shared with the host, so what the two kernels"
        " write to pinned memory is not compared\n"
    ) + labelled("fix", "compare in lockstep, which checks each access")
    return replace(
        verdict, divergence=Divergence(kind="pinned", message=message), inconclusive=True
    )
