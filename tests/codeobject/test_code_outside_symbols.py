"""Other rewriters put trampolines outside every symbol. Each part of gcnsim must see them."""

import json
import re
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner

import gcnsim
import instrument
from gcnsim import cli
from tests.instrument.harness import assembled
from tests.instrument.oracle import verified
from tests.support import foreign, oracles
from tests.support.foreign.trials import random_subject

SHAPE = {"grid": 1, "block": 64}
BODY = """
    s_load_dwordx2 s[4:5], s[0:1], 0
    s_waitcnt lgkmcnt(0)
    v_lshlrev_b32 v1, 2, v0
    {} .Ltrampoline
.Lback:
    global_store_dword v1, v0, s[4:5]
    s_endpgm
"""
TRAMPOLINE = ".Ltrampoline:\nv_add_u32 v0, 0x4d, v0\n{}\ns_branch .Lback\n"
KERNEL_SIZE = 0x20


def out_of_line(branch="s_branch", before="", more="", after=""):
    return assembled(BODY.format(branch), before + TRAMPOLINE.format(more) + after)


def output():
    return np.zeros(64, np.uint32)


def disasm(module, tmp_path, *options):
    module.save(path := tmp_path / "k.hsaco")
    printed = CliRunner().invoke(cli.main, ["disasm", str(path), "--json", *options]).output
    return {each["name"]: each["instructions"] for each in json.loads(printed)["functions"]}


def test_disasm_shows_a_trampoline_without_its_padding(tmp_path):
    zeros, unreached = ".zero 4096\n", ".p2align 10\n.long 0xbe8000ff, 0\n.p2align 10"
    module = out_of_line(before=zeros, more="s_nop 0", after=unreached)
    listings = disasm(module, tmp_path)
    assert {name: len(each) for name, each in listings.items()} == {
        "k": 6,
        ".text+0x1020": 3,
        ".text+0x1400": 1,
    }
    assert listings["k"][3]["target"] == ".text+0x1020"
    assert listings[".text+0x1400"][0]["bytes"] == "ff0080be00000000"  # its literal is no padding
    assert [*disasm(module, tmp_path, "-k", "k")] == ["k", ".text+0x1020"]


@pytest.mark.parametrize("style", foreign.STYLES)
@pytest.mark.parametrize("place", ["text", "section"])
def test_disasm_shows_all_that_llvm_does(style, place, tmp_path):
    choices = {"entry": "descriptor", "moves_symbols": False, "library": False}
    kernel = foreign.rewrite(random_subject(0).kernel, style, 0, place=place, **choices).kernel
    listings = disasm(kernel.module, tmp_path).values()
    ours = [(each["text"], each["pc"]) for listing in listings for each in listing]
    dump = subprocess.check_output([oracles.program("llvm-objdump-19"), "-d", tmp_path / "k.hsaco"])
    llvms = [(text, int(pc, 16)) for text, pc in re.findall(r"\t(.*?) *// (\w+):", dump.decode())]
    assert [each for each in ours if each[0] != "s_nop 0"] == [
        each for each in llvms if each[0] != "s_nop 0"
    ]


def test_code_in_no_section_is_named_by_its_segment(tmp_path):
    choices = {"place": "segment", "entry": "descriptor", "library": False}
    kernel = foreign.rewrite(random_subject(0).kernel, "relocating", 0, **choices).kernel
    headers = kernel.code.elf.program_headers()
    (number,) = (n for n, each in enumerate(headers) if each.address == kernel.info.entry)
    assert kernel.code.locate(kernel.info.entry + 8) == f"segment{number}+0x8"
    assert f"segment{number}+0x0" in disasm(kernel.module, tmp_path)


@pytest.mark.parametrize(
    ("place", "is_ignored"),
    [(".text+0x30", True), (".text", True), (".text+0x2c", False), ("k", False)],
)
def test_a_finding_is_named_and_ignored_by_section(place, is_ignored):
    kernel = out_of_line(more="s_load_dword s6, s[0:1], 0\ns_mov_b32 s7, s6")["k"]
    run = kernel.launch(output(), **SHAPE, check=["waitcnt"], ignore=[f"waitcnt@{place}"])
    (finding,) = run.ignored if is_ignored else run.findings
    assert " .text+0x30 (pc " in finding.message


def test_the_debugger_stops_in_a_trampoline():
    kernel = out_of_line()["k"]
    with gcnsim.debug(kernel, output(), **SHAPE) as debugger:
        debugger.break_at(f".text+{KERNEL_SIZE:#x}")
        debugger.resume()
        assert debugger.wave.pc == kernel.info.entry + KERNEL_SIZE
        assert debugger.backtrace()[0].function == ".text"


def test_a_profile_lists_a_trampoline_under_its_section():
    listing = gcnsim.profile(out_of_line()["k"], output(), **SHAPE).listing
    assert [each.function for each in listing] == ["k"] * 6 + [".text"] * 2


@pytest.mark.parametrize("branch", ["s_branch", "s_cbranch_execnz"])
@pytest.mark.parametrize("padding", ["", ".p2align 8\n"])
def test_instrument_follows_a_branch_out_of_the_symbol(branch, padding):
    module, out = out_of_line(branch, padding), output()
    patched = instrument.apply(module, "block-count")["k"]
    verified(module["k"], patched, output(), **SHAPE)
    patched.launch(out, **SHAPE)
    assert out.tolist() == [*range(0x4D, 0x4D + 64)]


@pytest.mark.parametrize("seed", [0, 1, 4, 5, 6])
def test_instrument_takes_another_rewriters_output(seed):
    subject = random_subject(seed)
    style = [*foreign.STYLES][seed % 2]
    theirs = foreign.rewrite(subject.kernel, style, seed, library=False)
    ours = instrument.apply(theirs.kernel.module, "block-count")[subject.kernel.name]
    verified(theirs.kernel, ours, *subject.arguments, *theirs.extra_arguments(), **subject.options)
