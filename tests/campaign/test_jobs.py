"""What a campaign's jobs are, and what each reports."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import gcnsim
import gcnsim.cli
import instrument
from tests.support.campaigns import on_disk, statuses
from tests.support.kernels import built

VADD = {"file": "vadd.hsaco", "launch": "vadd.toml"}
LIBRARY = """
    global int calls;
    kernel void count(global int *out) { *out = ++calls; }
    kernel void set_one(global int *out) { *out = 1; }
    kernel void set_two(global int *out) { *out = 2; }
    kernel void race(global int *out) {
        volatile local int last;
        last = get_local_id(0);
        out[get_local_id(0)] = last;
    }
"""
ONE_LANE = {"file": "library.hsaco", "grid": 1, "block": 1, "args": ["int32:1"]}
RACE = ONE_LANE | {"kernel": "race", "block": 128, "args": ["int32:128"]}
SWEEP = """
version = 1
[[job]]
file = "../vadd.hsaco"
global_size = "{n}"
block = "{block}"
args = ["float32:{n}=range", "float32:{n}=1", "float32:{n}", "{n}"]
sweep = { n = [128, 256], block = [64, 128] }
"""


@pytest.fixture(autouse=True)
def library(tmp_path):
    (tmp_path / "library.hsaco").write_bytes(built(LIBRARY, ".cl"))


def sha256(values, dtype):
    return hashlib.sha256(np.array(values, dtype)).hexdigest()


@pytest.mark.parametrize(
    "saved", [SWEEP, "\ufeff" + SWEEP.replace("\n", "\r\n").replace("../", "..\\\\")], ids=[0, 1]
)
def test_a_sweep_runs_every_combination(run, results, saved):
    Path("folder").mkdir()
    Path("folder/sweep.toml").write_bytes(saved.encode())
    found = run("folder/sweep.toml")
    assert found == on_disk(results)
    points = [(128, 64), (128, 128), (256, 64), (256, 128)]
    for result, (n, block) in zip(found, points, strict=True):
        assert result["sweep"] == {"n": n, "block": block}
        assert result["name"].endswith(f"vadd.hsaco n={n} block={block}")
        assert result["report"]["sha256"][2] == sha256(range(1, n + 1), np.float32)
        assert result["report"]["changed"] == [2]


def test_a_list_of_tables_sweeps_values_together(run):
    sweep = [{"grid": 1, "block": [64, 128]}, {"grid": [(2, 1)], "block": 256}]
    found = run([VADD | {"grid": "{grid}", "block": "{block}", "sweep": sweep}])
    counts = [result["report"]["instructions"] for result in found]
    assert counts == [waves * counts[0] for waves in (1, 2, 8)]


def test_arrays_are_copied_and_one_passed_twice_is_still_one(run):
    a, b = np.ones((2, 64), np.float32)
    job = {"file": Path("vadd.hsaco"), "grid": np.int64(1), "block": 64, "args": (a, b, a, 64)}
    (result,) = run([job])
    assert result["report"]["changed"] == [0, 2]
    assert result["report"]["sha256"][0] == sha256([2] * 64, np.float32)
    assert (a == 1).all()


def test_a_job_does_not_see_the_device_variables_of_an_earlier_one(run):
    found = run([ONE_LANE | {"kernel": "count", "name": name} for name in "ab"])
    assert [result["report"]["sha256"] for result in found] == [[sha256([1], np.int32)]] * 2


def test_a_pattern_makes_a_job_of_each_kernel(run):
    found = run([ONE_LANE | {"kernels": "set_*", "name": "all"}])
    assert {result["name"]: result["report"]["sha256"][0] for result in found} == {
        "all set_one": sha256([1], np.int32),
        "all set_two": sha256([2], np.int32),
    }


def test_jobs_that_go_wrong_do_not_stop_the_rest(run):
    compare = ONE_LANE | {"command": "compare", "kernel": "set_one", "other": "library.hsaco"}
    found = run(
        [
            ONE_LANE | {"kernel": "set_one", "args": [None]},
            RACE | {"check": True},
            compare | {"other_kernel": "set_two"},
            VADD | {"file": "absent.hsaco"},
            ONE_LANE,
            compare,
        ]
    )
    assert statuses(found) == ["failed"] * 3 + ["refused"] * 2 + ["passed"]
    causes = ["memory-fault", "lds-race", "not equivalent", "absent.hsaco", "name one of the", ""]
    assert all(cause in result["message"] for cause, result in zip(causes, found, strict=True))
    assert found[0]["report"]["fault"]["kind"] == "memory-fault"
    assert found[2]["report"]["divergence"]["values"] == ["1", "2"]


def test_a_finding_fails_a_comparison_though_both_kernels_have_it(run):
    (result,) = run([RACE | {"command": "compare", "other": "library.hsaco"}])
    assert (result["status"], result["report"]["equivalent"]) == ("failed", True)
    assert result["message"].startswith("lds-race")


def test_instrument_adds_its_commands(run):
    tool = {"tool": "block-count"}
    jobs = [
        tool | {"command": "apply", "file": "library.hsaco", "kernels": "*"},
        tool | VADD | {"command": "verify", "file": "divergent.hsaco"},
        {
            "command": "apply",
            "file": "library.hsaco",
            "tool": "memory-trace",
            "set": ["capacity=0"],
        },
    ]
    *applied, verified, refused = run(jobs, instrument.run_campaign)
    assert statuses([*applied, verified, refused]) == ["passed"] * 5 + ["refused"]
    assert [result["report"]["kernels"] for result in applied] == [
        [name] for name in re.findall(r"void (\w+)", LIBRARY)
    ]
    assert "capacity is a number of records" in refused["message"]
    assert verified["report"]["lockstep"]
    assert verified["report"]["report"]["tool"] == "block-count"
    with pytest.raises(gcnsim.LaunchError, match="gcn-instrument has"):
        run(jobs)


ROW = np.zeros(8, np.float32)
MISTAKES = {
    "has no key blok; did you mean block": VADD | {"blok": 64},
    "check must be true or false": VADD | {"check": "no"},
    "grid must be a whole number or a list": VADD | {"grid": "{typo}"},
    "needs the key other": VADD | {"command": "compare"},
    "kernel or kernels": VADD | {"kernel": "vadd", "kernels": "*"},
    "has a symbol like x": VADD | {"kernels": "x*"},
    "n is swept, but": VADD | {"sweep": {"n": [1, 2]}},
    "no values for n": VADD | {"grid": "{n}", "sweep": {"n": []}},
    "one array or many": VADD | {"grid": "{n}", "sweep": {"n": np.arange(1, 3)}},
    "the same names": VADD | {"grid": "{n}", "sweep": [{"n": 1}, {"m": 1}]},
    "at most 1,000,000 jobs": VADD | {"sweep": dict.fromkeys("abcd", range(1000))},
    "comes twice": VADD,
    "0 and 1 overlap": VADD | {"args": [ROW, ROW[4:]]},
    "cannot hold the set": VADD | {"args": [{1}]},
    "a job is a table": "vadd.hsaco",
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_refused_before_any_job_runs(run, results, cause):
    with pytest.raises(gcnsim.LaunchError, match=f"job 2: .*{cause}"):
        run([VADD, MISTAKES[cause]])
    assert not results.exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version = 2", "has version 2"),
        ("[[jobs]]", "has jobs;"),
        ("[job]", r"has \[job\];"),
        ("", "has no jobs"),
    ],
)
def test_a_file_that_is_not_a_campaign_is_refused(run, text, cause):
    Path("campaign.toml").write_text(text)
    with pytest.raises(gcnsim.LaunchError, match=cause):
        run("campaign.toml")


def test_the_command_sums_up_and_exits_with_the_worst_status(run):
    def command(job, *options):
        with Path("campaign.toml").open("a") as file:
            file.write(f'[[job]]\nfile = "vadd.hsaco"\nlaunch = "vadd.toml"\n{job}\n')
        line = ["campaign", "campaign.toml", "-o", "out", "-j1", *options]
        result = CliRunner().invoke(gcnsim.cli.main, line, catch_exceptions=False)
        return result.exit_code, result.output

    assert command("") == (0, "1 passed; the results are in out\n")
    status, output = command('max_instructions = 1\nname = "\\u001b[2J"')
    assert status == 1
    assert output.startswith("\\x1b[2J: failed\n  hang")
    assert output.endswith("1 passed, 1 failed (1 from an earlier run); the results are in out\n")
    status, output = command("block = 0", "--json")
    assert status == 2
    assert json.loads(output).items() >= {"jobs": 3, "refused": 1, "reused": 2}.items()
    assert command("grid = 1", "-o", "campaign.toml") == (
        2,
        "error: campaign.toml is an input, and will not be replaced\n",
    )


def test_a_job_is_checked_unless_it_says_otherwise(run):
    choices = (
        {},
        {"check": False},
        {"check": ["hazard"]},
        {"ignore": ["lds-race"]},
        {"check": ["x"]},
    )
    found = run([RACE | choice for choice in choices])
    assert statuses(found) == ["failed", "passed", "passed", "passed", "refused"]
    assert re.fullmatch(r"\d findings? ignored: \d lds-race", found[3]["message"])


def test_either_size_of_a_job_overrides_the_other_in_its_launch_file(run):
    Path("items.toml").write_text(Path("vadd.toml").read_text().replace("grid", "global_size"))
    jobs = VADD | {"global_size": 256}, VADD | {"launch": "items.toml", "grid": 1}, VADD
    counts = [result["report"]["instructions"] for result in run(jobs)]
    assert counts[0] == counts[1] == counts[2] / 2


def test_a_transposed_array_keeps_its_strides_and_a_sliced_one_is_refused(run):
    matrix = np.full((2, 2), 7, np.int32)
    job = ONE_LANE | {"kernel": "set_one"}
    found = run([job | {"args": [each]} for each in (matrix, matrix.T)])
    assert statuses(found) == ["passed"] * 2
    assert found[1]["job"]["args"][0]["strides"] == [4, 8]
    with pytest.raises(gcnsim.LaunchError, match="argument 0 has strides"):
        run([job | {"args": [matrix[:, 0]]}])
