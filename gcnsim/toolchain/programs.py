"""Builds a whole HIP program: its kernels, and the host code that registers and launches them."""

import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from gcnsim.codeobject import elf as e
from gcnsim.codeobject.containers import bundles
from gcnsim.codeobject.containers.reader import open_file
from gcnsim.errors import CodeObjectError
from gcnsim.toolchain.build import Build, build_with_first_that_works
from gcnsim.toolchain.discovery import Toolchain, toolchains, with_glibc
from gcnsim.toolchain.options import Options
from gcnsim.toolchain.process import check, run

PROGRAM_SUFFIXES = ".hip", ".cpp", ".cu"
_FOR_THE_LINKER = re.compile(r"-[lL].+|-Wl,.*")
_FOR_BOTH = re.compile(r"-pthread|-fopenmp.*")
_NEEDS_CXX_LIBRARY = re.compile(r"_Z[NTSnd]|__gxx_|__cxa_(?!atexit)")
_PAGE = 4096


def build_program(
    sources: Sequence[Path],
    folder: Path,
    library_for: Callable[[int], Path],
    flags: Sequence[str] = (),
    compiler: str | None = None,
    target: str | None = None,
) -> Path:
    """Return a program in `folder`. `library_for` gives libamdhip64 for a major version."""
    own = [each for each in flags if not _FOR_THE_LINKER.fullmatch(each)]
    options = Options.parse(["-gline-tables-only", *own], target)
    candidates, objects = [*map(with_glibc, toolchains(compiler))], []
    for number, source in enumerate(sources):
        if not source.is_file():
            raise CodeObjectError(f"{source}: no such file")
        build, code = build_with_first_that_works(source, candidates, options)
        candidates = [build.toolchain]  # since all files must agree on HIP's structures
        (bundle := folder / f"{number}.bundle").write_bytes(_bundled(code, options.wanted_target))
        objects.append(folder / f"{number}.o")
        embed = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", str(bundle)]
        check(_for_the_host(build).clang(*embed, "-fPIC", "-c", "-o", str(objects[-1])), source)
    program = folder / sources[0].stem
    link = [*_linker(build.toolchain, objects), *map(str, objects), "-o", str(program)]
    link += [each for each in flags if _FOR_THE_LINKER.fullmatch(each) or _FOR_BOTH.fullmatch(each)]
    link += [str(library_for(_major_of(build))), "-lm", "-ldl", "-pthread"]
    link += ["-Wl,--allow-shlib-undefined"]  # the library may be for a newer glibc than ziglang's
    check(run(link), sources[0])
    return program


def _for_the_host(build: Build) -> Build:
    flags = [each.replace("--cuda-device-only", "--cuda-host-only") for each in build.recipe.flags]
    return replace(build, recipe=replace(build.recipe, flags=flags))


def _major_of(build: Build) -> int:
    host = _for_the_host(build)
    text = b"#include <hip/hip_version.h>\nHIP_VERSION_MAJOR\n"
    asking = replace(host, recipe=replace(host.recipe, text=text, headers=()))
    return int(check(asking.clang("-E", "-P"), build.path).split()[-1])


def _linker(toolchain: Toolchain, objects: Sequence[Path]) -> list[str]:
    if len(toolchain.clang) == 1:
        return [*toolchain.clang, "--driver-mode=g++"]
    # ziglang spends a minute on building the C++ library, the first time that it is linked.
    driver = "c++" if any(map(_needs_cxx_library, objects)) else "cc"
    return [toolchain.clang[0], driver, "-target", "x86_64-linux-gnu.2.28"]


def _needs_cxx_library(path: Path) -> bool:
    elf = e.Elf(open_file(path))
    table = next(each for each in elf.sections if each.type == e.SHT_SYMTAB)
    entries = (elf.symbol(table, n) for n in range(table.size // e.SYMBOL.size))
    names = (elf.strings(table.link)[each.name_offset] for each in entries if not each.section)
    return any(map(_NEEDS_CXX_LIBRARY.match, names))


def _bundled(code: bytes, target: str) -> bytes:
    name = f"hipv4-amdgcn-amd-amdhsa--{target}".encode()
    directory = bundles.MAGIC + struct.pack("<4Q", 1, _PAGE, len(code), len(name)) + name
    return directory.ljust(_PAGE, b"\0") + code
