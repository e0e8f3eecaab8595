"""The built-in tools. Of this package they use only `instrument.interface`, as any tool can."""

from instrument.tools.block_count import BlockCount
from instrument.tools.branch_divergence import BranchDivergence
from instrument.tools.call_trace import CallTrace
from instrument.tools.fault_inject import FaultInject
from instrument.tools.hostcall_trace import HostcallTrace
from instrument.tools.instruction_count import InstructionCount
from instrument.tools.memory_trace import MemoryTrace
from instrument.tools.nan_check import NanCheck

_TOOLS = (
    BlockCount,
    InstructionCount,
    BranchDivergence,
    MemoryTrace,
    HostcallTrace,
    CallTrace,
    NanCheck,
    FaultInject,
)
BUILT_IN = {tool.name: tool() for tool in _TOOLS}
__all__ = [tool.__name__ for tool in _TOOLS]
