"""Lets Triton take NumPy arrays as tensors, and passes any tensor's whole storage to a kernel."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, Self
from unittest.mock import patch

import numpy as np

from gcnsim.device.memory.buffers import Buffer
from gcnsim.device.memory.host_arrays import (
    Extent,
    extent_of,
    host_bytes,
    memory_of,
    overlapping,
    owner_of,
)
from gcnsim.device.memory.zones import AddressSlot, zone_for_array
from gcnsim.errors import LaunchError


class NumpyTensor(np.ndarray):
    """An array with the methods that Triton and its autotuner call."""

    def data_ptr(self) -> int:
        return int(self.ctypes.data)

    def ptr_range(self) -> int:
        return _storage_of(self)[0].size

    def stride(self) -> tuple[int, ...]:
        return tuple(each // self.itemsize for each in self.strides)

    def clone(self) -> Self:
        return self.copy()

    def copy_(self, other: np.ndarray) -> None:
        self[...] = other

    def zero_(self) -> None:
        self[...] = 0


def _as_tensor(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_as_tensor, value))
    return value.view(NumpyTensor) if isinstance(value, np.ndarray) else value


@contextlib.contextmanager
def accepting_numpy() -> Iterator[None]:
    from triton.runtime.autotuner import Autotuner
    from triton.runtime.jit import JITFunction
    from triton.tools.tensor_descriptor import TensorDescriptor

    def converting(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def converted(*arguments: Any, **keywords: Any) -> Any:
            named = {name: _as_tensor(value) for name, value in keywords.items()}
            return function(*map(_as_tensor, arguments), **named)

        return converted

    with (
        patch.object(JITFunction, "run", converting(JITFunction.run)),
        patch.object(Autotuner, "run", converting(Autotuner.run)),
        patch.object(TensorDescriptor, "__init__", converting(TensorDescriptor.__init__)),
        patch.object(
            TensorDescriptor, "from_tensor", staticmethod(converting(TensorDescriptor.from_tensor))
        ),
    ):
        yield


def _storage_of(tensor: Any) -> tuple[Extent, bool]:
    """Return the memory that a tensor is a view of, and whether that may be written."""
    if isinstance(tensor, np.ndarray):
        whole, own = extent_of(memory_of(owner_of(tensor))), extent_of(tensor)
        return whole if whole.holds(own) else own, tensor.flags.writeable
    if not hasattr(tensor, "untyped_storage") or tensor.device.type != "cpu":
        raise LaunchError(
            f"a pointer takes a NumPy array or a tensor on the CPU, not {tensor!r:.80}"
        )
    return extent_of(memory_of(tensor.untyped_storage())), True


class Pointers:
    """Gives one launch's tensors their device addresses.

    An address keeps its low bits, on which Triton has specialised the kernel.
    """

    def __init__(self, tensors: dict[str, Any]) -> None:
        self._slots: list[AddressSlot] = []
        self.addresses: dict[str, int] = {}
        self.buffers: dict[str, Buffer] = {}  # under the first of the names that share each
        names = [*tensors]
        tensors = {name: _unwrapped(each) for name, each in tensors.items()}
        storages = [_storage_of(each) for each in tensors.values()]
        for whole, members in overlapping([extent for extent, _ in storages]):
            slot = zone_for_array(whole.size).slot({each.middle for each in self._slots})
            self._slots.append(slot)
            address, first = slot.address_for(whole.size, offset=whole.start), names[min(members)]
            is_writable = any(storages[n][1] for n in members)
            data = host_bytes(tensors[first], whole.start, whole.size, is_writable)
            self.buffers[first] = Buffer(
                f"the argument {first}", address, _typed(data, tensors[first])
            )
            for name in (names[n] for n in members):
                self.addresses[name] = address + _as_tensor(tensors[name]).data_ptr() - whole.start


def _unwrapped(tensor: Any) -> Any:
    """Return the tensor within one that `triton.reinterpret` has given another type."""
    return tensor.base if type(tensor).__name__ == "TensorWrapper" else tensor


def _typed(data: np.ndarray, tensor: Any) -> np.ndarray:
    """View bytes as elements of a tensor's size, so that a report counts those."""
    size = tensor.dtype.itemsize
    return data.view(f"u{size}") if size in (2, 4, 8) and not data.size % size else data
