"""The `gcnsim disasm` command, which prints a file's instructions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from gcnsim.cli.output import example, json_option, say, say_json, with_progress
from gcnsim.cli.paths import FILE
from gcnsim.cli.sources import Loader, kernels_option, with_loader
from gcnsim.codeobject import CodeObject, demangle
from gcnsim.codeobject.disassembly import Disassembler


@click.command(epilog=example("gcnsim disasm examples/vadd.cl --cflags=-g"))
@click.argument("file", type=FILE)
@kernels_option
@with_loader
@json_option
def disasm(file: Path, names: tuple[str, ...], loader: Loader, as_json: bool) -> None:
    """Print each kernel's and function's instructions, as LLVM does."""
    module = loader.load(file)
    if names:
        symbols = {module[name].name for name in names}  # each code object may have its own
        kernels = (kernel for kernel in module.kernels.values() if kernel.name in symbols)
        chosen = ((kernel.code, kernel.code.kernels[kernel.name]) for kernel in kernels)
        spans = [(code, info.name, info.entry, info.size) for code, info in chosen]
    else:
        spans = [(code, *span) for code in module.objects for span in _functions(code)]
    listings = (_listing(*span) for span in with_progress(spans, "function", as_json))
    if as_json:
        say_json({"functions": list(listings)})
    else:
        for listing in listings:
            say("\n".join(_lines(listing)))


def _functions(code: CodeObject) -> list[tuple[str, int, int]]:
    spans = {s.name: (s.address, s.size) for s in code.symbols.values() if s.kind == "function"}
    spans |= {name: (kernel.entry, kernel.size) for name, kernel in code.kernels.items()}
    return sorted(((name, *span) for name, span in spans.items()), key=lambda span: span[1])


def _listing(code: CodeObject, name: str, start: int, size: int) -> dict[str, Any]:
    segment = next((s for s in code.segments if 0 <= start - s.address < s.size), None)
    data = segment.data[start - segment.address :][:size] if segment else b""
    instructions = [
        {
            "pc": each.pc,
            "text": each.text,
            "bytes": each.data.hex(),
            "target": None if each.target is None else code.locate(each.target),
            "source": each.source,
            "source_text": each.source_text,
        }
        for each in Disassembler(code).statements(bytes(data), start)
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
