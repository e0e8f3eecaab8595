"""What a whole `gcnsim` command costs, beside a process that only imports numba."""

import compileall
import functools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rounds import in_rounds, print_table, seconds_of
from sides import environment

import gcnsim

EXAMPLES = Path(__file__).parents[1] / "examples"


def wall_time(*arguments, cache, checkout=None):
    variables = environment(checkout) | {"GCNSIM_CACHE_DIR": cache()}
    run = functools.partial(subprocess.run, env=variables, stdout=subprocess.DEVNULL, check=True)
    command = [sys.executable, "-P", *arguments]
    return seconds_of(lambda: run(command), clock=time.perf_counter)


def print_start_up(beside):
    compileall.compile_dir(gcnsim.__path__[0], quiet=1)  # as pip does, and has done for numba
    with tempfile.TemporaryDirectory() as folder:
        source, code = EXAMPLES / "vadd.cl", Path(folder, "vadd.hsaco")
        gcnsim.load(source).save(code)
        run = ["-m", "gcnsim", "run", "-l", EXAMPLES / "vadd.toml"]
        program = ["-m", "gcnsim", "exec", "--cflags=-DFIXED"]
        program.append(EXAMPLES / "programs/histogram.hip")
        warm = functools.partial(wall_time, cache=lambda: f"{folder}/warm")
        cold = functools.partial(wall_time, cache=lambda: tempfile.mkdtemp(dir=folder))
        commands = {
            '`python -c "import numba"`': lambda: warm("-c", "import numba"),
            "`gcnsim info`": lambda: warm("-m", "gcnsim", "info", code),
            "`gcnsim run`": lambda: warm(*run, code),
            "`gcnsim run` of OpenCL source": lambda: warm(*run, source),
            "`gcnsim exec` of HIP source": lambda: warm(*program),
            "`gcnsim run`, with an empty cache": lambda: cold(*run, code),
        }
        if beside:
            commands["the same in the other checkout"] = lambda: cold(*run, code, checkout=beside)
        warm(*run, code)
        warm(*program)
        times = in_rounds(*commands.values())
    rows = (
        [name, f"{each:.2f}", f"{each / times[0]:.1f}"]
        for name, each in zip(commands, times, strict=True)
    )
    note = "The kernel is examples/vadd.cl, and the program examples/programs/histogram.hip."
    print_table(["Process", "Wall clock, s", "Ratio"], rows, note)
