"""hiprtc, which compiles a kernel as the program runs. Its functions return its own codes."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from gcnsim.codeobject import CodeObject
from gcnsim.errors import CodeObjectError
from gcnsim.programs.hip.errors import HipError, require
from gcnsim.programs.hip.exports import (
    EXPORTS,
    Export,
    HipCall,
    Int,
    Pointer,
    SetHandle,
    SetInt,
    SetWord,
    Text,
    Word,
    query,
)
from gcnsim.programs.hip.handles import Handled
from gcnsim.programs.process.channel import Unmapped
from gcnsim.toolchain import compile_source

_ERRORS = """OUT_OF_MEMORY PROGRAM_CREATION_FAILURE INVALID_INPUT INVALID_PROGRAM INVALID_OPTION
    COMPILATION BUILTIN_OPERATION_FAILURE NO_NAME_EXPRESSIONS_AFTER_COMPILATION
    NO_LOWERED_NAMES_BEFORE_COMPILATION NAME_EXPRESSION_NOT_VALID INTERNAL_ERROR LINKING"""
_NAMES = ["HIPRTC_SUCCESS", *(f"HIPRTC_ERROR_{name}" for name in _ERRORS.split())]
_INVALID_INPUT, _INVALID_PROGRAM, _INVALID_OPTION, _COMPILATION = range(3, 7)
_TOO_LATE, _TOO_EARLY, _NOT_VALID, INTERNAL_ERROR = range(8, 12)
_TABLE = "__hiprtc_expressions"
# The compiler runs outside the program, so it is given no option that loads or writes a file.
_OPTION = re.compile(
    r"-[DUIOgw].*|-W[^,]*|--?std=.*|--offload-arch=.*|-(m|f(?!plugin|pass-plugin))[\w+-]+(=[\w.+-]+)?"
)
_ARCHITECTURE = re.compile(r"^(--gpu-architecture|-arch)=")


@dataclass(eq=False)
class RuntimeSource(Handled):
    """A hiprtcProgram."""

    error = "InvalidHandle"

    name: str
    text: bytes
    headers: dict[str, bytes]
    lowered: dict[str, str | None] = field(default_factory=dict)  # by name expression
    log: bytes = b""
    code: bytes | None = None


class _HiprtcExport(Export):
    """Turns the errors of reading a function's arguments into hiprtc's."""

    def __call__(self, call: HipCall, words: Sequence[int]) -> int | str:
        try:
            return super().__call__(call, words)
        except (HipError, Unmapped) as error:
            is_handle = isinstance(error, HipError) and error.name == RuntimeSource.error
            return _INVALID_PROGRAM if is_handle else _INVALID_INPUT


def _hiprtc(function: Callable[..., int | None]) -> None:
    EXPORTS[function.__name__] = _HiprtcExport(function, uses_device=False, keeps_last_error=True)


def _texts(call: HipCall, address: int, count: int) -> list[bytes]:
    require(count >= 0)
    return [call.connection.read_text(each) for each in call.words(address, count)]


@query(keeps_last_error=True)
def hiprtcGetErrorString(call: HipCall, error: Int) -> str:
    return _NAMES[error] if 0 <= error < len(_NAMES) else "Invalid HIPRTC error code"


@_hiprtc
def hiprtcVersion(call: HipCall, major: SetInt, minor: SetInt) -> None:
    major(9)
    minor(0)


@_hiprtc
def hiprtcCreateProgram(
    call: HipCall,
    result: SetHandle,
    text: Pointer,
    name: Word,
    count: Int,
    texts: Word,
    names: Word,
) -> None:
    read = call.connection.read_text
    paths = [os.fsdecode(each) for each in _texts(call, names, count)]
    require(all(re.fullmatch(r"[^/].*[^/]|[^/]", each) and ".." not in each for each in paths))
    headers = dict(zip(paths, _texts(call, texts, count), strict=True))
    called = Path(os.fsdecode(read(name))).stem[:100] if name else ""
    result(RuntimeSource(f"{called or 'source'}.hip", read(text), headers))


@_hiprtc
def hiprtcDestroyProgram(call: HipCall, address: Pointer) -> None:
    call.runtime.handles.remove(*call.objects(address, 1, RuntimeSource))


@_hiprtc
def hiprtcAddNameExpression(call: HipCall, source: RuntimeSource, expression: Text) -> int | None:
    if source.code is not None:
        return _TOO_LATE
    source.lowered[expression] = None
    return None


@_hiprtc
def hiprtcCompileProgram(
    call: HipCall, source: RuntimeSource, count: Int, given: Word
) -> int | None:
    texts = " \0".join(map(os.fsdecode, _texts(call, given, count)))
    joined = re.sub(r"(^|\0)(-[DUI]) \0", r"\1\2", texts).split(" \0") if texts else []
    options = [_ARCHITECTURE.sub("--offload-arch=", each.strip()) for each in joined if each]
    if odd := next((each for each in options if not _OPTION.fullmatch(each)), None):
        source.log = os.fsencode(f"the option {odd} is not supported")
        return _INVALID_OPTION
    here = call.runtime.process.path_of
    options = [f"-I{here(each[2:])}" if each[:2] == "-I" else each for each in options]
    try:
        source.code = _compiled(call, source, options)
    except (CodeObjectError, OSError) as error:
        source.log = os.fsencode(str(error))
        return _COMPILATION
    source.lowered = dict(zip(source.lowered, _lowered(source), strict=False))
    return None


def _compiled(call: HipCall, source: RuntimeSource, options: list[str]) -> bytes:
    session, text = call.runtime.session, source.text
    if source.lowered:  # the loader's relocations then say which symbol each has become
        items = ", ".join(
            f"(const void *)&{each.strip().removeprefix('&')}" for each in source.lowered
        )
        table = f'extern "C" __device__ __attribute__((used)) const void *{_TABLE}[] = {{{items}}};'
        text += b"\n" + os.fsencode(table)
    with TemporaryDirectory(prefix="gcnsim-") as folder:
        for name, contents in {**source.headers, source.name: text}.items():
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)
        flags = ["-gline-tables-only", f"-I{folder}", *options]
        target = str(session.target or session.processor.name)
        return compile_source(Path(folder, source.name), flags, session.settings.compiler, target)


def _lowered(source: RuntimeSource) -> list[str | None]:
    if not source.lowered or not source.code:
        return []
    code = CodeObject(source.code, source.name)
    start, relocations = code.symbols[_TABLE].address, {e.address: e for e in code.relocations}
    names = {symbol.address: name for name, symbol in code.symbols.items() if symbol.size}
    found = (relocations.get(start + 8 * n) for n in range(len(source.lowered)))
    return [(each.symbol or names.get(each.addend)) if each else None for each in found]


@_hiprtc
def hiprtcGetLoweredName(
    call: HipCall, source: RuntimeSource, expression: Text, result: SetWord
) -> int | None:
    if source.code is None:
        return _TOO_EARLY
    if not (name := source.lowered.get(expression)):
        return _NOT_VALID
    result(call.connection.keep_text(name.encode()))
    return None


@_hiprtc
def hiprtcGetProgramLogSize(call: HipCall, source: RuntimeSource, result: SetWord) -> None:
    result(len(source.log) + bool(source.log))


@_hiprtc
def hiprtcGetProgramLog(call: HipCall, source: RuntimeSource, result: Pointer) -> None:
    call.connection.put(result, source.log and source.log + b"\0")


@_hiprtc
def hiprtcGetCodeSize(call: HipCall, source: RuntimeSource, result: SetWord) -> None:
    result(len(source.code or b""))


@_hiprtc
def hiprtcGetCode(call: HipCall, source: RuntimeSource, result: Pointer) -> int | None:
    call.connection.put(result, source.code or b"")
    return None if source.code else _INVALID_PROGRAM
