import struct

import pytest

from gcnsim.codeobject import read
from gcnsim.errors import CodeObjectError

BASE = 0x7F12_3456_0000

EVERY_KIND = """
.text
    s_add_u32 s0, s0, datum@rel32@lo+4
    s_addc_u32 s1, s1, datum@rel32@hi+12
    s_add_u32 s0, s0, outside@rel32@lo+4
    s_addc_u32 s1, s1, outside@rel32@hi+12
    s_branch far
back:
.section .far, "ax"
far:
    s_branch back
.data
datum:
    .quad datum + 5, outside - 1, far - .
    .long far - ., 0
"""

THROUGH_THE_OFFSET_TABLE = """
.text
    s_getpc_b64 s[0:1]
start:
    s_add_u32 s0, s0, outside@gotpcrel32@lo+4
    s_addc_u32 s1, s1, outside@gotpcrel32@hi+12
"""


def test_every_kind_gives_the_bytes_that_the_linker_does(llvm):
    path = llvm.assemble(EVERY_KIND)
    (code,) = read(path)
    outside = 0x1234_5678_9ABC
    sections = zip((".text", ".far", ".data"), code.segments, strict=True)
    placed = " ".join(f"{name} {BASE + at.address:#x} : {{ *({name}) }}" for name, at in sections)
    script = llvm.file(".ld", f"outside = {outside:#x}; SECTIONS {{ {placed} }}")
    flat = llvm.file(".bin")
    llvm.run("ld.lld-19", "-static", "--oformat=binary", "-T", script, path, "-o", flat)

    assert len({relocation.kind for relocation in code.relocations}) == 6
    assert code.image(BASE, {"outside": outside}.get) == flat.read_bytes()


def test_a_pointer_in_data_follows_the_load_address(sample):
    (code,) = read(sample[0])
    image = code.image(BASE, {}.get)
    pointer, counter, zeros = (code.symbols[name] for name in ("pointer", "counter", "zeros"))
    assert struct.unpack_from("<Q", image, pointer.address) == (BASE + counter.address,)
    assert struct.unpack_from("<i", image, counter.address) == (3,)
    assert image[zeros.address : zeros.address + zeros.size] == bytes(4000)


@pytest.mark.parametrize("linked", [True, False])
def test_outside_symbols_are_found_through_the_offset_table(llvm, linked):
    path = llvm.assemble(THROUGH_THE_OFFSET_TABLE)
    (code,) = read(llvm.link(path) if linked else path)
    image = code.image(BASE, {"outside": 0xABCD_0000_1234}.get)
    start = code.symbols["start"].address
    low, high = struct.unpack_from("<4xI4xi", image, start)
    assert struct.unpack_from("<Q", image, start + (high << 32 | low)) == (0xABCD_0000_1234,)


@pytest.mark.parametrize("linked", [True, False])
def test_only_a_used_strong_symbol_must_be_defined(llvm, linked):
    def image(text):
        path = llvm.assemble(f".globl unused\n.weak optional\n.data\nslot: {text}")
        (code,) = read(llvm.link(path) if linked else path)
        return code.image(BASE, {}.get)[code.symbols["slot"].address :]

    assert image(".quad optional + 7") == struct.pack("<Q", 7)
    with pytest.raises(CodeObjectError, match="undefined symbol needed"):
        image(".quad needed")


def test_the_halves_of_an_absolute_address(llvm):
    (code,) = read(llvm.assemble("s_mov_b32 s0, outside@abs32@lo\ns_mov_b32 s1, outside@abs32@hi"))
    image = code.image(BASE, {"outside": 0x1234_8765_4321}.get)
    assert struct.unpack("<4xI4xI", image) == (0x8765_4321, 0x1234)


def test_a_value_that_does_not_fit_is_refused(llvm):
    (code,) = read(llvm.assemble(".data\n.long outside"))
    assert code.image(0, {"outside": 0xFFFF_FFFF}.get) == b"\xff" * 4
    with pytest.raises(CodeObjectError, match="outside is out of range of the R_AMDGPU_ABS32"):
        code.image(0, {"outside": 1 << 32}.get)


def test_an_unknown_kind_is_refused(llvm):
    data = llvm.assemble(".data\n.quad outside + 0x5eed").read_bytes()
    kind = data.index(struct.pack("<q", 0x5EED)) - 8
    (code,) = read(data[:kind] + b"\x63" + data[kind + 1 :])
    with pytest.raises(CodeObjectError, match="relocation type 99"):
        code.image(0, lambda name: 0)
