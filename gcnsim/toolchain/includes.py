"""Finds the files that compiling a source file reads."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gcnsim.toolchain.build import Build
from gcnsim.toolchain.discovery import toolchains
from gcnsim.toolchain.options import Options

_STRING = rb'"((?:[^"\\\n]|\\.)*)"'
_LINE_MARKER = re.compile(rb"^# [0-9]+ " + _STRING + rb" 1\b", re.MULTILINE)
_DIRECTIVE = re.compile(rb"\.(include|incbin)\s*" + _STRING, re.IGNORECASE)
_INLINE_DIRECTIVE = re.compile(rb'\.(include|incbin)\s*\\(?:"|22)(.*?)\\(?:"|22)')  # in asm("...")
_NOT_PREPROCESSED = (".s", ".ll", ".LL", ".bc", ".BC")


def included_files(
    path: Path, options: Sequence[str] = (), compiler: str | None = None, target: str | None = None
) -> set[Path]:
    """Return what the file names in `#include`, `.include` and `.incbin`, directly or not."""
    parsed = Options.parse(options, target)
    if path.suffix in _NOT_PREPROCESSED:
        text = path.read_bytes()
    else:
        text = b"".join(_preprocessed(path, compiler, parsed))
    found = set(map(_unescaped, _LINE_MARKER.findall(text)))
    # clang does not list what its assembler reads, so that is looked for as the assembler does.
    folders = [Path(), path.parent, *map(Path, parsed.include_folders)]
    texts, assembled = [text], set()
    for text in texts:
        for directive, name in _DIRECTIVE.findall(text) + _INLINE_DIRECTIVE.findall(text):
            for file in filter(os.path.isfile, (each / _unescaped(name) for each in folders)):
                found.add(file)
                if directive.lower() == b"include" and file not in assembled:
                    assembled.add(file)
                    texts.append(file.read_bytes())
    return found


def _preprocessed(path: Path, compiler: str | None, options: Options) -> Iterator[bytes]:
    """Yield each toolchain's output, up to the first that has all the headers."""
    for toolchain in toolchains(compiler):
        result = Build.of(path, toolchain, options).clang("-E")
        yield result.stdout
        if not result.returncode:
            return


def _unescaped(name: bytes) -> Path:
    characters = name.decode("unicode_escape", "replace")
    return Path(os.fsdecode(characters.encode("latin-1", "replace")))
