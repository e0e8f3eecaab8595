"""How far the cases get. A case may raise `gcnsim.Error`, and nothing else."""

import contextlib
from collections import Counter
from unittest import mock

import gcnsim
from gcnsim.device import running
from tests.hostile.fences import Buffers, fenced_engine

_TINY = 2.0**-60


class Trial:
    """What the cases of one run share."""

    def __init__(self):
        self.tally = Counter()
        self.buffers = Buffers()
        self.instructions = 0  # of the last launch, however it ended

    @contextlib.contextmanager
    def step(self, name):
        try:
            yield
        except gcnsim.KernelFault as fault:
            self.tally[f"{name}: {fault.kind}"] += 1
        except gcnsim.Error:
            self.tally[f"{name}: refused"] += 1
        else:
            self.tally[f"{name}: done"] += 1

    def run(self, case, seed):
        execute = running.execute

        def counting(execution, *rest):
            try:
                return execute(execution, *rest)
            finally:
                self.instructions = execution.instructions

        self.instructions = 0
        with (
            fenced_engine(),
            self.buffers.guarded(),
            mock.patch.object(running, "execute", counting),
        ):
            case(self, seed)
        assert 1 + _TINY == 1 - _TINY, "the host's rounding mode was left changed"
        self.tally["cases"] += 1
        self.tally["wave-instructions"] += self.instructions

    def run_all(self, case, seeds):
        for seed in seeds:
            try:
                self.run(case, seed)
            except Exception as error:
                error.add_note(f"with seed {seed}")
                raise
        return self.tally
