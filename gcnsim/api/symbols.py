"""Define the variables that code objects import as arrays of the host's."""

from collections.abc import Mapping, Sequence
from typing import Any

from gcnsim.codeobject import CodeObject
from gcnsim.codeobject.names import matching, resolve_name, short_name
from gcnsim.device.loader import imports
from gcnsim.device.memory.address_space import HOST_ARRAYS
from gcnsim.device.memory.buffers import Buffer
from gcnsim.device.memory.host_arrays import is_array
from gcnsim.errors import CodeObjectError


def defined_symbols(
    objects: Sequence[CodeObject], arrays: Mapping[str, Any] | None
) -> dict[str, Buffer]:
    """Give each array a device address for good, and return them by symbol."""
    if arrays is None:
        return {}
    if not isinstance(arrays, Mapping) or not all(isinstance(name, str) for name in arrays):
        raise CodeObjectError('symbols takes arrays by name, such as {"mailbox": array}')
    wanted = sorted(_undefined_in(objects)) if arrays else []  # which is slow for a whole library
    symbols = {name: _symbol_for(name, wanted, objects) for name in arrays}
    if len({*symbols.values()}) < len(symbols):
        raise CodeObjectError(f"two of {', '.join(symbols)} are names for one variable")
    return {symbol: _buffer(symbol, arrays[name]) for name, symbol in symbols.items()}


def imported_only(objects: Sequence[CodeObject], arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the arrays that these objects need, where the others may be for another module."""
    wanted = _undefined_in(objects) if arrays else ()
    return {name: array for name, array in arrays.items() if matching(name, wanted)}


def _undefined_in(objects: Sequence[CodeObject]) -> set[str]:
    """Return the symbols that some of the objects import, and none exports."""
    return {
        name
        for name in {name for code in objects for name in imports(code)}
        if not any(name in code.symbols and code.symbols[name].exported for code in objects)
    }


def _symbol_for(name: str, wanted: Sequence[str], objects: Sequence[CodeObject]) -> str:
    if not matching(name, wanted):
        for code in (code for code in objects if matching(name, code.symbols)):
            raise CodeObjectError(
                f"{code.origin} defines {name} itself; declare it extern to import it,"
                " or set its value through module.globals"
            )
    return resolve_name("imported symbol", name, wanted)


def _buffer(symbol: str, value: Any) -> Buffer:
    name = f"the variable {short_name(symbol)}"
    if not is_array(value):
        raise CodeObjectError(f"{name} needs an array, not {type(value).__name__}")
    try:
        view = HOST_ARRAYS.view_of(value)
    except ValueError as error:
        raise CodeObjectError(f"the array for {name} {error}") from error.__cause__
    if not view.array.size or not view.array.flags.forc:
        problem = "has gaps or is reversed" if view.array.size else "is empty"
        raise CodeObjectError(f"the array for {name} {problem}")
    return Buffer(name, HOST_ARRAYS.fix(view), view.array)
