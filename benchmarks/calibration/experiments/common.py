"""What the experiments share: their kernels, and ways to shorten a long launch."""

import functools
import math
from pathlib import Path

import gcnsim

KERNELS = Path(__file__).parents[1] / "kernels"
EXPERIMENTS = {}


def experiment(function):
    EXPERIMENTS[function.__name__] = function
    return function


def module(machine, name, **macros):
    return _compiled(name, machine.processor, *(f"-D{k}={v}" for k, v in macros.items()))


@functools.cache
def _compiled(name, target, *macros):
    return gcnsim.load(KERNELS / name, target=target, options=["-O3", *macros], compiler="ziglang")


def units(machine):
    return machine.parameters["chip.compute_units"]


def nanoseconds(machine, cycles):
    return 1000 * cycles / machine.parameters["chip.megahertz"]


def extrapolated(machine, launch, short, whole):
    """Nanoseconds for `launch(whole)`."""

    def time(size):
        machine.reset()
        return 1e9 * launch(size).timing.seconds

    once, twice = time(short), time(2 * short)
    return once + (twice - once) * (whole - short) / short


def on_one_engine(machine):
    """A part of the chip, for kernels whose compute units have nothing to do with each other."""
    given = machine.parameters
    engines = given["chip.shader_engines"]
    part = {
        key: math.ceil(given[key] / engines) for key in ("chip.compute_units", "chip.scalar_caches")
    }
    alone = {"chip.shader_engines": 1, "chip.dies": 1, "l3.size": 0}
    return gcnsim.Machine(machine.file, given | part | alone)
