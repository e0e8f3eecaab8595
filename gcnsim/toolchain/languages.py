"""The flags that make clang compile each language for the GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gcnsim.toolchain.discovery import Rocm, Toolchain
from gcnsim.toolchain.options import Options

_HEADERS = Path(__file__).with_name("include")
_TRIPLE = "--target=amdgcn-amd-amdhsa"
_DEFAULT_VERSION = "5"  # the newest that every clang since 15 writes


@dataclass(frozen=True)
class Language:
    flags: Callable[[Toolchain, Options], list[str]]
    probe: str  # a source that any working toolchain compiles


def _version(options: Options) -> str:
    return options.version or _DEFAULT_VERSION


def _common_flags(options: Options) -> list[str]:
    return [f"-mcode-object-version={_version(options)}", "-Qunused-arguments", "-O2"]


def _device_libraries(rocm: Rocm) -> list[str]:
    return [f"--rocm-path={rocm.root}", f"--rocm-device-lib-path={rocm.bitcode}"]


def _own_headers(prelude: str, options: Options) -> list[str]:
    version = f"-D__CODE_OBJECT_VERSION__={_version(options)}"
    return ["-nogpulib", version, f"-isystem{_HEADERS}", "-include", prelude]


def _opencl_flags(toolchain: Toolchain, options: Options) -> list[str]:
    flags = ["-x", "cl", _TRIPLE, f"-mcpu={options.target}", "-c", *_common_flags(options)]
    flags += ["-cl-std=CL2.0", "-cl-kernel-arg-info"]
    if toolchain.rocm:
        return flags + _device_libraries(toolchain.rocm)
    return [*flags, "-cl-no-stdinc", "-nostdinc", *_own_headers("opencl/opencl.h", options)]


def _hip_flags(toolchain: Toolchain, options: Options) -> list[str]:
    flags = ["-x", "hip", f"--offload-arch={options.target}", "--cuda-device-only", "-std=c++17"]
    flags += _common_flags(options)
    # With -c the driver would go on to link and bundle, by running programs that ziglang lacks.
    flags += ["-S", "-Xclang", "-emit-obj"]
    flags += ["-fuse-cuid=none"]  # otherwise a hash of the command line ends up in a symbol
    if toolchain.rocm:
        return [*flags, *_device_libraries(toolchain.rocm), "-include", "hip/hip_runtime.h"]
    flags += ["-nogpuinc", "-mprintf-kind=buffered", *_own_headers("hip/hip_runtime.h", options)]
    return [*flags, *toolchain.host_flags]


def _assembly_flags(toolchain: Toolchain, options: Options) -> list[str]:
    flags = ["-x", "assembler", _TRIPLE, f"-mcpu={options.target}", "-c", "-nogpulib"]
    return flags + _common_flags(options)


def _preprocessed_assembly_flags(toolchain: Toolchain, options: Options) -> list[str]:
    return [*_assembly_flags(toolchain, options), "-x", "assembler-with-cpp"]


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
