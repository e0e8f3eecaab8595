"""Chooses the flags that make clang compile each language for the GPU."""

import codecs
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gcnsim.codeobject.containers.bundles import BITCODE_MAGIC
from gcnsim.errors import CodeObjectError
from gcnsim.isa.processors import DEFAULT_TARGET
from gcnsim.toolchain import llvm_ir
from gcnsim.toolchain.discovery import Toolchain
from gcnsim.toolchain.options import Options
from gcnsim.toolchain.prelude import opencl_headers
from gcnsim.toolchain.process import as_argument, check, run

_HEADERS = Path(__file__).with_name("include")
_TRIPLE = "--target=amdgcn-amd-amdhsa"
_TARGET_DIRECTIVE = re.compile(r'^[ \t]*\.amdgcn_target\s+"amdgcn-amd-amdhsa--(\S+)"', re.MULTILINE)
_WITHOUT_MIDDLE_END = ("-Xclang", "-disable-llvm-passes")
AS_IR = ("-S", "-emit-llvm", *_WITHOUT_MIDDLE_END, "-o", "-")  # prints what the front end makes


@dataclass(frozen=True)
class Recipe:
    """How to compile one file with one toolchain."""

    flags: list[str]
    probe: str  # a source that compiles with these flags if the toolchain works at all
    headers: Sequence[str] = ()  # to include first
    text: bytes | None = None  # to compile in place of the file
    output: Sequence[str] = ("-c",)  # the flags that ask for an object file
    is_assembly: bool = False  # if so, its kernels have only the types in their metadata
    hides_types: bool = False  # whether its kernels' symbols are likely to name no types


def _common_flags(options: Options) -> list[str]:
    # A clang that crashes would leave a copy of the source in the temporary folder.
    quiet = ["-Qunused-arguments", "-fno-crash-diagnostics"]
    return [f"-mcode-object-version={options.version}", "-O2", *quiet]


def _contents(path: Path) -> bytes:
    """Read a file without its byte-order mark, which LLVM's assembler and IR parser refuse."""
    return path.read_bytes().removeprefix(codecs.BOM_UTF8)


def _own_header_flags(options: Options) -> list[str]:
    return [f"-D__CODE_OBJECT_VERSION__={options.version}", f"-isystem{_HEADERS}"]


def _opencl(path: Path, toolchain: Toolchain, options: Options) -> Recipe:
    flags = ["-x", "cl", _TRIPLE, f"-mcpu={options.wanted_target}", *_common_flags(options)]
    flags += ["-cl-std=CL2.0", "-cl-kernel-arg-info", *_own_header_flags(options)]
    bare = [*flags, "-nogpulib", "-cl-no-stdinc", "-nostdinc"]
    probe = "kernel void k(global int *x) { *x = get_global_id(0); }"

    # This pass only finds the names in use. Any error will come again in the real one.
    preprocess = [*toolchain.clang, *bare, *options.compiler, "-imacros", "opencl/types.h"]
    preprocessed = run([*preprocess, "-E", "-P", as_argument(path)]).stdout
    headers = opencl_headers(preprocessed.decode(errors="replace"))
    if not toolchain.rocm_flags:
        return Recipe(bare, probe, headers)
    flags += toolchain.rocm_flags
    if "opencl/printf.h" not in headers:
        return Recipe(flags, probe)
    # Linked in the usual order, ROCm's library gives a printf that prints nothing.
    flags += ["-Xclang", "-mlink-builtin-bitcode-postopt"]
    probe = 'kernel void k(void) { printf("%d", (int)get_global_id(0)); }'
    return Recipe(flags, probe, ["opencl/printf.h"])


