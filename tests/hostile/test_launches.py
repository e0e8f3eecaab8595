"""Launch files, `.npy` files and options that are absurd, damaged or merely from Windows."""

import contextlib
import io
import itertools
import random
from pathlib import Path

import numpy as np
import pytest

import gcnsim
from gcnsim.formats.launches import launch_request
from gcnsim.formats.values import value_of
from tests.support.kernels import assembly

LAUNCH = """# größe
version = 1
kernel = "k"
grid = [2, 1]
block = 64
shared = 16
max_instructions = 100
args = ['data/a.npy', "float32:4x4=range", "int64=5", 0.5, "null", "bytes=00ff"]
"""
A = np.arange(6, dtype=np.float32)


@pytest.fixture
def request_for(tmp_path):
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/a.npy", A)

    def read(data):
        (tmp_path / "launch.toml").write_bytes(data)
        return launch_request(tmp_path / "launch.toml", None, {}, Path())

    return read


@pytest.fixture
def array_in(tmp_path):
    def read(data):
        (tmp_path / "a.npy").write_bytes(data)
        return value_of("a.npy", 0, tmp_path)

    return read


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def npy(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


def described(shape, descr="<f4"):
    return str({"descr": descr, "fortran_order": False, "shape": shape})


def damaged(chance, data, pieces):
    at = chance.randrange(len(data))
    piece = chance.choice([chance.randbytes(1), *pieces])
    return data[:at] + piece + data[at + chance.choice([0, 1, 1, 5]) :]


def test_a_launch_file_from_windows(request_for):
    text = "\ufeff" + LAUNCH.replace("\n", "\r\n").replace("/", "\\")
    request = request_for(text.encode())
    written = {"grid": [2, 1], "block": 64, "shared": 16, "max_instructions": 100}
    assert request.options == written | {"check": True}
    assert request.arguments[0].tolist() == A.tolist()
    assert repr(request) == repr(request_for(LAUNCH.encode()))


def test_damaged_launch_files(request_for):
    kernel, chance, launched = assembly("s_endpgm"), random.Random(1), 0
    pieces = [b"", b"[", b"{a=", b"-", b"9" * 20, b"0x" + b"f" * 5000, b"1e999", b"nan", b"true"]
    pieces += [b"\\u0000", b"\n", b"#", b"1979-05-27", b"x", b"[" * 2000, b"\xff"]
    for _ in range(300):
        with contextlib.suppress(gcnsim.Error):
            request = request_for(damaged(chance, LAUNCH.encode(), pieces))
            kernel.launch(*request.arguments, **request.options, threads=1)
            launched += 1
    assert 5 < launched < 150


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"grid": 2**31}, "at most 4,294,967,295 work-items along an axis"),
        ({"grid": (2**16, 2**16, 2)}, "at most 4,294,967,296 workgroups"),
        ({"grid": itertools.count(1)}, "one to three whole numbers"),
        ({"block": (1024, 1024)}, "at most 1024 work-items"),
        ({"global_offset": 2**32}, "along an axis"),
        ({"shared": 2**40}, "there are 65,536"),
        ({"shared": 16**5000}, "20,001 bits"),
        ({"stack": 131_057}, "the limit is 131,056"),
        ({"threads": 1025}, "at most 1,024 threads"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_absurd_options(options, cause):
    with pytest.raises(gcnsim.LaunchError, match=cause):
        assembly("s_endpgm").launch(**{"grid": 1, "block": 64} | options)


@pytest.mark.parametrize(("stack", "frame"), [(None, 1024), (16, 64), (4096, 4096)])
def test_a_stack_includes_the_fixed_scratch_as_in_rocm(stack, frame):
    kernel = assembly(
        "s_load_dwordx2 s[0:1], s[0:1]\ns_waitcnt 0\ns_store_dword s2, s[0:1], 0 glc\ns_endpgm",
        private_segment_fixed_size=64,
        uses_dynamic_stack=1,
        user_sgpr_private_segment_size=1,
    )
    kernel.launch(out := np.zeros(1, np.uint32), grid=1, block=1, stack=stack)
    assert out[0] == frame


@pytest.mark.parametrize("written", ["uint8:34359738369", "float64:99999x99999=random"])
def test_an_absurd_buffer(written):
    with pytest.raises(gcnsim.LaunchError, match="at most 32 GiB"):
        value_of(written, 0, Path())


def test_fills_longer_than_one_piece():
    size = 2**20 + 3
    assert np.array_equal(value_of(f"int32:{size}=range", 0, Path()), np.arange(size))
    expected = np.random.default_rng(7).random(size)
    assert np.array_equal(value_of(f"float64:{size}=random", 7, Path()), expected)
    assert np.signbit(value_of("float32:2=-0.0", 0, Path())).all()


@pytest.mark.parametrize(
    "array",
    [A, A[:0], A[0], A.astype(">f8"), A.reshape(2, 3).T, np.ones(2, [("é€", ">i2"), ("b", "f4")])],
    ids=["plain", "empty", "scalar", "big-endian", "fortran", "structured"],
)
@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_npy_files_of_every_layout(array_in, array):
    found = array_in(saved(array))
    assert (type(found), found.tolist()) == (np.ndarray, array.tolist())
    assert found.flags.c_contiguous
    assert found.flags.writeable
    assert found.dtype.isnative


@pytest.mark.parametrize(
    "data",
    [
        saved(np.array([{}])),
        saved(A)[:-1],
        saved(A) + b"\0",
        npy(described((2**40,))),
        npy(described((2**32, 2**32))),
        npy(described((2**70,))),
        npy(described((-1,)), bytes(4)),
        npy(described((1,), "O"), bytes(8)),
        npy("{[]: 1}"),
        npy("(" * 500),
        b"PK\3\4",
        b"",
    ],
    ids=range(12),
)
def test_npy_files_that_lie(array_in, data):
    with pytest.raises(gcnsim.LaunchError, match="it is damaged"):
        array_in(data)


@pytest.mark.filterwarnings("ignore")
def test_damaged_npy_files(array_in):
    chance, read = random.Random(2), 0
    for _ in range(300):
        with contextlib.suppress(gcnsim.LaunchError):
            read += array_in(damaged(chance, saved(A), [b"(", b"'", b"9", b"-", b"O"])).nbytes > 0
    assert 0 < read < 150
