import subprocess

import numpy as np
import pytest

import gcnsim
from tests.support import oracles

# As in LLVM's own tests: no triple, no data layout and no alignments.
ADD = """; RUN: llc -mtriple=amdgcn -mcpu=tahiti < %s | FileCheck %s
@tile = internal addrspace(3) global [64 x i64] undef
declare i32 @llvm.amdgcn.workitem.id.x()
define internal i64 @plus(i64 %x, i64 %y) {
  %sum = add i64 %x, %y
  ret i64 %sum
}
define amdgpu_kernel void @k(ptr addrspace(1) %data, i64 %n) #0 {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %p = getelementptr i64, ptr addrspace(1) %data, i32 %id
  %q = getelementptr i64, ptr addrspace(3) @tile, i32 %id
  %x = load i64, ptr addrspace(1) %p
  store volatile i64 %x, ptr addrspace(3) %q
  %y = load volatile i64, ptr addrspace(3) %q
  %sum = call i64 @plus(i64 %y, i64 %n)
  store i64 %sum, ptr addrspace(1) %p
  ret void
}
attributes #0 = { nounwind }
"""
SINE = """
declare float @__ocml_sin_f32(float)
define amdgpu_kernel void @k(ptr addrspace(1) %out, float %x) {
  %y = call float @__ocml_sin_f32(float %x)
  store float %y, ptr addrspace(1) %out
  ret void
}"""


@pytest.fixture
def load(tmp_path):
    def load(text, **how):
        (tmp_path / "k.ll").write_bytes(text.encode())
        return gcnsim.load(tmp_path / "k.ll", **{"compiler": "ziglang", **how})

    return load


def adds(module):
    data = np.arange(64)
    module["k"].launch(data, 2**40, grid=1, block=64)
    return np.array_equal(data, np.arange(64) + 2**40)


def for_processor(name, features=""):
    return ADD.replace("nounwind", f'"target-cpu"="{name}" "target-features"="{features}"')


@pytest.mark.parametrize(
    "text",
    [
        ADD,
        'target triple = "amdgcn-mesa-mesa3d"\n' + ADD,
        'target triple = "amdgcn--amdpal"\n' + ADD,
        "\ufeff" + ADD.replace("\n", "\r\n"),
    ],
    ids=["bare", "mesa", "pal", "windows"],
)
def test_ir_runs(load, text):
    assert adds(load(text))


def test_bitcode_runs(tmp_path):
    command = [oracles.program("llvm-as-19"), "-o", tmp_path / "k.bc"]
    subprocess.run(command, input=ADD, text=True, check=True)
    assert adds(gcnsim.load(tmp_path / "k.bc"))


def test_the_code_is_llcs_unless_optimisation_is_asked_for(load, tmp_path):
    def sizes(module):
        symbols = module.objects[0].symbols.values()
        return {each.name: each.size for each in symbols if each.kind == "function"}

    clang = oracles.program("clang-19")
    command = [oracles.program("llc-19"), "-mtriple=amdgcn-amd-amdhsa", "-mcpu=gfx908"]
    llc = subprocess.check_output([*command, "-filetype=obj"], input=ADD.encode())
    ours, theirs = load(ADD, compiler=clang), gcnsim.load(llc)
    assert sizes(ours) == sizes(theirs)
    assert ours["k"].info.metadata == theirs["k"].info.metadata
    assert list(sizes(load(ADD, compiler=clang, options=["-O2"]))) == ["k"]


def test_the_files_processor_is_taken_unless_another_is_asked_for(load):
    assert load(for_processor("gfx906")).objects[0].target.processor == "gfx906"
    module = load(for_processor("gfx942", "+gfx90a-insts,+gfx940-insts"), target="gfx908")
    assert module.objects[0].target.processor == "gfx908"
    assert adds(module)


def test_device_libraries_are_linked_where_they_are_installed(load):
    with pytest.raises(gcnsim.CodeObjectError, match="undefined symbol: __ocml_sin_f32"):
        load(SINE)
    out = np.zeros(1, np.float32)
    load(SINE, compiler=oracles.program("clang-19"))["k"].launch(out, 1, grid=1, block=1)
    assert out[0] == pytest.approx(np.sin(1))


def test_ir_that_is_too_new_for_one_compiler_goes_to_the_next(load, monkeypatch):
    monkeypatch.delenv("GCNSIM_COMPILER", raising=False)
    assert adds(load(ADD.replace("(1) %data, i64", "(1) captures(none) %data, i64"), compiler=None))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\noops", r"k\.ll:2:1: error"),
        ('target triple = "nvptx64-nvidia-cuda"', "is for nvptx64-nvidia-cuda, and not for amdgcn"),
    ],
)
def test_bad_ir(load, text, message):
    with pytest.raises(gcnsim.CodeObjectError, match=message):
        load(text)
