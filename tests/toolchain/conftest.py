import pytest

import gcnsim


@pytest.fixture
def kernel(tmp_path):
    """Compiles the kernel `k` of a source as a user with only the ziglang wheel would."""

    def compile_kernel(text, *options, suffix=".cl"):
        path = tmp_path / f"k{suffix}"
        path.write_text(text)
        return gcnsim.load(path, options=options, compiler="ziglang")["k"]

    return compile_kernel
