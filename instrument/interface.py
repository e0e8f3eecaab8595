"""The names with which a tool is written. The package exports them all."""

from gcnsim.analysis.graph import Block, Edge, Function, Loop, Point, Step
from instrument.kernel_code import KernelCode
from instrument.snippets.kinds import Call, Code, Count
from instrument.snippets.probes import Probes
from instrument.snippets.values import Address, Captured, Variable, WaveVariable
from instrument.tool import Report, Results, Tool

__all__ = [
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
]
