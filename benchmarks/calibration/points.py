"""The measurements, and which of them the model's parameters were fitted to."""

import ast
import csv
from pathlib import Path
from typing import NamedTuple

import gcnsim
from benchmarks.calibration.experiments import EXPERIMENTS

# Counters are shown, but are no times, and so have no part in the mean error.
COUNTERS = "counters"
GENERATIONS = {
    "MI100": ["mi100"],
    "MI200": ["mi210", "mi250x"],
    "MI300": ["mi300a", "mi300x"],
    "MI350": ["mi350x"],
}


class Point(NamedTuple):
    machine: str
    name: str
    family: str
    experiment: str  # one of `EXPERIMENTS`, and its arguments
    megahertz: int | None  # of the measured run, if that was recorded
    measured: float
    unit: str
    held_out: bool

    def simulate(self, changes=None):
        function, *words = self.experiment.split()
        arguments = (ast.literal_eval(word) if word[0].isdigit() else word for word in words)
        clock = {"chip.megahertz": self.megahertz} if self.megahertz else {}
        machine = gcnsim.Machine(self.machine, clock | (changes or {}))
        return EXPERIMENTS[function](machine, *arguments)

    def error(self, simulated):
        return simulated / self.measured - 1


def _read():
    with Path(__file__).with_name("measurements.csv").open() as file:
        for *words, megahertz, measured, unit, _, held_out in list(csv.reader(file))[1:]:
            clock = int(megahertz) if megahertz else None
            yield Point(*words, clock, float(measured), unit, held_out == "yes")


POINTS = {f"{point.machine}/{point.name}": point for point in _read()}
