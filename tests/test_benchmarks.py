"""The benchmark's kernels give their references' results, and a wrong result does not pass."""

import importlib
from pathlib import Path

import pytest

import gcnsim

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.parametrize("name", sorted(path.stem for path in BENCHMARKS.glob("kernels/*.cl")))
def test_a_workload_verifies_its_output(name, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    benchmark = importlib.import_module("workloads").BENCHMARKS[name]
    workload = benchmark.workload(2)
    kernel = gcnsim.load(benchmark.source, compiler="ziglang")[name]
    kernel.launch(*workload.arguments, grid=workload.grid, block=workload.block)
    workload.verify()

    workload.output.flat[-1] += 1
    with pytest.raises(AssertionError, match="the kernel gave"):
        workload.verify()
