"""The examples that do a whole job. pytest collects examples/test_reduce.py itself."""

import re
import runpy

import pytest

from tests.support.kernels import EXAMPLES


def output_of(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    return capsys.readouterr().out


@pytest.mark.parametrize("job", ["test_reduce", "missing_wait", "traffic_tool"])
def test_a_job_takes_under_40_lines(job):
    assert 0 < sum(path.read_text().count("\n") for path in EXAMPLES.glob(f"{job}.*")) < 40


def test_the_missing_wait_is_found_and_its_fix_works(capsys, tmp_path):
    printed = output_of(EXAMPLES / "missing_wait.py", capsys)
    assert "right here: True" in printed
    line = int(re.search(r"at .*missing_wait.s:(\d+)", printed)[1])
    lines = (EXAMPLES / "missing_wait.s").read_text().splitlines()
    assert "v_add_f32" in lines[line - 1]

    lines.insert(line - 1, re.search(r"fix .*: (.*)", printed)[1])
    (tmp_path / "missing_wait.s").write_text("\n".join(lines))
    (tmp_path / "job.py").write_text((EXAMPLES / "missing_wait.py").read_text())
    assert "waitcnt" not in output_of(tmp_path / "job.py", capsys)


def test_the_tool_is_sound_counts_right_and_costs_cycles(capsys):
    printed = output_of(EXAMPLES / "traffic_tool.py", capsys)
    assert printed.startswith("equivalent")
    assert re.findall(r"(loads|stores) +\[(\d+)\]", printed) == [
        ("loads", "20000"),
        ("stores", "10000"),
    ]
    assert re.search(r"an overhead of \+[1-9][\d,]* cycles", printed)
