"""Kernels that pass once over their arrays."""

import functools
import itertools

import numpy as np

from benchmarks.calibration.experiments.common import (
    experiment,
    extrapolated,
    module,
    nanoseconds,
    units,
)


@experiment
def sum_of_16(machine, width):
    def launch(grid):
        data, out = np.ones(grid * 4096 * width, np.float32), np.zeros(grid * 256, np.float32)
        kernel = module(machine, "bandwidth.hip")[f"sum_of_16x{width}"]
        run = kernel.launch(data, out, grid=grid, block=256, timing=machine, check=False)
        assert (out == 16 * width).all()
        return run

    return 2**31 / extrapolated(machine, launch, 30 * units(machine), 2**17 // width)


def _copy(machine, source, target):
    kernel, count = module(machine, "bandwidth.hip")["copy"], len(source)
    run = kernel.launch(
        source, None, target, count, 1, grid=count // 256, block=256, timing=machine, check=False
    )
    assert (target == source).all()
    return run


@experiment
def long_copy(machine):
    def launch(grid):
        return _copy(machine, np.ones(256 * grid), np.zeros(256 * grid))

    return 2_457_600 * 256 * 16 / extrapolated(machine, launch, 8192, 2_457_600)


@experiment
def short_copy(machine, launches, counter=None):
    """The time of the last launch, or one of its counters."""
    arrays = np.ones(1 << 20), np.zeros(1 << 20)
    run = [_copy(machine, *arrays) for _ in range(launches)][-1]
    return run.timing.counters[counter] if counter else nanoseconds(machine, run.cycles)


_STREAMS = {  # the arrays that each touches, and what it leaves of ones, twos and threes
    "init": (1, 0.23),
    "read": (1, 0),
    "scale": (2, 1.2),
    "triad": (3, 3.2),
    "triad4": (4, 5),
    "stencil3": (2, 0),
    "stencil5": (2, 0.5),
}


@experiment
def stream(machine, name, block, wrap=0, resident=2):
    """LDS lets a compute unit hold only the `resident` workgroups."""
    kernel, (arrays, expected) = module(machine, "streams.hip", WRAP=wrap)[name], _STREAMS[name]

    def launch(grid):
        count = grid * block
        data = [np.full(wrap or count, float(value)) for value in range(4)]
        run = kernel.launch(
            *data,
            count,
            False,
            grid=grid,
            block=block,
            shared=65536 // resident,
            timing=machine,
            check=False,
        )
        assert np.allclose(data[0][2:-2], expected)
        return run

    # Until L2 is full of dirty lines, writes cost HBM nothing.
    to_fill = 5 * machine.parameters["chip.dies"] * machine.parameters["l2.size"] // 32 // block
    short, whole = max(20 * units(machine), 0 if wrap else to_fill), 2**27 // block
    return 8 * arrays * whole * block / extrapolated(machine, launch, short, whole)


@experiment
def small(machine, side):
    """Launches that follow each other at once, with the two arrays swapped each time."""
    kernel, arrays = module(machine, "bandwidth.hip")["quarter"], np.ones((2, side, side))
    shape = {"grid": (side // 64 + 1, side // 16 + 1), "block": (64, 16)}
    orders = itertools.islice(itertools.cycle([arrays, arrays[::-1]]), 4)
    cycles = [
        kernel.launch(*order, side, side, **shape, timing=machine, check=False).cycles
        for order in orders
    ]
    assert (arrays[1] == 0.25**4).all()
    return 16 * (side - 2) ** 2 / nanoseconds(machine, np.mean(cycles[2:]))


@experiment
def mixed(machine, kind, steps, instructions, groups):
    """The duration of a first launch that runs so many vector `instructions` a wave."""

    def launch(grid, padding):
        data = np.zeros(2048 * grid, {"short": np.int16, "float": np.float32}[kind])
        kernel = module(machine, "mixed.hip", T=kind, STEPS=steps, PADDING=padding)["mixed"]
        run = kernel.launch(
            data, data.dtype.type(1), grid=grid, block=256, timing=machine, check=False
        )
        assert not data.any()
        return run

    padding = instructions - launch(1, 0).timing.counters["SQ_INSTS_VALU"] // 4
    short = min(groups, 20 * units(machine) if steps <= 128 else 10 * units(machine))
    return extrapolated(machine, functools.partial(launch, padding=padding), short, groups)


@experiment
def fma_stream(machine, steps):
    """Operations a nanosecond, with `steps` multiply-adds for each pair of floats."""
    grid, kernel = 8 * units(machine), module(machine, "fma_stream.hip", STEPS=steps)["fma_stream"]

    def launch(count):
        data, out = np.zeros((2, grid * 256 * count), np.float32), np.ones(grid, np.float32)
        run = kernel.launch(*data, out, count, grid=grid, block=256, timing=machine, check=False)
        assert not out.any()
        return run

    time = extrapolated(machine, launch, 16 if steps < 100 else 4, 4000)
    return grid * 256 * 4000 * (2 + 2 * steps) / time
