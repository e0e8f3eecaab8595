"""The types and names that a random program is made of."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Number:
    """A scalar or a vector."""

    element: str
    bits: int
    lanes: int = 1

    def __str__(self):
        return self.element + (str(self.lanes) if self.lanes > 1 else "")

    @property
    def is_float(self):
        return self.element in ("float", "double")

    @property
    def scalar(self):
        return replace(self, lanes=1)

    @property
    def unsigned(self):
        return replace(self, element="u" + self.element.removeprefix("u"))


@dataclass(frozen=True)
class Array:
    item: Number
    length: int


@dataclass(frozen=True)
class Struct:
    name: str
    members: tuple["Place", ...]

    def __str__(self):
        return self.name


@dataclass(frozen=True)
class Place:
    """A variable, or a part of one."""

    text: str
    type: Number | Array | Struct

    @property
    def declaration(self):
        if isinstance(self.type, Array):
            return f"{self.type.item} {self.text}[{self.type.length}]"
        return f"{self.type} {self.text}"


@dataclass(frozen=True)
class Function:
    name: str
    result: Number | Struct
    parameters: tuple[Place, ...]
    pointee: Number | Array | Struct  # of one more parameter, a pointer to private memory


@dataclass(frozen=True)
class Scope:
    """What code may use at one point of a program."""

    variables: tuple[Place, ...]
    constants: tuple[Place, ...] = ()
    exits: tuple[str, ...] = ()  # such as "break;"
    depth: int = 0


_SIGNED = [Number("char", 8), Number("short", 16), Number("int", 32), Number("long", 64)]
INTEGERS = [*_SIGNED, *(each.unsigned for each in _SIGNED)]
FLOATS = [Number("float", 32), Number("double", 64)]
UINT, ULONG = INTEGERS[-2:]


def numbers_in(place):
    match place.type:
        case Struct(members=members):
            parts = [Place(f"{place.text}.{member.text}", member.type) for member in members]
        case Array(item, length):
            parts = [Place(f"{place.text}[{n}]", item) for n in range(length)]
        case Number(lanes=lanes) if lanes > 1:
            parts = [Place(f"{place.text}.s{n}", place.type.scalar) for n in range(lanes)]
        case _:
            return [place]
    return [number for part in parts for number in numbers_in(part)]
