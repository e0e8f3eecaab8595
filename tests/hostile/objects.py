"""Code objects and containers that are damaged, and then put to every use."""

import functools
import json
import random
import struct
import tempfile
import warnings
from pathlib import Path

import msgpack
from click.testing import CliRunner

import gcnsim
import instrument
from gcnsim.cli import main
from gcnsim.codeobject import elf
from gcnsim.codeobject.region import FileRegion
from tests.codeobject.conftest import Llvm
from tests.support.binaries import compressed_bundle, note

BUDGET = 300
# Short, as translating it takes most of a case's time, yet with each kind of data and a call.
_SOURCE = """
global int counter = 3, zeros[50];
global int *global pointer = &counter;
__attribute__((noinline)) int helper(int x) { return x + 1; }
kernel void k(global int *out, int n, local int *tile) { out[n] = *pointer + *tile; }
kernel void calls(global int *out, int n, local int *tile) { *out = helper(n); }
"""
_ID = "hipv4-amdgcn-amd-amdhsa--gfx908"
_NUMBERS = (0, 1, 2, 3, 4, 8, 63, 64, 127, 255, 256, 4096, 65535, 65536, 2**20, 2**29, 2**31)
_NUMBERS += (2**31 - 1, 2**32 - 1, 2**32, 2**63 - 1, 2**63, 2**64 - 1)
_VALUES = (
    None,
    True,
    -1,
    0.5,
    "",
    "k",
    "a\0b",
    b"\xff",
    [],
    [[]],
    [0, 0, 1],
    {},
    {"": 0},
    *_NUMBERS,
)
_KINDS = ("by_value", "global_buffer", "dynamic_shared_pointer", "hidden_printf_buffer", "image")
_YAML = [b"[", b"{", b"]", b": ", b"- ", b"? ", b"&a ", b"*a", b"!!int ", b"\n", b"'", b"9" * 30]
_YAML += [b'"\\Uffffffff"', b'"\\ud800"', b"%YAML 9\n", b"-1", b"\xff", b"---\n"]


@functools.cache
def _samples():
    """Code objects by name, and containers by name."""
    with tempfile.TemporaryDirectory() as folder:
        llvm = Llvm(Path(folder))

        def compiled(*flags, version=5, target="gfx908"):
            flags += ("-fdebug-compilation-dir=.",)
            return llvm.compile(*flags, source=_SOURCE, version=version, target=target)

        lines = compiled("-gline-tables-only", f"-fdebug-prefix-map={folder}=.")
        paths = {
            "v2": llvm.link(compiled(version=2, target="gfx906")),
            "v4": llvm.link(compiled(version=4)),
            "v5": llvm.link(compiled()),
            "unlinked": compiled(),
            "lines": llvm.link(lines),
            "unlinked lines": lines,
            "compressed lines": llvm.link(lines, "--compress-debug-sections=zlib"),
        }
        entries = {"host-x86_64-unknown-linux-gnu": llvm.file(".empty"), _ID: paths["v5"]}
        bundle, host = llvm.bundle(entries), llvm.file(".o")
        text = f'.section .hip_fatbin, "a"\n.incbin "{bundle}"'
        llvm.run("clang-19", "--target=x86_64-linux", "-c", llvm.file(".s", text), "-o", host)
        llvm.run("llvm-ar-19", "rcD", "library.a", host)
        paths |= {"bundle": bundle, "compressed": llvm.bundle(entries, "--compress")}
        paths |= {"host": host, "archive": Path(folder, "library.a")}
        samples = {name: path.read_bytes() for name, path in paths.items()}
    patched = instrument.apply(gcnsim.load(samples["v5"]), "block-count")
    return samples | {"instrumented": bytes(patched.objects[0].data)}


@functools.cache
def _original():
    return gcnsim.load(_samples()["v5"])


def _tables(data):
    return elf.Elf(FileRegion(memoryview(data), "the sample"))


@functools.cache
def _parts(data):
    """Where the headers, tables and sections are. Most of the rest is padding."""
    if not data.startswith(elf.MAGIC):
        return [(0, 200), (0, 200), (0, len(data))]
    tables = _tables(data)
    header = tables.header
    parts = [(0, 64), (header.program_headers_offset, 56 * header.program_header_count)]
    parts += [(header.sections_offset, 64 * len(tables.sections))] * 3
    parts += [(each.offset, min(len(tables.contents(each)), 2000)) for each in tables.sections]
    return [part for part in parts if part[1]]


