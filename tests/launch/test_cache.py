"""Whatever is in the cache folder, a process ends up with the right machine code."""

import importlib.util
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim.cli.units import all_units
from gcnsim.engine.codegen import bodies, machine_code, native, sources
from gcnsim.engine.codegen.cache import Cache
from gcnsim.semantics import HANDLERS
from tests.support.kernels import assembly, example
from tests.support.terminal import on_a_terminal

BUILD = """
import ctypes
from gcnsim.engine.codegen import native
from gcnsim.engine.codegen import sources
from gcnsim.engine.codegen import template
sources.digest = lambda *modules: "digest"
build = template.function_module
template.function_module = lambda function: print("built") or build(function)

def difference(a, b):
    return a - b

call = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(native.function_address(difference))
assert call(50, 8) == 42
"""
KILLED_IN_MID_WRITE = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
"""
ANOTHER_CPU = """
import llvmlite.binding as llvm
features = llvm.get_host_cpu_features()
features[max(name for name in features if features[name])] = False
llvm.get_host_cpu_features = lambda: features
"""
WARM_TWO = """
from gcnsim.cli import main, units
everything = units.all_units()
units.all_units = lambda: [u for u in everything if u.name in ("v_add_u32", "v_add_u32.saturating")]
main(["warm", "--json"])
"""
USE_ONE = """
from gcnsim.engine.codegen import native
from gcnsim.engine.codegen import template
from gcnsim.semantics import HANDLERS
del template.handler_module
assert native.handler_address(HANDLERS["v_add_u32"].saturating())
"""


def python(cache, code):
    command = [sys.executable, "-B", "-c", code]
    return {"args": command, "env": os.environ | {"GCNSIM_CACHE_DIR": str(cache)}}


def builds(cache, before=""):
    return subprocess.check_output(**python(cache, before + BUILD)) != b""


def test_code_is_built_once_and_again_if_its_file_is_damaged(tmp_path):
    assert builds(tmp_path)
    (stored,) = tmp_path.glob("*/*")
    stored.write_bytes(stored.read_bytes()[:-1])
    assert builds(tmp_path)
    assert not builds(tmp_path)


def test_no_damage_goes_unnoticed(tmp_path, monkeypatch):
    monkeypatch.setenv("GCNSIM_CACHE_DIR", str(tmp_path))
    cache, theirs = Cache("this CPU"), Cache("another")
    cache.write("a", b"code")
    cache.write("b", b"other code")
    theirs.write("a", b"their code")
    assert cache.read("a") == b"code"
    whole = (cache.folder / "a").read_bytes()
    cut = [whole[:n] for n in range(len(whole))]
    flipped = [whole[:n] + bytes([byte ^ 1]) + whole[n + 1 :] for n, byte in enumerate(whole)]
    misplaced = [path.read_bytes() for path in (cache.folder / "b", theirs.folder / "a")]
    for damaged in (*cut, *flipped, *misplaced):
        (cache.folder / "a").write_bytes(damaged)
        assert cache.read("a") is None


def test_processes_may_build_the_same_code_at_once(tmp_path):
    # Each waits, with its code built, until all have theirs.
    script = f"""
import sys
from gcnsim.engine.codegen.cache import Cache
write = Cache.write
def together(*arguments):
    print(flush=True), sys.stdin.read()
    for _ in range(100):
        write(*arguments)
        assert Cache.read(*arguments[:2])
Cache.write = together
{BUILD}"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen(**python(tmp_path, script), **pipes) for _ in range(2)]
    assert [process.stdout.readline() for process in processes] == [b"built\n"] * 2
    for process in processes:
        process.stdin.close()
    for process in processes:
        with process:
            assert process.wait() == 0
    assert len(list(tmp_path.glob("*/*"))) == 1
    assert not builds(tmp_path)


def test_a_kill_in_mid_write_leaves_nothing_that_is_used(tmp_path):
    killed = subprocess.run(**python(tmp_path, KILLED_IN_MID_WRITE + BUILD), capture_output=True)
    assert killed.returncode == -signal.SIGXFSZ
    assert [path.stat().st_size for path in tmp_path.glob("*/*")] == [100]
    assert builds(tmp_path)


def test_another_cpu_has_code_of_its_own(tmp_path):
    assert builds(tmp_path)
    assert builds(tmp_path, ANOTHER_CPU)
    assert not builds(tmp_path)


def test_only_code_that_has_long_been_unused_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("GCNSIM_CACHE_DIR", str(tmp_path))
    ours, in_use, disused, shared = caches = [Cache(key) for key in "abcd"]
    old, read, new = (f"v_add.{digit * 16}.o" for digit in "012")
    for cache in caches:
        cache.write(old, b"code")
    ours.write(read, b"code")
    ours.write(f"strip.{'0' * 16}.o", b"code")
    (shared.folder / "notes.txt").touch()
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, 0))

    os.utime(in_use.folder)
    ours.prune()
    assert ours.read(read)
    Cache("a").write(new, b"code")  # as the next process would
    left = [{path.name for path in cache.folder.glob("*")} for cache in caches]
    assert left == [{read, new}, {old}, set(), {"notes.txt"}]
    assert not disused.folder.exists()


