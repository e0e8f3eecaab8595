"""What it costs to run one kernel out of the 1.3 GB rocSPARSE, beside a small code object.

    python benchmarks/loading.py /usr/lib/x86_64-linux-gnu/librocsparse.so.0

Needs Linux, and Debian 12's librocsparse0. Each run is a fresh process, with its handlers already
in the cache and the file in the page cache. Every result is checked against NumPy.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

VADD = Path(__file__).parents[1] / "examples" / "vadd.cl"
AXPYI_SYMBOL = "_ZL12axpyi_kernelILj256EiffEvT0_T2_PKT1_PKS0_PS2_21rocsparse_index_base_"
AXPYI_NAME = "axpyi_kernel<256u, int, float, float>"
SIZE = 1024
REPEATS = 5  # of which the fastest counts


def measure(path, name):
    """In a process that has imported nothing yet."""
    times = [time.perf_counter()]
    import numpy as np

    import gcnsim

    times.append(time.perf_counter())
    module = gcnsim.load(path)
    times.append(time.perf_counter())
    kernel = module[name]
    times.append(time.perf_counter())

    x, y = np.random.default_rng(0).random((2, SIZE), np.float32)
    expected, indices = x + y, np.arange(SIZE, dtype=np.int32)
    arguments = (x, y, y, SIZE) if name == "vadd" else (SIZE, 1.0, x, indices, y, 0)
    kernel.launch(*arguments, grid=SIZE // 256, block=256, check=False)
    times.append(time.perf_counter())
    np.testing.assert_array_equal(y, expected)

    # Not getrusage, whose peak a process inherits from its parent.
    peak = re.search(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())
    return {
        "stages": np.diff(times).tolist(),
        "peak": int(peak[1]) * 1024,
        "cpu": time.process_time(),
    }


def in_own_process(path, name):
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, __file__, path, name])
    return {"whole": time.perf_counter() - start, **json.loads(output)}


def report(title, path, name):
    runs = [in_own_process(path, name) for _ in range(REPEATS)]
    best = min(runs, key=lambda run: run["whole"])
    seconds = " | ".join(f"{each:.2f} s" for each in (*best["stages"], best["whole"], best["cpu"]))
    size = Path(path).stat().st_size
    print(f"| {title} | {size:,} | {seconds} | {best['peak'] / 1e6:.0f} MB |")


def main(library):
    import gcnsim

    print("| Kernel | File, bytes | Import | Load | Look up | Launch | Whole | CPU | Peak memory |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "vadd.hsaco")
        gcnsim.load(VADD).save(small)
        report("vadd", small, "vadd")
    report("rocSPARSE's axpyi, by symbol", library, AXPYI_SYMBOL)
    report("rocSPARSE's axpyi, by C++ name", library, AXPYI_NAME)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [library]:
            main(library)
        case [path, name]:
            print(json.dumps(measure(path, name)))
        case _:
            sys.exit(__doc__)
