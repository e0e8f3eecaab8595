"""Arrays that are not NumPy's: whatever has a buffer, or speaks DLPack."""

import array
import ctypes
import gc
import mmap
import weakref

import numpy as np
import pytest

import gcnsim
import instrument
from tests.support.kernels import assembly, example, hip

ONE = {"grid": 1, "block": 1}
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor:
    """Speaks DLPack alone, through NumPy's exporter."""

    def __init__(self, values, device=1):
        self.values, self.device = values, device

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


class OldTensor(Tensor):
    def __dlpack__(self, stream=None):
        return self.values.__dlpack__()


class Copier(Tensor):
    def __dlpack__(self):
        return self.values.copy().__dlpack__()


class Forged(Tensor):
    """Exports what NumPy cannot. The offsets are those of dlpack.h's DLManagedTensorVersioned."""

    def __init__(self, values, **changes):
        super().__init__(values)
        self.changes = changes

    def __dlpack__(self, **options):
        capsule = super().__dlpack__(**options)
        for name, value in self.changes.items():
            offset = {"major": 0, "flags": 24, "code": 52, "bits": 53}[name]
            ctypes.memset(_pointer_in(capsule, b"dltensor_versioned") + offset, value, 1)
        return capsule


class Storage:
    def __init__(self, values):
        self.data_ptr, self.nbytes = lambda: values.ctypes.data, lambda: values.nbytes


class StoredTensor(Tensor):
    """Names its storage, as PyTorch's do."""

    def __init__(self, values, storage=None):
        super().__init__(values)
        self.storage = storage or Storage(values)

    def untyped_storage(self):
        return self.storage

    def __getitem__(self, part):
        return StoredTensor(self.values[part], self.storage)


def mapped(values):
    memory = mmap.mmap(-1, values.nbytes)
    memory.write(values)
    return memory


KINDS = {
    "bytearray": bytearray,
    "memoryview": lambda values: memoryview(bytearray(values)).cast("f"),
    "array": lambda values: array.array("f", values),
    "ctypes": lambda values: (ctypes.c_float * len(values))(*values),
    "mmap": mapped,
    "dlpack": Tensor,
    "old dlpack": OldTensor,
    "storage": StoredTensor,
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


def floats(given):
    return np.frombuffer(getattr(given, "values", given), np.float32).tolist()


def ramp(n=64):
    return np.arange(n, dtype=np.float32)


def vadd(a, b, c):
    example("vadd.cl").launch(a, b, c, 64, grid=1, block=64)


def store_own_address():
    """It has no metadata, so what is a pointer has to be told from the value."""
    return assembly("""
        s_load_dwordx2 s[2:3], s[0:1], 0
        v_mov_b32 v2, 0
        s_waitcnt lgkmcnt(0)
        v_mov_b32 v0, s2
        v_mov_b32 v1, s3
        global_store_dwordx2 v2, v[0:1], s[2:3]
        s_endpgm""")


@each_kind
def test_it_is_updated_in_place_and_has_its_own_bounds(make):
    c = make(np.zeros(64, np.float32))
    vadd(make(ramp()), make(ramp()), c)
    assert floats(c) == list(range(0, 128, 2))
    with pytest.raises(gcnsim.KernelFault, match=r"offset 252 of argument 2 \(c\)"):
        vadd(c, c, make(ramp(63)))


@each_kind
def test_it_keeps_its_address_and_can_be_reached_through_it(make):
    given = make(ramp())
    store_own_address().launch(given, **ONE)
    address = int(np.frombuffer(getattr(given, "values", given), np.uint64)[0])
    gc.collect()
    assert gcnsim.address_of(given) == address
    vadd(ramp(), ramp(), address)
    assert floats(given) == list(range(0, 128, 2))

    del given
    with pytest.raises(gcnsim.KernelFault, match="in no buffer"):
        vadd(ramp(), ramp(), address)


@each_kind
def test_compare_leaves_it_alone_and_profile_updates_it(make):
    kernel, given = store_own_address(), make(ramp())
    patched = instrument.apply(kernel.module, "block-count")["k"]
    assert gcnsim.compare(kernel, patched, given, **ONE).equivalent
    assert gcnsim.compare(kernel, store_own_address(), given, **ONE).equivalent
    assert not gcnsim.compare(kernel, assembly("s_endpgm"), given, **ONE).equivalent
    assert floats(given) == ramp().tolist()
    gcnsim.profile(kernel, given, **ONE)
    assert floats(given)[:2] != [0, 1]


@pytest.mark.parametrize("kind", ["memoryview", "storage"])
def test_views_keep_their_distance(kind):
    whole = KINDS[kind](ramp())
    assert gcnsim.address_of(whole[10:]) - gcnsim.address_of(whole) == 40


def test_a_view_from_another_library_lies_within_the_array_that_has_an_address():
    whole = ramp()
    address = gcnsim.address_of(whole)
    assert gcnsim.address_of(Tensor(whole[10:])) == address + 40
    assert gcnsim.address_of(memoryview(whole)[10:]) == address + 40
    assert gcnsim.address_of(np.from_dlpack(whole[10:])) == address + 40


def test_views_that_overlap_share_their_data_even_in_a_comparison():
    values = ramp(96)
    first, second = Tensor(values[:64]), Tensor(values[32:])
    module = hip("""
        __global__ void relay(float *first, float *second) { first[32] = 7, second[1] = *second; }
        __global__ void direct(float *first, float *second) { first[32] = first[33] = 7; }""")
    assert gcnsim.compare(module["relay"], module["direct"], first, second, **ONE).equivalent
    module["relay"].launch(first, second, **ONE)
    assert values[31:35].tolist() == [31, 7, 7, 34]


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        ("bytearray", bytearray.clear),
        ("array", lambda values: values.extend(range(1 << 16))),
        ("mmap", mmap.mmap.close),
    ],
    ids=["emptied", "grown", "closed"],
)
def test_an_address_faults_once_its_memory_has_gone(kind, spoil):
    given = KINDS[kind](ramp())
    address = gcnsim.address_of(given)
    spoil(given)
    with pytest.raises(gcnsim.KernelFault, match="in no buffer"):
        vadd(ramp(), ramp(), address)


