"""Builds the library that stands in for libamdhip64, and keeps it in the cache."""

import functools
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from gcnsim.engine.codegen.cache import Cache
from gcnsim.errors import Error
from gcnsim.toolchain.discovery import INSTALL_HINT, zig_program
from gcnsim.toolchain.process import check, run

MAJORS = 7, 6, 5
_SOURCE = Path(__file__).with_name("shim.c")
# A symbol with no version satisfies an import of any, so long as the library has that version.
_VERSIONS = "".join(f"hip_{major}.{minor} {{}};\n" for major in range(4, 8) for minor in range(16))


def soname(major: int) -> str:
    return f"libamdhip64.so.{major}"


def library_folders(exports: Sequence[str]) -> dict[int, Path]:
    """Return, for each major version, a folder with the library under each of its names."""
    lines = "".join(f"EXPORT({number}, {name})\n" for number, name in enumerate(exports))
    source = _SOURCE.read_text() + lines
    root = Cache(source).folder / "hip"
    if not root.is_dir():
        try:
            root.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=root.parent) as name:
                _build_all(source, Path(name), root)
        except OSError as error:
            raise Error(f"cannot write to {root.parent}: {error.strerror}") from None
    return {major: root.absolute() / str(major) for major in MAJORS}


def _build_all(source: str, work: Path, root: Path) -> None:
    (work / "shim.c").write_text(source)
    (work / "versions.map").write_text(_VERSIONS)
    with ThreadPoolExecutor() as pool:
        list(pool.map(functools.partial(_build, work), MAJORS))
    try:
        (work / "hip").rename(root)
    except OSError:
        if not root.is_dir():  # or another process has just built the same
            raise


def _build(work: Path, major: int) -> None:
    folder = Path("hip", str(major))
    (work / folder).mkdir(parents=True)
    flags = ["-O1", "-fno-optimize-sibling-calls", "-fasynchronous-unwind-tables", "-s", "-shared"]
    flags += ["-fPIC", f"-DMAJOR={major}", "shim.c", "-pthread", "-ldl", "-Wl,-Bsymbolic"]
    flags += [
        "-Wl,--version-script=versions.map",
        f"-Wl,-soname,{soname(major)}",
        "-Wl,-z,nodelete",
    ]
    output = ["-o", str(folder / soname(major))]
    check(run([*_c_compiler(), *flags, *output], folder=work), _SOURCE, Error)
    for alias in ("libamdhip64.so", "libhiprtc.so", f"libhiprtc.so.{major}"):
        (work / folder / alias).symlink_to(soname(major))


def _c_compiler() -> list[str]:
    if found := shutil.which("cc"):
        return [found]
    if zig := zig_program():
        return [zig, "cc", "-target", "x86_64-linux-gnu.2.17"]
    raise Error(f"running a program needs a C compiler: {INSTALL_HINT}")
