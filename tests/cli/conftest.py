import shlex
import shutil

import pytest
from click.testing import CliRunner

from tests.cli.programs import PROGRAMS
from tests.support.kernels import EXAMPLES, built


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a command line in a folder with vadd.hsaco, divergent.hsaco and vadd.toml."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "vadd.toml", tmp_path)
    for source in (EXAMPLES / "vadd.cl", EXAMPLES / "divergent.s"):
        (tmp_path / f"{source.stem}.hsaco").write_bytes(built(source.read_text(), source.suffix))

    def run(line, status=0):
        name, *arguments = shlex.split(line)
        result = CliRunner().invoke(PROGRAMS[name], arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run
