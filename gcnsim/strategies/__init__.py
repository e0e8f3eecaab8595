"""Hypothesis strategies, for testing programs that read or rewrite machine code."""

from gcnsim.strategies.control_flow import graphs
from gcnsim.strategies.graph import Graph
from gcnsim.strategies.words import instructions

__all__ = ["Graph", "graphs", "instructions"]
