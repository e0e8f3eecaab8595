"""Evaluate expressions over a paused wave, such as `$v1.f32[3]`, `c[0]@8` or `$s4 == 3`.

Python's parser reads them, after each name is replaced by a placeholder that is no keyword.
"""

import ast
import functools
import keyword
import operator
import re
from collections.abc import Callable, Container
from dataclasses import replace
from typing import Any, Protocol, TypeGuard

import numpy as np

from gcnsim.debug.probe import StorageSpace
from gcnsim.debug.source.objects import LaneMemory, SourceObject
from gcnsim.debug.storage import NUMBERED_REGISTER, Storage, Value
from gcnsim.errors import Error
from gcnsim.semantics.state import LANES

_NAME = re.compile(rf"(?<![\w.])(\$?(?:{NUMBERED_REGISTER.pattern}(?!\w)|[A-Za-z_]\w*(?:::\w+)*))")
_LOGIC = {"&&": " and ", "||": " or ", "!": " not "}
# C's prefix operators are replaced by Python's that have the same precedence.
_PREFIX = re.compile(r"((?:^|&&|[^\w.)\]\s&]|&(?!&))\s*)(&(?!&)|[*+])")
_PREFIXES = {"&": " await ", "*": "+", "+": ""}
_SPACES = {"mem": StorageSpace.GLOBAL, "lds": StorageSpace.LDS, "scratch": StorageSpace.SCRATCH}
_SHARED_SPACES = StorageSpace.GLOBAL, StorageSpace.LDS
_MOST_SHIFT = 128
_KEYWORD_MEMBER = re.compile(rf"\.({'|'.join(keyword.kwlist)})\b")

Term = Storage | Value | SourceObject


class Environment(LaneMemory, Protocol):
    """What an expression needs of a paused wave. `WaveView` provides it."""

    def named(self, name: str) -> Term: ...
    def raw(self, space: StorageSpace, offset: int) -> Storage: ...
    def read(self, storage: Storage) -> np.ndarray: ...


def _divide(a: Any, b: Any) -> Any:
    """Divide as C does: integers round towards zero."""
    if not isinstance(a, int) or not isinstance(b, int):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _shift_left(a: int, b: int) -> int:
    if b > _MOST_SHIFT:
        raise OverflowError(f"a shift is by at most {_MOST_SHIFT}")
    return a << b


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: _divide,
    ast.Mod: lambda a, b: a - b * _divide(a, b) if isinstance(a + b, int) else float(np.fmod(a, b)),
    ast.LShift: _shift_left, ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.And: lambda *values: all(values), ast.Or: lambda *values: any(values),
    ast.Not: operator.not_, ast.USub: operator.neg, ast.Invert: operator.invert,
}  # fmt: skip


