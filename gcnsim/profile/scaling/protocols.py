"""The host's side of a user's own hostcall protocol, as a Python file defines it."""

import runpy
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from gcnsim.api.module import Module
from gcnsim.errors import Error

_PAUSE = 1e-5  # seconds between two calls of `serve`


class HostProtocol:
    """A file's `symbols`, `services`, `reset(module, n)` and `serve()`, each of which is optional.

    Without a file there are only ROCm's own hostcalls.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        if path and not path.is_file():
            raise Error(f"{path}: no such file")
        self._names: dict[str, Any] = self._call(runpy.run_path, str(path)) if path else {}
        if path and not self._names.keys() & {"serve", "services"}:
            raise Error(f"the protocol in {path} must define the function serve, or services")
        self.symbols = self._table("symbols")
        self.services = {n: partial(self._call, f) for n, f in self._table("services").items()}

    @contextmanager
    def serving(self, module: Module, n: int) -> Iterator[Counter[str]]:
        """Serve a launch on a thread, and yield a running count of its requests."""
        requests, failures, done = Counter[str](), list[Error](), threading.Event()

        def poll() -> None:
            try:
                while not done.wait(_PAUSE):
                    requests.update(self._serve())
            except Error as failure:
                failures.append(failure)

        if "reset" in self._names:
            self._call(self._names["reset"], module, n)
        if "serve" not in self._names:
            yield requests
            return
        requests.update(self._serve())  # so that a plain mistake does not take a timeout to show
        (thread := threading.Thread(target=poll, name="gcnsim protocol")).start()
        try:
            yield requests
        finally:
            done.set()
            thread.join()
            for failure in failures:  # which is why the launch has failed, if it has
                raise failure from None
        requests.update(self._serve())  # for which no wave waited

    def _serve(self) -> list[str]:
        answered = self._call(self._names["serve"])
        if answered is not None and not isinstance(answered, Iterable):
            raise Error(
                f"serve in {self._path} must return a list of the requests that it has answered,"
                f" not {type(answered).__name__}"
            )
        return [] if answered is None else self._call(lambda: [*map(repr, answered)])

    def _table(self, name: str) -> Mapping[Any, Any]:
        if not isinstance(table := self._names.get(name, {}), Mapping):
            raise Error(f"{name} in {self._path} must be a dict, not {type(table).__name__}")
        return table

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Report an exception from the user's code as bad input, with its traceback."""
        try:
            return function(*arguments)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if frame.filename == str(self._path)]
            lines = *traceback.format_list(own), *traceback.format_exception_only(error)
            raise Error(
                f"the protocol in {self._path} failed:\n{''.join(lines).rstrip()}"
            ) from None
