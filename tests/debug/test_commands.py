"""`gcnsim debug` and `gcnsim trace`, without a terminal."""

import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

import gcnsim
from gcnsim.cli import main
from gcnsim.cli.shell.commands import Shell
from tests.support.debugging import CALLS
from tests.support.kernels import EXAMPLES, assembly, built, opencl

LAUNCH = "-l", str(EXAMPLES / "vadd.toml")


@pytest.fixture(scope="module")
def divergent_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("debug") / "divergent.hsaco"
    gcnsim.load(EXAMPLES / "divergent.s", options=["-g"]).save(path)
    return str(path)


@pytest.fixture
def command(divergent_file):
    def run(name, *arguments, status=0, typed=""):
        line = [name, divergent_file, *LAUNCH, *map(str, arguments)]
        result = CliRunner().invoke(main, line, input=typed, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def last(command):
    """What the last of some commands prints, as lines with single spaces."""

    def run(*commands, status=0):
        typed = "\n".join([*commands[:-1], "print 987654", commands[-1]])
        output = command("debug", typed=typed, status=status).output
        return [" ".join(line.split()) for line in output.split("= 987654\n")[1].splitlines()]

    return run


def test_a_stop_shows_the_wave_the_line_and_the_instruction(last):
    assert last("b divergent.s:42 thread (1,0,0)/1 if $v4[2] == 0", "c") == [
        "breakpoint 1: divergent.s:42",
        "wave 5 (1,0,0)/1 in divergent at divergent.s:42",
        "42 v_add_f32 v2, v2, v3 // ...add b[i]...",
        "=> 0x1670 <divergent+0x70>: v_add_f32_e32 v2, v2, v3",
    ]


def test_lanes_that_are_off_are_in_parentheses(last):
    lines = last("tb 42", "c", "p/f $v2")
    assert lines[:2] == ["$v2 =", "lane 0: 0.0 (1.0) (2.0) (3.0) (4.0) (5.0) (6.0) (7.0)"]
    assert len(lines) == 9


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("p $s6", "$s6 = 512"),
        ("p/x $s6", "$s6 = 0x00000200"),
        ("p /t $scc", f"$scc = {1:032b}"),
        ("p/d $exec_lo", "$exec_lo = -1"),
        ("p $exec", "$exec = 0xffffffffffffffff"),
        ("p/x n + 1", "n + 1 = 0x201"),
        ("p $pc", "$pc = 0x0000000000001634"),
        ("p/f $v0 * 0 + 3", "$v0 * 0 + 3 = 3.0 in every lane"),
        ("p/x a[1]", "a[1] = 0x3f800000"),
        ("p/u16 $s6", "$s6 = {512, 0}"),
        ("p $v0 < 64", "$v0 < 64 = 1 in every lane"),
        ("p a[2]@3", "a[2]@3 = {2.0, 3.0, 4.0}"),
        ("i r s6 ", "$s6 = 0x00000200"),
        ("x/2i divergent+0x20", "0x1620 <divergent+0x20>: s_waitcnt lgkmcnt(0)"),
        ("bt", "#0 0x1634 in divergent at divergent.s:24"),
        ("info breakpoints", "there are none"),
        ("list 3", "1 // divergent(const float *a, const float *b, float *c, int n)"),
        ("disas/s 22", "divergent.s:16"),
    ],
)
def test_first_line(last, line, expected):
    assert last("si 8", line)[0] == expected


def test_x_shows_addresses_and_goes_on(command):
    output = command("debug", typed="p/x &a[4] + 0\nx/2f a[4]\nx").output
    address, first, following = (line.split() for line in output.splitlines()[-3:])
    assert first == [f"{address[-1]}:", "4.0", "5.0"]
    assert following == [f"{int(address[-1], 16) + 8:#x}:", "6.0", "7.0"]


def test_x_takes_an_address_and_a_unit(last):
    assert last("si 8", "x/4xh $s[8:9] + 4")[0].split()[1:] == [
        "0x0000",
        "0x3f80",
        "0x0000",
        "0x4000",
    ]


def test_the_lists_of_waves_and_registers(last):
    waves = last("b 42 wave 1", "c", "wave 2", "info threads")
    assert waves == [
        "wave 0 (0,0,0)/0 ended EXEC 0xffffffffffffffff divergent+0x88 at divergent.s:49",
        "wave 1 (0,0,0)/1 running EXEC 0x0101010101010101 divergent+0x70 at divergent.s:42",
        "* wave 2 (0,0,0)/2 running EXEC 0xffffffffffffffff divergent+0x0 at divergent.s:15",
        "wave 3 (0,0,0)/3 running EXEC 0xffffffffffffffff divergent+0x0 at divergent.s:15",
    ]
    registers = last("si 8", "info all")
    assert {"pc 0x1634 <divergent+0x34>", "$v1 = 0xbaadf00d in every lane"} <= {*registers}
    assert next(line for line in registers if line.startswith("s0 ")).split()[7] == "0x00000200"


def test_a_watchpoint_names_the_lanes_that_changed(last):
    lines = last("until 42", "watch $v4", "c")
    assert lines[0] == "watchpoint 2: $v4, changed by wave 0 at 0x1664"
    assert lines[1:3] + lines[9:10] == ["lane 1: 1 -> 0", "lane 2: 2 -> 1", "and 48 more"]