class Expression:
    """A parsed expression, which can be evaluated for any wave."""

    def __init__(self, text: str) -> None:
        self.text, self._names = text.strip(), list[str]()
        python = _NAME.sub(self._placeholder, re.sub(r"\s*->\s*", ".", self.text))
        python = _KEYWORD_MEMBER.sub(r".\1_", python)
        python = _PREFIX.sub(lambda match: match[1] + _PREFIXES[match[2]], python)
        python = re.sub(r"&&|\|\||!(?!=)", lambda match: _LOGIC[match[0]], python)
        try:
            self._tree = ast.parse(python.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._unreadable() from None

    def value(self, env: Environment, kind: str | None = None) -> Value:
        """Evaluate it. `kind` names a type as which to reinterpret the result."""
        found = self.shown(env, kind)
        return found.value() if isinstance(found, SourceObject) else found

    def shown(self, env: Environment, kind: str | None = None) -> Value | SourceObject:
        """Evaluate it for the chosen lane, if there is one, and leave an object its type."""
        term = self.term(env)
        term = _retyped(term, kind) if kind else term
        if isinstance(term, SourceObject):
            return term
        return _loaded(term, env).in_lane(None if env.lanes[1:] else env.lanes[0])

    def term(self, env: Environment) -> Term:
        """Return the storage that it names, if any, and otherwise its value."""
        try:
            return self._term(self._tree, env)
        except (ArithmeticError, TypeError, ValueError, RecursionError) as error:
            raise Error(f"{self.text}: {error}") from None

    def check_names(self, env: Environment, known: Container[str]) -> None:
        for name in self._names:
            if name not in _SPACES and name not in known:
                env.named(name)

    def _placeholder(self, match: re.Match[str]) -> str:
        self._names.append(match[1])
        return f"_{len(self._names) - 1}"

    def _unreadable(self) -> Error:
        examples = "$v1, $v[2:3].f64[5], c[0]@8, lds[64].f32 or $s4 == 3"
        return Error(f"cannot read '{self.text}'; expressions are such as {examples}")

    def _term(self, node: ast.expr, env: Environment) -> Term:
        def value(inner: ast.expr) -> Value:
            return _loaded(self._term(inner, env), env)

        match node:
            case ast.Constant(int() | float() as number):
                return Value(number)
            case ast.Name():
                return env.named(self._name(node))
            case ast.Attribute(inner, kind):
                term = self._term(inner, env)
                name = kind[:-1] if keyword.iskeyword(kind[:-1]) else kind
                if isinstance(term, SourceObject) and term.has_member(name):
                    return term.member(name)
                return _retyped(term, name)
            case ast.Subscript(ast.Name() as name, index) if self._name(name) in _SPACES:
                return env.raw(_SPACES[self._name(name)], whole_number(value(index)))
            case ast.Subscript(inner, index):
                return self._indexed(self._term(inner, env), value(index), env)
            case ast.BinOp(inner, ast.MatMult(), count):
                return repeated(self._term(inner, env), whole_number(value(count)))
            case ast.BinOp(left, ast.Add() | ast.Sub() as kind, right):
                return self._sum(kind, self._term(left, env), self._term(right, env), env)
            case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]):
                return self._computed(kind, value(left), value(right))
            case ast.Await(inner):
                if isinstance(term := self._term(inner, env), SourceObject):
                    return term.address()
                return Value(np.uint64(_in_memory(term, "&").offset))
            case ast.UnaryOp(ast.UAdd(), inner):
                term = self._term(inner, env)
                return term.element(Value(0)) if _has_elements(term) else pointed_at(term, env)
            case ast.UnaryOp(kind, inner):
                return self._computed(kind, value(inner))
            case ast.BoolOp(kind, operands):
                return self._computed(kind, *map(value, operands))
        raise self._unreadable()

    def _indexed(self, term: Term, index: Value, env: Environment) -> Term:
        if index.by_lane and isinstance(term, Storage) and term.space in _SHARED_SPACES:
            term = SourceObject.of_storage(self.text, term, env)
        if _has_elements(term):
            return term.element(index)
        if isinstance(term, SourceObject) and term.by_lane:
            return term.in_lane(_within(whole_number(index), LANES, "lane"))
        return _indexed(term, whole_number(index), env)

    def _sum(self, kind: ast.AST, left: Term, right: Term, env: Environment) -> Term:
        """Add or subtract. A pointer moves by elements."""
        if not _has_elements(left) or left.type.is_vector:
            return self._computed(kind, _loaded(left, env), _loaded(right, env))
        if _has_elements(right):
            start, end = (each.moved(Value(0)).value() for each in (right, left))
            distance = self._computed(kind, end, start)
            return self._computed(ast.Div(), distance, Value(left.type.element.size or 1))
        return left.moved(self._computed(kind, Value(0), _loaded(right, env)))

    def _name(self, node: ast.Name) -> str:
        if not re.fullmatch(r"_\d+", node.id):
            raise self._unreadable()
        return self._names[int(node.id[1:])]

    def _computed(self, kind: ast.AST, *operands: Value) -> Value:
        """Apply an operator with Python's numbers, which do not wrap and may mix types. But
        `~$exec` and `$exec == -1` mean what they do in C.
        """
        if type(kind) not in _OPERATORS:
            raise self._unreadable()
        data = [each.data for each in operands]
        if isinstance(kind, ast.Invert) and _is_unsigned(data[0]):
            return operands[0]._replace(data=~data[0])
        if isinstance(kind, ast.Eq | ast.NotEq):
            data = [_converted(data[0], like=data[1]), _converted(data[1], like=data[0])]
        function = np.frompyfunc(_OPERATORS[type(kind)], len(operands), 1)
        result = function(*(np.asarray(each).astype(object) for each in data))
        known = functools.reduce(operator.and_, (each.known for each in operands))
        return Value(result, any(each.by_lane for each in operands), known)