def _with_damaged_bytes(chance, data):
    result = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5])):
        (start, size), width = chance.choice(_parts(data)), chance.choice([1, 1, 2, 4, 8])
        at = start + chance.randrange(size) // width * width
        old = int.from_bytes(result[at : at + width], "little")
        flipped, near = old ^ 1 << chance.randrange(8 * width), old + chance.randrange(-64, 65)
        new = chance.choice([flipped, near, chance.getrandbits(64), *chance.choices(_NUMBERS, k=2)])
        result[at : at + width] = (new % 256**width).to_bytes(width, "little")
    return bytes(result)


def _with_damaged_value(chance, value, depth=0):
    if not value or not isinstance(value, dict | list) or chance.random() < 0.03 * depth:
        near = [value + step for step in (-4, 1, 4)] * 4 if isinstance(value, int) else _KINDS
        return chance.choice([*_VALUES, *near])
    keys = list(value) if isinstance(value, dict) else range(len(value))
    [key] = chance.choices(keys, [min(len(repr(value[key])), 300) for key in keys])
    if chance.random() < 0.1:
        del value[key]
    else:
        value[key] = _with_damaged_value(chance, value[key], depth + 1)
    return value


def _with_damaged_note(chance, data):
    """The note still parses, more or less. Its section moves to the end of the file."""
    tables = _tables(data)
    index = max(n for n, section in enumerate(tables.sections) if section.type == elf.SHT_NOTE)
    owner, kind, contents = max(
        [*tables.notes()][-1:] if b".note.gcnsim" in data else tables.notes(),
        key=lambda each: len(each.contents),
    )
    text = bytes(contents.view)
    if text.startswith(b"---"):
        at = chance.choice([n + 1 for n, byte in enumerate(text) if byte in b" \n" and n])
        text = text[:at] + chance.choice(_YAML) + text[at + chance.choice([0, 1, 8]) :]
    else:
        text = msgpack.packb(_with_damaged_value(chance, msgpack.unpackb(text)))
    new = note(owner, kind, text)
    result, place = bytearray(data + new), tables.header.sections_offset + 64 * index + 24
    struct.pack_into("<2Q", result, place, len(data), len(new))
    return bytes(result)


def damaged(chance):
    """Gives the name of the sample, too."""
    samples = _samples()
    # YAML and DWARF are slow to read.
    weights = [1 if name == "v2" or "lines" in name else 4 for name in samples]
    [(name, data)] = chance.choices(list(samples.items()), weights)
    kind = chance.random()
    if kind < 0.03:
        return name, data[: chance.randrange(len(data))]
    if kind < 0.35 and data.startswith(elf.MAGIC) and name != "host":
        return name, _with_damaged_note(chance, data)
    data = _with_damaged_bytes(chance, data)
    if name == "bundle" and kind > 0.5:  # damage that comes before compression gets past the hash
        data = compressed_bundle(data, chance.randrange(1, 4), chance.choice(["zlib", "zstd"]))
    return name, data


def _command(name, data, *flags):
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        result = CliRunner().invoke(main, [name, file.name, *flags], catch_exceptions=False)
    if result.exit_code and (name, result.exit_code) != ("lint", 1):
        assert result.exit_code == 2, result.output
        raise gcnsim.Error(result.output)
    assert not flags or json.loads(result.stdout)


def _use(trial, chance, sample, module, data):
    name = chance.choice(["k", "k", "k", "k", "calls"])
    arguments = trial.buffers.writable[1].view("i4"), 5, 16
    options = {"grid": 1, "block": 64, "threads": 1, "max_instructions": BUDGET}
    uses = {"launch": 70, "info": 12, "disasm": 5, "checked": 2, "timed": 2, "instrument": 3}
    uses |= {"lint": 8}
    if sample == "instrumented":
        uses |= {"launch": 20, "report": 15, "compare": 8}
    [use] = chance.choices(list(uses), list(uses.values()))
    with trial.step(use), warnings.catch_warnings(action="ignore"):
        if use in ("info", "disasm", "lint"):
            _command(use, data, *chance.choice([(), ("--json",)]))
        elif use == "instrument":
            list(
                instrument.apply(
                    module, chance.choice(["block-count", "instruction-count"]), [name]
                )
            )
        elif use == "compare":
            gcnsim.compare(_original()[name], module[name], *arguments, **options)
        else:
            run = module[name].launch(
                *arguments, **options, check=use == "checked", timing=use == "timed"
            )
            for variable in module.globals:
                module.globals[variable]
            if use == "report":
                report = instrument.report(module[name], run)
                str(report), json.dumps(report.to_json())
                instrument.footprints(module[name])


def case(trial, seed):
    chance = random.Random(seed)
    sample, data = damaged(chance)
    module = None
    with trial.step("load"):
        loaded = gcnsim.load(data)
        for kernel in loaded.kernels.values():
            kernel.code.locate(kernel.info.entry)
            kernel.code.source_line(kernel.info.entry)
        module = loaded
    if module is not None:
        _use(trial, chance, sample, module, data)
