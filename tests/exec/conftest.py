import functools
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from gcnsim.programs.server import hip_library
from gcnsim.toolchain.programs import build_program
from tests.support import oracles

FOLDER = Path(__file__).parent
COMMAND = sys.executable, "-m", "gcnsim"


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Builds one of the programs here: with ziglang for HIP 7, or with clang for Debian's HIP 5."""

    @functools.cache
    def build(name, compiler="ziglang", target=None):
        (oracles.package if compiler == "ziglang" else oracles.program)(compiler)
        # Exceptions would have ziglang spend a minute on building the C++ library.
        folder, flags = tmp_path_factory.mktemp("program"), ["-w", "-fno-exceptions"]
        return build_program([FOLDER / name], folder, hip_library, flags, compiler, target)

    return build


@pytest.fixture
def built_for_the_host(tmp_path):
    """Builds a program that has no kernels of its own, as its users would."""

    def build(name, *flags):
        command = [oracles.program("clang++-19"), "-w", "-D__HIP_PLATFORM_AMD__", FOLDER / name]
        subprocess.run([*command, *flags, "-o", tmp_path / "program"], check=True)
        return tmp_path / "program"

    return build


@pytest.fixture
def gcnsim_command(tmp_path):
    def run(*arguments, **options):
        command = [*COMMAND, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, **options)

    return run


@pytest.fixture
def execute(gcnsim_command, tmp_path):
    """Runs `gcnsim exec`, and gives its status, its two outputs and its JSON."""

    def run(*arguments, **options):
        (file := tmp_path / "report.json").unlink(missing_ok=True)
        done = gcnsim_command("exec", "--json", file, *arguments, **options)
        report = json.loads(file.read_text()) if file.exists() else {}
        kinds = [each["kind"] for each in report.get("findings", ())]
        outputs = {"out": done.stdout, "err": done.stderr}
        return SimpleNamespace(status=done.returncode, report=report, kinds=kinds, **outputs)

    return run
