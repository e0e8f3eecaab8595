"""What a program's files say before it starts: the HIP that it needs, and the chips it is for."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from gcnsim import codeobject, isa
from gcnsim.codeobject import Target
from gcnsim.codeobject import elf as e
from gcnsim.codeobject.containers.reader import open_file
from gcnsim.errors import Error
from gcnsim.isa.processors import DEFAULT_TARGET
from gcnsim.programs.process.library import MAJORS

_PT_INTERP = 3
_LIBRARY = re.compile(r"^\s*(\S+) => (.*?)(?: \(0x[0-9a-f]+\))?$", re.MULTILINE)
_HIP = re.compile(r"libamdhip64\.so\.(\d+)")


class Needs(NamedTuple):
    """What a program asks for. One that loads HIP only as it runs shows neither."""

    major: int | None
    targets: list[Target]  # of its own code, or else of its libraries'


def needs_of(path: Path, environment: Mapping[str, str]) -> Needs:
    """Inspect a program, as the dynamic loader would find its libraries in this environment."""
    if not (file := open_file(path)).startswith(e.MAGIC):
        return Needs(None, [])  # a script, which the system will start or refuse
    elf = e.Elf(file)
    if elf.header.machine == e.EM_AMDGPU:
        raise Error(f"{path} is a code object, and no program: give it to gcnsim run")
    libraries = _libraries(path, elf, environment)
    majors = [int(match[1]) for name in libraries if (match := _HIP.fullmatch(name))]
    if unknown := [major for major in majors if major not in MAJORS]:
        raise Error(f"{path} needs HIP {unknown[0]}; only HIP 5, 6 and 7 are simulated")
    if not majors and _has_device_code(elf):
        raise Error(f"{path} is linked with HIP statically: link it with libamdhip64.so")
    targets = _targets_in([path]) or _targets_in(map(Path, libraries.values()))
    return Needs(next(iter(majors), None), targets)


def choose_target(name: object, present: Iterable[Target], wanted: Target | None) -> Target:
    """Return the wanted chip, or else the default or the newest, of those that have code."""
    present = list(present)
    listed = ", ".join(sorted({str(each) for each in present}))
    if wanted:
        if present and not any(each.runs_on(wanted) for each in present):
            raise Error(f"{name} has no code for {wanted}, only for {listed}")
        return wanted
    names = {each.processor for each in present} & {*isa.TARGETS}
    if not names:
        raise Error(f"{name} has code only for {listed}; {', '.join(isa.TARGETS)} can run")
    return Target.parse(DEFAULT_TARGET if DEFAULT_TARGET in names else max(names))


def _libraries(path: Path, elf: e.Elf, environment: Mapping[str, str]) -> dict[str, str]:
    headers = [each for each in elf.program_headers() if each.type == _PT_INTERP]
    if not headers:
        return {}
    name = elf.file.part(headers[0].offset, headers[0].file_size, "the interpreter's name").view
    command = [os.fsdecode(bytes(name).partition(b"\0")[0]), "--list", str(path.resolve())]
    try:
        listing = subprocess.run(command, env=environment, capture_output=True)
    except OSError as error:
        raise Error(f"{path} cannot be started by {command[0]}: {error.strerror}") from None
    if listing.returncode:
        raise Error(os.fsdecode(listing.stderr).strip() or f"{path} cannot be loaded")
    return dict(_LIBRARY.findall(os.fsdecode(listing.stdout)))


def _has_device_code(elf: e.Elf) -> bool:
    return bool(elf.header.sections_offset and elf.section_named(".hip_fatbin"))


def _targets_in(paths: Iterable[Path]) -> list[Target]:
    files = (path for path in paths if path.is_file())
    holders = [path for path in files if _has_device_code(e.Elf(open_file(path)))]
    return [code.target for path in holders for code in codeobject.read(path)]
