"""AMD's own kernels, from Debian 12's librocrand1, librocsparse0 and librocprim-dev (ROCm 5.3).

Install the packages, or unpack them and name the folder of the libraries in GCNSIM_TEST_LIBRARIES.
"""

import os
from pathlib import Path

from tests.support import oracles

ROCRAND, ROCSPARSE = "librocrand.so.1", "librocsparse.so.0"
ROCPRIM = "../../include/rocprim"  # it has only headers
BITSANDBYTES = "bitsandbytes/libbitsandbytes_rocm72.so"
_INSTALLED = "/usr/lib/x86_64-linux-gnu"


def path(name):
    for folder in filter(None, (os.environ.get("GCNSIM_TEST_LIBRARIES"), _INSTALLED)):
        if (library := Path(folder, name)).exists():
            return library
    return oracles.missing(f"Debian's {name} (installed, or in GCNSIM_TEST_LIBRARIES)")


def from_wheel(name):
    """A file of PyPI's amd-aiter or bitsandbytes, unpacked into the folder GCNSIM_TEST_WHEELS."""
    found = Path(os.environ.get("GCNSIM_TEST_WHEELS", "."), name)
    return found if found.exists() else oracles.missing(f"{name} in GCNSIM_TEST_WHEELS")