def _hip(path: Path, toolchain: Toolchain, options: Options) -> Recipe:
    flags = [
        "-x",
        "hip",
        f"--offload-arch={options.wanted_target}",
        "--cuda-device-only",
        "-std=c++17",
    ]
    flags += ["-fhip-kernel-arg-name", *_common_flags(options)]
    flags += ["-fuse-cuid=none"]  # otherwise a hash of the command line ends up in a symbol
    if toolchain.rocm_flags:
        flags += toolchain.rocm_flags
    else:
        flags += ["-nogpulib", "-nogpuinc", "-mprintf-kind=buffered"]
        flags += [*_own_header_flags(options), *toolchain.host_flags]
    probe = "__global__ void k(float *x) { *x = sinf(x[blockDim.x]); }"
    # With -c the driver would go on to link and bundle, by running programs that ziglang lacks.
    output = ["-S", "-Xclang", "-emit-obj"]
    is_unmangled = b'extern "C"' in path.read_bytes()
    return Recipe(flags, probe, ["hip/hip_runtime.h"], output=output, hides_types=is_unmangled)


def _assembler_flags(language: str, path: Path, options: Options) -> list[str]:
    # The assembler insists that a file's own directive matches the command line.
    declared = _TARGET_DIRECTIVE.search(path.read_text("utf-8-sig", "replace"))
    target = options.target or (declared[1] if declared else options.wanted_target)
    flags = ["-x", language, _TRIPLE, f"-mcpu={target}", "-nogpulib"]
    return [*flags, "-I", as_argument(path.parent), *_common_flags(options)]


def _assembly(path: Path, toolchain: Toolchain, options: Options) -> Recipe:
    # A line marker keeps the file's name in messages and line tables.
    name = re.sub(rb'["\\\x00-\x1f]', lambda m: b"\\%03o" % m[0][0], os.fsencode(path.as_posix()))
    text = b'# 1 "%s"\n%s\n' % (name, _contents(path))
    flags = _assembler_flags("assembler", path, options)
    return Recipe(flags, "s_endpgm", text=text, is_assembly=True)


def _preprocessed_assembly(path: Path, toolchain: Toolchain, options: Options) -> Recipe:
    flags = _assembler_flags("assembler-with-cpp", path, options)
    return Recipe(flags, "s_endpgm", is_assembly=True)


def _llvm_ir(path: Path, toolchain: Toolchain, options: Options) -> Recipe:
    """Return a recipe that compiles as llc does, or raise if this clang cannot read the file."""
    flags = ["-x", "ir", _TRIPLE, "-Wno-override-module", "-fno-discard-value-names"]
    flags += _common_flags(options)
    text = _as_llvm_prints_it(path, [*toolchain.clang, *flags, "-nogpulib", *AS_IR, "-"])
    target = options.target or options.device or llvm_ir.processor_of(text) or DEFAULT_TARGET
    text = llvm_ir.for_processor(text, target.partition(":")[0])
    flags += [f"-mcpu={target}"]
    if not any(option.startswith("-O") for option in options.compiler):
        flags += _WITHOUT_MIDDLE_END
    if toolchain.rocm_flags and llvm_ir.imports_functions(text):
        flags += toolchain.rocm_flags
    else:
        flags += ["-nogpulib"]
    probe = "define amdgpu_kernel void @k() { ret void }"
    return Recipe(flags, probe, text=os.fsencode(text))


def _as_llvm_prints_it(path: Path, printer: list[str]) -> str:
    source = _contents(path)
    if not source.startswith(BITCODE_MAGIC):
        triple = llvm_ir.TRIPLE.search(os.fsdecode(source))
        if triple and not triple[1].startswith("amdgcn"):
            raise CodeObjectError(f"{path} is for {triple[1]}, and not for amdgcn")
        # clang would parse a file that has no data layout under a default one, and so take the
        # wrong alignments. The file's own comes later and wins, and no line's number changes.
        layout = llvm_ir.DATA_LAYOUT.search(os.fsdecode(check(run(printer), path)))
        source = os.fsencode(f"{layout[0]} " if layout else "") + source
    return os.fsdecode(check(run(printer, source), path))


RECIPES: dict[str, Callable[[Path, Toolchain, Options], Recipe]] = {
    ".cl": _opencl,
    ".hip": _hip,
    ".cpp": _hip,
    ".cu": _hip,
    ".s": _assembly,
    ".S": _preprocessed_assembly,
    ".ll": _llvm_ir,
    ".bc": _llvm_ir,
}
RECIPES |= {key.upper(): RECIPES[key] for key in RECIPES if key != ".s"}  # as on Windows
