"""The registry of handlers, and the decorators that fill it.

A handler that is named after a semantic id is that opcode's meaning. The others are micro-ops that
the engine puts around or in place of an opcode: operand modifiers, addresses and data movement.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, get_args, overload

from gcnsim.semantics.types import BY_SUFFIX, FLOATS, Int, Type, bit, f16

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Shape(Enum):
    """How the engine calls a handler's function."""

    VECTOR = auto()  # a pure function, applied to every lane that EXEC enables
    SCALAR = auto()  # a pure function, applied once
    HELPER = auto()  # given pointers, and free to do anything


class Move(NamedTuple):
    """The parameters that hold the data of a helper which only moves bits."""

    rows: tuple[str, ...] = ()
    dwords: tuple[str, ...] = ()  # scalars
    indexed: bool = False  # it also reaches into the wave's registers, wherever M0 says


class AddressParts(NamedTuple):
    """The parameters from which a helper forms addresses."""

    rows: tuple[str, ...]
    scalars: dict[str, int]  # each with its number of dwords


@dataclass(frozen=True, eq=False)
class Handler:
    """A function that a micro-op can call, with what the engine and observers must know of it."""

    name: str
    shape: Shape
    function: Callable[..., Any]
    parameters: dict[str, Type]
    results: tuple[Type, ...]
    saturates_itself: bool = False  # it has a last parameter, `clamp`, which is no operand
    saturates: bool = False
    # A decorator declares the rest by keyword. These four concern floats:
    _: KW_ONLY
    approximate: bool = False  # hardware's result may be 1 ULP off, and ignores the rounding mode
    always_nearest: bool = False  # it is exact, but ignores the rounding mode too
    keeps_denormals: bool = False  # MODE does not flush its inputs
    passes_nans: bool = False  # any NaN among its sources makes its result a quiet one
    skips_ahead: bool = False  # if it jumps, then to a later micro-op of the same instruction
    # The check for undefined data reruns a pure handler to see which bits of its result are
    # undefined. These say what that cannot show.
    bitwise: bool = False  # a result bit depends on few source bits; otherwise whole bytes count
    copies: bool = False  # the result is the source
    is_mfma: bool = False
    moves: Move | None = None
    defines: int = 0  # so many scalar dwords of a helper's first operand are always defined
    address: AddressParts | None = None
    condition: str = ""  # the parameter that decides a branch
    jumps: bool = False  # to the address in its parameter `pc`

    @cached_property
    def word_names(self) -> list[str]:
        """The parameters for which its micro-ops have a word."""
        return [name for name in self.parameters if name != "wave"]

    @cached_property
    def is_terminator(self) -> bool:
        """Whether it says which record runs next."""
        return self.shape is Shape.HELPER and bool(self.results)

    @cached_property
    def is_pure(self) -> bool:
        """Whether it only computes on its operands, or has none, so that it can be fused."""
        is_bare = not self.parameters and not self.results
        return self.shape is not Shape.HELPER or is_bare or self.name == "broadcast"

    @cached_property
    def may_saturate(self) -> bool:
        """Halves saturate under a bit of MODE, and an opcode's integers (not bits) under clamp."""
        if self.shape is not Shape.VECTOR or not self.results:
            return False
        is_number = self.name.startswith("v_") and not self.name.endswith(("_b16", "_b32", "_b64"))
        return self.results[0] is f16 or (is_number and self.results[0] not in (bit, *FLOATS))

    def saturating(self) -> "Handler":
        """Return a variant whose first result stops at its type's limits, and never overflows."""
        return replace(self, name=f"{self.name}.saturating", saturates=True)


HANDLERS: dict[str, Handler] = {}


class _Registrar:
    """A decorator that registers handlers. Plain `@vector` names one after its function.

    `@vector("v_add_f32", "v_add_f64")` registers one for each name, in which `Int` and `Float`
    stand for the type that the name ends with. Keywords set the fields of `Handler`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape

    @overload
    def __call__(self, function: _Function, /) -> _Function: ...
    @overload
    def __call__(self, *names: str, **attributes: Any) -> Callable[[_Function], _Function]: ...
    def __call__(self, *names: Any, **attributes: Any) -> Any:
        if names and callable(names[0]):
            return self()(names[0])

        def register(function: _Function) -> _Function:
            for name in names or [function.__name__]:
                self._register(name, function, attributes)
            return function

        return register

    def _register(
        self, name: str, function: Callable[..., Any], attributes: dict[str, Any]
    ) -> None:
        def concrete(kind: Type) -> Type:
            return BY_SUFFIX[name.rpartition("_")[2]] if kind is Int else kind

        parameters = {key: concrete(kind) for key, kind in function.__annotations__.items()}
        returned, has_clamp = parameters.pop("return"), parameters.pop("clamp", None) is not None
        results = () if returned is None else tuple(map(concrete, get_args(returned) or [returned]))
        assert name not in HANDLERS, f"{name} is defined twice"
        HANDLERS[name] = Handler(
            name, self._shape, function, parameters, results, has_clamp, **attributes
        )


vector, scalar, helper = map(_Registrar, Shape)
