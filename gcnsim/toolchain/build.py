"""Runs the compiler and the linker."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from gcnsim.errors import CodeObjectError
from gcnsim.toolchain.discovery import INSTALL_HINT, Toolchain, toolchains
from gcnsim.toolchain.languages import ASSEMBLY, LANGUAGES, Language
from gcnsim.toolchain.options import Options

SUFFIXES = tuple(LANGUAGES)


def compile_source(path: Path, options: Sequence[str] = (), compiler: str | None = None) -> bytes:
    """A linked code object, for gfx908 unless `options` has -mcpu.

    `options` are clang's, and override the defaults. `compiler`, or else the GCNSIM_COMPILER
    variable, is "ziglang" or the path of a clang; without either, the best one installed is used.
    """
    if path.suffix not in LANGUAGES:
        raise CodeObjectError(f"{path}: a source file ends in one of {' '.join(SUFFIXES)}")
    if not path.is_file():
        raise CodeObjectError(f"{path}: no such file")
    language = LANGUAGES[path.suffix]
    parsed = Options.parse(options)
    errors = []
    for toolchain in toolchains(compiler or os.environ.get("GCNSIM_COMPILER")):
        try:
            return _build(toolchain, language, path, parsed)
        except CodeObjectError as error:
            if _works(toolchain, language, parsed):
                raise  # so the source is at fault
            errors.append(error)
    raise errors[0] if errors else CodeObjectError(f"{path} needs a compiler: {INSTALL_HINT}")


def _works(toolchain: Toolchain, language: Language, options: Options) -> bool:
    """Whether this clang, its libraries and these options can build anything together."""
    with TemporaryDirectory(prefix="gcnsim-") as folder:
        probe = Path(folder, "probe")
        probe.write_text(language.probe + "\n")
        try:
            _build(toolchain, language, probe, options)
        except CodeObjectError:
            return False
    return True


def _build(toolchain: Toolchain, language: Language, path: Path, options: Options) -> bytes:
    compile_ = [*toolchain.clang, *language.flags(toolchain, options), *options.compiler]
    link = [*toolchain.linker, "-shared", "--no-undefined", *options.linker]
    with TemporaryDirectory(prefix="gcnsim-") as folder:
        unlinked = Path(f"{path.stem}.o")  # the linker's messages show this name
        compile_ += ["-o", str(folder / unlinked)]
        if language is ASSEMBLY:
            _run([*compile_, f"-I{path.parent}", "-"], path, stdin=_assembly_text(path))
        else:
            _run([*compile_, _as_argument(path)], path)
        if not (folder / unlinked).exists():
            raise CodeObjectError(
                f"{path}: the options {' '.join(options.compiler)} produce no code"
            )
        _run([*link, _as_argument(unlinked), "-o", "linked"], path, folder=folder)
        return Path(folder, "linked").read_bytes()


def _as_argument(path: Path) -> str:
    """Spelled so that it cannot be taken for an option or a response file."""
    return f"./{path}" if str(path).startswith(("-", "@")) else str(path)


def _assembly_text(path: Path) -> str:
    """The assembler chokes on a byte-order mark. A line marker keeps the name in its messages."""
    try:
        text = path.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise CodeObjectError(f"{path}: {error.strerror}") from None
    name = path.as_posix().replace('"', '\\"')
    return f'# 1 "{name}"\n{text}\n'


def _run(command: list[str], source: Path, stdin: str = "", folder: str | None = None) -> None:
    try:
        result = subprocess.run(
            command,
            input=stdin,
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise CodeObjectError(f"cannot run {command[0]}: {error.strerror}") from None
    if result.returncode:
        report = result.stderr.rstrip() or f"{command[0]} ended with status {result.returncode}"
        raise CodeObjectError(f"{source} does not compile:\n{report}")
