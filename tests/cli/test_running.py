import json
from pathlib import Path

import numpy as np
import pytest

from tests.cli.programs import hasty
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
    assert "no buffer changed" in shell(f"{RUN} -a a.npy -a a.npy -a a.npy -a 0")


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
    assert instructions("--global-size 256") == 4 * 69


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
        ("-a pickled.npy", "Python objects"),
        ("-a text.npy", "text.npy"),
        ("-a banana", "banana is not a number"),
        ("-a float31:4", "float31 is not a type"),
        ("-a int8=300", "out of bounds for int8"),
        ("-a int32:4=0.5", "int32 cannot hold 0.5"),
        ("-a float32:99999999x99999", "at most 32 GiB"),
        ("--grid 1,a", "write it as"),
        ("--global-offset 0x10", "write it as"),
        ("-l missing.toml", "cannot read missing.toml"),
        ("-l vadd.hsaco", "not UTF-8"),
        ("-l vadd.toml --save n=n.npy", r"the buffers of vadd are 0 (a), 1 (b), 2 (c)"),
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
        ("gird = 1", "no key gird; did you mean grid?"),
        ("grid = ", "line 1"),
        ("args = 5", "args a list"),
        ("args = [[1]]", "argument 0"),
        ("grid = 'two'\nblock = 1\nargs = [0, 0, 0, 0]", "whole number, not 'two'"),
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


def test_compare_names_the_line_at_which_two_compilations_part(shell):
    source = (EXAMPLES / "vadd.cl").read_text()
    line = f"test.cl:{len(source.partition('+ b[i]')[0].splitlines())}"
    Path("O0.hsaco").write_bytes(built(source, ".cl", "-O0", "-g"))
    Path("O2.hsaco").write_bytes(built(source.replace("+ b[i]", "* b[i]"), ".cl", "-O2", "-g"))
    command = "gcnsim compare O0.hsaco O2.hsaco -l vadd.toml"
    found = json.loads(shell(f"{command} --json", 1))["divergence"]
    assert found["culprit_line"] == line
    culprit = shell(command, 1).split("culprit ")[1].splitlines()[0]
    assert f"(pc {found['culprit_pc']:#x})  {line}  v_mul_f32" in culprit


def test_check_reports_findings_with_status_1_and_says_what_a_clean_run_checked(shell):
    clean = shell("gcnsim run divergent.hsaco -l vadd.toml --check")
    assert all(kind in clean for kind in ("no findings", "waitcnt", "hazard", "lds-race"))
    Path("hasty.hsaco").write_bytes(hasty())
    assert "findings" not in shell("gcnsim run hasty.hsaco -l vadd.toml --no-check")
    assert "waitcnt: v_add_f32" in shell("gcnsim run hasty.hsaco -l vadd.toml --check", 1)
    assert "waitcnt" in shell("gcnsim compare divergent.hsaco hasty.hsaco -l vadd.toml", 1)
    shell("gcnsim compare divergent.hsaco hasty.hsaco -l vadd.toml --no-check")
    report = json.loads(shell("gcnsim run hasty.hsaco -l vadd.toml --check --json", 1))
    assert {finding["kind"] for finding in report["findings"]} == {"waitcnt"}


@pytest.mark.parametrize("command", ["run", "profile", "trace", "debug --batch -ex c"])
def test_every_launch_is_checked_and_counts_what_it_ignores(shell, command):
    Path("hasty.hsaco").write_bytes(hasty())
    line = f"gcnsim {command} hasty.hsaco -l vadd.toml"
    assert "waitcnt: v_add_f32" in shell(line, 1)
    assert "waitcnt: " not in shell(f"{line} --no-check") + shell(f"{line} --check-only hazard")
    assert "1 finding ignored: 1 waitcnt" in shell(f"{line} --ignore waitcnt@divergent")
    assert "did you mean waitcnt?" in shell(f"{line} --ignore waitcount", 2)


@pytest.mark.parametrize(
    ("key", "option", "found", "ignored"),
    [
        ("check = false", "", 0, 0),
        ("check = false", "--check", 1, 0),
        ('check = ["hazard"]', "", 0, 0),
        ('ignore = ["waitcnt"]', "", 0, 1),
        ('ignore = ["waitcnt"]', "--ignore hazard", 1, 0),
    ],
)
def test_a_launch_file_says_what_is_checked_unless_an_option_does(
    shell, key, option, found, ignored
):
    Path("hasty.hsaco").write_bytes(hasty())
    Path("own.toml").write_text(f"{key}\n{Path('vadd.toml').read_text()}")
    report = json.loads(shell(f"gcnsim run hasty.hsaco -l own.toml --json {option}", found))
    assert (len(report["findings"]), len(report["ignored"])) == (found, ignored)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--global-size 1,024 --block 64", "write 1024 or 1x24"),
        ("--global-size 65,536 --block 64", "write 65536 or 65x536"),
        ("--grid 1 --block 1,024", "write 1024 or 1x24"),
        ("--global-size 128,128 --block 16,16", None),
        ("--grid 2,100 --block 64", "write 2100 or 2x100"),
        ("--grid 2x100 --block 64", None),
        ("--grid 2,4 --block 1,128", None),
    ],
)
def test_a_thousands_separator_is_not_taken_for_a_second_size(shell, options, complaint):
    output = shell(f"gcnsim run vadd.hsaco -l vadd.toml {options}", 2 if complaint else 0)
    assert (complaint or "no findings") in output


@pytest.mark.parametrize("written", ["6 4", "int32:16 16", "int32:4=1 0", "int 32=4", "1 .5"])
def test_a_space_joins_no_numbers(shell, written):
    assert "has a space" in shell(f"gcnsim run vadd.hsaco --grid 1 --block 1 -a '{written}'", 2)


def test_running_out_of_memory_is_no_bug(shell, monkeypatch):
    monkeypatch.setattr("gcnsim.device.device.private_copies", lambda *_: np.zeros(1 << 60, "u1"))
    assert "ran out of memory" in shell("gcnsim compare vadd.hsaco vadd.hsaco -l vadd.toml", 2)


def test_findings_that_two_kernels_share_are_shown_and_those_that_were_mended_are_sound(shell):
    Path("hasty.hsaco").write_bytes(hasty())
    shared = shell("gcn-instrument verify hasty.hsaco -l vadd.toml", 1)
    assert shared.startswith("divergent: equivalent")
    assert "waitcnt: v_add_f32" in shared
    assert "waitcnt: v_add_f32" in shell("gcnsim compare hasty.hsaco divergent.hsaco -l vadd.toml")


def test_the_second_kernel_is_found_by_the_name_of_the_first_or_is_the_only_one(shell):
    assert "equivalent" in shell("gcnsim compare vadd.hsaco divergent.hsaco -l vadd.toml -k vadd")
    both = "divergent.hsaco vadd.hsaco --with other.hsaco -l vadd.toml -k divergent"
    Path("other.hsaco").write_bytes(Path("vadd.hsaco").read_bytes().replace(b"vadd", b"vsum"))
    assert "--other-kernel; the kernels are: vadd; vsum" in shell(f"gcnsim compare {both}", 2)
    shell("gcnsim compare vadd.hsaco vadd.hsaco --with other.hsaco -l vadd.toml -k vsum")
