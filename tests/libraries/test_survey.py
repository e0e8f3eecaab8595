"""Every kernel of some real libraries loads, prints as LLVM prints it, and can be executed."""

import gc
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import gcnsim
from gcnsim import codeobject, isa
from gcnsim.engine.codegen import native
from gcnsim.engine.emitter import Constants, DeferredFault, Emitter, WaveConfig
from gcnsim.engine.records import operand_types
from gcnsim.engine.translate.lowering import lower
from gcnsim.isa.processors import processor_named
from gcnsim.rules.registers import counts_in
from tests.support import libraries, oracles

pytestmark = pytest.mark.sampled

LABEL = re.compile(r"\n\n[0-9a-f]{16} <(.+)>:")
LINE = re.compile(r"\n\t([^/\n]+)// \w+: (\w{8}(?: \w{8})?)")


@pytest.fixture(autouse=True)
def _without_cycle_collection():
    """Millions of short-lived lines would have it walk the decoder's cache again and again."""
    gc.disable()
    yield
    gc.enable()


def objects_of(path, target="gfx908"):
    return gcnsim.load(path, target=target).objects


def llvm_listing(code):
    """For each function, the text and the hexadecimal dwords of each of its instructions."""
    version = 19 if code.target.processor == "gfx908" else 22
    command = [oracles.program(f"llvm-objdump-{version}"), "--disassemble", "--disassemble-zeroes"]
    with tempfile.TemporaryDirectory() as folder:
        binary, listing = Path(folder, "binary"), Path(folder, "listing")
        binary.write_bytes(code.data)
        with listing.open("w") as file:  # it writes line by line, which is slow into a pipe
            subprocess.run([*command, binary], stdout=file, check=True)
        # LLVM 22 marks a literal that could have been inline. We print as LLVM 19 does.
        _, *parts = LABEL.split(listing.read_text().replace("lit(0xffffffff)", "-1"))
    functions = dict(zip(parts[::2], map(LINE.findall, parts[1::2]), strict=True))
    functions.pop(".text", None)  # which is what lies before the first symbol
    return functions


def bytes_of(dwords):
    return np.frombuffer(bytes.fromhex(dwords), ">u4").astype("<u4").tobytes()


class Survey:
    """Seven million instructions are some 400,000 different ones, and each of those is tried once.

    That leaves nothing out. LLVM's lines must add up to exactly the bytes that gcnsim loads, and
    each must decode to its full length, so both cut a kernel at the same places.
    """

    def __init__(self):
        self.kernels = 0
        self.problems = []
        self.handlers = {}
        self._seen = {}  # lines, by the MODE that they were lowered for

    def add(self, code, listing):
        image = code.image(0, resolve=lambda name: None)
        for name in listing.keys() - code.kernels.keys():
            self.problems.append(f"{name} is not listed as a kernel")
        for name, kernel in code.kernels.items():
            self.kernels += 1
            lines = listing[name]
            listed = bytes_of("".join(dwords for _, dwords in lines))
            body, padding = listed[: kernel.size], listed[kernel.size :]
            if body != image[kernel.entry : kernel.entry + kernel.size] or any(padding):
                self.problems.append(f"{name} has other bytes than LLVM lists")
                continue
            padding_lines = len(padding) // 4  # a zero dword is listed as one instruction
            self._try_new(lines[: len(lines) - padding_lines], code.target, kernel.descriptor)

    def _try_new(self, lines, target, descriptor):
        ecc, constants = target.sramecc is not False, Constants()
        config = WaveConfig(processor_named(target.processor), ecc, *counts_in(descriptor))
        seen = self._seen.setdefault(descriptor.mode, set())
        for text, dwords in set(lines) - seen:
            try:
                out = Emitter(config, constants, 0, descriptor.mode)
                self._try(text.rstrip(), bytes_of(dwords), out)
            except (isa.DecodeError, DeferredFault) as error:
                if not text.startswith("s_trap "):  # whose meaning is to fault
                    self.problems.append(f"{text.rstrip()} is refused: {error}")
        seen.update(lines)

    def _try(self, text, data, out):
        instruction = isa.decode(data, 0, out.config.processor.name)
        if (str(instruction), instruction.size) != (text, len(data)):
            self.problems.append(f"{text} is printed as {instruction}")
        lower(out, instruction)
        assert out.micro_ops, text
        for handler, words in out.micro_ops:
            assert len(words) == len(operand_types(handler)), text
            self.handlers[handler.name] = handler


@pytest.mark.parametrize(
    ("library", "target", "kernels"),
    [
        *((libraries.ROCRAND, target, 80) for target in ("gfx908", "gfx90a", "gfx803")),
        *((libraries.BITSANDBYTES, target, 175) for target in ("gfx942", "gfx950")),
        pytest.param(libraries.ROCSPARSE, "gfx908", 12_591, marks=pytest.mark.sweep),
    ],
)
def test_every_kernel_loads_prints_and_has_semantics(library, target, kernels):
    find = libraries.from_wheel if library == libraries.BITSANDBYTES else libraries.path
    survey = Survey()
    for code in objects_of(find(library), target):
        survey.add(code, llvm_listing(code))

    assert survey.problems == []
    assert survey.kernels == kernels
    assert "s_endpgm" in survey.handlers
    assert all(map(native.handler_address, survey.handlers.values()))


@pytest.fixture(scope="module")
def code():
    (code,) = objects_of(libraries.path(libraries.ROCRAND))
    return code


def problems_in(code, listing):
    survey = Survey()
    survey.add(code, listing)
    return survey.problems


def test_the_survey_notices_one_wrong_text_among_many_right_ones(code):
    listing = llvm_listing(code)
    lines = listing[list(listing)[-1]]
    place, dwords = next((n, line[1]) for n, line in enumerate(lines) if "s_endpgm" in line[0])
    lines[place] = "s_barrier", dwords
    assert problems_in(code, listing) == ["s_barrier is printed as s_endpgm"]


def test_the_survey_notices_a_line_that_it_did_not_read(code):
    listing = llvm_listing(code)
    name = next(iter(listing))
    del listing[name][10]
    assert problems_in(code, listing) == [f"{name} has other bytes than LLVM lists"]


def test_the_survey_notices_an_instruction_without_semantics(code):
    s_endpgm, s_rfe_b64 = bytes_of("BF810000"), bytes_of("BE801F00")
    kernel = next(iter(code.kernels.values()))
    body = bytes(code.image(0, lambda name: None)[kernel.entry : kernel.entry + kernel.size])
    data = bytes(code.data).replace(body, body.replace(s_endpgm, s_rfe_b64))
    damaged = codeobject.CodeObject(data, "damaged")
    (problem,) = problems_in(damaged, llvm_listing(damaged))
    assert problem.startswith("s_rfe_b64 s[0:1] is refused")
