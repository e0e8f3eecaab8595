"""Device malloc, by ROCm's own allocator."""

import gc
import weakref

import numpy as np
import pytest

import gcnsim
from gcnsim.device.hostcall import heap
from tests.support.hostcalls import with_rocm

pytestmark = pytest.mark.sampled

SOURCE = r"""
#define ID (blockIdx.x * blockDim.x + threadIdx.x)
extern "C" __global__ void allocate(long **blocks, const long *sizes) {
    DELAY;
    long *block = blocks[ID] = (long *)malloc(sizes[ID]);
    if (block) block[0] = block[sizes[ID] / 8 - 1] = ID;
}
extern "C" __global__ void release(long **blocks, const long *sizes, long *found) {
    found[ID] = blocks[ID][0] + blocks[ID][sizes[ID] / 8 - 1];
    free(blocks[ID]);
}
"""
PLAIN = SOURCE.replace("DELAY", "")
SLOWER = SOURCE.replace("DELAY", 'for (int n = 0; n < 7; n++) asm volatile("s_nop 0")')


def load(source=PLAIN, version=5):
    return gcnsim.load(with_rocm(source, version))


def shape(values):
    return {"grid": -(-len(values) // 128), "block": min(len(values), 128)}


def allocate(module, sizes, **options):
    blocks = np.zeros(len(sizes), np.uint64)
    module["allocate"].launch(blocks, np.array(sizes), **shape(sizes), **options)
    return blocks


def release(module, blocks, sizes):
    found = np.zeros(len(sizes), np.int64)
    module["release"].launch(blocks, np.array(sizes), found, **shape(sizes))
    return found.tolist()


@pytest.mark.parametrize(("version", "threads"), [(4, 1), (5, 1), (5, 4), (6, 1)])
def test_blocks_are_distinct_and_outlive_the_launch(version, threads):
    module = load(version=version)
    sizes = np.random.default_rng(1).choice([8, 24, 200, 3072, 3080, 70_000], 1024)
    blocks = allocate(module, sizes, threads=threads).astype(np.int64)
    order = blocks.argsort()
    assert blocks.min() > 0
    assert ((blocks + sizes)[order][:-1] <= blocks[order][1:]).all()
    assert release(module, blocks.astype(np.uint64), sizes) == list(range(0, 2048, 2))


def test_a_kind_of_block_can_outgrow_its_slab():
    blocks = allocate(load(), [2048] * 1024, threads=1)  # a slab holds 512
    assert len(set(blocks.tolist()) - {0}) == 1024


def test_a_full_heap_gives_null_and_freed_neighbours_merge():
    module, quarters = load(), [heap.CAPACITY // 4] * 4
    blocks = allocate(module, quarters)
    assert blocks.all()
    assert allocate(module, [4096, 16, 2**62]).tolist() == [0, 0, 0]
    release(module, blocks[[0, 2, 3, 1]], quarters)
    assert allocate(module, [heap.CAPACITY]).all()


def test_freeing_twice_is_a_trap():
    module = load()
    blocks = allocate(module, [8192])
    release(module, blocks, [8192])
    with pytest.raises(gcnsim.KernelFault, match=rf"trap: free\({blocks[0]:#x}\)"):
        release(module, blocks, [8192])


def test_the_heap_belongs_to_its_module_and_ends_with_it():
    module = load()
    blocks = allocate(module, [8192])
    with pytest.raises(gcnsim.KernelFault, match="memory-fault"):
        release(load(), blocks, [8192])
    reference = weakref.ref(module.device.heap)
    del module
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("version", [4, 5])
def test_equivalent_kernels_get_the_same_pointers(version):
    kernels = [load(source, version)["allocate"] for source in (PLAIN, SLOWER)]
    sizes = np.resize([16, 100, 5000], 512)
    verdict = gcnsim.compare(*kernels, np.zeros(512, np.uint64), sizes, **shape(sizes))
    assert verdict.equivalent, verdict
    assert verdict.original.instructions < verdict.other.instructions


@pytest.mark.parametrize("version", [4, 5])
def test_compare_leaves_the_heap_as_it_was(version):
    sizes, offsets = [16, 5000], []
    for compared in (False, True):
        module = load(version=version)
        blocks = allocate(module, sizes)
        if compared:
            arguments = blocks[::-1].copy(), np.array(sizes[::-1])
            for kernel, more in (("allocate", []), ("release", [np.zeros(2, np.int64)])):
                both = module[kernel], module[kernel]
                assert gcnsim.compare(*both, *arguments, *more, **shape(sizes))
        offsets.append((allocate(module, sizes) - blocks).tolist())
        assert release(module, blocks, sizes) == [0, 2]
    assert offsets[0] == offsets[1]


def test_a_comparison_starts_both_kernels_from_the_original_s_heap():
    module, sizes = load(), np.array([16, 5000])
    arguments = allocate(module, sizes), sizes, np.zeros(2, np.int64)
    other = load(SLOWER)["release"]
    assert gcnsim.compare(module["release"], other, *arguments, **shape(sizes)).equivalent
    assert release(module, *arguments[:2]) == [0, 2]
