import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.kernels import EXAMPLES, built

A = np.arange(64, dtype=np.float32)
RUN = "gcnsim run vadd.hsaco --grid 1 --block 64"
LAUNCH_FILE = """version = 1
kernel = "vadd"
grid = 1
block = [64, 1]
args = ['data/a.npy', "float32:64=0.5", "float32:8x8", 64]
"""


def test_a_launch_from_the_command_line(shell):
    np.save("a.npy", A)
    text = shell(f"{RUN} -a a.npy -a float32:64=range -a float32:64 -a int32=0x40 --save c=c.npy")
    assert np.array_equal(np.load("c.npy"), 2 * A)
    assert "argument 2 (c) = [" in text
    assert "argument 0" not in text


@pytest.mark.parametrize(
    "saved",
    [
        LAUNCH_FILE,
        "\ufeff" + LAUNCH_FILE.replace("\n", "\r\n").replace("data/", "data\\"),
        LAUNCH_FILE.replace("version = 1\n", "").replace("float32:8x8", " Float32: 8 x 8"),
    ],
    ids=["plain", "windows", "untidy"],
)
def test_a_launch_file_finds_arrays_beside_itself(shell, saved):
    Path("job/data").mkdir(parents=True)
    Path("job/launch.toml").write_bytes(saved.encode())
    np.save("job/data/a.npy", A)
    shell("gcnsim run vadd.hsaco -l job/launch.toml --save 2=c.npy")
    assert np.array_equal(np.load("c.npy"), A.reshape(8, 8) + 0.5)


@pytest.mark.parametrize("stored", [np.asfortranarray(A.reshape(4, 16)), A.astype(">f4")])
def test_an_array_file_means_the_same_however_it_is_stored(shell, stored):
    np.save("a.npy", stored)
    shell(f"{RUN} -a a.npy -a float32:64 -a float32:64 -a 64 --save c=c.npy")
    assert np.array_equal(np.load("c.npy"), A)


def test_options_override_the_launch_file(shell):
    def instructions(extra):
        return json.loads(shell(f"gcnsim run divergent.hsaco -l vadd.toml --json {extra}"))[
            "instructions"
        ]

    assert instructions("") == 2 * instructions("--grid 1") == 8 * 69


def test_a_fault_has_status_1_and_saves_nothing(shell):
    line = f"{RUN} -a float32:4 -a float32:64 -a float32:64 -a 64 --save c=c.npy"
    assert "lane 4" in shell(line, 1)
    assert json.loads(shell(f"{line} --json", 1))["fault"]["kind"] == "memory-fault"
    assert not Path("c.npy").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-a 1", "takes 4 arguments"),
        ("-a missing.npy", "missing.npy"),
        ("-a pickled.npy", "allow_pickle"),
        ("-a text.npy", "text.npy"),
        ("-a banana", "banana is not a number"),
        ("-a float31:4", "float31 is not a type"),
        ("-a int8=300", "out of bounds for int8"),
        ("-a int32:4=0.5", "int32 cannot hold 0.5"),
        ("-a float32:99999999x99999", "at most 32 GiB"),
        ("--grid 1,a", "write it as"),
        ("-l missing.toml", "cannot read missing.toml"),
        ("-l vadd.hsaco", "not UTF-8"),
        ("-l vadd.toml --save n=n.npy", r"the buffers of vadd are 0 (a), 1 (b), 2 (c)"),
        ("-l vadd.toml --save c=vadd.hsaco", "is an input"),
        ("-l vadd.toml --save c=nowhere/c.npy", "there is no folder"),
    ],
)
def test_bad_input(shell, arguments, message):
    np.save("pickled.npy", np.array([{}]))
    Path("text.npy").write_text("1, 2, 3")
    assert message in shell(f"{RUN} {arguments}", 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "has version 2"),
        ("gird = 1", "no key gird"),
        ("grid = ", "line 1"),
        ("args = 5", "args a list"),
        ("args = [[1]]", "argument 0"),
        ("grid = 'two'\nblock = 1", "whole number, not 'two'"),
    ],
)
def test_bad_launch_files(shell, text, message):
    Path("bad.toml").write_text(text + "\n")
    assert message in shell("gcnsim run vadd.hsaco -l bad.toml", 2)


