"""The flags that make clang compile each language for the GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gcnsim.toolchain.discovery import Rocm

_HEADERS = Path(__file__).with_name("include")
_TRIPLE = "--target=amdgcn-amd-amdhsa"


@dataclass(frozen=True)
class Language:
    flags: Callable[[str, Rocm | None], list[str]]  # from the target id and the libraries to use
    probe: str  # a source that any working toolchain compiles


def _device_libraries(rocm: Rocm) -> list[str]:
    flags = [f"--rocm-path={rocm.root}", f"--rocm-device-lib-path={rocm.bitcode}"]
    # A clang that is newer than the libraries defaults to an ABI that they do not have.
    if newest := max(rocm.bitcode.glob("oclc_abi_version_[45]00.bc"), default=None):
        if not (rocm.bitcode / "oclc_abi_version_600.bc").exists():
            flags.append(f"-mcode-object-version={newest.stem[-3]}")
    return flags


def _own_headers(prelude: str) -> list[str]:
    # -nostdinc keeps this machine's C and C++ libraries out, so every machine gives the same code.
    return ["-nogpulib", "-nostdinc", "-isystem", str(_HEADERS), "-include", prelude]


def _opencl_flags(target: str, rocm: Rocm | None) -> list[str]:
    flags = ["-x", "cl", _TRIPLE, f"-mcpu={target}", "-c", "-O2"]
    flags += ["-cl-std=CL2.0", "-cl-kernel-arg-info"]
    if rocm:
        return flags + _device_libraries(rocm)
    return [*flags, "-cl-no-stdinc", *_own_headers("opencl/opencl.h")]


def _hip_flags(target: str, rocm: Rocm | None) -> list[str]:
    flags = ["-x", "hip", f"--offload-arch={target}", "--cuda-device-only", "-O2", "-std=c++17"]
    # With -c the driver would go on to link and bundle, by running programs that ziglang lacks.
    flags += ["-S", "-Xclang", "-emit-obj"]
    flags += ["-fuse-cuid=none"]  # otherwise a hash of the command line ends up in a symbol
    if rocm:
        return [*flags, *_device_libraries(rocm), "-include", "hip/hip_runtime.h"]
    return [*flags, "-nogpuinc", "-mprintf-kind=buffered", *_own_headers("hip/hip_runtime.h")]


def _assembly_flags(target: str, rocm: Rocm | None) -> list[str]:
    return ["-x", "assembler", _TRIPLE, f"-mcpu={target}", "-c", "-nogpulib"]


def _preprocessed_assembly_flags(target: str, rocm: Rocm | None) -> list[str]:
    return [*_assembly_flags(target, rocm), "-x", "assembler-with-cpp"]


OPENCL = Language(
    _opencl_flags, "kernel void k(global float *x) { *x = sin(x[get_global_id(0)]); }"
)
HIP = Language(_hip_flags, "__global__ void k(float *x) { *x = sinf(x[blockDim.x]); }")
ASSEMBLY = Language(_assembly_flags, "s_endpgm")
PREPROCESSED_ASSEMBLY = Language(_preprocessed_assembly_flags, "s_endpgm")

LANGUAGES = {
    ".cl": OPENCL,
    ".hip": HIP,
    ".cpp": HIP,
    ".cu": HIP,
    ".s": ASSEMBLY,
    ".S": PREPROCESSED_ASSEMBLY,
}
