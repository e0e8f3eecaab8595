"""The errors that gcnsim raises on purpose. `CheckError` is defined beside `Run`."""

from collections.abc import Sequence
from typing import Any, Literal

FaultKind = Literal["memory-fault", "aperture-violation", "illegal-instruction", "trap", "hang"]


class Error(Exception):
    """The base of all errors. The message names the cause and is fit to show to a user."""


class CodeObjectError(Error):
    """A file could not be read, compiled, linked or rewritten as a code object."""


class LaunchError(Error):
    """A launch was refused before any instruction ran."""


class KernelFault(Error):
    """A running kernel went wrong.

    `pc` is the instruction's address in its code object, as a disassembler prints it, and
    `stdout` is what the kernel had printed by then.
    """

    def __init__(self, kind: FaultKind, message: str, pc: int, stdout: str = "") -> None:
        super().__init__(kind, message, pc, stdout)
        self.kind = kind
        self.pc = pc
        self.stdout = stdout
        self.findings: Sequence[Any] = ()
        self.ignored: Sequence[Any] = ()

    def __str__(self) -> str:
        return f"{self.kind}: {self.args[1]}"


class Unanswered(KernelFault):
    """A hang in which waves have waited on pinned memory for all of the launch's `host_timeout`."""

    address = 0  # on the device, at which one of them waited


def out_of_memory(error: MemoryError) -> str:
    """Say that the host's memory ran out, which is no bug in gcnsim or in the kernel."""
    return f"this machine ran out of memory: {error}".removesuffix(": ")
