"""The rates at which L1, L2 and LDS serve data that is read again and again."""

import numpy as np

from benchmarks.calibration.experiments.common import (
    experiment,
    extrapolated,
    module,
    nanoseconds,
    on_one_engine,
    units,
)


@experiment
def footprint(machine, kind, kibibytes, block):
    """One workgroup on each compute unit rereads the same bytes."""
    if 1024 * kibibytes < machine.parameters["l3.size"]:  # all that overflows L2 is served alike
        kibibytes = min(kibibytes, 3 * machine.parameters["l2.size"] // 2048)
    name, size = {"float4": ("products", 32), "double": ("sum", 8)}[kind]
    macros = {"T": kind.replace("4", "s"), "COUNT": 1024 * kibibytes // size, "BLOCK": block}
    kernel = module(machine, "footprint.hip", **macros)[name]
    data, out = np.zeros(1024 * kibibytes, np.uint8), np.ones(4, np.float32)

    def launch(passes):
        return kernel.launch(
            data,
            out.view(np.uint8),
            passes,
            0,
            grid=units(machine),
            block=block,
            timing=machine,
            check=False,
        )

    together = max(32 * block // macros["COUNT"], 1)  # passes in an unrolled trip
    short, whole = together * -(-1024 // (kibibytes * together)), 10**5
    time = extrapolated(machine, launch, short, whole)
    assert out.all()
    return units(machine) * data.nbytes * whole / time


@experiment
def sweeps(machine):
    data, out = np.ones((1 << 19, 4), np.float32), np.zeros((240 * 256, 4), np.float32)

    def launch(count):
        kernel = module(machine, "bandwidth.hip")["sweep"]
        run = kernel.launch(
            data, out, len(data), count, grid=240, block=256, timing=machine, check=False
        )
        assert out.sum(dtype=float) == count * data.size
        return run

    return 256 * data.nbytes / extrapolated(machine, launch, 3, 256)


def _time_of_runs(machine, name, data, out, run, workgroups):
    def launch(grid):
        kernel = module(machine, "bandwidth.hip")[name]
        return kernel.launch(data, out, run, grid=grid, block=1024, timing=machine, check=False)

    # Where L2 helps only those that keep in step, it takes them long to drift apart.
    short = units(machine) * (40 if 32 <= run <= units(machine) else 6)
    time = extrapolated(machine, launch, short, workgroups)
    assert out.all()
    return time


@experiment
def runs(machine, run):
    """Each workgroup reads 24 pieces of 16 KiB, and so does every `run`th after it."""
    data, out = np.zeros((24 * run * 1024, 4), np.float32), np.ones(4, np.float32)
    return 100_000 * 24 * 1024 * 16 / _time_of_runs(machine, "runs", data, out, run, 100_000)


@experiment
def pair_runs(machine, run):
    """As `runs`, with 32 pieces that are read as two rows of doubles."""
    data, out = np.zeros(32 * run * 2048), np.ones(1)
    return 200_000 * 32 * 2048 * 8 / _time_of_runs(machine, "pair_runs", data, out, run, 200_000)


@experiment
def strided(machine, kind, stride):
    """Cycles for 32 lanes of a load that hits in L1."""
    data, out = np.zeros(64 * stride + 32, f"{kind}32" if kind == "float" else kind), np.ones(1)

    def launch(trips):
        kernel = module(machine, "bandwidth.hip")[f"strided_{kind}"]
        return kernel.launch(
            data, out, stride, trips, 0, grid=1, block=1024, timing=machine, check=False
        )

    time = extrapolated(machine, launch, 100, 147_456)
    assert out.all()
    return time / nanoseconds(machine, 147_456 * 8 * 32)


@experiment
def all_of_l2(machine):
    """With only as many workgroups as are resident at once."""
    data, out = np.ones(1 << 21, np.float32), np.zeros(256, np.float32)

    def launch(count):
        kernel = module(machine, "bandwidth.hip")["all_of_l2"]
        for _ in ("to warm up", "to count"):
            run = kernel.launch(
                data, out, count, grid=8 * units(machine), block=256, timing=machine, check=False
            )
        assert (out == count / 256).all()
        return run

    return 8 * units(machine) * data.nbytes / extrapolated(machine, launch, 1 << 14, len(data))


@experiment
def all_of_l1(machine):
    data, out = np.ones(4096, np.float32), np.zeros(256, np.float32)

    def launch(passes):
        kernel = module(machine, "bandwidth.hip")["all_of_l1"]
        run = kernel.launch(
            data, out, passes, grid=8 * units(machine), block=256, timing=machine, check=False
        )
        assert (out == 16 * passes).all()
        return run

    return 8 * units(machine) * 100 * data.nbytes / extrapolated(machine, launch, 16, 100)


@experiment
def ring(machine):
    """Dependent byte loads from LDS, counted as four bytes each."""
    groups, machine = 128 * units(machine), on_one_engine(machine)
    out = np.zeros(256, np.float32)

    def launch(grid):
        kernel = module(machine, "bandwidth.hip")["ring"]
        run = kernel.launch(out, 2000, grid=grid, block=256, timing=machine, check=False)
        assert (out == (np.arange(256) + 2000) % 64).all()
        return run

    # Both launches must be whole rounds of workgroups, or their difference is no steady rate.
    resident = launch(1).timing.occupancy.workgroups_per_cu
    time = extrapolated(machine, launch, resident * units(machine), 128 * units(machine))
    return groups * 256 * 2000 * 4 / time
