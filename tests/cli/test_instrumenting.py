import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import oracles
from tests.support.kernels import EXAMPLES, built

TOOL = """from instrument import Tool
class Broken(Tool):
    name = "broken"
    def instrument(self, kernel):
        {}
"""


def test_apply_then_verify(shell):
    assert "block-count" in shell("gcn-instrument tools")
    shell("gcn-instrument apply divergent.hsaco -o patched.hsaco")
    stored = json.loads(
        shell("gcn-instrument verify divergent.hsaco patched.hsaco -l vadd.toml --json")
    )
    assert stored["equivalent"]
    wrong_tool = "gcn-instrument verify divergent.hsaco patched.hsaco -l vadd.toml -t memory-trace"
    assert "instrumented with block-count, not memory-trace" in shell(wrong_tool, 2)
    assert [block["count"] for block in stored["report"]["blocks"]] == [8, 8, 64, 8, 8]
    assert "divergent: equivalent" in shell("gcn-instrument verify divergent.hsaco -l vadd.toml")


def test_verify_fails_for_the_wrong_object(shell):
    wrong = (EXAMPLES / "divergent.s").read_text().replace("v_add_f32", "v_sub_f32")
    Path("wrong.hsaco").write_bytes(built(wrong, ".s"))
    shell("gcn-instrument apply wrong.hsaco -o patched.hsaco")
    assert "not equivalent" in shell(
        "gcn-instrument verify divergent.hsaco patched.hsaco -l vadd.toml", 1
    )


def test_apply_shows_what_a_tool_costs_in_registers(shell):
    command = "gcn-instrument apply divergent.hsaco -o out -t branch-divergence"
    assert shell(command).splitlines()[-1].split()[:4] == ["32", "->", "48", "8"]
    before, after = json.loads(shell(f"{command} --json"))["footprints"]["divergent"].values()
    assert before == {"sgprs": 32, "vgprs": 8, "scratch": 0, "occupancy": 10}
    assert after == before | {"sgprs": 48}


def test_a_tool_from_a_file_with_an_option(shell):
    Path("waves.py").write_text(
        """if True:
        from instrument import Count, Tool
        class Waves(Tool):
            name = "waves"
            def __init__(self, by):
                self.by = by
            def instrument(self, kernel):
                kernel.insert(kernel.exit, Count(kernel.variable("ends"), self.by))
        """
    )
    command = "gcn-instrument verify divergent.hsaco -l vadd.toml -t waves.py --set by=3 --json"
    assert json.loads(shell(command))["report"]["variables"] == {"ends": [8 * 3]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o out -t absent.py", "no such file"),
        ("-o out --set capacity=5", "unexpected keyword argument 'capacity'"),
        ("-o out -t memory-trace --set capacity=many", "cannot be 'many'"),
        ("-o out --set 5", "NAME=VALUE"),
    ],
)
def test_apply_refuses(shell, arguments, message):
    assert message in shell(f"gcn-instrument apply vadd.hsaco {arguments}", 2)


@pytest.mark.parametrize(
    ("statement", "error"),
    [("kernel.entrance", "AttributeError"), ("kernel.insert(", "SyntaxError")],
)
def test_a_mistake_in_a_tool_is_bad_input_and_is_shown_where_it_is(shell, statement, error):
    Path("broken.py").write_text(TOOL.format(statement))
    lines = shell("gcn-instrument apply vadd.hsaco -o out -t ./broken.py", 2).splitlines()
    assert lines[1].startswith('  File "broken.py", line 5')
    assert lines[-1].startswith(error)


def test_tools_lists_options_that_apply_takes(shell):
    setting, *_ = re.findall(r"--set capacity=\d+", shell("gcn-instrument tools"))
    shell(f"gcn-instrument apply divergent.hsaco -o out -t memory-trace {setting}")


def test_kernels_of_several_objects_are_refused_before_the_tool_runs(shell):
    Path("broken.py").write_text(TOOL.format("1 / 0"))
    subprocess.run(
        [oracles.program("llvm-ar-19"), "rc", "both.a", "vadd.hsaco", "divergent.hsaco"], check=True
    )
    assert "in 2 code objects" in shell("gcn-instrument apply both.a -o out -t broken.py", 2)
    assert "in 1 kernel" in shell("gcn-instrument apply both.a -o out -k vadd")
