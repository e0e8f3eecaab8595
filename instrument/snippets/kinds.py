"""The three kinds of snippet: `Count`, `Call` and `Code`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from operator import index
from typing import Any, Literal, get_args

import numpy as np

from gcnsim.analysis import registers
from gcnsim.codeobject import CodeObject
from gcnsim.errors import CodeObjectError
from gcnsim.isa import EXEC, SCC, Instruction, Register
from instrument.snippets.bodies import Body, body_of
from instrument.snippets.probes import Probe
from instrument.snippets.values import Argument, Variable, WaveVariable

Lanes = Literal["active", "first", "all"]
_LANES = get_args(Lanes)
Amount = int | Literal["lanes", "divergence"]
Result = WaveVariable | Register | None


class Count:
    """Adds to a `uint64` once a wave, whatever EXEC is: a number, or the count of active "lanes".

    After a write to EXEC, "divergence" adds 1 if that kept some of the active lanes, but not all.
    """

    def __init__(self, counter: Variable, by: Amount = 1) -> None:
        if not isinstance(counter, Variable) or counter.dtype not in (np.uint64, np.int64):
            raise CodeObjectError(f"Count takes a variable of 64-bit integers, not {counter!r}")
        is_number = isinstance(by, int | np.integer) and 0 <= by < 1 << 31
        if not is_number and by not in ("lanes", "divergence"):
            raise CodeObjectError(
                f'Count adds "lanes", "divergence" or a number below 2**31, not {by!r}'
            )
        self.counter = counter
        self.amount: Amount = by if isinstance(by, str) else index(by)
        self.values: Sequence[object] = [counter]


class _TrampolineSnippet(ABC):
    """A snippet that runs a body inside a trampoline."""

    def __init__(
        self,
        arguments: tuple[Argument, ...],
        lanes: Lanes,
        result: Result,
        changes: Iterable[Register] = (),
    ) -> None:
        if lanes not in _LANES:
            raise CodeObjectError(f"lanes is one of {', '.join(_LANES)}, not {lanes!r}")
        if not isinstance(result, Result) or (isinstance(result, Register) and result.count > 2):
            raise CodeObjectError(
                f"a result goes to a wave variable, or to one or two registers, not to {result!r}"
            )
        self.arguments, self.lanes, self.result = arguments, lanes, result
        self.values: Sequence[object] = [*arguments, result]
        self.changes = registers.union(map(_changeable, _each(changes)))
        self.changed = self.changes | (_changeable(result) if isinstance(result, Register) else 0)

    @abstractmethod
    def body(self, host: CodeObject) -> Body: ...


class Call(_TrampolineSnippet):
    """Calls a probe in the "active" lanes if there are any, in the "first" (lane 0), or in "all".

    A VGPR as the `result` gets what the probe returns in each of those lanes, and anything else
    what it returns in the first.
    """

    def __init__(
        self,
        probe: Probe,
        *arguments: Argument,
        lanes: Lanes = "active",
        result: Result = None,
    ) -> None:
        if not isinstance(probe, Probe):
            raise CodeObjectError(f'Call takes a probe, as in Probes(path)["name"], not {probe!r}')
        super().__init__(arguments, lanes, result)
        self._probe = probe

    def body(self, host: CodeObject) -> Body:
        return self._probe.source.library_for(host).body(self._probe.name)


class Code(_TrampolineSnippet):
    """Runs instructions, which may be given as assembly text, on the kernel's own registers.

    Whatever they write is put back afterwards, except for `changes`. Arguments arrive in v0 and
    up, and `result` is taken from v[0:1].
    """

    def __init__(
        self,
        instructions: str | Iterable[Instruction],
        *arguments: Argument,
        lanes: Lanes = "active",
        result: Result = None,
        changes: Iterable[Register] = (),
    ) -> None:
        super().__init__(arguments, lanes, result, changes)
        self._source = source_of(instructions)

    def body(self, host: CodeObject) -> Body:
        return body_of(self._source, str(host.target))


Snippet = Count | Call | Code


def source_of(instructions: str | Iterable[Instruction]) -> str | tuple[Instruction, ...]:
    source = instructions if isinstance(instructions, str) else _each(instructions)
    if not isinstance(source, str) and {*map(type, source)} - {Instruction}:
        raise CodeObjectError("code is assembly text, or instructions from gcnsim.isa")
    return source


def _each(given: Any) -> tuple[Any, ...]:
    """Return the items of an iterable, or a single item, as a tuple."""
    return tuple(given) if isinstance(given, Iterable) else (given,)


def _changeable(register: Register) -> registers.RegisterSet:
    is_plain = isinstance(register, Register) and register.file in ("s", "v", "a", "vcc", "m0")
    if not is_plain and register not in (EXEC, SCC):
        raise CodeObjectError(
            f"a snippet changes SGPRs, VGPRs, AGPRs, VCC, M0, SCC or all of EXEC, not {register}"
        )
    return registers.set_of(register)
