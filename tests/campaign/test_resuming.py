"""A result is reused if, and only if, its job and all that the job read are as they were."""

from pathlib import Path

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim.campaign import worker
from gcnsim.campaign.journal import open_journal
from tests.support.campaigns import on_disk, run_stunts, starts, statuses, stunts

LAUNCH = 'grid = 1\nblock = {}\nargs = ["in.npy"]'
JOB = {"file": "add.cl", "launch": "add.toml", "cflags": "-g"}
TOOL = """
import instrument
class Mine(instrument.Tool):
    name = "mine"
    def instrument(self, *_):
        {}
"""
CHANGES = {
    "header": lambda: Path("step.h").write_text("#define STEP 2"),
    "array": lambda: np.save("in.npy", np.ones(64, np.int32)),
    "launch": lambda: Path("add.toml").write_text(LAUNCH.format(32)),
}


@pytest.fixture
def sources(run):
    Path("add.cl").write_text(
        '#include "step.h"\nkernel void add(global int *x) { x[get_local_id(0)] += STEP; }'
    )
    Path("step.h").write_text("#define STEP 1")
    Path("add.toml").write_text(LAUNCH.format(64))
    np.save("in.npy", np.zeros(64, np.int32))


@pytest.mark.parametrize("change", CHANGES)
def test_a_job_runs_again_when_a_file_that_it_reads_changes(run, results, sources, change):
    before = run([JOB])
    assert run([JOB]) == before  # to the nanosecond of its "seconds"
    CHANGES[change]()
    after = run([JOB])
    assert after[0]["report"]["sha256"] != before[0]["report"]["sha256"]
    assert on_disk(results) == after
    assert on_disk(Path(f"{results}.old")) == before


def test_a_job_runs_again_on_another_machine_file(run):
    def seconds(megahertz):
        Path("chip.toml").write_text(f"version = 1\n[chip]\nmegahertz = {megahertz}")
        (result,) = run([{"file": "vadd.hsaco", "launch": "vadd.toml", "machine": "chip.toml"}])
        return result["report"]["timing"]["seconds"]

    assert seconds(500) > seconds(1000)


def test_a_job_runs_again_when_its_tool_changes(run):
    def status(statement):
        Path("mine.py").write_text(TOOL.format(statement))
        job = {"command": "apply", "file": "vadd.hsaco", "tool": "mine.py"}
        return statuses(run([job], instrument.run_campaign))

    assert status("pass") == ["passed"]
    assert status("raise SystemExit") == ["crashed"]


def test_a_job_runs_again_when_its_tools_probe_changes(run):
    call = '_[0].insert(_[0].entry, instrument.Call(instrument.Probes("far/probe.s")["f"]))'
    Path("far").mkdir()
    Path("mine.py").write_text(TOOL.format(call))

    def status(body):
        Path("far/probe.s").write_text(f"f: {body}\n.size f, . - f")
        job = {"command": "apply", "file": "vadd.hsaco", "tool": "mine.py"}
        return statuses(run([job], instrument.run_campaign))

    assert status("s_setpc_b64 s[30:31]") == ["passed"]
    assert status("s_cbranch_join s0") == ["refused"]


def test_a_job_runs_again_when_a_module_that_its_tool_imports_changes(run, monkeypatch):
    Path("far").mkdir()
    monkeypatch.syspath_prepend("far")
    Path("mine.py").write_text("import tool_helper" + TOOL.format("pass"))

    def inputs(text):
        Path("far/tool_helper.py").write_text(text)
        job = {"command": "apply", "file": "vadd.hsaco", "tool": "mine.py"}
        return run([job], instrument.run_campaign)[0]["inputs"]

    assert inputs("SCALE = 1") == inputs("SCALE = 1") != inputs("SCALE = 2")


def test_a_job_runs_again_under_another_release(run, tmp_path, monkeypatch):
    run(stunts(tmp_path, "pass"), run_stunts)
    monkeypatch.setattr(worker, "_digest_of_package", str)
    run(stunts(tmp_path, "pass"), run_stunts)
    assert len(starts(tmp_path, 0)) == 2


def test_only_jobs_that_are_new_or_have_no_verdict_run_again(run, results, tmp_path):
    run(stunts(tmp_path, "pass", "raise", "pass"), run_stunts)
    found = run(stunts(tmp_path, "pass", "raise", "changed", "pass")[::-1], run_stunts)
    assert [len(starts(tmp_path, n)) for n in range(4)] == [1, 2, 2, 1]
    assert statuses(found) == ["passed", "passed", "crashed", "passed"]
    assert "ZeroDivisionError: a bug" in found[2]["message"]
    assert on_disk(results) == found


@pytest.mark.parametrize("tail", [b"", b"\0" * 9], ids=["kill", "power cut"])
@pytest.mark.parametrize("kept", [0, 1, 15, 60, -2])
def test_a_line_cut_short_is_run_again(run, results, tmp_path, kept, tail):
    jobs = stunts(tmp_path, "pass", "pass")
    run(jobs, run_stunts)
    first, second = results.read_bytes().splitlines(keepends=True)
    results.write_bytes(first + second[:kept] + tail)
    assert run(jobs, run_stunts) == on_disk(results)
    assert [len(starts(tmp_path, n)) for n in range(2)] == [1, 2]


def test_results_that_an_editor_has_saved_still_count(run, results, tmp_path):
    jobs = stunts(tmp_path, "pass", "pass")
    before = run(jobs, run_stunts)
    results.write_bytes(b"\xef\xbb\xbf" + results.read_bytes().replace(b"\n", b"\r\n\r\n").strip())
    assert run(jobs, run_stunts) == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("my notes", "line 1 of .* is not a result"),
        ('{"version": 1, "command": "run"}', "line 1 of .* is not a result"),
        ('\n{"version": 1, "name": "cut\n{}', "line 2 of .* is not a result"),
        ('{"version": 2}\n', "has version 2"),
    ],
)
def test_any_other_file_is_left_alone(run, results, tmp_path, text, cause):
    results.write_text(text)
    with pytest.raises(gcnsim.Error, match=cause):
        run(stunts(tmp_path, "pass"), run_stunts)
    assert results.read_text() == text


def test_two_campaigns_cannot_share_a_file_at_once(run, results, tmp_path):
    with open_journal(results), pytest.raises(gcnsim.Error, match="another campaign"):
        run(stunts(tmp_path, "pass"), run_stunts)
