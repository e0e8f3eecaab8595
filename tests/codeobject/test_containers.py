import pytest

from gcnsim.codeobject import read
from gcnsim.codeobject.containers import reader
from gcnsim.errors import CodeObjectError
from tests.support.binaries import compressed_bundle

TARGETS = ["gfx906", "gfx908:xnack-", "gfx1030"]
HOST = "host-x86_64-unknown-linux-gnu"
METHODS = ("zlib", "zstd")

HIP = """
struct dim3 {{ unsigned x, y, z; }};
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" __attribute__((global)) void {name}(int *out) {{ *out = 1; }}
"""


@pytest.fixture(scope="module")
def parts(llvm):
    return {
        f"hipv4-amdgcn-amd-amdhsa--{target}": llvm.link(llvm.compile(target=target))
        for target in TARGETS
    }


@pytest.fixture(scope="module")
def bundle(llvm, parts):
    return llvm.bundle({HOST: llvm.file(".empty"), **parts}).read_bytes()


def assert_holds(objects, parts, times=1):
    assert [str(code.target) for code in objects] == TARGETS * times
    assert [bytes(code.data) for code in objects] == [
        p.read_bytes() for p in parts.values()
    ] * times
    assert all("first" in code.kernels for code in objects)


def host_object(llvm, name, *flags):
    output = llvm.file(".o")
    llvm.run(
        "clang-19",
        *("-x", "hip", "--target=x86_64-linux-gnu", "-nogpuinc", "-nogpulib", "-fPIC", "-c"),
        *("--offload-arch=gfx906", "--offload-arch=gfx908", *flags),
        *(llvm.file(".hip", HIP.format(name=name)), "-o", output),
    )
    return output


@pytest.mark.parametrize("flags", [(), ("--bundle-align=4096",), ("--compress",)])
def test_the_bundlers_own_output(llvm, parts, flags):
    path = llvm.bundle({HOST: llvm.file(".empty"), **parts}, *flags)
    assert path.read_bytes().startswith(b"CCOB") == ("--compress" in flags)
    assert_holds(read(path), parts)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("version", [1, 2, 3])
def test_compressed_bundles_one_after_another(bundle, parts, version, method):
    one = compressed_bundle(bundle, version, method)
    assert_holds(read(one + bytes(100) + bundle + one + one), parts, times=4)


def test_bundle_sections_of_a_host_object(llvm, parts):
    host = llvm.file(".o")
    llvm.run("clang-19", "--target=x86_64-linux-gnu", "-c", llvm.file(".c", "int x;"), "-o", host)
    path = llvm.bundle({HOST: host, **parts}, kind="o")
    assert path.read_bytes().startswith(b"\x7fELF")
    assert_holds(read(path), parts)
    with pytest.raises(CodeObjectError, match="holds no AMDGPU code object"):
        read(host)


@pytest.mark.parametrize("flags", [(), ("--offload-compress",)])
def test_host_objects_libraries_and_executables(llvm, flags):
    def contents(path):
        return [(code.target.processor, *code.kernels) for code in read(path)]

    objects = [host_object(llvm, name, *flags) for name in ("a", "b")]
    archive, executable = llvm.folder / f"lib{len(flags)}.a", llvm.file(".exe")
    llvm.run("llvm-ar-19", "rc", archive, *objects)
    llvm.run("ld.lld-19", "--unresolved-symbols=ignore-all", *objects, "-o", executable)
    expected = [("gfx906", "a"), ("gfx908", "a"), ("gfx906", "b"), ("gfx908", "b")]
    assert contents(objects[0]) == expected[:2]
    assert contents(llvm.link(*objects)) == contents(archive) == contents(executable) == expected


def test_relocatable_device_code_is_refused_as_bitcode(llvm):
    with pytest.raises(CodeObjectError, match="LLVM bitcode"):
        read(host_object(llvm, "a", "-fgpu-rdc"))


def test_a_compressed_object_is_checked_only_when_it_is_used(bundle):
    data = bytearray(compressed_bundle(bundle))
    data[24] ^= 1
    objects = read(bytes(data))
    assert [str(code.target) for code in objects] == TARGETS
    with pytest.raises(CodeObjectError, match="does not match its hash"):
        list(objects[0].kernels)


@pytest.mark.parametrize("method", METHODS)
def test_decompression_is_bounded(bundle, method):
    with pytest.raises(CodeObjectError, match="the limit is 2,147,483,648"):
        read(compressed_bundle(bundle, method=method, declared=1 << 40))
    with pytest.raises(CodeObjectError, match="does not hold the declared 100 bytes"):
        read(compressed_bundle(bundle + bytes(1 << 22), method=method, declared=100))


def test_a_small_file_may_be_overwritten_once_it_is_read(tmp_path, bundle, parts):
    path = tmp_path / "a bundle"
    path.write_bytes(bundle)
    objects = read(path)
    path.write_bytes(b"")
    assert_holds(objects, parts)


def test_a_large_file_is_mapped(tmp_path, monkeypatch, bundle, parts):
    monkeypatch.setattr(reader, "MAP_THRESHOLD", 1)
    path = tmp_path / "large"
    path.write_bytes(bundle)
    objects = read(path)
    assert type(objects[0].data.obj).__name__ == "mmap"
    assert_holds(objects, parts)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b"kernel void k() {}", "not a code object.*it begins b'kernel v'"),
        (b"\x7fELF", "truncated or corrupt: the ELF header"),
        (b"\x7fELF\x01\x01" + bytes(58), "only 64-bit"),
        (b"CCOB\x09\x00\x01\x00", "version 9 is not supported"),
        (b"CCOB\x01\x00\x07\x00" + bytes(20), "method 7 is not supported"),
        (b"__CLANG_OFFLOAD_BUNDLE__" + b"\xff" * 8 + bytes(1 << 17), "directory is past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_container(data, cause):
    with pytest.raises(CodeObjectError, match=cause):
        read(data)


def test_what_is_not_a_file(tmp_path):
    with pytest.raises(CodeObjectError, match="absent: No such file"):
        read(tmp_path / "absent")
    with pytest.raises(CodeObjectError, match="not a regular file"):
        read(tmp_path)
