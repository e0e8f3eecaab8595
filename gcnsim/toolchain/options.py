"""Parses the user's compiler options."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gcnsim.errors import CodeObjectError
from gcnsim.isa.processors import DEFAULT_TARGET


@dataclass
class Options:
    """The user's options, sorted by what they are for."""

    target: str | None = None  # from -mcpu
    device: str | None = None  # the target to compile for where neither -mcpu nor the file insists
    version: str | None = None  # of the code object
    compiler: list[str] = field(default_factory=list)
    linker: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, arguments: Sequence[str], device: str | None = None) -> "Options":
        if isinstance(arguments, str):
            raise CodeObjectError(f"options are a list of strings, such as {arguments.split()}")
        options = cls(device=device)
        for argument in arguments:
            name, _, value = argument.partition("=")
            if name in ("-mcpu", "--offload-arch"):
                options.target = value
            elif name == "-mcode-object-version":
                options.version = value
            elif argument.startswith("-Wl,"):
                options.linker += argument.split(",")[1:]
            else:
                options.compiler.append(argument)
        return options

    @property
    def wanted_target(self) -> str:
        """The target to compile for, unless the file itself names one."""
        return self.target or self.device or DEFAULT_TARGET

    @property
    def include_folders(self) -> list[str]:
        """The folders given to -I, whether joined to it or not."""
        return re.findall(r"(?:^|\0|,)-I[\0,]?([^\0]+)", "\0".join(self.compiler))

    @property
    def macros(self) -> list[str]:
        """The names given to -D, whether joined to it or not."""
        return re.findall(r"(?:^|\0)-D\0?(\w+)", "\0".join(self.compiler))
