"""Memory that shows a stray access: by a changed guard byte, or by ending the process."""

import contextlib
import ctypes
import mmap
from types import SimpleNamespace
from unittest import mock

import numpy as np

import gcnsim
from gcnsim.engine import raw_memory

_PAGE = mmap.PAGESIZE
_GUARD = 0xA5
_NO_ACCESS = 0
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def _protect(pages, access):
    assert _mprotect(pages.ctypes.data, pages.size, access) == 0


def _fenced_pages(size):
    """Whole pages, between two that cannot be touched."""
    size += -size % _PAGE
    block = np.frombuffer(mmap.mmap(-1, size + 2 * _PAGE, access=mmap.ACCESS_COPY), np.uint8)
    _protect(block[:_PAGE], _NO_ACCESS)
    _protect(block[-_PAGE:], _NO_ACCESS)
    return block[_PAGE:-_PAGE]


def _map_at_a_fence(_, size, access):
    return _fenced_pages(size)[-(size + -size % 64) :][:size].data


def fenced_engine():
    """All of `untouched_memory` ends where access does: waves, LDS, scratch and their shadows."""
    fenced = SimpleNamespace(mmap=_map_at_a_fence, ACCESS_COPY=None)
    return mock.patch.multiple(raw_memory, mmap=fenced, SMALL=0)


class Buffers:
    """Four arrays of awkward sizes. Two begin or end at a fence, and two are read-only."""

    def __init__(self):
        self._page = page = _fenced_pages(_PAGE)
        sealed = _fenced_pages(_PAGE)
        page[:] = sealed[:] = _GUARD
        _protect(sealed, mmap.PROT_READ)
        # An array that is no view of another gets an aligned device address of its own.
        first, neighbour = page[:1026], page[1026:2052]
        last, constant = (np.frombuffer(each[-1028:].data, np.uint8) for each in (page, sealed))
        neighbour.flags.writeable = constant.flags.writeable = False
        self.writable, self.all = [first, last], [first, last, neighbour, constant]
        self.addresses = [gcnsim.address_of(array) for array in self.all]
        self._guards = page[first.size : -last.size]

    @contextlib.contextmanager
    def guarded(self):
        for array in self.writable:
            array[:] = 0
        self._guards[:] = _GUARD
        yield
        assert (self._guards == _GUARD).all(), "a guard byte or a read-only array was written"