def test_compare(shell):
    assert "vadd: equivalent" in shell("gcnsim compare vadd.hsaco divergent.hsaco -l vadd.toml")
    wrong = (EXAMPLES / "vadd.cl").read_text().replace("+ b[i]", "* b[i]")
    Path("wrong.hsaco").write_bytes(built(wrong, ".cl"))
    report = json.loads(shell("gcnsim compare vadd.hsaco wrong.hsaco -l vadd.toml --json", 1))
    assert (report["equivalent"], report["divergence"]["index"]) == (False, [0])


def test_apply_then_verify(shell):
    assert "block-count" in shell("gcn-instrument tools")
    shell("gcn-instrument apply divergent.hsaco -o patched.hsaco")
    stored = json.loads(
        shell("gcn-instrument verify divergent.hsaco patched.hsaco -l vadd.toml --json")
    )
    assert stored["equivalent"]
    wrong_tool = "gcn-instrument verify divergent.hsaco patched.hsaco -l vadd.toml -t memory-trace"
    assert "instrumented with block-count, not memory-trace" in shell(wrong_tool, 2)
    assert [block["count"] for block in stored["report"]["blocks"]] == [8, 8, 64, 8, 8]
    assert "divergent: equivalent" in shell("gcn-instrument verify divergent.hsaco -l vadd.toml")


def test_verify_fails_for_the_wrong_object(shell):
    wrong = (EXAMPLES / "divergent.s").read_text().replace("v_add_f32", "v_sub_f32")
    Path("wrong.hsaco").write_bytes(built(wrong, ".s"))
    shell("gcn-instrument apply wrong.hsaco -o patched.hsaco")
    assert "not equivalent" in shell(
        "gcn-instrument verify divergent.hsaco patched.hsaco -l vadd.toml", 1
    )


def test_apply_shows_what_a_tool_costs_in_registers(shell):
    command = "gcn-instrument apply divergent.hsaco -o out -t branch-divergence"
    assert shell(command).splitlines()[-1].split()[:5] == ["divergent", "32", "->", "48", "8"]
    before, after = json.loads(shell(f"{command} --json"))["footprints"]["divergent"].values()
    assert before == {"sgprs": 32, "vgprs": 8, "scratch": 0, "occupancy": 10}
    assert after["scratch"] > 0


def test_a_tool_from_a_file_with_an_option(shell):
    Path("waves.py").write_text(
        """if True:
        from instrument import Count, Tool
        class Waves(Tool):
            name = "waves"
            def __init__(self, by):
                self.by = by
            def instrument(self, kernel):
                kernel.insert(kernel.exit, Count(kernel.variable("ends"), self.by))
        """
    )
    command = "gcn-instrument verify divergent.hsaco -l vadd.toml -t waves.py --set by=3 --json"
    assert json.loads(shell(command))["report"]["variables"] == {"ends": [8 * 3]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o vadd.hsaco", "is an input"),
        ("-o out -t count", "block-count"),
        ("-o out -t absent.py", "no such file"),
        ("-o out --set capacity=5", "unexpected keyword argument 'capacity'"),
        ("-o out -t memory-trace --set capacity=many", "cannot be 'many'"),
        ("-o out --set 5", "NAME=VALUE"),
    ],
)
def test_apply_refuses(shell, arguments, message):
    assert message in shell(f"gcn-instrument apply vadd.hsaco {arguments}", 2)


def test_check_reports_findings_with_status_1_and_says_what_a_clean_run_checked(shell):
    clean = shell("gcnsim run divergent.hsaco -l vadd.toml --check")
    assert all(kind in clean for kind in ("no findings", "waitcnt", "hazard", "lds-race"))
    hasty = (EXAMPLES / "divergent.s").read_text().replace("s_waitcnt vmcnt(0)", "")
    Path("hasty.hsaco").write_bytes(built(hasty, ".s"))
    shell("gcnsim run hasty.hsaco -l vadd.toml")
    assert "waitcnt: v_add_f32" in shell("gcnsim run hasty.hsaco -l vadd.toml --check", 1)
    assert "waitcnt" in shell("gcnsim compare divergent.hsaco hasty.hsaco -l vadd.toml", 1)
    shell("gcnsim compare divergent.hsaco hasty.hsaco -l vadd.toml --no-check")
    report = json.loads(shell("gcnsim run hasty.hsaco -l vadd.toml --check --json", 1))
    assert {finding["kind"] for finding in report["findings"]} == {"waitcnt"}
