"""Programs that cannot start, or that end badly. Nothing may be left behind."""

import platform
import signal
import subprocess
import time
from pathlib import Path

import pytest

import gcnsim
from gcnsim.programs.server import hip_library
from tests.exec.conftest import COMMAND
from tests.support import oracles
from tests.support.terminal import heed_ctrl_c

pytestmark = pytest.mark.sampled


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("case", "status", "words"),
    [
        ("own_status", 7, "1 finding"),
        ("crash", 139, "did it use device memory on the host?"),
        ("killed_while_running", 137, "Killed"),
        ("nonsense_at_the_door", 2, "sent nonsense"),
        ("nonsense_in_a_call", 2, "sent nonsense"),
    ],
)
def test_a_bad_end(built, execute, case, status, words):
    done = execute(built("faulty.hip"), case, timeout=100)
    assert (done.status, words in done.err, "Traceback" in done.err) == (status, True, False)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_program_does_not_outlive_the_simulator(built, sent):
    command = [*COMMAND, "exec", built("faulty.hip"), "waits_for_ever"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, preexec_fn=heed_ctrl_c
    ) as server:
        program = int(server.stdout.readline())
        assert "memfd:gcnsim" in str([e.readlink() for e in Path(f"/proc/{program}/fd").iterdir()])
        server.send_signal(sent)
        assert server.wait(100) == (-sent if sent == signal.SIGKILL else 128 + sent)
    for _ in range(1000):
        if is_running(program):
            time.sleep(0.01)
    assert not is_running(program)


def test_the_channel_has_no_name_that_another_process_could_reach(execute):
    script = 'set -- $GCNSIM_CHANNEL; grep " $2" /proc/net/unix'
    done = execute("sh", "-c", script)
    assert (done.status, len(done.out.split())) == (0, 7)  # an eighth field would be a name


@pytest.mark.sweep
def test_what_cannot_start(built, execute, tmp_path):
    (tmp_path / "notes.txt").write_text("no program")
    (tmp_path / "bad.hip").write_text("int main() { return nothing; }")
    (tmp_path / "k.hip").write_text("__global__ void k() {}")
    gcnsim.load(tmp_path / "k.hip", compiler="ziglang").save(tmp_path / "k.hsaco")
    for arguments, words in [
        (["./absent"], "no such file"),
        (["notes.txt"], "cannot be started"),
        (["."], "not a regular file"),
        (["k.hsaco"], "give it to gcnsim run"),
        (["--compiler", "ziglang", "bad.hip"], "undeclared identifier 'nothing'"),
        (["--target", "gfx90a", built("sound.hip")], "no code for gfx90a, only for gfx908"),
        (["--target", "gfx1100", built("sound.hip")], "gfx1100 is not simulated"),
        (["--target", "gfx803", "--timing", "true"], "no timing model for gfx803"),
        (["--target", "gfx942", "--machine", "mi210", "true"], "MI210 runs code for gfx90a"),
        (["--json", "notes.txt", "notes.txt"], "is an input"),
        (["--ignore", "stream_race", "true"], "stream-race"),
    ]:
        done = execute(*arguments)
        assert (done.status, words in done.err) == (2, True), done.err


def test_a_statically_linked_hip_is_refused(execute, tmp_path):
    (tmp_path / "a.c").write_text(
        '__attribute__((section(".hip_fatbin"))) char code[8]; int main() {}'
    )
    subprocess.run([oracles.program("cc"), "a.c", "-o", "a"], cwd=tmp_path, check=True)
    done = execute("./a")
    assert (done.status, "linked with HIP statically" in done.err) == (2, True)


def test_another_system_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    with pytest.raises(gcnsim.Error, match="not linux aarch64"):
        hip_library(7)
