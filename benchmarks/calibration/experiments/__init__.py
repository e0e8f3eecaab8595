"""The measured benchmarks, written anew from their descriptions.

Each takes a machine with empty caches, checks what its kernel computed, and gives a figure in the
unit of the measurement. A long launch is not run whole: its time is extrapolated from two shorter
ones, which are long enough to be steady.
"""

from benchmarks.calibration.experiments import applications, arithmetic, caches, latency, streams
from benchmarks.calibration.experiments.common import EXPERIMENTS

__all__ = ["EXPERIMENTS", "applications", "arithmetic", "caches", "latency", "streams"]
