"""Run random OpenCL programs on gcnsim and on `oclgrind --data-races`, and compare the verdicts.

\b
    python -m benchmarks.races             1,000 programs, half of them with a seeded fault
    python -m benchmarks.races --show 17   one program, and both reports on it

Needs the `test` extra, clang-19 and oclgrind.
"""

import tempfile
import textwrap
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import click

import gcnsim
from gcnsim.device.running import RunningDispatch
from gcnsim.engine.execute.dispatch import Schedule
from tests.support import oclgrind, random_races
from tests.support.random_races.steps import LOST_UPDATE
from tests.support.random_races.writer import BARRIER

KINDS = {"race", "lds-race", "coherence", "barrier"}
COMPILERS = "ziglang", "clang-19"
SCHEDULES = Schedule(), Schedule(turn=1, window=16)
BATCH = 50  # programs in one compilation

# What Oclgrind's report is about, gravest first. Machine code can make the last two harmless.
GROUPS, WAVES, LANES, MARK_LOST, LOCKSTEP, NOTHING = CLASSES = (
    "two workgroups",
    "two waves of a workgroup",
    "one wave, one store or update",
    "a plain store and an atomic",  # a relaxed atomic store compiles to a plain one
    "one wave, two instructions or trips",  # which its lanes run in one order
    "nothing",
)


class Outcome(NamedTuple):
    program: random_races.Program
    race: oclgrind.Race | None  # the gravest that Oclgrind reports
    findings: list[gcnsim.Finding]
    is_steady: bool  # whether gcnsim's verdict is the same if waves take turns at each instruction

    @property
    def between(self):
        return class_of(self.race, self.program.fault)

    @property
    def agrees(self):
        return bool(self.race) == bool(self.findings)

    def __str__(self):
        fault = self.program.fault or "sound"
        theirs = self.race.report if self.race else "nothing"
        ours = "\n".join(each.message for each in self.findings) or "nothing"
        reports = textwrap.indent(f"Oclgrind: {theirs}\ngcnsim: {ours}", "    ")
        return f"seed {self.program.seed} ({fault}); Oclgrind sees {self.between}\n{reports}"


def class_of(race, fault):
    if race is None:
        return NOTHING
    first, second, _ = race
    if {first.kind, second.kind} == {"store", "atomic"}:
        return MARK_LOST
    if first.group != second.group:
        return GROUPS
    if first.item // 64 != second.item // 64:
        return WAVES
    # Oclgrind does not number a loop's trips, but a barrier can only have parted different ones.
    at_once = first.instruction == second.instruction and fault != BARRIER
    return LANES if at_once or fault == LOST_UPDATE else LOCKSTEP


def findings(program, module, schedule):
    options = program.shape | {"threads": 1, "check": True}
    launch = module[program.name].describe(program.arguments(), options)
    run = RunningDispatch(module.device, launch, schedule=schedule).run()
    # A race can also leave data undefined, but only a report of the race itself counts.
    return [each for each in run.findings if each.kind in KINDS or not program.fault]


def outcome(program, module):
    races = oclgrind.races(program.text, program.name, program.arguments(), **program.shape)
    gravest = min(
        races, key=lambda race: CLASSES.index(class_of(race, program.fault)), default=None
    )
    usual, interleaved = (findings(program, module, each) for each in SCHEDULES)
    return Outcome(program, gravest, usual, bool(usual) == bool(interleaved))


def outcomes(seeds, compiler):
    programs = [random_races.generate(seed) for seed in seeds]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "programs.cl")
        path.write_text(random_races.source_of(programs))
        module = gcnsim.load(path, options=["-gline-tables-only"], compiler=compiler)
    return [outcome(program, module) for program in programs]


def compiler_of(seed):
    return COMPILERS[seed // BATCH % len(COMPILERS)]


def print_table(title, rows):
    print(f"\n| {title} | Programs | Both report | Neither | Only Oclgrind | Only gcnsim |")
    print("|---" * 6 + "|")
    for label, members in rows.items():
        tally = Counter((bool(each.race), bool(each.findings)) for each in members)
        cells = tally[True, True], tally[False, False], tally[True, False], tally[False, True]
        print("|", " | ".join(map(str, [label, len(members), *cells])), "|")


@click.command(help=__doc__)
@click.option("--programs", default=1000, show_default=True, help="How many to run.")
@click.option("--show", type=int, metavar="SEED", help="Print and run this program alone.")
def main(programs, show):
    if show is not None:
        (only,) = outcomes([show], compiler_of(show))
        print(f"// {only.program.shape}, {compiler_of(show)}\n{only.program.text}\n{only}")
        return
    by_fault, by_class = defaultdict(list), {name: [] for name in CLASSES}
    for first in range(0, programs, BATCH):
        for each in outcomes(range(programs)[first : first + BATCH], compiler_of(first)):
            by_fault[each.program.fault or "none"].append(each)
            by_class[each.between].append(each)
            if not each.agrees or not each.is_steady or (each.race and not each.program.fault):
                print(each, flush=True)
    print_table("Seeded fault", dict(sorted(by_fault.items())))
    print_table("Oclgrind's gravest report", by_class)
    unsteady = [
        each.program.seed for row in by_class.values() for each in row if not each.is_steady
    ]
    print(f"\nSeeds whose verdict changes if waves take turns at each instruction: {unsteady}")


if __name__ == "__main__":
    main()