def test_managing_breakpoints(last):
    made = "b 39", "tbreak *0x1670 wave 1", "watch c[3]", "dis 1 3", "ena 3", "cond 3 $wave == 0"
    assert last(*made, "i b") == [
        "breakpoint 1: 39 at 0x1664 <divergent+0x64>, divergent.s:39, disabled",
        "breakpoint 2: *0x1670 at 0x1670 <divergent+0x70>, divergent.s:42, wave 1",
        "watchpoint 3: c[3], if $wave == 0",
    ]
    assert last(*made, "c 2", "d 1 3", "i b") == ["there are none"]
    assert last("b 39", "c 3", "rc", "p $v4[7]") == ["$v4[7] = 7"]
    assert last("b 39", "c 3", "run", "p $v4[7]") == ["$v4[7] = 8"]
    assert last("display $v4[7]", "until 40")[-1] == "$v4[7] = 7"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("brake", "did you mean break"),
        ("rev", "could be any of reverse-continue"),
        ("$v0", "print shows a value"),
        ("p/q 1", "/q is no format"),
        ("si -1", "a count is a positive"),
        ("delete 7", "there is no breakpoint 7"),
        ("info nothing", "there is no info nothing"),
        ("x", "needs an address"),
        ("x/0x a", "at least 1"),
        ("list 999", "has no line 994"),
        ("until", "give a location"),
        ("b 39 if", "cannot read"),
        ("set $s0 == 1", "set takes a target"),
        ("lane 64", "there is no lane 64"),
        ("up", "the outermost frame"),
        ("frame 1", "there is no frame 1"),
        ("rwatch $s0", "only memory"),
    ],
)
def test_a_mistake_is_explained_and_the_session_goes_on(command, line, message):
    result = command("debug", typed=f"{line}\np n", status=2)
    assert message in result.stderr
    assert result.stdout.endswith("n = 512\n")


def test_scripts_run_in_order_and_end_at_an_error(command, tmp_path):
    (script := tmp_path / "script").write_bytes(b"\xef\xbb\xbf# one\r\n\r\nsi\r\n\r\n")
    result = command("debug", "-x", script, "-ex", "p/x $pc + 0", "--batch", typed="p 77")
    assert result.output.endswith("$pc + 0 = 0x1608\n")
    result = command("debug", "-ex", "b nowhere", "-ex", "c", "-batch", status=2)
    assert "finished" not in result.output


def test_the_status_is_1_once_a_fault_was_seen(command):
    result = command("debug", "--max-instructions", 50, "-ex", "c", "-ex", "rsi", status=1)
    assert "hang: divergent used up its budget" in result.output


def test_the_help_lists_every_command(last):
    assert {line.split()[0].rstrip(",") for line in last("help")} == {
        name[3:].replace("_", "-") for name in dir(Shell) if name.startswith("do_")
    }
    assert last("help rsi")[0] == "reverse-stepi [COUNT]"


def test_output_is_shown_once_however_often_it_is_replayed(capfd):
    kernel = opencl('kernel void k() { printf("hello\\n"); }')["k"]
    with gcnsim.debug(kernel, grid=1, block=2) as debugger:
        Shell(debugger).run(["c", "rsi", "c", "run"], then_prompt=False)
    output = capfd.readouterr().out
    assert (output.count("hello\n"), output.count("finished")) == (2, 3)


def test_names_and_source_lines_stay_text(capfd, tmp_path):
    (source := tmp_path / "a\x1b[31m.s").write_text("\x1b]0;title\x07 s_nop\n")
    name = '"f\x1b[2J"'
    code = f"""
        .file 1 "{source}"
        .loc 1 1
        s_call_b64 s[4:5], {name}
        .type {name},@function
        {name}: s_endpgm"""
    with gcnsim.debug(assembly(code), grid=1, block=1) as debugger:
        Shell(debugger).run(["si", "bt", "info waves", "disas"], then_prompt=False)
    output = capfd.readouterr().out
    assert "\x1b" not in output
    assert "in f\\x1b[2J" in output


def test_a_backtrace_marks_inlined_calls(capfd):
    kernel = gcnsim.load(built(CALLS, ".cl", "-g", "-O2"))["calls"]
    with gcnsim.debug(kernel, np.zeros(1, np.int32), 0, grid=1, block=1, stack=64) as debugger:
        Shell(debugger).run(["b mix", "c 2", "bt"], then_prompt=False)
    assert re.search(
        r"#0 .* mix \(inlined\).*\n#1 .* recurse at test.cl:7\n#2", capfd.readouterr().out
    )


def test_a_trace_as_text_and_as_json_lines(command):
    filters = "--wave", 1, "--wave", "6..7", "--pc", "divergent.s:20"
    assert [
        line.split()[1:3] + line.split()[-2:]
        for line in command("trace", *filters).stdout.splitlines()
    ] == [[wave, "divergent+0x24", "s5=100", "scc=1"] for wave in "167"]
    lines = command("trace", *filters, "--json").stdout.splitlines()
    assert [json.loads(line)["writes"] for line in lines] == [{"s5": 256, "scc": 1}] * 3


def test_a_trace_that_ends_in_a_fault_is_kept(command, divergent_file, tmp_path):
    result = command("trace", "-o", tmp_path / "trace", "--max-instructions", 50, status=1)
    assert (result.stdout, result.stderr[:5]) == ("", "hang:")
    assert len((tmp_path / "trace").read_text().splitlines()) == 50
    assert "is an input" in command("trace", "-o", divergent_file, status=2).stderr
