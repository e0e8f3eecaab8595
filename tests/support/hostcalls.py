"""Builds the kernels of the hostcall tests, and gets C's opinion of a printf."""

import functools
import subprocess
import tempfile
from pathlib import Path

import gcnsim
from tests.support import oracles

# ROCm's own declarations, for kernels that speak the protocol themselves.
PROTOCOL = """
typedef unsigned long u64;
typedef u64 reply __attribute__((ext_vector_type(2)));
extern "C" __device__ reply __ockl_hostcall_preview(unsigned,
    u64, u64, u64, u64, u64, u64, u64, u64);
#define HIDDEN ((u64 **)__builtin_amdgcn_implicitarg_ptr())
"""


@functools.cache
def with_rocm(source, version=5, optimisation="-O2", *options):
    """A code object from HIP source, clang-19 and Debian's device libraries."""
    clang = oracles.program("clang++-19")
    found = next(Path("/usr/lib").glob("*/amdgcn/bitcode/ockl.bc"), None)
    libraries = (found or oracles.missing("rocm-device-libs")).parent
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for library in libraries.iterdir():
            (folder / library.name).symlink_to(library)
        # These libraries predate v6, whose hidden arguments are those of v5.
        if not (v6 := folder / "oclc_abi_version_600.bc").exists():
            v6.symlink_to(libraries / "oclc_abi_version_500.bc")
        (folder / "test.hip").write_text(source, "utf-8")
        flags = ["-x", "hip", "--offload-arch=gfx908", "--cuda-device-only", "-std=c++17", "-w"]
        flags += ["--no-gpu-bundle-output", "--rocm-path=/usr", f"--rocm-device-lib-path={folder}"]
        flags += ["-include", "hip/hip_runtime.h", f"-mcode-object-version={version}", optimisation]
        flags += options
        subprocess.run([clang, *flags, "test.hip", "-o", "test.hsaco"], cwd=folder, check=True)
        return (folder / "test.hsaco").read_bytes()


@functools.cache
def with_zig(source, suffix=".hip", version=5, options=()):
    """A code object from ziglang and gcnsim's own headers."""
    oracles.package("ziglang")
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "test" + suffix)
        path.write_text(source, "utf-8")
        flags = [f"-mcode-object-version={version}", "-w", *options]
        return gcnsim.toolchain.compile_source(path, flags, "ziglang")


@functools.cache
def printed_by_c(statements):
    with tempfile.TemporaryDirectory() as name:
        source, program = Path(name, "main.c"), Path(name, "main")
        source.write_text(f"#include <stdio.h>\nint main(void) {{ {statements} }}", "utf-8")
        subprocess.run([oracles.program("clang-19"), "-w", source, "-o", program], check=True)
        return subprocess.run([program], capture_output=True, check=True).stdout.decode()
