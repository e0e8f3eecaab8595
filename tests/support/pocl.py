"""Runs OpenCL source natively on PoCL, the oracle for what a kernel should compute."""

import functools

import numpy as np

from tests.support import oracles


@functools.cache
def _queue():
    cl = oracles.package("pyopencl")
    try:
        platforms = cl.get_platforms()
    except cl.LogicError:  # how the loader says that there are none
        platforms = []
    for platform in platforms:
        if platform.name == "Portable Computing Language":
            return cl.CommandQueue(cl.Context(platform.get_devices()[:1]))
    return oracles.missing("PoCL")


class Program:
    def __init__(self, source, options=()):
        self._cl = oracles.package("pyopencl")
        self._program = self._cl.Program(_queue().context, source).build(list(options))

    def launch(self, name, *arguments, grid, block):
        """As in gcnsim: `grid` counts workgroups, and arrays are updated in place.

        Scalars are NumPy's, which have a size.
        """
        cl, queue = self._cl, _queue()
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        passed = [
            cl.Buffer(queue.context, flags, hostbuf=each) if isinstance(each, np.ndarray) else each
            for each in arguments
        ]
        grid, block = ((*np.atleast_1d(extent).tolist(), 1, 1)[:3] for extent in (grid, block))
        cl.Kernel(self._program, name)(queue, grid, block, *passed, g_times_l=True)
        for argument, buffer in zip(arguments, passed, strict=True):
            if isinstance(argument, np.ndarray):
                cl.enqueue_copy(queue, argument, buffer)
