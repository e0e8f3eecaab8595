"""`gcn-instrument benchmark`, and the example that repeats Dyninst's experiment."""

import json
import runpy
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from gcnsim.profile.scaling.growth import growth_of
from instrument.cli import main
from tests.support.kernels import EXAMPLES, built
from tests.support.mailboxes import SOURCE

MAILBOX = (
    "examples/mailbox/vadd.S examples/mailbox/traced.S --with examples/mailbox/library.cl"
    " -l examples/sized.toml"
)
PROTOCOL = (EXAMPLES / "mailbox/protocol.py").read_text()
LATENCY = 15_000  # cycles that the MI100's machine file charges for an answer


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)


def benchmark(line, status=0, protocol=None):
    if protocol is not None:
        Path("protocol.py").write_text(protocol)
        line += " --protocol protocol.py"
    result = CliRunner().invoke(main, ["benchmark", *shlex.split(line)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.sweep
def test_a_mailbox_behind_a_lock_costs_an_answer_for_each_call():
    printed = benchmark(f"{MAILBOX} --sizes 512,256 --runs 1 --json --plot a.svg", 0, PROTOCOL)
    report = json.loads(printed)
    assert (report["version"], report["command"], report["scales"]) == (1, "benchmark", True)
    for row, waves in zip(report["sizes"], (4, 8), strict=True):
        assert (row["n"], row["waves"], row["calls"]) == (64 * waves, waves, 3 * waves)
        assert row["original_cycles"] < LATENCY < row["cycles"] / row["calls"] < 1.5 * LATENCY
        assert row["findings"] == []
    assert report["growth"]["calls"] == {"exponent": pytest.approx(1), "kind": "linear"}
    titles = ElementTree.parse("a.svg").iter("{http://www.w3.org/2000/svg}title")
    assert {"N = 256: 12", "N = 512: 24"} <= {each.text for each in titles}


def test_a_tool_is_measured_through_rocms_buffer():
    """Each wave calls at its entry and exit, and for the 12 blocks that its loop takes it to."""
    line = "examples/divergent.s -t hostcall-trace -l examples/sized.toml --sizes 64,128"
    _, headings, first, second, calls, _, runs = benchmark(line).splitlines()
    assert headings.split()[:4] == ["N", "waves", "calls", "cycles"]
    assert (first.split()[:3], second.split()[:3]) == (["64", "1", "14"], ["128", "2", "28"])
    assert (calls, runs) == ("calls grow linearly, as N^1.00", "the 5 runs agree at each size")


def test_a_cost_that_outgrows_n_fails():
    source = """kernel void k(global volatile int *a, int n) {
        for (int i = 0; i < n * n; i++) a[0] = i;
    }"""
    Path("k.hsaco").write_bytes(built(source, ".cl"))
    line = "k.hsaco --grid 1 --block 1 -a int32:1 -a {n} --sizes 16,32 --runs 1"
    printed = benchmark(line, 1)
    assert "cycles grow faster than N" in printed
    assert "the cost does not scale" in printed


ASKING = "k.hsaco -k lock --grid {n} --block 64 -a uint32:{n} -a 1 --sizes 1 --runs 2 --json"
ANSWERING = """
from tests.support.mailboxes import ANSWERED, ASKED, new_mailbox
symbols = {"mailbox": (box := new_mailbox())}
slot, launches = box["slots"][0], []

def reset(module, n):
    box[()] = 0
    launches.append(n)

def serve():
    if slot["status"] == ASKED:
        slot["answer"] = REPLY
        slot["status"] = ANSWERED
        return [REQUEST]
"""


@pytest.mark.parametrize(
    ("reply", "request_", "differences"),
    [("len(launches)", "0", ["results"]), ("7", "len(launches)", ["calls"])],
)
def test_runs_that_differ_fail(reply, request_, differences):
    Path("k.hsaco").write_bytes(built(SOURCE.read_text(), ".hip", "-Wl,-z,undefs"))
    protocol = ANSWERING.replace("REPLY", reply).replace("REQUEST", request_)
    report = json.loads(benchmark(ASKING, 1, protocol))
    assert not report["runs_agree"]
    assert [each for each in report["sizes"][0]["differences"] if each != "cycles"] == differences


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([900, 900, 40, 80], "linear"),  # fixed costs at small sizes do not count
        ([1, 4, 16, 64], "superlinear"),
        ([5, 5, 5, 6], "sublinear"),
        ([1, 2, 0, 8], None),
    ],
)
def test_growth_is_judged_by_the_larger_sizes(values, kind):
    growth = growth_of([1, 2, 4, 8], values)
    assert (growth and growth.kind) == kind


@pytest.mark.parametrize(
    ("protocol", "status", "message"),
    [
        (PROTOCOL.replace("!= ASKED", "!= 9"), 1, "the host has not answered"),
        (PROTOCOL.replace("int(mailbox", "float.hex(mailbox"), 2, "protocol.py failed"),
        (PROTOCOL.replace("return []", "return 0"), 2, "must return a list"),
        ("symbols = {}", 2, "must define the function serve, or services"),
    ],
    ids=["silent", "raises", "returns", "empty"],
)
def test_a_broken_protocol_is_named(protocol, status, message):
    assert message in benchmark(f"{MAILBOX} --sizes 64 --host-timeout 0.1", status, protocol)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-l examples/vadd.toml", 'no value has "{n}" in it'),
        ("-l examples/sized.toml --sizes 1,024", "write them as 64,256,1024"),
        ("-l examples/sized.toml --plot a.png", "must end in .svg"),
        ("examples/vadd.cl -l examples/sized.toml -t block-count", "PATCHED or --tool"),
    ],
)
def test_bad_input_is_refused(line, message):
    assert message in benchmark(f"examples/divergent.s {line}", 2)


def test_dyninsts_experiment(monkeypatch, capsys):
    """A SIMD has 800 SGPRs and 10 wave slots, and each wave calls at three sites."""
    monkeypatch.syspath_prepend(EXAMPLES / "mailbox")
    runpy.run_path(str(EXAMPLES / "mailbox/experiment.py"), run_name="__main__")
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if "SGPRs" in line]
    assert [(*map(int, (row[0], *row[2:5])), row[6]) for row in rows] == [
        (grant, n, 3 * n // 64, min(800 // grant, 10), "equivalent")
        for grant in (112, 48)
        for n in (64, 256, 512)
    ]
    assert all(int(row[5].replace(",", "")) > LATENCY * int(row[3]) for row in rows)
