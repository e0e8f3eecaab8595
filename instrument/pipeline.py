"""Takes each chosen kernel of a module through a tool, the rewriter and the object writer."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from gcnsim import Module
from gcnsim.analysis.call_graph import Catalogue
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.graph import Block
from gcnsim.codeobject import CodeObject, KernelInfo
from gcnsim.errors import CodeObjectError
from gcnsim.garbage import without_collection
from gcnsim.isa.processors import PROCESSORS
from instrument.assembler import assembling_for
from instrument.kernel_code import KernelCode, Plan
from instrument.objects import note
from instrument.objects.note import KernelNote
from instrument.objects.shared_object import as_shared_object
from instrument.objects.writer import ObjectWriter
from instrument.rewriting import scratch
from instrument.rewriting.grants import grant_violation
from instrument.rewriting.patches import Patch, Patcher
from instrument.tool import Tool


def rewrite_module(module: Module, tool: Tool, names: Iterable[str] | None) -> Module:
    """Instrument a module. With `names`, keep only their objects and those that they import."""
    kernels = module.kernels.values() if names is None else [module[name] for name in names]
    chosen: dict[CodeObject, set[str]] = {}
    for kernel in kernels:
        chosen.setdefault(kernel.code, set()).add(kernel.name)
    if not chosen:
        raise CodeObjectError(f"{module.objects[0].origin}: there is no kernel to instrument")
    kept = module.objects if names is None else _with_dependencies(module, chosen)

    from gcnsim.progress import progress_bar  # which is slow to import

    def counted(code: CodeObject) -> Iterator[str]:
        for name in filter(chosen[code].__contains__, code.kernels):
            yield name
            bar.update()

    with progress_bar(total=sum(map(len, chosen.values())), unit="kernel", delay=1) as bar:
        return module.with_objects(
            [_rewrite(code, tool, counted(code)) if code in chosen else code for code in kept]
        )


def _with_dependencies(module: Module, roots: Iterable[CodeObject]) -> list[CodeObject]:
    needed = list(roots)
    for code in needed:  # which grows meanwhile
        for name in {each.symbol for each in code.relocations if each.symbol_address is None}:
            exporter = next((each for each in module.objects if _exports(each, name)), None)
            if exporter and exporter not in needed:
                needed.append(exporter)
    return [code for code in module.objects if code in needed]


def _exports(code: CodeObject, name: str) -> bool:
    return bool(name) and name in code.symbols and code.symbols[name].exported


def _rewrite(code: CodeObject, tool: Tool, names: Iterable[str]) -> CodeObject:
    if code.target.processor not in PROCESSORS:
        cause = f"it is for {code.target.processor}; {', '.join(PROCESSORS)} are supported"
        raise CodeObjectError(f"cannot instrument {code.origin}: {cause}")
    with without_collection(), assembling_for(PROCESSORS[code.target.processor]):
        return _rewritten(code, tool, names)


def _rewritten(code: CodeObject, tool: Tool, names: Iterable[str]) -> CodeObject:
    code = code if code.linked else as_shared_object(code)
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
    data = ObjectWriter(code, patches).write(tool.name, facts)
    return CodeObject(data, f"{code.origin} with {tool.name}")


def _patch(
    code: CodeObject, catalogue: Catalogue, tool: Tool, name: str, notes: Sequence[KernelNote]
) -> tuple[Any, Patch]:
    """Return the tool's facts and the patch for one kernel. `notes` are from earlier tools."""
    info = code.kernels[name]
    # An earlier tool leads calls through pointers to its own copies of the functions.
    copies = [address for address, _ in notes[-1].functions] if notes else []
    graph = catalogue.call_graph(info.entry, copies, partial(grant_violation, info.descriptor))
    kernel = KernelCode(plan := Plan(code, info, graph))
    _refuse_relocations(code, info, kernel.blocks)
    facts = tool.instrument(kernel)
    compiled = notes[0].descriptor_of(info) if notes else info.descriptor
    steady = notes[-1].steady_flat_scratch if notes else scratch.is_steady(info.descriptor, graph)
    return facts, Patcher(plan, compiled, steady).patch()


def _refuse_relocations(code: CodeObject, info: KernelInfo, blocks: Iterable[Block]) -> None:
    """Refuse relocations, which would patch only the old code or undo the descriptor's change."""
    spans = [range(block.pc, block.steps[-1].end) for block in blocks]
    spans.append(range(start := info.descriptor_address, start + len(info.descriptor.data)))
    end = max(span.stop for span in spans)
    for relocation in code.relocations:
        if relocation.address < end and any(relocation.address in span for span in spans):
            raise Refusal(f"the loader applies an {relocation.kind} to it", relocation.address)
