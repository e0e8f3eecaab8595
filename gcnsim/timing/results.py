"""The results of a timed launch. Times are in core cycles unless their name says otherwise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gcnsim.codeobject import Occupancy
from gcnsim.timing.machine import Machine


class InstructionCost(NamedTuple):
    """What one instruction cost, summed over all waves."""

    executions: int
    cycles: int
    """The cycles that waves spent on it, stalls included."""
    stalls: Mapping[str, int]
    """The cycles lost to each reason, without the reasons that cost none."""


class WaveSpan(NamedTuple):
    """Where and when a wave ran, counted from the launch."""

    workgroup: int
    """The workgroup's number, counted along x, then y, then z."""
    wave: int
    compute_unit: int
    simd: int
    start: int
    end: int


@dataclass(frozen=True, kw_only=True)
class Timing:
    """Where the time of a launch went, and how busy each part of the chip was."""

    machine: Machine
    seconds: float
    occupancy: Occupancy
    """What would fit: `waves_per_simd`, `workgroups_per_cu`, and their `limiter`."""
    achieved_occupancy: float
    """Resident waves a SIMD, averaged over the whole chip and the whole launch."""
    utilisation: Mapping[str, float]
    """The share of the launch for which each kind of unit was busy, averaged over the chip:
    "VALU", "MFMA", "scalar", "LDS", "L1", "L2", "HBM", "dispatch" and "host".
    """
    wave_cycles: int
    """The lifetimes of all waves, summed."""
    stalls: Mapping[str, int]
    """The part of `wave_cycles` in which waves could not issue, by reason: "vector memory",
    "scalar memory", "LDS", "memory queue", "pipe busy", "dependency", "fetch", "barrier", "sleep"
    and "hostcall".
    """
    flops: Mapping[str, int]
    """Floating-point operations of active lanes, under the keys of `machine.peak_flops`."""
    traffic: Mapping[str, int]
    """Bytes moved at each level, under the keys of `machine.peak_bandwidth`."""
    counters: Mapping[str, int] = field(repr=False)
    """Hardware counters under rocprof's names, summed over the chip."""
    instructions: Mapping[int, InstructionCost] = field(repr=False)
    """The cost of each instruction that ran in the kernel's own code object, by pc."""
    waves: Sequence[WaveSpan] = field(repr=False)
    """The waves of evenly spaced workgroups: at most 4,096."""
    waves_left_out: int
