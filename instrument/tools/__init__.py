"""The built-in tools. Of this package they use only `instrument.interface`, as any tool can."""

from instrument.tools.block_count import BlockCount
from instrument.tools.branch_divergence import BranchDivergence
from instrument.tools.hostcall_trace import HostcallTrace
from instrument.tools.instruction_count import InstructionCount
from instrument.tools.memory_trace import MemoryTrace

__all__ = ["BlockCount", "BranchDivergence", "HostcallTrace", "InstructionCount", "MemoryTrace"]

_TOOLS = BlockCount(), InstructionCount(), BranchDivergence(), MemoryTrace(), HostcallTrace()
BUILT_IN = {tool.name: tool for tool in _TOOLS}
