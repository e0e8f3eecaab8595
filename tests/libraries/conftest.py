import numpy as np
import pytest

import gcnsim
import instrument
from tests.instrument.oracle import verified, verified_without_its_note
from tests.support import libraries

_TRIED = set()


@pytest.fixture(scope="session")
def rocrand():
    return gcnsim.load(libraries.path(libraries.ROCRAND))


@pytest.fixture(scope="session")
def rocsparse():
    return gcnsim.load(libraries.path(libraries.ROCSPARSE))


@pytest.fixture(scope="module", autouse=True)
def _triton_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        patch.setenv("TRITON_DEFAULT_FP_FUSION", "1")  # the default differs between versions
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(908)


@pytest.fixture(autouse=True)
def _with_every_tool(request, monkeypatch):
    """Each kernel's first launch follows two in lockstep for each tool: with a map and without."""
    launch = gcnsim.Kernel.launch

    def instrumented_first(kernel, *arguments, **options):
        module = kernel.module
        if kernel not in _TRIED and not options.get("check"):  # or it may have findings of its own
            _TRIED.add(kernel)
            (key,) = (key for key, each in module.kernels.items() if each is kernel)
            for tool in instrument.TOOLS:
                patched = instrument.apply(module, tool, [key])[kernel.name]
                verified(kernel, patched, *arguments, **options)
                verified_without_its_note(kernel, patched, *arguments, **options)
        return launch(kernel, *arguments, **options)

    if request.config.getoption("--every-tool"):
        monkeypatch.setattr(gcnsim.Kernel, "launch", instrumented_first)
