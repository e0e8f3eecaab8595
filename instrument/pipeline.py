"""One code object through a tool, and then through the rewriter."""

from collections.abc import Iterable, Sequence
from typing import Any

from gcnsim import isa
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.program import Catalogue
from gcnsim.codeobject import CodeObject
from gcnsim.errors import CodeObjectError
from gcnsim.garbage import without_collection
from instrument.kernel_code import KernelCode
from instrument.objects import note
from instrument.objects.note import KernelNote
from instrument.objects.writer import Writer
from instrument.rewriting.grants import misfit
from instrument.rewriting.patches import Patch, Patcher
from instrument.tool import Tool


@without_collection()
def rewrite(code: CodeObject, tool: Tool, names: Iterable[str]) -> CodeObject:
    _refuse_unsupported(code)
    catalogue, earlier = Catalogue(code), note.read(code)
    patches = []
    facts: dict[str, Any] = {}
    for name in names:
        notes = [each for _, each in earlier.get(name, ())]
        try:
            facts[name], patch = _patch(code, catalogue, tool, name, notes)
        except Refusal as refusal:
            raise refusal.explained(f"{code.origin}: cannot instrument {name}", code) from None
        patches.append(patch)
    data = Writer(code, patches).write(tool.name, facts)
    return CodeObject(data, f"{code.origin} with {tool.name}")


def _patch(
    code: CodeObject, catalogue: Catalogue, tool: Tool, name: str, notes: Sequence[KernelNote]
) -> tuple[Any, Patch]:
    """`notes` are those of earlier tools. Gives what the tool returns, too."""
    info = code.kernels[name]
    # An earlier tool leads calls through pointers to its own copies of the functions.
    copies = [address for address, _ in notes[-1].functions] if notes else []
    program = catalogue.program(info.entry, copies, lambda used: not misfit(info.descriptor, used))
    kernel = KernelCode(code, info, program)
    _refuse_relocations(kernel)
    facts = tool.instrument(kernel)
    compiled = notes[0].descriptor_of(info) if notes else info.descriptor
    is_steady = notes[-1].steady_flat_scratch if notes else None
    return facts, Patcher(kernel, compiled, is_steady).patch()


def _refuse_unsupported(code: CodeObject) -> None:
    if code.version == 2:
        cause = "it is a code object v2; v3 to v6 are supported"
    elif not code.linked:
        cause = "it is not linked; link it with ld.lld -shared"
    elif code.target.processor not in isa.TARGETS:
        cause = f"it is for {code.target.processor}; {', '.join(isa.TARGETS)} are supported"
    else:
        return
    raise CodeObjectError(f"cannot instrument {code.origin}: {cause}")


def _refuse_relocations(kernel: KernelCode) -> None:
    """The loader would patch the old code and not the copy, or undo the descriptor's change."""
    code, info = kernel._code, kernel._info
    spans = [range(block.pc, block.steps[-1].end) for block in kernel.blocks]
    spans.append(
        range(info.descriptor_address, info.descriptor_address + len(info.descriptor.data))
    )
    end = max(span.stop for span in spans)
    for relocation in code.relocations:
        if relocation.address < end and any(relocation.address in span for span in spans):
            raise Refusal(f"the loader applies an {relocation.kind} to it", relocation.address)
