"""Finds the compilers on this machine, and the ROCm libraries to use with them."""

import functools
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from gcnsim.errors import CodeObjectError
from gcnsim.isa.processors import KNOWN_PROCESSORS
from gcnsim.toolchain.process import run

INSTALL_HINT = "install one with `pip install ziglang`"

# AMD, conda-forge, Debian and Fedora keep the device libraries here, under an installation's root.
_BITCODE_FOLDERS = (
    "amdgcn/bitcode",
    "lib/amdgcn/bitcode",
    "lib/*-linux-gnu/amdgcn/bitcode",
    "lib*/llvm*/lib/clang/*/amdgcn/bitcode",
    "lib*/clang/*/amdgcn/bitcode",
)

# ziglang brings musl and libc++. Using only those gives the same code on every machine.
_ZIG_HEADERS = (
    "libcxx/include",
    "libcxxabi/include",
    "include",
    "libc/include/x86_64-linux-musl",
    "libc/include/generic-musl",
    "libc/include/x86-linux-any",
    "libc/include/any-linux-any",
)
_LIBCPP_FEATURES = (
    *("FILESYSTEM", "LOCALIZATION", "MONOTONIC_CLOCK", "MUSL_LIBC", "RANDOM_DEVICE", "THREADS"),
    *("UNICODE", "WIDE_CHARACTERS"),
)
_ZIG_HOST_FLAGS = (
    "--target=x86_64-linux-musl",
    "-nostdinc",
    # Zig's libc++ takes its build configuration from the command line.
    "-D_LIBCPP_ABI_VERSION=1",
    "-D_LIBCPP_ABI_NAMESPACE=__1",
    "-D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    "-D_LIBCPP_ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
    "-D_LIBCPP_PSTL_BACKEND_SERIAL",
    *(f"-D_LIBCPP_HAS_{feature}=1" for feature in _LIBCPP_FEATURES),
)


@dataclass(frozen=True)
class Toolchain:
    """The commands that run one clang and its linker, and the libraries to use with them."""

    clang: tuple[str, ...]
    linker: tuple[str, ...]
    rocm_flags: tuple[str, ...] = ()  # where ROCm is; without it, our own headers stand in
    host_flags: tuple[str, ...] = ()  # how HIP finds the C and C++ libraries' headers

    def default_version(self, target: str) -> str:
        """Choose a code object version: 5, which every clang since 15 knows, or else 4."""
        return "4" if _is_before_15(self.clang) else str(newest_sound_version(target))


def newest_sound_version(target: str) -> int:
    """Before GFX9, LLVM makes a function of version 5 load the apertures from a null pointer."""
    known = KNOWN_PROCESSORS.get(target.partition(":")[0])
    return 4 if known and known.family.generation < 9 else 5


@functools.cache
def _is_before_15(clang: tuple[str, ...]) -> bool:
    major = run([*clang, "-dumpversion"]).stdout.partition(b".")[0]
    return major.isdigit() and int(major) < 15


def toolchains(forced: str | None) -> list[Toolchain]:
    """Return the candidates, best first. Only running one shows whether its parts match."""
    forced = forced or os.environ.get("GCNSIM_COMPILER")
    if forced == "ziglang":
        if not (zig := _ziglang()):
            raise CodeObjectError(f"there is no ziglang compiler: {INSTALL_HINT}")
        return zig
    found = [_forced_clang(forced)] if forced else _installed("clang")
    clangs = [Path(each).resolve() for each in found]
    linkers = {clang: linker for clang in clangs if (linker := _linker_for(clang))}
    if forced and not linkers:
        raise CodeObjectError(f"there is no ld.lld beside the compiler {forced}, or on PATH")
    with_rocm = [
        Toolchain((str(clang),), (linker,), flags)
        for clang, linker in linkers.items()
        for flags in _rocm_flags(clang)
    ]
    bare = [Toolchain((str(clang),), (linker,)) for clang, linker in linkers.items()]
    return with_rocm + ([] if forced else _ziglang()) + bare


def with_glibc(toolchain: Toolchain) -> Toolchain:
    """Have ziglang compile against glibc, as a program that is to load other libraries must."""
    if not toolchain.host_flags:
        return toolchain
    changes = {
        "--target=x86_64-linux-musl": "--target=x86_64-linux-gnu",
        "include/x86_64-linux-musl": "include/x86-linux-gnu",
        "include/generic-musl": "include/generic-glibc",
        "HAS_MUSL_LIBC=1": "HAS_MUSL_LIBC=0",
    }
    pattern = re.compile(f"({'|'.join(changes)})$")
    flags = (pattern.sub(lambda match: changes[match[0]], each) for each in toolchain.host_flags)
    return replace(toolchain, host_flags=(*flags, "-D__GLIBC_MINOR__=28"))


def _matches(folder: Path, pattern: str) -> list[Path]:
    try:
        return sorted(folder.glob(pattern))
    except OSError:  # PATH may name another user's folder
        return []


def zig_program() -> str | None:
    package = find_spec("ziglang")
    return str(Path(package.origin).with_name("zig")) if package and package.origin else None


def _ziglang() -> list[Toolchain]:
    if not (zig := zig_program()):
        return []
    folder = Path(zig).parent
    host_flags = [*_ZIG_HOST_FLAGS, *(f"-isystem{folder / 'lib' / name}" for name in _ZIG_HEADERS)]
    return [Toolchain((zig, "clang"), (zig, "ld.lld"), host_flags=tuple(host_flags))]


def _forced_clang(name: str) -> str:
    found = shutil.which(name)
    if found is None:
        raise CodeObjectError(f'the compiler {name} is neither "ziglang" nor a program')
    return found


def _rocm_roots() -> list[Path]:
    return [Path(root) for root in (os.environ.get("ROCM_PATH"), "/opt/rocm") if root]


def _installed(program: str) -> list[str]:
    """Find one of LLVM's programs: ROCm's, then the plain name, then versions, newest first."""
    versions = {
        int(match[1])
        for folder in os.get_exec_path()
        for each in _matches(Path(folder), f"{program}-*")
        if (match := re.fullmatch(rf"{re.escape(program)}-([0-9]+)", each.name))
    }
    names = [str(root / "llvm/bin" / program) for root in _rocm_roots()]
    names += [program, *(f"{program}-{version}" for version in sorted(versions, reverse=True))]
    return [found for name in names if (found := shutil.which(name))]


def _linker_for(clang: Path) -> str | None:
    found = shutil.which("ld.lld", path=clang.parent) or next(iter(_installed("ld.lld")), None)
    return found and str(Path(found).absolute())


def _rocm_flags(clang: Path) -> Iterator[tuple[str, str]]:
    """Yield the flags that name each ROCm installation, and the folder of its device libraries."""
    for root in dict.fromkeys([*_rocm_roots(), clang.parent.parent, Path("/usr")]):
        for pattern in _BITCODE_FOLDERS:
            for library in _matches(root, f"{pattern}/ocml.bc"):
                yield f"--rocm-path={root}", f"--rocm-device-lib-path={library.parent}"
