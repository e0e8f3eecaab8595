"""Runs a Python script in this process, with the Triton driver installed."""

import atexit
import contextlib
import gc
import runpy
import sys
import traceback
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from gcnsim.errors import KernelFault
from gcnsim.programs.session import Session
from gcnsim.programs.triton.installation import driver_for


def run_script(session: Session, path: Path, arguments: Sequence[str]) -> int:
    """Run a script as `python` would, and return its exit status."""
    atexit.unregister(gc.freeze)  # the script's objects must be finalised, as they would be there
    with (
        driver_for(session, raises=False).installed(),
        _cuda_on_the_cpu() if b"torch" in path.read_bytes() else contextlib.nullcontext(),
        patch.object(sys, "argv", [*arguments]),
        patch.object(sys, "path", [str(path.resolve().parent), *sys.path]),
    ):
        try:
            runpy.run_path(str(path), run_name="__main__")
        except SystemExit as stop:
            if not isinstance(stop.code, int | None):
                print(stop.code, file=sys.stderr)
            return stop.code % 256 if isinstance(stop.code, int) else stop.code is not None
        except KernelFault:  # which has been reported
            return 1
        except Exception as error:
            frames = error.__traceback__
            while frames and frames.tb_frame.f_code.co_filename != str(path):
                frames = frames.tb_next
            traceback.print_exception(type(error), error, frames)
            return 1
    return 0


@contextlib.contextmanager
def _cuda_on_the_cpu() -> Iterator[None]:
    """Make PyTorch put on the CPU the tensors that a script asks to have on the GPU."""
    if not find_spec("torch"):
        yield
        return
    import torch

    def moved(value: Any) -> Any:
        is_device = isinstance(value, str | torch.device)
        return "cpu" if is_device and str(value).partition(":")[0] == "cuda" else value

    class OnTheCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, _: Any, arguments: Any = (), keywords: Any = None
        ) -> Any:
            if function == torch.Tensor.is_cuda.__get__:
                return True
            if function is torch.Tensor.cuda:
                return arguments[0].clone()
            if function is torch.Tensor.to:
                arguments = [*map(moved, arguments)]
            if keywords and "device" in keywords:
                keywords = keywords | {"device": moved(keywords["device"])}
            return function(*arguments, **keywords or {})

    with OnTheCpu(), patch.object(torch.cuda, "synchronize", lambda device=None: None):
        yield