def test_a_numpy_array_that_has_an_address_cannot_be_resized_under_it():
    values = ramp()
    gcnsim.address_of(values)
    with pytest.raises(ValueError, match="cannot resize"):
        values.resize(1 << 16, refcheck=False)


def test_the_export_is_released():
    values = ramp()
    vadd(Tensor(values), OldTensor(values), ramp())
    alive = weakref.ref(values)
    del values
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("make", [Tensor, memoryview])
def test_a_read_only_array_is_read_and_never_written(make):
    values, c = ramp(), ramp()
    values.flags.writeable = False
    vadd(make(values), c, c)
    with pytest.raises(gcnsim.KernelFault, match="read-only"):
        vadd(c, c, make(values))
    assert (c / 2).tolist() == values.tolist() == list(range(64))


@pytest.mark.parametrize("make", [np.asarray, Tensor])
def test_an_array_that_is_made_read_only_is_not_written_through_its_address(make):
    values = ramp()
    address = gcnsim.address_of(given := make(values))
    values.flags.writeable = False
    with pytest.raises(gcnsim.KernelFault, match="read-only"):
        vadd(ramp(), ramp(), address)
    assert floats(given) == list(range(64))


def test_bfloat16_passes_as_its_bits():
    bits = np.zeros(4, np.uint16)
    tensor = Forged(bits, code=4)
    with pytest.raises((RuntimeError, BufferError)):
        np.from_dlpack(tensor)
    kernel = hip("""
        struct hip_bfloat16 { unsigned short bits; };
        __global__ void fill(hip_bfloat16 *out, hip_bfloat16 value) { out[threadIdx.x] = value; }
    """)["fill"]
    kernel.launch(tensor, Forged(np.array(0x3FC0, np.uint16), code=4), grid=1, block=4)
    assert bits.tolist() == [0x3FC0] * 4
    kernel.launch(tensor, -2, **ONE)
    assert bits[0] == 0xC000


@pytest.mark.parametrize("make", [bytearray, Tensor, StoredTensor])
def test_an_empty_array_holds_nothing(make):
    with pytest.raises(gcnsim.KernelFault, match="memory-fault"):
        vadd(ramp(), ramp(), make(ramp(0)))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Tensor(ramp(), device=10), "is a Tensor that cannot be shared: it is not in the CPU's"),
        (Tensor(np.zeros(64, "M8[s]")), "cannot be shared: DLPack only supports"),
        (Forged(ramp(), flags=2), "only a copy"),
        (Copier(ramp()), "gives other memory each time"),
        (Forged(ramp(), major=2), "DLPack 2"),
        (Forged(ramp(), code=17, bits=4), "not whole bytes"),
        ((ctypes.py_object * 64)(), "Python objects"),
        (bytes(256), "array.*, not (the given )?bytes"),
    ],
    ids=range(8),
)
def test_refused(value, message):
    with pytest.raises(gcnsim.LaunchError, match=message):
        vadd(value, ramp(), ramp())
    with pytest.raises(gcnsim.LaunchError, match=message):
        gcnsim.address_of(value)


def test_bytes_pass_by_value_and_a_bytearray_does_not():
    kernel, a = example("vadd.cl"), ramp()
    kernel.launch(a, a, a, (2).to_bytes(4, "little"), grid=1, block=64)
    assert a[:3].tolist() == [0, 2, 2]
    with pytest.raises(gcnsim.LaunchError, match="or bytes, not the given bytearray"):
        kernel.launch(a, a, a, bytearray(4), grid=1, block=64)
