"""How to make clang compile each language for the GPU."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gcnsim.toolchain.discovery import Rocm, Toolchain
from gcnsim.toolchain.options import Options
from gcnsim.toolchain.prelude import opencl_headers
from gcnsim.toolchain.process import as_argument, run

_HEADERS = Path(__file__).with_name("include")
_TRIPLE = "--target=amdgcn-amd-amdhsa"
_DEFAULT_TARGET = "gfx908"
_TARGET_DIRECTIVE = re.compile(r'^[ \t]*\.amdgcn_target\s+"amdgcn-amd-amdhsa--(\S+)"', re.MULTILINE)


@dataclass(frozen=True)
class Recipe:
    flags: list[str]
    probe: str  # a source that compiles with these flags if the toolchain works at all
    headers: Sequence[str] = ()  # to include first
    text: str | None = None  # to compile in place of the file


def _common_flags(options: Options) -> list[str]:
    # A clang that crashes would leave a copy of the source in the temporary folder.
    quiet = ["-Qunused-arguments", "-fno-crash-diagnostics"]
    return [f"-mcode-object-version={options.version}", "-O2", *quiet]


def _rocm_flags(rocm: Rocm) -> list[str]:
    return [f"--rocm-path={rocm.root}", f"--rocm-device-lib-path={rocm.bitcode}"]


def _own_header_flags(options: Options) -> list[str]:
    return [f"-D__CODE_OBJECT_VERSION__={options.version}", f"-isystem{_HEADERS}"]


def _opencl(path: Path, toolchain: Toolchain, options: Options) -> Recipe:
    target = options.target or _DEFAULT_TARGET
    flags = ["-x", "cl", _TRIPLE, f"-mcpu={target}", "-c", *_common_flags(options)]
    flags += ["-cl-std=CL2.0", "-cl-kernel-arg-info", *_own_header_flags(options)]
    bare = [*flags, "-nogpulib", "-cl-no-stdinc", "-nostdinc"]
    probe = "kernel void k(global int *x) { *x = get_global_id(0); }"

    # This pass only finds the names in use. Any error will come again in the real one.
    preprocess = [*toolchain.clang, *bare, *options.compiler, "-imacros", "opencl/types.h"]
    headers = opencl_headers(run([*preprocess, "-E", "-P", as_argument(path)]).stdout)
    if not toolchain.rocm:
        return Recipe(bare, probe, headers)
    flags += _rocm_flags(toolchain.rocm)
    if "opencl/printf.h" not in headers:
        return Recipe(flags, probe)
    # Linked in the usual order, ROCm's library gives a printf that prints nothing.
    flags += ["-Xclang", "-mlink-builtin-bitcode-postopt"]
    probe = 'kernel void k(void) { printf("%d", (int)get_global_id(0)); }'
    return Recipe(flags, probe, ["opencl/printf.h"])


def _hip(path: Path, toolchain: Toolchain, options: Options) -> Recipe:
    target = options.target or _DEFAULT_TARGET
    flags = ["-x", "hip", f"--offload-arch={target}", "--cuda-device-only", "-std=c++17"]
    flags += ["-fhip-kernel-arg-name", *_common_flags(options)]
    # With -c the driver would go on to link and bundle, by running programs that ziglang lacks.
    flags += ["-S", "-Xclang", "-emit-obj"]
    flags += ["-fuse-cuid=none"]  # otherwise a hash of the command line ends up in a symbol
    if toolchain.rocm:
        flags += _rocm_flags(toolchain.rocm)
    else:
        flags += ["-nogpulib", "-nogpuinc", "-mprintf-kind=buffered"]
        flags += [*_own_header_flags(options), *toolchain.host_flags]
    probe = "__global__ void k(float *x) { *x = sinf(x[blockDim.x]); }"
    return Recipe(flags, probe, ["hip/hip_runtime.h"])


def _assembler_flags(language: str, path: Path, options: Options) -> list[str]:
    # The assembler insists that a file's own directive matches the command line.
    declared = _TARGET_DIRECTIVE.search(path.read_text("utf-8-sig", "replace"))
    target = options.target or (declared[1] if declared else _DEFAULT_TARGET)
    flags = ["-x", language, _TRIPLE, f"-mcpu={target}", "-c", "-nogpulib"]
    return [*flags, "-I", as_argument(path.parent), *_common_flags(options)]


def _assembly(path: Path, toolchain: Toolchain, options: Options) -> Recipe:
    # The assembler chokes on a byte-order mark. A line marker keeps the name in its messages.
    text = path.read_text("utf-8-sig", "replace")
    name = path.as_posix().replace('"', '\\"')
    flags = _assembler_flags("assembler", path, options)
    return Recipe(flags, "s_endpgm", text=f'# 1 "{name}"\n{text}\n')


def _preprocessed_assembly(path: Path, toolchain: Toolchain, options: Options) -> Recipe:
    return Recipe(_assembler_flags("assembler-with-cpp", path, options), "s_endpgm")


RECIPES: dict[str, Callable[[Path, Toolchain, Options], Recipe]] = {
    ".cl": _opencl,
    ".hip": _hip,
    ".cpp": _hip,
    ".cu": _hip,
    ".s": _assembly,
    ".S": _preprocessed_assembly,
}
RECIPES |= {key.upper(): RECIPES[key] for key in RECIPES if key != ".s"}  # as on Windows
