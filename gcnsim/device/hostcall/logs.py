"""ROCm's function call service, for the functions whose addresses instrumented kernels expect.

A host program puts the address of a function of its own into `<kernel>.host_log`. This does the
same, with a function that keeps the words of each call.
"""

from array import array

import numpy as np

from gcnsim.codeobject.instrumentation import HOST_LOG, HOST_LOG_WORDS, reserved_variables
from gcnsim.device.hostcall.replies import BadRequest, Reply
from gcnsim.device.loader import Image
from gcnsim.device.memory.buffers import Memory

MOST_CALLS = 1 << 22  # that a log keeps in one launch
_KEPT, _DROPPED = (0, 0), (1, 0)


class HostLogs:
    """The host functions of one launch, each of which logs its calls."""

    def __init__(self, kernel: str, image: Image, memory: Memory) -> None:
        self._logs: dict[int, tuple[str, array[int]]] = {}
        for symbol in reserved_variables(image.code, kernel, HOST_LOG):
            address = image.base + symbol.address  # which stands for the function's
            if (variable := memory.view(address, 8)) is not None and variable.flags.writeable:
                variable.view(np.uint64)[0] = address
                self._logs[address] = symbol.name, array("Q")

    def __call__(self, function: int, *words: int) -> Reply:
        if function not in self._logs:
            raise BadRequest(
                f"the kernel calls the host function at {function:#x} through ROCm's function call"
                " service (1), which is simulated only for instrumented kernels' logs"
            )
        _, log = self._logs[function]
        if len(log) == MOST_CALLS * HOST_LOG_WORDS:
            return _DROPPED
        log.extend(words)
        return _KEPT

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            name: np.frombuffer(log, np.uint64).reshape(-1, HOST_LOG_WORDS)
            for name, log in self._logs.values()
        }
