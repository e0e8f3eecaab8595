"""Damaged input is either read or refused with a CodeObjectError. Nothing else may escape."""

import random
import struct

import msgpack
import pytest

from gcnsim.codeobject import occupancy, read
from gcnsim.errors import CodeObjectError

TRIALS = 150


def use_everything(data):
    for code in read(data):
        assert str(code.target)
        for kernel in code.kernels.values():
            assert kernel.descriptor.system_sgprs is not None
            occupancy(code.target, kernel.descriptor, 64)
            code.locate(kernel.entry)
        list(code.printf_formats)
        # The image of an honest gigabyte of zeros is allowed, but too slow to build here.
        if all(segment.end < 1 << 24 for segment in code.segments):
            code.image(1 << 40, lambda name: 1 << 41)
        code.source_line(0x1000)


def damaged(data, chance):
    result = bytearray(data)
    for _ in range(chance.choice([1, 1, 4])):
        # Headers and tables are at the two ends of a file.
        at = chance.choice([chance.randrange(len(data)), chance.randrange(-2000, 600)]) % len(data)
        value = chance.choice([chance.randbytes(1), b"\0", b"\xff" * 4, b"\xff" * 8, bytes(8)])
        result[at : at + len(value)] = value
    return bytes(result)


def count_refusals(data, trials=TRIALS):
    use_everything(data)
    chance = random.Random(908)
    refusals = 0
    for _ in range(trials):
        try:
            use_everything(damaged(data, chance))
        except CodeObjectError:
            refusals += 1
    return refusals


def test_damaged_code_objects(sample):
    assert count_refusals(sample[0].read_bytes()) > TRIALS // 10


@pytest.mark.parametrize("flags", [(), ("--compress",)])
def test_damaged_bundles(llvm, flags):
    entries = {"hipv4-amdgcn-amd-amdhsa--gfx908": llvm.compile()}
    bundle = llvm.bundle({"host-x86_64-unknown-linux-gnu": llvm.file(".empty"), **entries}, *flags)
    assert count_refusals(bundle.read_bytes()) > TRIALS // 10


def test_every_truncation_is_refused(sample):
    data = sample[0].read_bytes()
    for size in range(4, len(data), 97):
        with pytest.raises(CodeObjectError, match="truncated"):
            use_everything(data[:size])


def test_an_absurd_image_is_refused(llvm):
    (code,) = read(llvm.assemble(".bss\n.zero 0x40000001"))
    with pytest.raises(CodeObjectError, match="the limit is 1,073,741,824"):
        code.image(0, {}.get)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({".args": [{".size": 4, ".value_kind": "by_value"}]}, ".offset is missing"),
        ({".args": [{".offset": -4, ".size": 4, ".value_kind": "by_value"}]}, "cannot be -4"),
        ({".args": "none"}, ".args cannot be 'none'"),
        ({".args": [7]}, "where a map belongs"),
        ({".reqd_workgroup_size": [64]}, "does not have three numbers"),
        ({".kernarg_segment_size": 1 << 40}, "the limit is 1,048,576"),
    ],
)
def test_metadata_of_the_wrong_shape(llvm, entries, cause):
    payload = msgpack.packb({"amdhsa.kernels": [{".symbol": "k.kd", **entries}]})
    note = struct.pack("<III8s", 7, len(payload), 32, b"AMDGPU") + payload
    source = f"""
        k: s_endpgm
        .rodata
        .amdhsa_kernel k
            .amdhsa_next_free_sgpr 1
            .amdhsa_next_free_vgpr 1
        .end_amdhsa_kernel
        .section .note, "a", @note
        .byte {",".join(map(str, note))}
    """
    (code,) = read(llvm.assemble(source))
    with pytest.raises(CodeObjectError, match=cause):
        code.kernels["k"]
