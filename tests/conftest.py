import gc
import os
import random
from itertools import groupby

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "sweep: a long test, which runs only if CI is set")
    config.addinivalue_line("markers", "sampled: a quarter of its cases run, or all if CI is set")
    gc.set_threshold(50_000)  # compiling and translating make many objects, and few cycles


def pytest_collection_modifyitems(config, items):
    if os.environ.get("CI"):
        return
    left_out = set()
    sampled = (item for item in items if item.get_closest_marker("sampled"))
    for name, group in groupby(sorted(sampled, key=_test_of), _test_of):
        cases = [item for item in group if not item.get_closest_marker("sweep")]
        left_out.update(random.Random(name).sample(cases, len(cases) * 3 // 4))
    config.hook.pytest_deselected(items=[*left_out])
    items[:] = [item for item in items if item not in left_out]


def _test_of(case):
    return case.nodeid.partition("[")[0]


def pytest_runtest_setup(item):
    if item.get_closest_marker("sweep") and not os.environ.get("CI"):
        pytest.skip("a long sweep; set CI to run it")


def pytest_unconfigure():
    gc.unfreeze()  # or Triton would report what was frozen as leaked


def pytest_addoption(parser):
    help = "Verify each instrumentation tool on each kernel that tests/libraries launches."
    parser.addoption("--every-tool", action="store_true", help=help)


@pytest.fixture(autouse=True, scope="module")
def _spare_the_collector():
    """It would spend a tenth of the run in walking what numba and earlier tests have cached."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="module")
def quick_assembler():
    """For generated graphs: ziglang takes a third of the time of an installed clang and linker."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GCNSIM_COMPILER", "ziglang")
        yield
