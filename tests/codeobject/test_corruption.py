"""Particular kinds of damage, and their messages. tests/hostile tries damage at random."""

import struct

import msgpack
import pytest

from gcnsim.codeobject import read
from gcnsim.errors import CodeObjectError


def test_every_truncation_is_refused(sample):
    data = sample[0].read_bytes()
    for size in range(4, len(data), 97):
        with pytest.raises(CodeObjectError, match="truncated"):
            list(read(data[:size])[0].kernels)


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
        ({".args": [{".offset": 0, ".size": 1 << 20, ".value_kind": ""}] * 2}, "2,097,152 bytes"),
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
