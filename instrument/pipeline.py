"""One code object through every stage: graph, liveness, snippets, layout, grant, writer."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache, partial

from gcnsim import isa
from gcnsim.codeobject import CodeObject
from gcnsim.errors import CodeObjectError
from instrument.callees import callee_registers
from instrument.cfg import Graph, build_graph
from instrument.errors import Refusal
from instrument.grants import Grant
from instrument.layout import Routine
from instrument.liveness import Liveness
from instrument.note import read_note
from instrument.registers import RegisterSet
from instrument.snippets import Snippet
from instrument.writer import Patch, write_object


@dataclass(frozen=True)
class Plan:
    """What a tool wants done to one kernel."""

    variables: Mapping[str, int]  # sizes, by purpose; each starts as zeros
    at_blocks: Mapping[int, Snippet]  # by the block's address


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    plan: Callable[[Graph], Plan]


def rewrite(code: CodeObject, tool: Tool, kernels: Collection[str]) -> CodeObject:
    _refuse_unsupported(code)
    callees = cache(partial(callee_registers, code))
    patches = []
    for name in kernels:
        kernel = code.kernels[name]
        try:
            patches.append(_patch(code, build_graph(code, kernel), tool, callees))
        except Refusal as refusal:
            place = "" if refusal.pc is None else f" at {code.locate(refusal.pc)}"
            message = f"{code.origin}: cannot instrument {name}{place}: {refusal}"
            raise CodeObjectError(message) from None
    return CodeObject(write_object(code, tool.name, patches), f"{code.origin} with {tool.name}")


def _patch(code: CodeObject, graph: Graph, tool: Tool, callees: Callable[[], RegisterSet]) -> Patch:
    _refuse_relocations(code, graph)
    calls = graph.calls()
    used_by_callees = callees() if calls else 0
    grant = Grant(graph, used_by_callees)
    plan = tool.plan(graph)
    routine = Routine(
        graph, plan.at_blocks, Liveness(graph, grant.original, used_by_callees), grant
    )
    return Patch(
        kernel=graph.kernel,
        routine=routine,
        descriptor=grant.descriptor,
        sgpr_count=grant.sgpr_count,
        variables=plan.variables,
        blocks=[(block.pc, len(block.steps)) for block in graph.blocks.values()],
        calls=len(calls),
    )


def _refuse_unsupported(code: CodeObject) -> None:
    if code.version == 2:
        cause = "it is a code object v2; v3 to v6 are supported"
    elif not code.linked:
        cause = "it is not linked; link it with ld.lld -shared"
    elif code.target.processor not in isa.TARGETS:
        cause = f"it is for {code.target.processor}; {', '.join(isa.TARGETS)} are supported"
    elif note := read_note(code):
        cause = f"it is already instrumented with {note.tool}; start from the original"
    else:
        return
    raise CodeObjectError(f"cannot instrument {code.origin}: {cause}")


def _refuse_relocations(code: CodeObject, graph: Graph) -> None:
    """The loader would patch the old code and not the copy, or undo the descriptor's change."""
    kernel = graph.kernel
    spans = [range(block.pc, block.steps[-1].end) for block in graph.blocks.values()]
    spans.append(
        range(kernel.descriptor_address, kernel.descriptor_address + len(kernel.descriptor.data))
    )
    end = max(span.stop for span in spans)
    for relocation in code.relocations:
        if relocation.address < end and any(relocation.address in span for span in spans):
            raise Refusal(f"the loader applies an {relocation.kind} to it", relocation.address)
