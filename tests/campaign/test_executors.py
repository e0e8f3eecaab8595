"""Workers die, and campaigns are interrupted."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

import gcnsim
from tests.support import oracles
from tests.support.campaigns import (
    PATIENCE,
    on_disk,
    run_stunts,
    starts,
    statuses,
    stunts,
    wait_until,
)
from tests.support.terminal import on_a_terminal

ROOT = Path(__file__).parents[2]
# With no guard for __main__, as people write scripts.
SCRIPT = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
from tests.support.campaigns import run_stunts, stunts
folder, *actions = sys.argv[1:]
run_stunts(stunts(folder, *actions), f"{folder}/results.jsonl", workers=1)
"""


def script(folder, *actions):
    (folder / "script.py").write_text(f"import sys; sys.path.insert(0, {str(ROOT)!r})\n{SCRIPT}")
    return [sys.executable, folder / "script.py", folder, *actions]


def test_a_job_that_kills_its_worker_harms_no_other(tmp_path, results):
    found = run_stunts(stunts(tmp_path, "die", "pass", "die once", "pass"), results, workers=2)
    assert statuses(found) == ["crashed", "passed", "passed", "passed"]
    assert "SIGKILL" in found[0]["message"]
    assert [len(starts(tmp_path, n)) for n in range(4)] == [2, 1, 2, 1]
    assert on_disk(results) == found


def test_a_pool_that_a_job_breaks_gets_past_it_next_time(tmp_path, results):
    for finished in ([], ["1", "2"]):
        with (
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
            pytest.raises(gcnsim.Error, match="takes no more jobs"),
        ):
            run_stunts(stunts(tmp_path, "die", "pass", "pass"), results, executor=pool, workers=1)
        assert [each["name"] for each in on_disk(results) if each["status"] == "passed"] == finished


def test_ctrl_c_stops_a_running_job_and_keeps_what_is_done(tmp_path, results, threads):
    actions = "pass", "wait", "pass"
    command = script(tmp_path, *actions)
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        (worker,) = wait_until(lambda: starts(tmp_path, 1))
        assert statuses(on_disk(results)) == ["passed"]
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        _, errors = process.communicate(timeout=PATIENCE / 2)
    assert errors.count(b"KeyboardInterrupt") == 1
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)

    (tmp_path / "go").touch()
    found = run_stunts(stunts(tmp_path, *actions), results, executor=threads)
    assert statuses(found) == ["passed"] * 3
    assert [len(starts(tmp_path, n)) for n in range(3)] == [1, 2, 1]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_workers_end_with_their_campaign(tmp_path, ending):
    with subprocess.Popen(script(tmp_path, "wait"), stdout=subprocess.PIPE) as process:
        wait_until(lambda: starts(tmp_path, 0))
        process.send_signal(ending)
        process.communicate(timeout=PATIENCE / 2)  # the worker holds the pipe open while it lives
    assert process.returncode == -ending


def test_progress_is_shown_on_a_terminal_and_nowhere_else(tmp_path):
    command = script(tmp_path, "pass", "pass")
    assert "0/2" in on_a_terminal(command)
    assert subprocess.check_output(command, stderr=subprocess.STDOUT) == b""


SCHEDULER = """
import distributed, sys
options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
cluster = distributed.LocalCluster(
    n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", scheduler_kwargs=options
)
print(cluster.scheduler_address, flush=True)
sys.stdin.read()
"""


def test_a_campaign_ends_if_its_scheduler_dies(tmp_path, results):
    oracles.package("distributed")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SCHEDULER], cwd=ROOT, **pipes) as scheduler:
        address = scheduler.stdout.readline().decode().strip()
        with (
            oracles.package("dask").config.set({"distributed.comm.timeouts.connect": "5s"}),
            pytest.raises(gcnsim.Error, match="takes no more jobs"),
        ):
            run_stunts(stunts(tmp_path, "pass", "die"), results, executor=address, workers=1)
    assert statuses(on_disk(results))[0] == "passed"


@pytest.mark.sweep
def test_a_dask_cluster_that_loses_a_worker_gives_every_result_once(run, tmp_path, results):
    distributed = oracles.package("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    # Without a dashboard Dask still serves HTTP, by default on a fixed port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    jobs = stunts(tmp_path, "pass", "wait", *["pass"] * 10)
    launch = {"file": "vadd.hsaco", "launch": "vadd.toml", "grid": "{n}", "sweep": {"n": [1, 2]}}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **loopback
        ) as cluster,
        ThreadPoolExecutor(1) as background,
    ):
        address = cluster.scheduler_address
        campaign = background.submit(run_stunts, jobs, results, executor=address)
        (victim,) = wait_until(lambda: starts(tmp_path, 1))
        os.kill(victim, signal.SIGKILL)
        (tmp_path / "go").touch()
        found = campaign.result(PATIENCE)
        remote = gcnsim.run_campaign([launch], tmp_path / "remote", executor=address)

    assert [result["report"] for result in found] == [{"name": str(n)} for n in range(12)]
    assert on_disk(results) == found
    assert not Path(f"{results}.old").exists()  # where a second verdict would have gone
    assert starts(tmp_path, 1)[-1] not in (victim, os.getpid())
    results.unlink()
    assert statuses(remote) == ["passed"] * 2
    assert [each["report"] for each in remote] == [each["report"] for each in run([launch])]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workers": 0}, "workers must be at least 1"),
        ({"executor": 4}, "must be an Executor"),
        ({"executor": " "}, "address is empty"),
    ],
)
def test_a_bad_choice_of_executor_is_refused(tmp_path, results, options, cause):
    with pytest.raises(gcnsim.Error, match=cause):
        run_stunts(stunts(tmp_path, "pass"), results, **options)
