"""The function that installs the Triton driver. Importing this imports neither Triton nor numba."""

import contextlib
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from gcnsim.codeobject import Target
from gcnsim.errors import Error
from gcnsim.programs.settings import ProgramSettings
from gcnsim.timing import Machine

if TYPE_CHECKING:
    from gcnsim.programs.session import Session
    from gcnsim.programs.triton.driver import TritonDriver


def driver_for(session: "Session", raises: bool) -> "TritonDriver":
    if not find_spec("triton"):
        raise Error('running Triton needs that package: pip install "gcnsim[triton]"')
    from gcnsim.programs.triton.driver import TritonDriver

    return TritonDriver(session, raises)


@contextlib.contextmanager
def triton_driver(
    target: str | None = None,
    *,
    check: bool | Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    timing: bool | Machine = False,
) -> Iterator["TritonDriver"]:
    """Within a `with` block, let Triton's `kernel[grid](...)` run on the simulator.

    Its arguments are NumPy arrays, or PyTorch tensors on the CPU. The keywords are those of
    `Kernel.launch`, so by default findings raise `CheckError`. The driver has the `last_run`.
    """
    from gcnsim.programs.session import Session

    settings = ProgramSettings(
        target=None if target is None else Target.requested(target),
        checks=True if check is None else [check] if isinstance(check, str) else check,
        ignore=ignore,
        timing=timing,
    )
    with driver_for(Session(settings, lambda _: None), check is None).installed() as driver:
        yield driver
