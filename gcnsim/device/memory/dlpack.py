"""Reads what DLPack exports.

`np.from_dlpack` will not do: it refuses bfloat16 and the 8-bit floats, and makes whatever comes by
the protocol's first version read-only.
"""

import ctypes
from typing import Any

import numpy as np

_HOST_DEVICES = (1, 3, 11)  # the CPU, and its memory as pinned by CUDA or by ROCm
_READ_ONLY, _COPIED = 1, 2
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_NUMPYS_TYPES = {np.dtype(code).str[1:] for code in "?bBhHiIqQefdFD"}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(producer: Any) -> tuple[object, dict[str, Any]]:
    """Return a capsule that keeps the memory alive, and NumPy's array interface to it."""
    if producer.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise BufferError("it is not in the CPU's memory")
    try:
        capsule = producer.__dlpack__(max_version=(1, 0), copy=False)
    except TypeError:  # which is how the protocol says to find its first version
        capsule = producer.__dlpack__()
    tensor, flags = _unwrapped(capsule)
    if flags & _COPIED:
        raise BufferError("it exports only a copy")
    dtype, strides = _dtype_of(tensor), tensor.strides[: tensor.ndim] if tensor.strides else None
    return capsule, {
        "shape": tuple(tensor.shape[: tensor.ndim]),
        "strides": tuple(stride * dtype.itemsize for stride in strides) if strides else None,
        "typestr": dtype.str,
        "data": (tensor.data + tensor.byte_offset, bool(flags & _READ_ONLY)),
    }


def _unwrapped(capsule: object) -> tuple[_Tensor, int]:
    """Return the tensor and its flags. The capsule stays unused, so it frees the tensor."""
    if _name_of(capsule) == b"dltensor":
        return _Tensor.from_address(_pointer_in(capsule, b"dltensor")), 0
    versioned = _Versioned.from_address(_pointer_in(capsule, b"dltensor_versioned"))
    if versioned.major != 1:
        raise BufferError(f"it exports DLPack {versioned.major}, and 1 is the last known")
    return versioned.tensor, versioned.flags


def _dtype_of(tensor: _Tensor) -> np.dtype:
    """Return the elements' dtype. A type that NumPy lacks is given as its bits."""
    size, stray_bits = divmod(tensor.bits * tensor.lanes, 8)
    if stray_bits:
        raise BufferError("its elements are not whole bytes")
    kind = _KINDS.get(tensor.code, "u") if tensor.lanes == 1 else "u"
    return np.dtype(f"{kind}{size}" if f"{kind}{size}" in _NUMPYS_TYPES else f"V{size}")