def test_a_home_that_cannot_be_written_is_done_without(tmp_path):
    home = tmp_path / "home"
    home.touch()  # which stops even root
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": "", "GCNSIM_CACHE_DIR": ""}
    run = subprocess.run([sys.executable, "-c", BUILD], env=environment, capture_output=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, b"built\n", b"")

    refused = subprocess.run(**python(home, WARM_TWO), capture_output=True, text=True)
    assert refused.returncode == 2
    assert f"cannot make {home}" in refused.stderr


def test_compiling_is_shown_on_a_terminal(tmp_path):
    assert "compiling the simulator" in on_a_terminal(**python(tmp_path, BUILD))
    assert on_a_terminal(**python(tmp_path, BUILD)) == ""


def test_a_handler_that_cannot_be_vectorised_is_built_in_silence(capfd):
    body = bodies.body_module(HANDLERS["v_sad_u8"])
    machine_code.Compiler().optimise(body, bodies.body_name(HANDLERS["v_sad_u8"]))
    assert capfd.readouterr() == ("", "")


def test_warm_builds_what_is_missing_for_any_user_to_read(tmp_path):
    def warm():
        return json.loads(subprocess.check_output(**python(tmp_path, WARM_TWO), umask=0o022))

    assert [warm()["compiled"], warm()["compiled"]] == [2, 0]
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("*/*.o")] == [0o644] * 2
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("*/*.txt")} == {0o644}
    subprocess.run(**python(tmp_path, USE_ONE), check=True)


def test_warm_knows_all_that_launches_compile():
    """Including those of every test that this process has run so far."""
    kernel = example("vadd.cl")
    patched = instrument.apply(kernel.module, "block-count")["vadd"]
    arguments = *np.ones((3, 64), np.float32), 64
    gcnsim.compare(kernel, patched, *arguments, grid=1, block=64, timing=True)
    assembly("v_add_u32_e64 v0, v0, v0 clamp\ns_endpgm").launch(grid=1, block=1)
    known = {unit.name for unit in all_units()}
    linked = {name for name in native._addresses if not name.startswith("strip.")}
    assert {"work", "advance", "v_add_u32.saturating"} <= linked <= known


@pytest.fixture
def digest_of(tmp_path, monkeypatch):
    """A function that writes files into a stand-in for gcnsim, and digests one of its modules."""
    monkeypatch.setenv("GCNSIM_CACHE_DIR", str(tmp_path / "cache"))

    def digest(module, files):
        for name, text in files.items():
            (path := tmp_path / "gcnsim" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        fresh = importlib.util.module_from_spec(sources.__spec__)  # as in a new process
        sources.__spec__.loader.exec_module(fresh)
        fresh._ROOT = tmp_path
        return fresh.digest(module)

    return digest


@pytest.mark.parametrize(
    ("statement", "matters"),
    [
        ("from gcnsim.alu.helper import X", True),
        ("from gcnsim.alu import (\n    helper as other,\n)", True),
        ("import gcnsim.alu.helper", True),
        ("import os, gcnsim.alu.helper as other", True),
        ("from . import helper", True),
        ("from .helper import X", True),
        ("from ..alu.helper import *", True),
        ("def later():\n    from gcnsim.alu.helper import X", True),
        ("from gcnsim.between import X", True),
        ("from gcnsim.alu import X", True),
        ("from gcnsim import REGISTRY", False),
        ("'''\nfrom gcnsim.alu.helper import X\n'''", False),
    ],
)
def test_the_key_follows_every_kind_of_import(digest_of, statement, matters):
    files = {
        "__init__.py": "from gcnsim.alu import helper  # to register it\nREGISTRY = {}",
        "between.py": "from gcnsim.alu.helper import X",
        "alu/__init__.py": "from .helper import X",
        "alu/handler.py": statement,
    }
    keys = {digest_of("gcnsim.alu.handler", files | {"alu/helper.py": f"X = {n}"}) for n in (1, 2)}
    assert len(keys) == 1 + matters


def test_the_key_ignores_prose_but_not_strings(digest_of):
    plain = digest_of("gcnsim.a", {"a.py": "def f():\n    return 'x'"})
    prose = "'Module.'\n\ndef f():\n    'Function.'\n    return 'x'  # comment"
    assert digest_of("gcnsim.a", {"a.py": prose}) == plain
    assert digest_of("gcnsim.a", {"a.py": "def f():\n    return 'y'"}) != plain


def test_a_warm_start_parses_no_source(digest_of, monkeypatch):
    cold = digest_of("gcnsim.a", {"a.py": "X = 1"})
    with monkeypatch.context() as patch:
        patch.delattr("ast.parse")
        assert digest_of("gcnsim.a", {}) == cold


@pytest.mark.parametrize(
    ("changed", "matters"),
    [("check/races/order.py", True), ("semantics/types.py", True), ("cli/run.py", False)],
)
def test_the_key_follows_imports(tmp_path, changed, matters):
    """observer.py imports the first as a module, and the second only through others."""
    script = f"""
from pathlib import Path
from gcnsim.engine.codegen import sources
read = Path.read_bytes
Path.read_bytes = lambda path: read(path) + b"pass" * path.match({changed!r})
print(sources.digest("gcnsim.check.races.observer"), end="")
"""
    digest = subprocess.check_output(**python(tmp_path, script), text=True)
    assert (digest != sources.digest("gcnsim.check.races.observer")) == matters
