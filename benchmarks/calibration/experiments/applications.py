"""Whole kernels, as the time between two events after one launch to warm up."""

import numpy as np

from benchmarks.calibration.experiments.common import experiment, extrapolated, module, nanoseconds

_EVENTS = 4000  # nanoseconds, which the measurers give for the launch and its events


def _between_events(machine, launch, short, whole):
    """`launch(whole)`, or else its extrapolation from two sizes if `short` is much less."""

    def warm(size):
        launch(size)
        return launch(size)

    if 2 * short < whole:
        time = extrapolated(machine, warm, short, whole)
    else:
        time = 1e9 * warm(whole).timing.seconds
    return time - nanoseconds(machine, machine.parameters["dispatch.launch"]) + _EVENTS


@experiment
def bodies(machine, count):
    kernel, tile = module(machine, "applications.hip")["bodies"], np.zeros((256, 4), np.float32)
    places, pulls = np.ones((2, count, 4), np.float32)

    def launch(tiles):
        shape = {"grid": count // 256, "block": 256}
        run = kernel.launch(places, tile, pulls, tiles, **shape, timing=machine, check=False)
        assert not pulls[:, :3].any()
        return run

    return _between_events(machine, launch, 1, count // 256)


@experiment
def matrix_product(machine, side):
    kernel, tile = module(machine, "applications.hip")["product"], np.zeros((256, 4), np.float32)
    a, b, c = np.ones((3, side * side // 4, 4), np.float32)

    def launch(tiles):
        shape = {"grid": (side // 32,) * 2, "block": (8, 8)}
        run = kernel.launch(a, b, c, tile, side // 4, tiles, **shape, timing=machine, check=False)
        assert (c == 32 * tiles).all()
        return run

    return _between_events(machine, launch, 4 if side <= 1024 else 1, side // 32)


@experiment
def transposition(machine, side):
    kernel = module(machine, "applications.hip")["transpose"]
    source, target = np.ones((side, side), np.float32), np.zeros((side, side), np.float32)

    def launch(rows):
        shape = {"grid": (side // 64, rows), "block": (16, 16), "shared": 16384}
        run = kernel.launch(source, target, side // 4, **shape, timing=machine, check=False)
        assert np.count_nonzero(target) >= 64 * rows * side
        return run

    # A shorter launch must still overflow L3, if the whole one does.
    return _between_events(machine, launch, 2**20 * 5 // 8 // side, side // 64)
