"""Runs a module's init kernels before anything uses it, and its fini kernels as it is unloaded."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

from gcnsim.codeobject import CodeObject
from gcnsim.device.loader import Images
from gcnsim.device.options import LaunchOptions
from gcnsim.device.run import CheckError, Run
from gcnsim.errors import KernelFault, LaunchError

Launcher = Callable[[CodeObject, str, LaunchOptions], Run]

_KINDS = ("init", "fini")
_INHERITED = ("check", "ignore", "ulp", "stack", "services", "host_timeout")


class Lifetime:
    """Knows which objects have been initialised. `launch` runs a kernel that has no arguments."""

    def __init__(self, images: Images, launch: Launcher) -> None:
        self._images, self._launch = images, launch
        self._started: list[CodeObject] = []
        self._ready: set[CodeObject] = set()  # those that have started, with all that they need
        self._ran: set[tuple[CodeObject, str]] = set()
        self._unreported: list[Run] = []
        self._is_unloaded = False
        self._lock = threading.RLock()

    def start(self, code: CodeObject, options: LaunchOptions | None = None) -> None:
        """Run the init kernels that must precede a use of the object, unless they have run."""
        if code in self._ready:
            return
        with self._lock:
            for each in self._starting_with(code):
                for name in each.kernels_of_kind("init"):
                    if (each, name) not in self._ran:
                        with self._undone_on_error():
                            self._unreported.append(self._launch(each, name, _one_item(options)))
                if each not in self._started:
                    self._started.append(each)
            self._ready.add(code)

    def assume_started(self) -> None:
        """Run no init kernel: the variables will be copied from a module in which they ran."""
        self._ready.update(self._images.objects)

    def note_run(self, code: CodeObject, name: str) -> None:
        """Record that an init or a fini kernel has run, if only because the user launched it."""
        self._ran.add((code, name))

    def take_unreported(self) -> list[Run]:
        """Return the runs of init kernels whose output nobody has been given."""
        with self._lock:
            runs, self._unreported = self._unreported, []
        return runs

    def unload(self, options: LaunchOptions) -> list[Run]:
        """Run the fini kernels of the objects that were started, in the reverse order."""
        with self._lock:
            runs = self.take_unreported()
            try:
                while self._started:
                    code = self._started.pop()
                    for name in code.kernels_of_kind("fini"):
                        if (code, name) not in self._ran:
                            with following(runs):
                                runs.append(self._launch(code, name, _one_item(options)))
            finally:
                self._started, self._is_unloaded = [], True
            return runs

    def require_loaded(self, kernel: str) -> None:
        if self._is_unloaded:
            raise LaunchError(f"the module of {kernel} has been unloaded")

    def _starting_with(self, code: CodeObject) -> list[CodeObject]:
        """List the objects that start when this is first used, each after those it imports from."""
        ordered: list[CodeObject] = []
        seen: set[CodeObject] = set()

        def visit(each: CodeObject) -> None:
            if each not in seen:
                seen.add(each)
                for image in self._images.load(each).imports:
                    visit(image.code)
                ordered.append(each)

        for each in self._images.objects:
            if each is code or (not each.bundled and any(map(each.kernels_of_kind, _KINDS))):
                visit(each)
        return ordered

    @contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        """An init kernel that fails is tried again at the next use, and must find what it found."""
        variables = (b.array for image in self._images.loaded for b in image.buffers)
        saved = [(array, array.copy()) for array in variables if array.flags.writeable]
        try:
            yield
        except BaseException:
            for array, before in saved:
                array[:] = before
            raise


def joined(main: Run, before: Sequence[Run] = (), after: Sequence[Run] = ()) -> Run:
    """Return a run that also has the output and the findings of init and fini kernels."""
    if not before and not after:
        return main
    runs = [*before, main, *after]
    return replace(
        main,
        stdout="".join(run.stdout for run in runs),
        findings=tuple(finding for run in runs for finding in run.findings),
        ignored=tuple(finding for run in runs for finding in run.ignored),
    )


@contextmanager
def following(earlier: Sequence[Run]) -> Iterator[None]:
    """Add what earlier runs printed and found to the error with which a later one ends."""
    try:
        yield
    except KernelFault as fault:
        fault.stdout = "".join(run.stdout for run in earlier) + fault.stdout
        fault.findings = (*(each for run in earlier for each in run.findings), *fault.findings)
        raise
    except CheckError as error:
        error.run = joined(error.run, before=earlier)
        raise


def _one_item(options: LaunchOptions | None) -> LaunchOptions:
    """ROCm launches one work-item. How it is checked is up to the launch that brought it about."""
    inherited = {key: value for key, value in (options or {}).items() if key in _INHERITED}
    return cast(LaunchOptions, inherited) | LaunchOptions(grid=1, block=1)
