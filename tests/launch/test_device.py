"""A device: explicit allocations, a launch from raw bytes, and forks."""

import struct

import numpy as np
import pytest

import gcnsim
from gcnsim.device.launch import describe_launch
from gcnsim.device.loader import LoadedKernel
from gcnsim.device.memory.address_space import HOST_ARRAYS
from gcnsim.device.memory.buffers import KernelArguments
from gcnsim.device.running import run_launch
from tests.support.kernels import example


@pytest.fixture
def kernel():
    return example("vadd.cl")


def doubling(kernel, address):
    """A launch of `x[i] = x[i] + x[i]`, from nothing but bytes."""
    kernarg = struct.pack("<3Qi", address, address, address, 64).ljust(kernel.info.kernarg_size)
    loaded = LoadedKernel(kernel.info, kernel.target, kernel.image)
    arguments = KernelArguments(bytearray(kernarg), lds_size=0)
    return describe_launch(kernel.module.device, loaded, arguments, {"grid": 1, "block": 64})


def test_an_allocation_is_reachable_until_it_is_freed(kernel):
    device = kernel.module.device
    buffer = device.allocations.allocate(256)
    x, launch = buffer.array.view(np.float32), doubling(kernel, buffer.address)
    x[:] = range(64)
    device.allocations.forget_shadows([buffer])
    run_launch(device, launch)
    assert x.tolist() == list(range(0, 128, 2))

    device.allocations.free(buffer.address)
    device.allocations.allocate(256)
    with pytest.raises(gcnsim.KernelFault, match="in no buffer"):
        run_launch(device, launch)
    with pytest.raises(gcnsim.LaunchError, match="already been freed"):
        device.allocations.free(buffer.address)
    with pytest.raises(gcnsim.LaunchError, match="no allocation starts there"):
        device.allocations.free(buffer.address + 4)


def test_each_fork_starts_from_its_parent_s_memory_and_leaves_that_alone(kernel):
    device = kernel.module.device
    buffer = device.allocations.allocate(256)
    buffer.array.view(np.float32)[:] = 1
    device.allocations.forget_shadows([buffer])
    launch, child = doubling(kernel, buffer.address), device.fork()
    run_launch(child, launch)
    run_launch(grandchild := child.fork(), launch)
    memories = [
        buffer.array,
        *(d.memory_for([]).view(buffer.address, 4) for d in (child, grandchild)),
    ]
    assert [each.view(np.float32)[0] for each in memories] == [1, 2, 4]


def test_arrays_whose_address_was_taken_are_listed_only_if_a_wave_needs_one(kernel, monkeypatch):
    a, b = np.ones(64, np.float32), np.ones(64, np.float32)
    address, listings, exposed = gcnsim.address_of(b), [], HOST_ARRAYS.exposed
    monkeypatch.setattr(HOST_ARRAYS, "exposed", lambda: listings.append(1) or exposed())
    kernel.launch(a, a, a, 64, grid=1, block=64)
    assert not listings
    kernel.launch(a, address, address, 64, grid=4, block=16, threads=2)
    assert (len(listings), b.tolist()) == (1, [3] * 64)


def test_a_checked_launch_is_not_translated_again_for_another_grid(kernel, monkeypatch):
    a = np.ones(4096, np.float32)
    kernel.launch(a, a, a, 64, grid=1, block=64)
    monkeypatch.delattr("gcnsim.engine.translate.program.lower")
    for grid in (64, 1, 64):
        kernel.launch(a, a, a, 64 * grid, grid=grid, block=64)
    assert (a[0], a[-1]) == (16, 4)
