import numpy as np
import pytest

import gcnsim
from tests.support.debugging import TICKETS
from tests.support.kernels import assembly, example


@pytest.fixture
def abc():
    return (
        np.arange(512, dtype=np.float32),
        np.full(512, 0.5, np.float32),
        np.zeros(512, np.float32),
    )


@pytest.fixture
def divergent(abc):
    with gcnsim.debug(example("divergent.s"), *abc, 500, grid=2, block=256) as debugger:
        yield debugger


@pytest.fixture
def tickets():
    return assembly(TICKETS, group_segment_fixed_size=512)
