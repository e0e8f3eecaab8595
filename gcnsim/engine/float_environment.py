"""Switch a thread's floating-point environment, which holds its rounding and flush modes.

Handlers use the host's FPU, and expect IEEE's defaults there. The caller's may differ, for example
after `torch.set_flush_denormal`, and must neither reach a result nor be changed by a launch.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_C = ctypes.PyDLL(None)  # these calls are too short to release the GIL for
_Environment = ctypes.c_uint64 * 8  # larger than any platform's fenv_t

# C's FE_DFL_ENV.
if sys.platform == "darwin":
    IEEE_DEFAULTS = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.in_dll(_C, "_FE_DFL_ENV")))
else:
    IEEE_DEFAULTS = ctypes.c_void_p(-1)


def current_environment() -> object:
    _C.fegetenv(environment := _Environment())
    return environment


@contextmanager
def float_environment(environment: object = IEEE_DEFAULTS) -> Iterator[None]:
    """Give this thread an environment for the length of a block, or of a decorated function."""
    before = current_environment()
    try:
        _C.fesetenv(environment)
        yield
    finally:
        _C.fesetenv(before)
