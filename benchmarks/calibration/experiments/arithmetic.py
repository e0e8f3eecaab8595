"""The rates of the vector and matrix units, and the cost of a loop."""

import re

import numpy as np

from benchmarks.calibration.experiments.common import (
    experiment,
    extrapolated,
    module,
    on_one_engine,
    units,
)


@experiment
def chain(machine, name, length, groups):
    """Operations a nanosecond, with two to a multiply-add."""
    whole, machine = units(machine), on_one_engine(machine)
    kernel = module(machine, "arithmetic.cl")[name]

    def launch(grid):
        out = np.full(grid * 256, -1, np.int64 if name in ("fp64", "pk_fp32") else np.int32)
        run = kernel.launch(
            out.view(np.uint8), 0.0, length // 16, grid=grid, block=256, timing=machine, check=False
        )
        assert not out[::256].any()
        return run

    operations = groups * 256 * length * (4 if name.startswith("pk_") else 2)
    return operations / extrapolated(
        machine, launch, 20 * units(machine), groups * units(machine) / whole
    )


@experiment
def matrix_chains(machine, mnemonic, chains, trips, block):
    """Operations a nanosecond, while every wave runs `chains` of one MFMA side by side."""
    side, depth, kind = re.search(r"_(\d+)x\d+x(\d+)_?([a-z]+\d+)", mnemonic).groups()
    side, depth, bits = int(side), int(depth), int(re.sub(r"\D", "", kind))
    factor, is_sparse = side * depth * bits // 2048, "smfmac" in mnemonic
    macros = {"MNEMONIC": mnemonic, "CHAINS": chains, "SPARSE": int(is_sparse), "B": factor}
    macros |= {"A": factor >> is_sparse, "D": side * side * max(bits, 32) // 2048}
    whole, machine = units(machine), on_one_engine(machine)
    kernel, groups = module(machine, "matrix.hip", **macros)["chains"], 32 * 64 // block

    def launch(count):
        out = np.ones(block, np.int32)
        grid = groups * units(machine)
        run = kernel.launch(out, count, grid=grid, block=block, timing=machine, check=False)
        assert not out.any()
        return run

    operations = whole * 32 * chains * trips * 2 * side * side * depth
    return operations / extrapolated(machine, launch, 256 // chains, trips)


@experiment
def loop_trip(machine, mnemonic, copies):
    """Nanoseconds for a trip of one wave through a loop of so many copies of an instruction."""
    wide = int(bool(re.search("pk_|64", mnemonic)))
    sources = 3 if "fma" in mnemonic else 1 if "mov" in mnemonic else 2
    macros = {"MNEMONIC": mnemonic, "COPIES": copies, "WIDE": wide, "SOURCES": sources}
    kernel = module(machine, "loop.hip", **macros)["loop"]

    def launch(trips):
        out = np.zeros(1, np.int32)
        run = kernel.launch(out, trips, grid=1, block=64, timing=machine, check=False)
        assert out[0] == trips
        return run

    return extrapolated(machine, launch, 100, 10**6) / 10**6


@experiment
def instruction_cost(machine, extreme):
    """The least or the most nanoseconds that one more of eight common instructions costs."""
    names = [
        "fma_f32",
        "mul_f32",
        "add_f32",
        "mul_lo_u32",
        "add_u32",
        "fma_f64",
        "pk_fma_f32",
        "mov_b64",
    ]
    costs = (loop_trip(machine, f"v_{name}", 16) - loop_trip(machine, "v_nop", 0) for name in names)
    return {"min": min, "max": max}[extreme](costs) / 16
