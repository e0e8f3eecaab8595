"""The measured benchmarks, written anew from their descriptions.

Each takes a machine with empty caches, checks what its kernel computed, and gives a figure in the
unit of the measurement. A long launch is not run whole: its cycles are extrapolated from two
shorter ones, which are long enough to be steady.
"""

import functools
import itertools
from pathlib import Path

import numpy as np

import gcnsim

KERNELS = Path(__file__).with_name("kernels")
UNITS = 120


@functools.cache
def module(name, **macros):
    options = ["-O3", *(f"-D{key}={value}" for key, value in macros.items())]
    return gcnsim.load(KERNELS / name, options=options, compiler="ziglang")


def nanoseconds(machine, cycles):
    return 1000 * cycles / machine.parameters["chip.megahertz"]


def extrapolated(machine, launch, short, whole):
    """Nanoseconds for `launch(whole)`."""

    def cycles(size):
        machine.reset()
        return launch(size).cycles

    once, twice = cycles(short), cycles(2 * short)
    return nanoseconds(machine, once + (twice - once) * (whole - short) / short)


def chase(machine, kibibytes):
    """Nodes of 128 bytes in random order. Each lap goes through the next word of every node."""
    nodes = round(kibibytes * 8)
    hops = min(max(32 * nodes, 100_000), 2_000_000)
    order = np.insert(1 + np.random.default_rng(0).permutation(nodes - 1), 0, 0)
    steps = np.arange(hops + 1)
    words = 16 * order[steps % nodes] + steps // nodes % 16
    chain, end = np.zeros(16 * nodes, np.int64), np.zeros(1, np.int64)
    addresses = gcnsim.address_of(chain) + 8 * words
    chain[words[:-1]] = addresses[1:]
    for _ in ("to warm up", "to count"):
        run = module("latency.hip")["chase"].launch(
            chain, end, hops, grid=1, block=1, timing=machine, check=False
        )
    assert end[0] == addresses[-1]
    return nanoseconds(machine, run.cycles) / hops


def timed_hop(machine, level):
    """The median difference of s_memtime around one load."""
    if level == "hbm":
        hops, chain = 2048, np.zeros(1 << 28, np.uint32)
        path = 256 * np.insert(1 + np.random.default_rng(0).choice(2**20 - 1, hops, False), 0, 0)
    else:
        hops, chain = 1024, np.zeros(256, np.uint32)
        path = np.arange(hops + 1) % 256
    chain[path[:-1]] = path[1:]
    times = np.zeros(hops + 1, np.uint32)
    module("latency.hip")[level].launch(
        chain, times, hops, grid=1, block=1, timing=machine, check=False
    )
    assert times[hops] == path[-1]
    return float(np.median(times[:hops]))


