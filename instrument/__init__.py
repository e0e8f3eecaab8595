"""Rewrite AMD GPU code objects so that their kernels report on themselves."""

from gcnsim.analysis.graph import Block, Edge, Function, Loop, Point, Step
from instrument.kernel_code import KernelCode
from instrument.snippets.kinds import Call, Code, Count
from instrument.snippets.probes import Probes
from instrument.snippets.values import Address, Captured, Variable, WaveVariable
from instrument.tool import Report, Results, Tool

# The built-in tools are written with the names above.
from instrument.api import TOOLS, apply, footprints, report  # isort: skip
from instrument.campaign import run_campaign  # isort: skip

__all__ = [
    "TOOLS",
    "Address",
    "Block",
    "Call",
    "Captured",
    "Code",
    "Count",
    "Edge",
    "Function",
    "KernelCode",
    "Loop",
    "Point",
    "Probes",
    "Report",
    "Results",
    "Step",
    "Tool",
    "Variable",
    "WaveVariable",
    "apply",
    "footprints",
    "report",
    "run_campaign",
]
