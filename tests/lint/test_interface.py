"""`gcnsim.lint`, its command and its campaign jobs."""

import json
import pickle
import subprocess
import sys

import pytest
from click.testing import CliRunner

import gcnsim
from gcnsim.cli import main
from gcnsim.lint import driver, linter
from tests.support.kernels import built

SOURCE = """
    kernel void sound(global int *out) { *out = 1; }
    kernel void early(global int *out) { __asm("ds_read_b32 v1, v0\\nv_mov_b32 v1, 0" ::: "v1"); }
    kernel void close(global int *out) { __asm("s_mov_b32 m0, 0\\ns_ttracedata"); }
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "three.hsaco").write_bytes(built(SOURCE, ".cl", "-g"))
    return tmp_path / "three.hsaco"


def kinds(findings):
    return [each.kind for each in findings]


def command(*words):
    result = CliRunner().invoke(main, ["lint", *map(str, words)], catch_exceptions=False)
    return result.exit_code, result.output


def test_a_module_a_kernel_or_several(path):
    module = gcnsim.load(path)
    report = gcnsim.lint(module)
    assert (kinds(report), report.kernels) == (["waitcnt", "hazard"], 3)
    assert isinstance(report[0], gcnsim.Finding)
    assert gcnsim.lint(module["close"]) == report[1:]
    assert gcnsim.lint([module["sound"], module["early"]]) == report[:1]
    assert not gcnsim.lint(module["sound"])
    assert pickle.loads(pickle.dumps(report)) == report


@pytest.mark.parametrize("place", ["", "@early", "@test.cl:3"])
def test_ignore_is_a_launchs(path, place):
    report = gcnsim.lint(gcnsim.load(path), ignore=[f"waitcnt{place}", "hazard@sound", "race"])
    assert (kinds(report), kinds(report.ignored)) == (["hazard"], ["waitcnt"])


@pytest.mark.parametrize(
    ("options", "words"),
    [({"ignore": ["branch-targets"]}, "branch-target"), ({"workers": 0}, "workers must be")],
)
def test_bad_options(path, options, words):
    with pytest.raises(gcnsim.Error, match=words):
        gcnsim.lint(gcnsim.load(path), **options)


def test_bad_subjects(path):
    with pytest.raises(gcnsim.Error, match="takes a Module or kernels, not str"):
        gcnsim.lint(str(path))
    with pytest.raises(gcnsim.CodeObjectError, match="no opcode table for gfx700"):
        gcnsim.lint(gcnsim.load(built(SOURCE, ".cl", "-mcpu=gfx700")))


def test_several_processes_find_what_one_does(path, monkeypatch):
    alone = gcnsim.lint(gcnsim.load(path))
    monkeypatch.setattr(driver, "_BATCH_BYTES", 256)
    monkeypatch.setattr(linter, "_Linter", None)  # so that it cannot run here
    assert str(gcnsim.lint(gcnsim.load(path), workers=2)) == str(alone)


def test_the_command(path):
    status, output = command(path)
    assert (status, output.count("\n  fix "), "2 findings in 3 kernels" in output) == (1, 2, True)
    assert command(path, "-k", "sound")[0] == 0
    assert command(path, "-k", "silent")[0] == 2
    status, output = command(path, "--ignore", "waitcnt", "--ignore", "hazard")
    assert (status, "2 findings ignored" in output) == (0, True)


def test_a_campaigns_report_is_the_commands_json(path, tmp_path):
    jobs = [{"command": "lint", "file": str(path), "kernels": "*", "ignore": ["hazard"]}]
    results = gcnsim.run_campaign(jobs, tmp_path / "results.jsonl", workers=1)
    assert [each["status"] for each in results] == ["passed", "failed", "passed"]
    printed = json.loads(command(path, "-k", "early", "--json")[1])
    assert printed == {"version": 1, "command": "lint", **results[1]["report"]}
    assert (printed["findings"][0]["kind"], printed["unfollowed"]) == ("waitcnt", {})


def test_numba_is_not_imported(path):
    count = f"len(gcnsim.lint(gcnsim.load({str(path)!r})))"
    program = f"import gcnsim, sys; print({count}, 'numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"2", b"False"]
