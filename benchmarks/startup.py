"""What a whole `gcnsim` command costs, beside a process that only imports numba."""

import compileall
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import gcnsim

EXAMPLES = Path(__file__).parents[1] / "examples"
REPEATS, COLD_REPEATS = 7, 3  # of which the best counts


def cpu_time(*arguments, **variables):
    def so_far():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start, command = so_far(), [sys.executable, *arguments]
    subprocess.run(command, env=os.environ | variables, stdout=subprocess.DEVNULL, check=True)
    return so_far() - start


def start_up_times():
    """Seconds by the name of what ran. The first entry is the yardstick."""
    compileall.compile_dir(gcnsim.__path__[0], quiet=1)  # as pip does, and has done for numba
    with tempfile.TemporaryDirectory() as folder:
        source, code = EXAMPLES / "vadd.cl", Path(folder, "vadd.hsaco")
        gcnsim.load(source).save(code)
        run = ["-m", "gcnsim", "run", "-l", EXAMPLES / "vadd.toml"]
        caches = [f"{folder}/{n}" for n in range(COLD_REPEATS)]
        first = min(cpu_time(*run, code, GCNSIM_CACHE_DIR=cache) for cache in caches)
        commands = {
            '`python -c "import numba"`': ["-c", "import numba"],
            "`gcnsim info`": ["-m", "gcnsim", "info", code],
            "`gcnsim run`, warm": [*run, code],
            "`gcnsim run` of OpenCL source, warm": [*run, source],
        }
        rounds = [
            {name: cpu_time(*each, GCNSIM_CACHE_DIR=caches[0]) for name, each in commands.items()}
            for _ in range(REPEATS)
        ]
    best = {name: min(times[name] for times in rounds) for name in commands}
    return best | {"`gcnsim run`, first ever": first}
