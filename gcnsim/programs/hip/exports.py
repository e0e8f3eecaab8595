"""Declares the functions that the library exports. Annotations say how to read their arguments."""

import functools
import inspect
import struct
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from gcnsim.programs.hip.errors import require
from gcnsim.programs.hip.handles import Handled
from gcnsim.programs.hip.runtime import Runtime
from gcnsim.programs.hip.streams import HipStream, Work
from gcnsim.programs.process.call_sites import CallSite
from gcnsim.programs.process.channel import Connection

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Object = TypeVar("_Object", bound=Handled)
_REGISTERS = 6
_MOST_ITEMS = 1 << 20  # in an array that a call passes
_LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2
PER_THREAD_SUFFIX = "_spt"  # of an export for which the default stream is the thread's own


@dataclass(eq=False)
class HostThread:
    """What HIP keeps for each of the program's threads."""

    connection: Connection
    last_error: int = 0
    stream: HipStream | None = None
    capture_mode: int = 0
    contexts: list[int] = field(default_factory=list)
    configurations: list[Any] = field(default_factory=list)  # from hipConfigureCall


class HipCall(NamedTuple):
    """One call, from one thread."""

    runtime: Runtime
    thread: HostThread
    site: CallSite
    is_per_thread: bool = False

    @property
    def connection(self) -> Connection:
        return self.thread.connection

    def stream(self, handle: int = 0) -> HipStream:
        if handle == _PER_THREAD_STREAM or (self.is_per_thread and not handle):
            self.thread.stream = self.thread.stream or self.runtime.new_stream()
            return self.thread.stream
        if handle in (0, _LEGACY_STREAM):
            return self.runtime.scheduler.null
        return self.runtime.handles.get(handle, HipStream)

    def enqueue(self, stream: HipStream, work: Work) -> None:
        self.runtime.enqueue(stream, work, self.site, self.connection)

    def complete(self, stream: HipStream, work: Work) -> None:
        self.runtime.complete(stream, work, self.site, self.connection)

    def put(self, address: int, layout: str, *values: Any) -> None:
        """Store a result, unless the program has given null because it wants none."""
        if address:
            self.connection.put(address, struct.pack(f"<{layout}", *values))

    def words(self, address: int, count: int) -> tuple[int, ...]:
        require(count <= _MOST_ITEMS and (address or not count))
        return self.connection.unpack(address, f"<{count}Q") if count else ()

    def objects(self, address: int, count: int, kind: type[_Object]) -> list[_Object]:
        return [self.runtime.handles.get(each, kind) for each in self.words(address, count)]


class Reading(NamedTuple):
    """How to make one parameter from so many words. A structure of over two is on the stack."""

    convert: Callable[..., Any]
    words: int = 1


def _pointer(call: HipCall, word: int) -> int:
    require(word)
    return word


def _setter(layout: str) -> Reading:
    return Reading(lambda call, word: functools.partial(call.put, _pointer(call, word), layout))


def _handle_setter(call: HipCall, word: int) -> Callable[[Handled], None]:
    require(word)
    return lambda value: call.put(word, "Q", call.runtime.handles.add(value))


def _text(call: HipCall, word: int) -> str:
    return call.connection.read_text(_pointer(call, word)).decode(errors="surrogateescape")


def _device(call: HipCall, word: int) -> int:
    require(word % 2**32 == 0, "InvalidDevice")
    return 0


Word = Annotated[int, Reading(lambda _, word: word)]  # a size, or a pointer that may be null
Pointer = Annotated[int, Reading(_pointer)]
Unsigned = Annotated[int, Reading(lambda _, word: word % 2**32)]
Int = Annotated[int, Reading(lambda _, word: (word + 2**31) % 2**32 - 2**31)]
DeviceNumber = Annotated[int, Reading(_device)]
Text = Annotated[str, Reading(_text)]
Dim3 = Annotated[tuple[int, ...], Reading(lambda _, a, b: (a % 2**32, a >> 32, b % 2**32), 2)]
Extent3 = Annotated[tuple[int, ...], Reading(lambda _, *words: words, 3)]
Pitched = Annotated[tuple[int, ...], Reading(lambda _, *words: words, 4)]
SetInt = Annotated[Callable[[int], None], _setter("i")]
SetUnsigned = Annotated[Callable[[int], None], _setter("I")]
SetWord = Annotated[Callable[[int], None], _setter("Q")]
SetFloat = Annotated[Callable[[float], None], _setter("f")]
SetHandle = Annotated[Callable[[Handled], None], Reading(_handle_setter)]


def _reading_of(annotation: Any) -> Reading:
    if typing.get_origin(annotation) is Annotated:
        return typing.cast(Reading, annotation.__metadata__[0])
    if annotation is HipStream:
        return Reading(HipCall.stream)
    if isinstance(annotation, types.UnionType):  # a handle that may be null
        inner = _reading_of(typing.get_args(annotation)[0]).convert
        return Reading(lambda call, word: inner(call, word) if word else None)
    return Reading(lambda call, word: call.runtime.handles.get(word, annotation))


@dataclass
class Export:
    """A function that is built. It returns None for success, or else a number or a string."""

    function: Callable[..., int | str | None]
    uses_device: bool  # if so, it fails once a kernel has faulted
    keeps_last_error: bool

    @functools.cached_property
    def _readings(self) -> list[Reading]:
        _, *parameters = inspect.signature(self.function).parameters.values()
        return [_reading_of(each.annotation) for each in parameters if each.default is each.empty]

    def __call__(self, call: HipCall, words: Sequence[int]) -> int | str:
        registers, stack = list(words[:_REGISTERS]), iter(words[_REGISTERS:])
        arguments = []
        for convert, count in self._readings:
            if count > min(len(registers), 2):
                arguments.append(convert(call, *islice(stack, count)))
            else:
                arguments.append(convert(call, *registers[:count]))
                del registers[:count]
        return self.function(call, *arguments) or 0


EXPORTS: dict[str, Export] = {}


def export(
    *aliases: str, uses_device: bool = True, keeps_last_error: bool = False
) -> Callable[[_Function], _Function]:
    """Export a function under its own name and any others. Optional parameters are not read."""

    def register(function: _Function) -> _Function:
        names = function.__name__, *aliases
        EXPORTS.update(dict.fromkeys(names, Export(function, uses_device, keeps_last_error)))
        return function

    return register


query = functools.partial(export, uses_device=False)


def _listed() -> Iterator[str]:
    lines = Path(__file__).with_name("other_exports.txt").read_text().splitlines()
    return (name for line in lines if not line.startswith("#") for name in line.split())


@functools.cache
def export_names() -> list[str]:
    """List all that the library exports, built or not. A call's number is its place here."""
    return sorted({*EXPORTS, *_listed()})
