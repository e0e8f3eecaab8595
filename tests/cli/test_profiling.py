import json
from pathlib import Path

import pytest

from tests.support.kernels import built

PROFILE = "gcnsim profile vadd.hsaco -l vadd.toml"


def test_it_reports_the_time_that_run_does_and_writes_both_files(shell):
    cycles = json.loads(shell("gcnsim run vadd.hsaco -l vadd.toml --timing --json"))["cycles"]
    printed = shell(f"{PROFILE} --html a.html --trace a.json")
    assert printed.startswith(f"vadd on MI100: {cycles:,} cycles")
    assert "room for 10 waves a SIMD, limited by wave slots" in printed
    assert f"{cycles:,}" in Path("a.html").read_text("utf-8")
    assert json.loads(Path("a.json").read_text())["traceEvents"]


def test_json_on_another_machine(shell):
    Path("slow.toml").write_text("version = 1\n[dispatch]\nlaunch = 1000000")
    report = json.loads(shell(f"{PROFILE} --machine slow.toml --json"))
    assert (report["command"], report["kernel"], report["fault"]) == ("profile", "vadd", None)
    assert (report["bottleneck"], report["timing"]["machine"]["name"]) == ("launch", "slow")
    assert sum(entry["executions"] for entry in report["listing"]) == report["instructions"]


def test_an_instrumented_kernel_beside_its_original(shell):
    shell("gcn-instrument apply vadd.hsaco -o patched.hsaco")
    report = json.loads(shell(f"{PROFILE} patched.hsaco --json"))
    assert report["overhead"] == report["other"]["cycles"] - report["original"]["cycles"] > 0
    inserted = sum(part["inserted_cycles"] for part in report["attribution"])
    printed = shell(f"{PROFILE} patched.hsaco")
    assert f"an overhead of +{report['overhead']:,} cycles" in printed
    assert f"+{inserted:,} in inserted code" in printed


def test_two_kernels_of_one_file(shell):
    source = "kernel void idle(void) {} kernel void busy(void) { __builtin_amdgcn_s_sleep(99); }"
    Path("two.hsaco").write_bytes(built(source, ".cl"))
    line = "gcnsim profile two.hsaco -k idle --other-kernel busy --grid 1 --block 1 --json"
    report = json.loads(shell(line))
    assert report["overhead"] == pytest.approx(99 * 64, rel=0.02)
    assert report["attribution"] is None


def test_a_fault_writes_no_report(shell):
    beyond = "-a float32:4 -a float32:4 -a float32:4 -a 512"
    assert "memory-fault" in shell(f"{PROFILE} {beyond} --html a.html", 1)
    assert not Path("a.html").exists()
