"""`gcnsim debug` on a real terminal."""

import os
import sys
import time
from pathlib import Path

import pexpect

from tests.support.kernels import assembly
from tests.support.terminal import heed_ctrl_c

PROMPT = "(gcnsim) "


def test_a_session(tmp_path):
    kernel = assembly("s_mov_b32 s4, 0\nagain: s_add_u32 s4, s4, 1\ns_branch again")
    kernel.module.save(path := tmp_path / "endless.hsaco")
    launch = ["--grid", "1", "--block", "64", "--max-instructions", str(1 << 60)]
    terminal = pexpect.spawn(
        sys.executable,
        ["-m", "gcnsim", "debug", str(path), *launch, "-ex", "break again"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TERM": "xterm", "NO_COLOR": "", "INPUTRC": os.devnull},
        encoding="utf-8",
        timeout=300,
        preexec_fn=heed_ctrl_c,
    )

    def after(keys):
        terminal.send(keys)
        terminal.expect_exact(PROMPT)
        return terminal.before

    with terminal:
        assert "breakpoint 1: again" in after("")
        assert "s_add_u32 s4, s4, 1" in after("c\r")
        assert "breakpoint 1" in after("\r")  # Enter repeats
        assert "$s4 = 1\r\n" in after("p $s4\r")
        assert "breakpoint 1" in after("reverse-c\t\r")  # Tab completes
        assert "$s4 = 0\r\n" in after("\x1b[A\x1b[A\r")  # the arrows recall
        assert "\x1b[31m" in after("nonsense\r")  # errors are red
        assert "error" not in after("\r")  # and are not repeated

        terminal.send("half a li")
        terminal.expect_exact("half a li")
        after("\x03")  # Ctrl-C drops the line

        after("delete\r")
        for delay in (0.05, 0.5, 5):  # a Ctrl-C that comes too early only drops the command
            terminal.send("continue\r")
            terminal.expect_exact("continue\r\n")
            time.sleep(delay)
            if "interrupted after" in (shown := after("\x03")):
                break
        assert "wave 0 (0,0,0)/0 in k" in shown
        assert "= 1\r\n" in after("p $s4 >= 0\r")
        assert "at the start of the launch" in after("start\r")

        terminal.sendeof()
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0
