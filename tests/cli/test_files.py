"""Nothing is lost: not to an output's name, a full disk, a closed pipe or Ctrl-C."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gcnsim
import instrument

RUN = "gcnsim run vadd.hsaco -l vadd.toml"
PROFILE = "gcnsim profile vadd.hsaco -l vadd.toml"
APPLY = "gcn-instrument apply vadd.hsaco"
TOOL = "from instrument.tools import BUILT_IN\nclass Mine(type(BUILT_IN['block-count'])): pass"


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{RUN} --save c=vadd.hsaco", "is an input"),
        (f"{RUN} --save c=vadd.toml", "is an input"),
        (f"{RUN} --save c=folder/../vadd.hsaco", "is an input"),
        (f"{RUN} --save c=soft", "is an input"),
        (f"{RUN} --save c=hard", "is an input"),
        (f"{RUN} -a a.npy --save 0=here/a.npy", "is an input"),
        (f"{RUN} --machine chip.toml --save c=chip.toml", "is an input"),
        (f"{RUN} --with divergent.hsaco -k vadd --save c=divergent.hsaco", "is an input"),
        (f"{PROFILE} divergent.hsaco --html divergent.hsaco", "is an input"),
        (f"{PROFILE} --trace vadd.toml", "is an input"),
        ("gcn-instrument apply soft -o vadd.hsaco", "is an input"),
        (f"{APPLY} -t tool.py -o tool.py", "is an input"),
        ("gcnsim campaign vadd.toml -o vadd.toml", "is an input"),
        (f"{RUN} --save a=new --save c=here/new", "two outputs"),
        (f"{PROFILE} --html new --trace dangling", "two outputs"),
        (f"{PROFILE} --html new --trace nowhere/new", "cannot write nowhere/new: No such"),
        (f"{APPLY} -o vadd.toml/new", "Not a directory"),
        (f"{APPLY} -o folder", "not a regular file"),
        (f"{APPLY} -o pipe", "not a regular file"),
        pytest.param(f"{APPLY} -o {'n' * 300}", "too long", id="long name"),
    ],
)
def test_a_bad_output_is_refused_before_the_work(shell, monkeypatch, line, message):
    np.save("a.npy", np.zeros(512, np.float32))
    Path("chip.toml").write_text("version = 1")
    Path("tool.py").write_text(TOOL)
    Path("folder").mkdir()
    for link, target in {"soft": "vadd.hsaco", "here": ".", "dangling": "new"}.items():
        Path(link).symlink_to(target)
    Path("hard").hardlink_to("vadd.hsaco")
    os.mkfifo("pipe")
    monkeypatch.delattr(gcnsim.Kernel, "launch")
    monkeypatch.delattr(instrument, "apply")
    before = files()
    assert message in shell(line, 2)
    assert files() == before


def listing_tools(stdout, largest_file=resource.RLIM_INFINITY):
    """For what Python does as it exits."""
    limit = f"resource.setrlimit(resource.RLIMIT_FSIZE, [{largest_file}] * 2)"
    code = f"import resource, instrument.cli; {limit}; instrument.cli.main()"
    command = [sys.executable, "-c", code, "tools"]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    ended = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=buffered)
    return ended.returncode, ended.stderr


def test_a_closed_pipe_ends_it_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        assert listing_tools(pipe) == (128 + signal.SIGPIPE, "")


def test_no_room_for_the_report(tmp_path):
    with (tmp_path / "report").open("w") as file:
        assert listing_tools(file, 10) == (2, "error: [Errno 27] File too large\n")


@pytest.mark.parametrize(
    "line", [f"{APPLY} -o old", f"{RUN} --save c=old", f"{PROFILE} --html old"]
)
def test_no_room_for_an_output_leaves_the_old_one(shell, line):
    Path("old").write_text("precious")
    before, limits = files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        assert shell(line, 2) == "error: cannot write old: File too large\n"
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert files() == before


def test_ctrl_c_during_a_write_leaves_the_old_file(shell, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    before = files()
    monkeypatch.setattr(Path, "replace", interrupted)
    assert shell(f"{APPLY} -o divergent.hsaco", 128 + signal.SIGINT).strip() == "interrupted"
    assert files() == before


def test_a_bug_of_our_own_is_not_blamed_on_the_kernel_or_the_input(shell, monkeypatch):
    monkeypatch.delattr(instrument, "apply")
    assert "AttributeError" in shell(f"{APPLY} -o out", os.EX_SOFTWARE)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("k.cl", '#include "my part"'),
        ("k.hip", '#include "my part"'),
        ("k.S", '#define PART "my part"\n.incbin PART'),
        ("k.s", '.include "outer.inc"'),
        ("k.cl", r'__asm__(".incbin \"folder/my part\"");'),
    ],
)
def test_what_a_source_includes_is_an_input(shell, name, text):
    Path("folder").mkdir()
    Path("folder/outer.inc").write_text('.include "my part"')
    Path("folder/my part").write_text("// kept\n")
    Path("folder", name).write_text(text)
    Path("old").write_text("replaced")
    how = f"folder/{name} --compiler ziglang"
    for line in (f"gcn-instrument apply {how} -o", f"{RUN} --with {how} --save c="):
        output = f"{line}{' ' * line.endswith('-o')}'folder/my part'"
        assert "my part is an input" in shell(output, status=2)
    assert Path("folder/my part").read_text() == "// kept\n"
    shell(f"{RUN} --with {how} --save c=old")
