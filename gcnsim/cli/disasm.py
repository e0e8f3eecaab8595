"""The `gcnsim disasm` command, which prints a file's instructions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from gcnsim.analysis.flow import FlowGraph
from gcnsim.cli.output import example, json_option, say, say_json, with_progress
from gcnsim.cli.paths import FILE
from gcnsim.cli.sources import Loader, kernels_option, with_loader
from gcnsim.codeobject import CodeObject, demangle
from gcnsim.codeobject.disassembly import Disassembler, code_in_gap

_Span = tuple[str, range]  # a heading, and the addresses under it


@click.command(epilog=example("gcnsim disasm examples/vadd.cl --cflags=-g"))
@click.argument("file", type=FILE)
@kernels_option
@with_loader
@json_option
def disasm(file: Path, names: tuple[str, ...], loader: Loader, as_json: bool) -> None:
    """Print the instructions, in symbols and between them."""
    module = loader.load(file)
    if names:
        symbols = {module[name].name for name in names}  # each code object may have its own
        kernels = (kernel for kernel in module.kernels.values() if kernel.name in symbols)
        spans = [(each.code, *span) for each in kernels for span in _kernel(each.code, each.name)]
    else:
        spans = [(code, *span) for code in module.objects for span in _all_code(code)]
    listings = (_listing(*span) for span in with_progress(spans, "function", as_json))
    if as_json:
        say_json({"functions": list(listings)})
    else:
        for listing in listings:
            say("\n".join(_lines(listing)))


def _all_code(code: CodeObject) -> list[_Span]:
    functions = (each for each in code.symbols.values() if each.kind == "function")
    named = {each.name: range(each.address, code.end_of(each)) for each in functions}
    named |= {name: _extent(code, name) for name in code.kernels}
    return sorted([*filter(all, named.items()), *_unnamed(code)], key=lambda span: span[1].start)


def _kernel(code: CodeObject, name: str) -> list[_Span]:
    """List a kernel, and the code outside symbols that it can reach."""
    spans = _unnamed(code)
    if spans:
        graph = FlowGraph(lambda pc: bytes(code.code_in(range(pc, pc + 8))), code)
        graph.explore(code.kernels[name].entry)
        spans = [span for span in spans if not graph.instructions.keys().isdisjoint(span[1])]
    return [*filter(all, [(name, _extent(code, name))]), *spans]


def _extent(code: CodeObject, name: str) -> range:
    """Return a kernel's code, or if its descriptor leads outside all symbols, its symbol's."""
    kernel = code.kernels[name]
    if not code.gap_at(kernel.entry):
        return range(kernel.entry, kernel.entry + kernel.size)
    symbol = code.symbols.get(name)
    return range(symbol.address, code.end_of(symbol)) if symbol else range(0)


def _unnamed(code: CodeObject) -> list[_Span]:
    stretches = (stretch for gap in code.gaps for stretch in code_in_gap(code, gap))
    return [(code.locate(each.start), each) for each in stretches]


def _listing(code: CodeObject, name: str, extent: range) -> dict[str, Any]:
    instructions = [
        {
            "pc": each.pc,
            "text": each.text,
            "bytes": each.data.hex(),
            "target": None if each.target is None else code.locate(each.target),
            "source": each.source,
            "source_text": each.source_text,
        }
        for each in Disassembler(code).statements(bytes(code.code_in(extent)), extent.start)
    ]
    return {"name": name, "origin": code.origin, "instructions": instructions}


def _lines(listing: dict[str, Any]) -> Iterator[str]:
    name, source = listing["name"], None
    yield f"{name}:" + (f"  // {demangle(name)}" if demangle(name) != name else "")
    for each in listing["instructions"]:
        if each["source"] not in (source, None):
            source = each["source"]
            yield f"// {source}  {each['source_text'] or ''}".rstrip()
        target = f" <{each['target']}>" if each["target"] else ""
        yield f"    {each['text']:<58} // {each['pc']:#x}: {each['bytes']}{target}"
    yield ""
