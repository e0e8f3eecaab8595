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

from gcnsim.api.module import Kernel, Module, load
from gcnsim.campaign.jobs import Job, as_json
from gcnsim.codeobject.names import listed
from gcnsim.errors import CodeObjectError, LaunchError
from gcnsim.formats.launches import KEYS, LaunchRequest, launch_request
from gcnsim.formats.values import path_in
from gcnsim.timing import Machine


class Inputs:
    """The loader of one job's inputs, which digests all that it loads."""

    def __init__(self, job: Job, session: str) -> None:
        # `session` keys the cache of modules: a worker may outlive a campaign, and files change.
        self.settings, self._folder, self._session = job.settings, job.folder, session
        self._read: list[Any] = []

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(as_json(self._read)).encode()).hexdigest()

    def depend_on(self, *values: Any) -> None:
        self._read += values

    def module(self, key: str = "file") -> Module:
        """Load a fresh module, with no trace of other jobs in its device variables."""
        settings = self.settings
        paths = (self.path(each) for each in (settings[key], *settings.get("with", [])))
        how = settings.get("target"), settings.get("cflags", ""), settings.get("compiler")
        module, digests = _load(tuple(paths), *how, (self._session, threading.get_ident()))
        self.depend_on(digests, *filter(None, [settings.get("target")]))
        return module.with_objects(module.objects)

    def launch(self) -> LaunchRequest:
        """Read the job's launch. Jobs run side by side, so each has one thread by default."""
        settings = self.settings
        file, machine = (
            self.path(settings[key]) if key in settings else None for key in ("launch", "machine")
        )
        given = {key: settings[key] for key in (*KEYS, "timing") if key in settings}
        request = launch_request(file, machine, given, self._folder)
        request.options.setdefault("threads", 1)

        options = dict(request.options)
        if isinstance(chip := options.get("timing"), Machine):
            options["timing"] = [chip.name, chip.parameters]
        identities = [id(each) for each in request.arguments if isinstance(each, np.ndarray)]
        aliases = [identities.index(each) for each in identities]
        self.depend_on(request.kernel, request.arguments, aliases, options)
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