parsed = functools.lru_cache(Expression)


def whole_number(value: Value) -> int:
    if not isinstance(value.data, int | np.integer):
        what = "a value for each lane" if value.by_lane else "anything else"
        raise Error(f"an index, a count or an address is one whole number, not {what}")
    return int(value.data)


def repeated(term: Term, count: int) -> Storage:
    """Return the storage of `count` elements, from the term's first on."""
    if count < 1:
        raise Error(f"a count is at least 1, not {count}")
    first = _in_memory(term, "@")
    return replace(first, size=count * first.dtype.itemsize)


def pointed_at(term: Term, env: Environment) -> Storage:
    """Dereference a term. An array stands for its first element, and the rest for addresses."""
    if _has_elements(term):
        term = term.element(Value(0))
    if isinstance(term, SourceObject):
        term = term.storage()
    if isinstance(term, Storage) and term.space is not StorageSpace.REGISTERS:
        return repeated(term, 1)
    return env.raw(StorageSpace.GLOBAL, whole_number(_loaded(term, env)))


def _has_elements(term: Term) -> TypeGuard[SourceObject]:
    return isinstance(term, SourceObject) and term.type.form in ("array", "pointer")


def _in_memory(term: Term, operator: str) -> Storage:
    term = term.storage() if isinstance(term, SourceObject) else term
    if not isinstance(term, Storage) or term.space is StorageSpace.REGISTERS:
        raise Error(f"{operator} needs a place in memory, such as c[0] or lds[64]")
    return term


def _is_unsigned(data: Any) -> bool:
    return isinstance(data, np.ndarray | np.generic) and data.dtype.kind == "u"


def _converted(number: Any, like: Any) -> Any:
    """Convert a negative integer to the unsigned type of `like`, as a comparison in C does."""
    is_negative = isinstance(number, int | np.integer) and number < 0
    return int(number) + (1 << 8 * like.itemsize) if is_negative and _is_unsigned(like) else number


def _loaded(term: Term, env: Environment) -> Value:
    if isinstance(term, SourceObject):
        return term.value()
    return Value(env.read(term), term.by_lane) if isinstance(term, Storage) else term


def _retyped(term: Term, kind: str) -> Term:
    if isinstance(term, SourceObject):
        return term.as_type(kind)
    if isinstance(term, Storage):
        return term.as_type(kind)
    data = term.data
    if term.by_lane or not isinstance(data, np.ndarray | np.generic) or data.dtype == object:
        raise Error(f"only a register, memory or an argument can be seen as a type, such as {kind}")
    return Value(
        Storage(StorageSpace.GLOBAL, 0, data.nbytes, data.dtype)
        .as_type(kind)
        .decode(data.tobytes())
    )


def _indexed(term: Term, index: int, env: Environment) -> Term:
    """Select a lane if the term has a value for each, and otherwise an element."""
    if isinstance(term, Storage) and term.by_lane:
        return replace(term, lane=_within(index, LANES, "lane"))
    if isinstance(term, Storage) and term.space is not StorageSpace.REGISTERS:
        size = term.dtype.itemsize
        offset = term.offset + size * _within(index, term.size // size, "element")
        return replace(term, offset=offset, size=size)
    elements = np.atleast_1d(_loaded(term, env).data)
    return Value(elements[_within(index, len(elements), "element")])


def _within(index: int, count: int, noun: str) -> int:
    if not 0 <= index < count:
        raise Error(f"there is no {noun} {index}: they go from 0 to {count - 1}")
    return index
