"""Other people's rewriters leave no map, and their faults are still named."""

import runpy
from collections import Counter

import numpy as np
import pytest

import gcnsim
from tests.support.foreign.trials import random_subject, trials
from tests.support.kernels import EXAMPLES


@pytest.mark.sweep
def test_a_sample_of_the_benchmark_has_no_miss():
    tally = Counter()
    for seed in (8, 9, 12, 13, 16, 17, 185):  # in the last, a probe's guard looks like the kernel's
        for trial in trials(random_subject(seed), seed):
            assert not trial.miss, f"{trial}\n{trial.verdict}"
            tally += trial.tally
    assert tally["harmful blamed"] >= 3


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(EXAMPLES / "dyninst_failures.py")


def test_the_sound_rewrite_of_the_example_is_equivalent(example):
    sound, out = example["REWRITES"]["sound"], np.zeros(64, np.uint32)
    verdict = example["verdict_on"](sound)
    assert (verdict.equivalent, verdict.method) == (True, "inferred")
    sound.launch(out, grid=1, block=64)
    assert out.tolist() == [sum(range(lane % 8 + 1)) for lane in range(64)]


@pytest.mark.parametrize(
    ("title", "culprit"),
    [
        ("the back edge is a dword late", "s_cbranch_execnz"),
        ("the block is among the special SGPRs", "s_mov_b32 s46, 0"),
    ],
)
def test_each_of_dyninsts_failures_is_named(example, title, culprit):
    broken = example["REWRITES"][title]
    verdict = example["verdict_on"](broken)
    assert (verdict.equivalent, verdict.method) == (False, "inferred")
    pc = verdict.divergence.culprit_pc
    assert str(gcnsim.isa.decode(bytes(broken.code.code_in(range(pc, pc + 8))))).startswith(culprit)
