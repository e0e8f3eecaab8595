"""Sound kernels that synchronise through memory, each for HIP and OpenCL and in three styles.

    kernel = gcnsim.load(built(sources(), "HIP", "fences", "ziglang"))["spin_lock"]
    buffers = fresh_buffers()
    kernel.launch(*buffers, **SHAPE)
    verify("spin_lock", buffers)

A kernel orders its accesses only by barriers, by the words of `flags`, and by its `LDS_FLAGS`.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.testing import assert_array_equal

from gcnsim.toolchain import compile_source

GROUPS, ITEMS = 4, 128
SHAPE = {"grid": GROUPS, "block": ITEMS}
LANGUAGES = {"HIP": ".hip", "OpenCL": ".cl"}
STYLES = {
    "atomics": ("-DFENCES=0", "-DDATA="),
    "fences": ("-DFENCES=1", "-DDATA="),
    "volatile data": ("-DFENCES=1", "-DDATA=volatile"),
}
LDS_FLAGS = {"lds_pipe": 2}  # how many words at the start of LDS are flags
_FOLDER = Path(__file__).parent


class Buffers(NamedTuple):
    input: np.ndarray
    out: np.ndarray
    data: np.ndarray
    flags: np.ndarray


def fresh_buffers():
    values = np.random.default_rng(0).integers(1, 1 << 16, (GROUPS, ITEMS), np.uint32)
    out, data, flags = (np.zeros(size, np.uint32) for size in (values.size, 2 * values.size, 8))
    return Buffers(values, out, data, flags)


def _handover(x):
    rows = x.copy()
    for group in reversed(range(GROUPS - 1)):
        rows[group] += rows[group + 1, ::-1]
    return rows


def _grid_barrier(x):
    for _ in range(3):
        x = x + np.roll(x, -200)
    return x


def _work_queue(x):
    out = np.zeros_like(x)
    out[1::2, ::32] = 3 * x[1::2, ::32]
    return out


def _global_pipe(x):
    first, second = np.hsplit(x, 2)
    for _ in range(2):
        second = first + second[:, ::-1]
    return np.hstack([first, second])


# For each kernel: the buffer that has its result, and how that must begin, given the input's rows.
KERNELS = {
    "handover": ("out", _handover),
    "mailbox": ("out", lambda x: x[0, :6]),
    "spin_lock": ("data", lambda x: [x[:, ::64].sum(), *[0] * 39, 2 * GROUPS]),
    "swap_lock": ("data", lambda x: x[:, ::64].sum(0)),
    "ticket_lock": ("data", lambda x: x.sum(0)),
    "last_block": ("out", np.sum),
    "look_back": ("out", np.cumsum),
    "relay": ("out", lambda x: x + x[:, :1].sum() - x[:, :1].cumsum(0)),
    "grid_barrier": ("out", _grid_barrier),
    "work_queue": ("out", _work_queue),
    "lds_pipe": ("out", lambda x: np.hstack([4 * x[:, :63:-1] + 6, 0 * x[:, 64:]])),
    "global_pipe": ("out", _global_pipe),
}


def verify(name, buffers):
    result, reference = KERNELS[name]
    expected = np.ravel(reference(buffers.input))
    assert_array_equal(getattr(buffers, result)[: expected.size], expected)


def sources():
    """Each kernel's text, by name."""
    return {name: (_FOLDER / f"{name}.h").read_text() for name in KERNELS}


def built(texts, language, style, compiler):
    """A code object of the kernels whose text is a value of `texts`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels").with_suffix(LANGUAGES[language])
        path.write_text("\n".join([(_FOLDER / "prelude.h").read_text(), *texts.values()]))
        return compile_source(path, STYLES[style], compiler)