def footprint(machine, kind, kibibytes, block):
    """One workgroup on each compute unit rereads the same bytes."""
    name, size = {"float4": ("products", 32), "double": ("sum", 8)}[kind]
    macros = {"T": kind.replace("4", "s"), "COUNT": 1024 * kibibytes // size, "BLOCK": block}
    kernel = module("footprint.hip", **macros)[name]
    data, out = np.zeros(1024 * kibibytes, np.uint8), np.ones(4, np.float32)

    def launch(passes):
        return kernel.launch(
            data,
            out.view(np.uint8),
            passes,
            0,
            grid=UNITS,
            block=block,
            timing=machine,
            check=False,
        )

    together = max(32 * block // macros["COUNT"], 1)  # passes in an unrolled trip
    short, whole = together * -(-1024 // (kibibytes * together)), 10**5
    time = extrapolated(machine, launch, short, whole)
    assert out.all()
    return UNITS * data.nbytes * whole / time


def sweeps(machine):
    data, out = np.ones((1 << 19, 4), np.float32), np.zeros((240 * 256, 4), np.float32)

    def launch(count):
        kernel = module("bandwidth.hip")["sweep"]
        run = kernel.launch(
            data, out, len(data), count, grid=240, block=256, timing=machine, check=False
        )
        assert out.sum(dtype=float) == count * data.size
        return run

    return 256 * data.nbytes / extrapolated(machine, launch, 3, 256)


def runs(machine, run):
    """Each workgroup reads 24 pieces of 16 KiB, and so does every `run`th after it."""
    data, out = np.zeros((24 * run * 1024, 4), np.float32), np.ones(4, np.float32)

    def launch(grid):
        kernel = module("bandwidth.hip")["runs"]
        return kernel.launch(data, out, run, grid=grid, block=1024, timing=machine, check=False)

    # Where L2 helps only those that keep in step, it takes them long to drift apart.
    short = UNITS * (40 if 32 <= run <= UNITS else 6)
    time = extrapolated(machine, launch, short, 100_000)
    assert out.all()
    return 100_000 * 24 * 1024 * 16 / time


def sum_of_16(machine, width):
    def launch(grid):
        data, out = np.ones(grid * 4096 * width, np.float32), np.zeros(grid * 256, np.float32)
        kernel = module("bandwidth.hip")[f"sum_of_16x{width}"]
        run = kernel.launch(data, out, grid=grid, block=256, timing=machine, check=False)
        assert (out == 16 * width).all()
        return run

    return 2**31 / extrapolated(machine, launch, 30 * UNITS, 2**17 // width)


def _copy(machine, source, target):
    kernel, count = module("bandwidth.hip")["copy"], len(source)
    run = kernel.launch(
        source, None, target, count, 1, grid=count // 256, block=256, timing=machine, check=False
    )
    assert (target == source).all()
    return run


def long_copy(machine):
    def launch(grid):
        return _copy(machine, np.ones(256 * grid), np.zeros(256 * grid))

    return 2_457_600 * 256 * 16 / extrapolated(machine, launch, 8192, 2_457_600)


def short_copy(machine, launches, counter=None):
    """The time of the last launch, or one of its counters."""
    arrays = np.ones(1 << 20), np.zeros(1 << 20)
    run = [_copy(machine, *arrays) for _ in range(launches)][-1]
    return run.timing.counters[counter] if counter else nanoseconds(machine, run.cycles)


def all_of_l2(machine):
    """With only as many workgroups as are resident at once."""
    data, out = np.ones(1 << 21, np.float32), np.zeros(256, np.float32)

    def launch(count):
        kernel = module("bandwidth.hip")["all_of_l2"]
        for _ in ("to warm up", "to count"):
            run = kernel.launch(
                data, out, count, grid=8 * UNITS, block=256, timing=machine, check=False
            )
        assert (out == count / 256).all()
        return run

    return 8 * UNITS * data.nbytes / extrapolated(machine, launch, 1 << 14, len(data))


def all_of_l1(machine):
    data, out = np.ones(4096, np.float32), np.zeros(256, np.float32)

    def launch(passes):
        kernel = module("bandwidth.hip")["all_of_l1"]
        run = kernel.launch(
            data, out, passes, grid=8 * UNITS, block=256, timing=machine, check=False
        )
        assert (out == 16 * passes).all()
        return run

    return 8 * UNITS * 100 * data.nbytes / extrapolated(machine, launch, 16, 100)


def _on_one_engine(machine):
    """An eighth of the chip, for kernels whose compute units have nothing to do with each other."""
    eighth = {"chip.compute_units": UNITS // 8, "chip.shader_engines": 1, "chip.scalar_caches": 6}
    return gcnsim.Machine(changes=machine.parameters | eighth)


def ring(machine):
    """Dependent byte loads from LDS, counted as four bytes each."""
    machine, out = _on_one_engine(machine), np.zeros(256, np.float32)

    def launch(grid):
        run = module("bandwidth.hip")["ring"].launch(
            out, 2000, grid=grid, block=256, timing=machine, check=False
        )
        assert (out == (np.arange(256) + 2000) % 64).all()
        return run

    return 15360 * 256 * 2000 * 4 / extrapolated(machine, launch, 150, 15360 / 8)


_STREAMS = {  # the arrays that each touches, and what it leaves of ones, twos and threes
    "init": (1, 0.23),
    "read": (1, 0),
    "scale": (2, 1.2),
    "triad": (3, 3.2),
    "triad4": (4, 5),
    "stencil3": (2, 0),
    "stencil5": (2, 0.5),
}


def stream(machine, name, block, wrap=0):
    """LDS lets a compute unit hold two workgroups."""
    kernel, (arrays, expected) = module("streams.hip", WRAP=wrap)[name], _STREAMS[name]

    def launch(grid):
        count = grid * block
        data = [np.full(wrap or count, float(value)) for value in range(4)]
        run = kernel.launch(
            *data, count, False, grid=grid, block=block, shared=32768, timing=machine, check=False
        )
        assert np.allclose(data[0][2:-2], expected)
        return run

    # Until L2 is full of dirty lines, writes cost HBM nothing.
    short, whole = (2400 if wrap else max(2400, 5 * 2**18 // block)), 2**27 // block
    return 8 * arrays * whole * block / extrapolated(machine, launch, short, whole)


def small(machine, side):
    """Launches that follow each other at once, with the two arrays swapped each time."""
    kernel, arrays = module("bandwidth.hip")["quarter"], np.ones((2, side, side))
    shape = {"grid": (side // 64 + 1, side // 16 + 1), "block": (64, 16)}
    orders = itertools.islice(itertools.cycle([arrays, arrays[::-1]]), 4)
    cycles = [
        kernel.launch(*order, side, side, **shape, timing=machine, check=False).cycles
        for order in orders
    ]
    assert (arrays[1] == 0.25**4).all()
    return 16 * (side - 2) ** 2 / nanoseconds(machine, np.mean(cycles[2:]))


def chain(machine, name, length, groups):
    """Operations a nanosecond, with two to a multiply-add."""
    machine, kernel = _on_one_engine(machine), module("arithmetic.cl")[name]

    def launch(grid):
        out = np.full(grid * 256, -1, np.int64 if name == "fp64" else np.int32)
        run = kernel.launch(
            out.view(np.uint8), 0.0, length // 16, grid=grid, block=256, timing=machine, check=False
        )
        assert not out[::256].any()
        return run

    operations = groups * 256 * length * (4 if name.startswith("pk_") else 2)
    return operations / extrapolated(machine, launch, 300, groups / 8)


def mixed(machine, kind, steps, instructions, groups):
    """The duration of a first launch that runs so many vector `instructions` a wave."""

    def launch(grid, padding):
        data = np.zeros(2048 * grid, {"short": np.int16, "float": np.float32}[kind])
        kernel = module("mixed.hip", T=kind, STEPS=steps, PADDING=padding)["mixed"]
        run = kernel.launch(
            data, data.dtype.type(1), grid=grid, block=256, timing=machine, check=False
        )
        assert not data.any()
        return run

    padding = instructions - launch(1, 0).timing.counters["SQ_INSTS_VALU"] // 4
    short = min(groups, 20 * UNITS if steps <= 128 else 10 * UNITS)
    return extrapolated(machine, functools.partial(launch, padding=padding), short, groups)
