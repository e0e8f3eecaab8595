"""Users' text stays text, and colour and progress are for terminals alone."""

import json
import os
import re
import unicodedata
from pathlib import Path

import pytest

from gcnsim.cli.output import visible
from tests.cli.programs import hasty, on_a_terminal
from tests.support.kernels import built

CLEAR = "\x1b[2J"
BEYOND = "-a float32:4 -a float32:4 -a float32:4 -a 512"
PRINTER = r'kernel void k(void) { printf("\33[2J\r\302\233\303\251%c\n", 255); }'


@pytest.fixture
def plain(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")


def test_no_character_that_steers_is_left_and_no_letter_is_touched():
    everything = "".join(map(chr, range(0x10000)))
    left = set(visible(everything))
    assert {c for c in left if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp")} == {"\t", "\n"}
    reordering = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
    assert not reordering & set(map(unicodedata.bidirectional, left))
    assert left >= set(filter(str.isprintable, everything))


@pytest.mark.usefixtures("shell", "plain")
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("gcnsim info {}", 0),
        ("gcnsim info {} --brief", 0),
        ("gcnsim disasm {}", 0),
        ("gcnsim run {} -l vadd.toml", 0),
        (f"gcnsim run {{}} -l vadd.toml {BEYOND}", 1),
        ("gcnsim run {} -l vadd.toml -k other", 2),
        ("gcnsim compare {0} {0} -l vadd.toml", 0),
        ("gcnsim profile {} -l vadd.toml --html page.html", 0),
        ("gcn-instrument apply {} -o out", 0),
        ("gcn-instrument verify {} -l vadd.toml", 0),
        ("gcnsim info vadd.hsaco {}", 2),
        ("gcnsim info missing{}", 2),
    ],
)
def test_names_of_kernels_and_files(line, status):
    file = os.fsdecode(f"{CLEAR}.hsaco".encode() + b"\xff")
    Path(file).write_bytes(Path("vadd.hsaco").read_bytes().replace(b"vadd", CLEAR.encode()))
    shown = on_a_terminal(line.format(file), status)
    assert "\\x1b[2J" in shown
    assert "\x1b" not in shown


def test_json_has_a_name_as_it_is(shell):
    Path("k.hsaco").write_bytes(Path("vadd.hsaco").read_bytes().replace(b"vadd", CLEAR.encode()))
    assert json.loads(on_a_terminal("gcnsim run k.hsaco -l vadd.toml --json"))["kernel"] == CLEAR


@pytest.mark.usefixtures("shell", "plain")
@pytest.mark.parametrize(
    ("body", "line", "status"),
    [("*p = 1;", "disasm --cflags=-g", 0), ("oops;", "info", 2)],
)
def test_source_lines_and_compilers_messages(body, line, status):
    source = f"kernel void k(global int *p) {{ {body} }} // mark {CLEAR} \xff"
    Path(f"{CLEAR}.cl").write_bytes(source.encode("latin-1"))
    shown = on_a_terminal(f"gcnsim {line} {CLEAR}.cl", status)
    assert "// mark" in shown
    assert "\x1b" not in shown


def test_what_a_kernel_prints_is_escaped_for_a_terminal_alone(shell):
    Path("k.hsaco").write_bytes(built(PRINTER, ".cl"))
    line, printed = "gcnsim run k.hsaco --grid 1 --block 1", f"{CLEAR}\r\x9bé\\xff\n"
    assert on_a_terminal(line).startswith("\\x1b[2J\\r\\x9bé\\xff\n")
    assert on_a_terminal(line, encoding="koi8-r").startswith("\\x1b[2J\\r\\x9b\\xe9\\xff\n")
    assert shell(line).startswith(printed)
    assert json.loads(shell(f"{line} --json"))["stdout"] == printed


@pytest.mark.parametrize(
    ("arguments", "status", "words", "code"),
    [
        ("run hasty.hsaco --check", 1, "waitcnt", 33),
        (f"run vadd.hsaco {BEYOND}", 1, "memory-fault", 31),
        ("run missing.hsaco", 2, "error", 31),
        ("compare vadd.hsaco vadd.hsaco", 0, "equivalent", 32),
        ("compare divergent.hsaco hasty.hsaco", 1, "not equivalent", 31),
    ],
)
def test_colour(shell, monkeypatch, arguments, status, words, code):
    Path("hasty.hsaco").write_bytes(hasty())
    line = f"gcnsim {arguments} -l vadd.toml"
    assert "\x1b" not in shell(line, status)
    monkeypatch.delenv("NO_COLOR", raising=False)
    shown = on_a_terminal(line, status)
    assert re.findall(r"\x1b\[(\d+)m\x1b\[1m(.*?)\x1b\[0m", shown) == [(str(code), words)]
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in on_a_terminal(line, status)


@pytest.mark.parametrize("arguments", ["hasty.hsaco --check", f"vadd.hsaco {BEYOND}"])
def test_trouble_ends_with_a_word_of_the_debugger_for_a_person_alone(shell, arguments):
    Path("hasty.hsaco").write_bytes(hasty())
    line = f"gcnsim run {arguments} -l vadd.toml"
    assert on_a_terminal(line, 1).splitlines()[-1].endswith("gcnsim debug")
    assert "gcnsim debug" not in shell(line, 1) + on_a_terminal(f"{line} --json", 1)


def test_a_long_listing_has_a_bar_unless_it_streams_to_the_terminal(shell):
    functions = (f".type f{n},@function\nf{n}: s_endpgm\n.size f{n}, 4\n" for n in range(100))
    Path("many.hsaco").write_bytes(built("".join(functions), ".s"))
    assert "0/100" in on_a_terminal("gcnsim disasm many.hsaco --json", bars=True)
    assert "0/100" not in on_a_terminal("gcnsim disasm many.hsaco", bars=True)
    assert len(json.loads(shell("gcnsim disasm many.hsaco --json"))["functions"]) == 100
