"""Each local of the examples, printed on a real terminal, against what the kernel stores for it.

A copy of the example stores its locals at one line, on every pass. The debugger runs the original.
"""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pexpect
import pytest

import gcnsim

EXAMPLES = Path(__file__).parents[2] / "examples"
LANE, PASSES, MOST_NUMBERS = 13, 40, 16
RANDOM = np.random.default_rng(0).random((3, 1024), np.float32)
FOUR = [f"{{}}.{axis}" for axis in "xyzw"]
# The line, the arguments, the block, and each local with the numbers that stand for it.
CASES = {
    "vadd.cl": (5, [*RANDOM, 64], "64", {"i": ["i"]}),
    "divergent.cl": (
        13,
        [*RANDOM, 64],
        "64",
        {name: [name] for name in ("i", "sum", "trips", "value")} | {"addend": ["*addend"]},
    ),
    "sgemm.cl": (
        16,
        [*RANDOM, 32],
        "16,16",
        {name: [name] for name in ("x", "y", "column", "row", "sum", "start", "k")}
        | {"a_tile": ["a_tile[y][3]"], "b_tile": ["b_tile[5][x]"]},
    ),
    "nbody.cl": (
        15,
        [RANDOM[0], RANDOM[1], 20, 0.25],
        "64",
        {name: [name] for name in ("i", "j", "inverse_distance")}
        | {name: [f"{name}.x", f"{name}.z"] for name in ("position", "acceleration", "offset")}
        | {"other": ["other.y", "other.w"]},
    ),
    "reduce.hip": (
        17,
        [np.arange(256, dtype=np.int32), np.zeros(1, np.int32), 256],
        "64",
        {name: [name] for name in ("thread", "sum", "count", "partner")}
        | {"partial": ["partial[thread]"]},
    ),
}


def stored_values(name, tmp_path):
    """Return, for each expression, its value in `LANE` on each pass."""
    line, arguments, block, locals_ = CASES[name]
    expressions = [each for own in locals_.values() for each in own]
    is_hip, lines = name.endswith(".hip"), (EXAMPLES / name).read_text().splitlines()
    is_own = (
        f"threadIdx.x == {LANE}" if is_hip else f"get_local_id(0) == {LANE} && !get_local_id(1)"
    )
    stores = "".join(
        f"seen[1 + pass * {MOST_NUMBERS} + {n}] = {e};" for n, e in enumerate(expressions)
    )
    probe = f"if ({is_own}) {{ int pass = seen[0]; seen[0] = pass + 1; {stores} }}"
    is_sole_statement = (
        lines[line - 2].strip().startswith(("if", "for")) and "{" not in lines[line - 2]
    )
    lines[line - 1] = (
        f"{{ {probe} {lines[line - 1]} }}" if is_sole_statement else probe + lines[line - 1]
    )
    parameter = "double *seen, " if is_hip else "global double *seen, "
    (path := tmp_path / f"storing_{name}").write_text(
        re.sub(r"(void \w+\()", rf"\1{parameter}", "\n".join(lines))
    )
    seen = np.zeros(1 + PASSES * MOST_NUMBERS)
    kernel = gcnsim.load(path, options=["-O0"])[Path(name).stem]
    shape = tuple(map(int, block.split(",")))
    kernel.launch(
        seen, *map(np.copy, arguments[:2]), *arguments[2:], grid=1, block=shape, check=False
    )
    passes = seen[1:].reshape(PASSES, MOST_NUMBERS)[: int(seen[0])]
    return {expression: passes[:, n] for n, expression in enumerate(expressions)}


@pytest.mark.sampled
@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("name", CASES)
def test_locals(name, level, tmp_path):
    line, arguments, block, locals_ = CASES[name]
    stored, words = stored_values(name, tmp_path), []
    for n, each in enumerate(arguments):
        if isinstance(each, np.ndarray):
            np.save(each := tmp_path / f"{n}.npy", arguments[n])
        words += ["-a", str(each)]
    command = ["debug", str(EXAMPLES / name), f"--cflags={level}", "--grid", "1", "--block", block]
    with pexpect.spawn(
        sys.executable,
        ["-m", "gcnsim", *command, *words, "--no-check"],
        cwd=EXAMPLES.parent,
        env=os.environ | {"TERM": "dumb", "NO_COLOR": "1", "INPUTRC": os.devnull},
        encoding="utf-8",
        timeout=300,
    ) as terminal:

        def after(keys):
            terminal.send(keys)
            terminal.expect_exact("(gcnsim) ")
            return terminal.before.partition("\n")[2]

        after("")
        after(f"break {line} wave 0\r")
        after(f"lane {LANE}\r")
        shown = 0
        for number in range(min(3, len(next(iter(stored.values()))))):
            if "breakpoint 1" not in after("continue\r"):
                break
            if level == "-O0":
                assert {*re.findall(r"^(\w+) =", after("info locals\r"), re.M)} == {*locals_}
            for expression, values in stored.items():
                answer = after(f"print {expression}\r")
                if level == "-O2" and re.search("optimised out|inactive|does not read", answer):
                    continue
                value = float(re.fullmatch(r".* = (\S+)\s*", answer)[1])
                # Optimised code fuses operations, and may be anywhere within the line's pass.
                right = [values[number]] if level == "-O0" else values
                assert any(value == pytest.approx(each, rel=1e-6) for each in right), answer
                shown += 1
    assert shown or level == "-O2"
