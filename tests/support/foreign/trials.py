"""Holds `compare` against plain launches, on one sound rewrite and one broken one for each seed.

What a fault does is judged without `compare`:

    harmful   a plain launch faults, hangs, or leaves other arrays or output than the original's
    harmless  no path reads the clobbered register before it is rewritten; or there is no fault
    latent    neither: this input's results are the same, and another's might not be
"""

import copy
import functools
from collections import Counter
from dataclasses import dataclass
from random import Random

import numpy as np

import gcnsim
from tests.support import foreign, random_programs
from tests.support.kernels import opencl

SOUND = "none"
_WEIGHTS = {"sgpr": 4, "vgpr": 4, "vcc": 2, "exec": 2}  # the other faults have 1
_SEEDS_A_PROGRAM = 8


class Subject:
    """A kernel and a launch of it."""

    def __init__(self, name, kernel, arguments, options):
        self.name, self.kernel, self.arguments = name, kernel, arguments
        self.options = options | {"threads": 1}
        run, self.results = self._launch(kernel, count=True)
        self.counts = run.counts
        self._budget = 100 * run.instructions + 1_000_000

    def gives_the_same(self, rewritten):
        try:
            extra = rewritten.extra_arguments()
            _, results = self._launch(rewritten.kernel, *extra, max_instructions=self._budget)
        except gcnsim.KernelFault:
            return False
        return results == self.results

    def compare(self, rewritten):
        arguments = *self.arguments, *rewritten.extra_arguments()
        return gcnsim.compare(self.kernel, rewritten.kernel, *arguments, **self.options)

    def _launch(self, kernel, *extra, **options):
        arguments = copy.deepcopy(self.arguments)
        run = kernel.launch(*arguments, *extra, **self.options | options | {"check": False})
        arrays = [each.tobytes() for each in arguments if isinstance(each, np.ndarray)]
        return run, (run.stdout, arrays)


def random_subject(seed):
    return _random_subject(seed // _SEEDS_A_PROGRAM, ("-O2", "-O0")[seed // 2 % 2])


@functools.lru_cache(2)
def _random_subject(number, level):
    program = random_programs.generate(number)
    module = opencl(random_programs.source_of([program]), level, *random_programs.OPTIONS)
    name, kernel = f"{program.name} {level}", module[program.name]
    return Subject(name, kernel, program.arguments(), random_programs.SHAPE)


@dataclass(frozen=True)
class Trial:
    subject: Subject
    seed: int
    style: str
    rewritten: foreign.Rewritten
    effect: str  # "harmful", "harmless" or "latent"
    verdict: gcnsim.Verdict

    @property
    def kind(self):
        return self.rewritten.fault.kind if self.rewritten.fault else SOUND

    @property
    def tally(self):
        fault, divergence = self.rewritten.fault, self.verdict.divergence
        culprit = divergence and divergence.culprit_pc
        facts = {
            self.effect: True,
            f"{self.effect} reported": not self.verdict.equivalent,
            f"{self.effect} called equivalent": self.verdict.equivalent,
            f"{self.effect} blamed": bool(fault) and culprit in fault.pcs,
            "sound": not fault,
            "sound in lockstep": not fault and self.verdict.lockstep,
        }
        return Counter(fact for fact, holds in facts.items() if holds)

    @property
    def miss(self):
        """What `compare` got wrong, or None."""
        tally = self.tally
        wrongs = {
            "called equivalent": tally["harmful called equivalent"],
            "not blamed": tally["harmful"] > tally["harmful blamed"],
            "reported though harmless": tally["harmless reported"],
            "no lockstep": tally["sound"] > tally["sound in lockstep"],
        }
        return next((wrong for wrong, holds in wrongs.items() if holds), None)

    def __str__(self):
        fault = self.rewritten.fault
        what = f"{fault.kind} at {fault.pcs.start:#x}: {fault.description}" if fault else "sound"
        return f"seed {self.seed}, {self.subject.name}, {self.style}, {what}"


class UnsteadyError(Exception):
    """A harmless edit changed the results, so they cannot tell what a fault does."""


def trials(subject, seed):
    """Yield the sound rewrite's trial, and then the broken one's."""
    style, key = [*foreign.STYLES][seed % 2], f"{subject.name} {seed}"
    weights = [_WEIGHTS.get(each, 1) for each in foreign.FAULTS]
    (kind,) = Random(f"kind {key}").choices(foreign.FAULTS, weights)
    for fault in (None, kind):
        rewritten = foreign.rewrite(subject.kernel, style, key, fault, subject.counts)
        is_harmless = not fault or rewritten.fault.is_dead
        is_same = subject.gives_the_same(rewritten)
        if is_harmless and not is_same:
            raise UnsteadyError("a harmless edit changes its results")
        effect = "harmless" if is_harmless else "latent" if is_same else "harmful"
        yield Trial(subject, seed, style, rewritten, effect, subject.compare(rewritten))
