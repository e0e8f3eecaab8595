"""Load all that a job reads, and digest it.

The digest is of what was loaded, and not of the files that were named, so it also follows a
source's headers, the compiler, and the files that a launch file names.
"""

import functools
import hashlib
import json
import shlex
import threading
from pathlib import Path
from typing import Any

import numpy as np

from gcnsim.api.module import LEAVE_UNDEFINED, Kernel, Module, load
from gcnsim.api.symbols import imported_only
from gcnsim.campaign.jobs import Job, as_json
from gcnsim.codeobject.names import listed
from gcnsim.errors import CodeObjectError, LaunchError
from gcnsim.formats.launches import GIVEN_KEYS, LaunchRequest, launch_request
from gcnsim.formats.values import path_in
from gcnsim.timing import Machine
from gcnsim.timing.parameters import BUILT_IN


class Inputs:
    """The loader of one job's inputs, which digests all that it loads."""

    def __init__(self, job: Job, session: str) -> None:
        # `session` keys the cache of modules: a worker may outlive a campaign, and files change.
        self.settings, self._folder, self._session = job.settings, job.folder, session
        self._read: list[Any] = []
        self._symbols: dict[str, Any] = {}  # the launch's, once that has been read

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(as_json(self._read)).encode()).hexdigest()

    def depend_on(self, *values: Any) -> None:
        self._read += values

    def module(self, key: str = "file") -> Module:
        """Load a fresh module, with no trace of other jobs in its device variables."""
        settings = self.settings
        module, digests = self._loaded(key, may_import=bool(self._symbols))
        self.depend_on(digests, *filter(None, [settings.get("target")]))
        is_original = key == "file" and "other" in settings
        symbols = imported_only(module.objects, self._symbols) if is_original else self._symbols
        return module.with_symbols(symbols)

    def kernel_names(self) -> list[str]:
        """List the file's kernels without reading the launch, which may define symbols for it."""
        may_import = bool(self.settings.keys() & {"symbols", "launch"})
        return list(self._loaded("file", may_import)[0].kernels)

    def _loaded(self, key: str, may_import: bool) -> tuple[Module, list[str]]:
        settings = self.settings
        paths = (self.path(each) for each in (settings[key], *settings.get("with", [])))
        cflags = settings.get("cflags", "") + (f" {LEAVE_UNDEFINED}" if may_import else "")
        how = settings.get("target"), cflags, settings.get("compiler")
        return _load(tuple(paths), *how, (self._session, threading.get_ident()))

    def launch(self) -> LaunchRequest:
        """Read the job's launch. Jobs run side by side, so each has one thread by default."""
        settings = self.settings
        file, machine = (
            self.path(settings[key]) if key in settings else None for key in ("launch", "machine")
        )
        if machine and not machine.is_file():
            machine = BUILT_IN.get(settings["machine"].lower(), machine)
        given = {key: settings[key] for key in GIVEN_KEYS if key in settings}
        request = launch_request(file, machine, given, self._folder)
        request.options.setdefault("threads", 1)

        options = dict(request.options)
        if isinstance(chip := options.get("timing"), Machine):
            options["timing"] = [chip.name, chip.parameters]
        identities = [id(each) for each in request.arguments if isinstance(each, np.ndarray)]
        aliases = [identities.index(each) for each in identities]
        self.depend_on(
            request.kernel, request.arguments, aliases, options, *filter(None, [request.symbols])
        )
        self._symbols = request.symbols
        return request

    def path(self, written: str) -> Path:
        return path_in(self._folder, written)


def chosen_kernel(module: Module, name: str | None) -> Kernel:
    if (kernel := module.sole_kernel() if name is None else module[name]) is None:
        raise CodeObjectError(f"the job must name one of the kernels: {listed(list(module))}")
    return kernel


@functools.lru_cache(8)
def _load(
    paths: tuple[Path, ...], target: str | None, cflags: str, compiler: str | None, _owner: object
) -> tuple[Module, list[str]]:
    try:
        options = shlex.split(cflags)
    except ValueError as error:
        raise LaunchError(f"cflags: {error}") from None
    module = load(*paths, target=target, options=options, compiler=compiler)
    return module, [hashlib.sha256(code.data).hexdigest() for code in module.objects]
