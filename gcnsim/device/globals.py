"""A module's device variables, as the user sees them."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from gcnsim.codeobject import CodeObject, Symbol
from gcnsim.codeobject.names import numbered, resolve_name
from gcnsim.device.loader import Images, declared_variables
from gcnsim.device.memory.buffers import Memory
from gcnsim.errors import LaunchError


class Globals(Mapping[str, np.ndarray]):
    """Device variables by name, each as an array of its bytes that is live and can be written.

    Assigning to a name stores an array, a NumPy scalar or bytes of exactly the variable's size.
    """

    def __init__(
        self,
        images: Images,
        memory: Memory | None = None,
        start: Callable[[CodeObject], None] | None = None,
    ) -> None:
        """`start` runs the init kernels that a variable's object needs."""
        self._images, self._memory, self._start = images, memory, start

    @cached_property
    def _symbols(self) -> dict[str, tuple[CodeObject, Symbol]]:
        return numbered(
            (s.name, (code, s)) for code in self._images.objects for s in declared_variables(code)
        )

    def __getitem__(self, name: str) -> np.ndarray:
        code, symbol = self._symbols[resolve_name("global", name, self._symbols)]
        if self._start:
            self._start(code)
        return self._bytes_of(code, symbol)

    def _bytes_of(self, code: CodeObject, symbol: Symbol) -> np.ndarray:
        image = self._images.load(code)
        address = image.base + symbol.address
        as_run = self._memory.view(address, symbol.size) if self._memory else None
        return image.memory[symbol.address :][: symbol.size] if as_run is None else as_run

    def __setitem__(self, name: str, value: np.ndarray | np.generic | bytes) -> None:
        if not isinstance(value, np.ndarray | np.generic | bytes):
            raise LaunchError(f"give {name} a value of known size, such as np.int32(1)")
        data, variable = value if isinstance(value, bytes) else value.tobytes(), self[name]
        if len(data) != variable.size:
            raise LaunchError(f"{name} has {variable.size} bytes, and the value has {len(data)}")
        variable[:] = np.frombuffer(data, np.uint8)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle copies, and only of the objects that are loaded: a library may have hundreds."""
        loaded = {image.code for image in self._images.loaded}
        found = (each for each in self._symbols.items() if each[1][0] in loaded)
        return _Copies, ({name: self._bytes_of(*where).copy() for name, where in found},)

    def __iter__(self) -> Iterator[str]:
        return iter(self._symbols)

    def __len__(self) -> int:
        return len(self._symbols)


class _Copies(dict[str, np.ndarray]):
    """What a pickled `Globals` becomes."""

    def __missing__(self, name: str) -> np.ndarray:
        return self[resolve_name("global", name, self)]
