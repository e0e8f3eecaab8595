"""The registry of handlers, and the decorators that fill it.

A handler named after a mnemonic is that opcode's meaning. The others are steps that the engine
puts around or in place of an opcode: operand modifiers, address arithmetic, data movement.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, TypeVar, get_args, overload

from gcnsim.semantics.types import BY_SUFFIX, Int, Type

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Shape(Enum):
    VECTOR = auto()  # a pure function, applied to every lane that EXEC enables
    SCALAR = auto()  # a pure function, applied once
    HELPER = auto()  # given pointers, and free to do anything


@dataclass(frozen=True, eq=False)
class Handler:
    name: str
    shape: Shape
    function: Callable[..., Any]
    parameters: dict[str, Type]
    results: tuple[Type, ...]
    saturates_itself: bool = False  # told by a last parameter, `clamp`, which is no operand
    saturates: bool = False

    @cached_property
    def word_names(self) -> list[str]:
        """The parameters for which its records have a word."""
        return [name for name in self.parameters if name != "wave"]

    @cached_property
    def is_terminator(self) -> bool:
        """Whether it says which record runs next."""
        return self.shape is Shape.HELPER and bool(self.results)

    def saturating(self) -> "Handler":
        """The same, with a first result that stops at its type's limits and does not overflow."""
        return replace(self, name=f"{self.name}.saturating", saturates=True)


HANDLERS: dict[str, Handler] = {}


class _Registrar:
    """`@vector` names a handler after its function.

    `@vector("v_add_f32", "v_add_f64")` registers one for each name, in which `Int` and `Float`
    stand for the type that the name ends with.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape

    @overload
    def __call__(self, function: _Function, /) -> _Function: ...
    @overload
    def __call__(self, *names: str) -> Callable[[_Function], _Function]: ...
    def __call__(self, *names: Any) -> Any:
        if callable(names[0]):
            return self(names[0].__name__)(names[0])

        def register(function: _Function) -> _Function:
            for name in names:
                self._register(name, function)
            return function

        return register

    def _register(self, name: str, function: Callable[..., Any]) -> None:
        def concrete(kind: Type) -> Type:
            return BY_SUFFIX[name.rpartition("_")[2]] if kind is Int else kind

        parameters = {key: concrete(kind) for key, kind in function.__annotations__.items()}
        returned, has_clamp = parameters.pop("return"), parameters.pop("clamp", None) is not None
        results = () if returned is None else tuple(map(concrete, get_args(returned) or [returned]))
        assert name not in HANDLERS, f"{name} is defined twice"
        HANDLERS[name] = Handler(name, self._shape, function, parameters, results, has_clamp)


vector, scalar, helper = map(_Registrar, Shape)
