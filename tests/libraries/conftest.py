import numpy as np
import pytest

import gcnsim
from tests.support import libraries


@pytest.fixture(scope="session")
def rocrand():
    return gcnsim.load(libraries.path(libraries.ROCRAND))


@pytest.fixture(scope="session")
def rocsparse():
    return gcnsim.load(libraries.path(libraries.ROCSPARSE))


@pytest.fixture
def rng():
    return np.random.default_rng(908)
