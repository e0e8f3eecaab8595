"""Values that are computed from unknowns, and a search for unknowns that meet conditions on them.

The search is local, and proves nothing when it fails. What it finds has been evaluated, so holds.
"""

import random
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

DWORD, QWORD = (1 << 32) - 1, (1 << 64) - 1
_DEEPEST = 100  # a term that is nested further counts as a new unknown
_TRIES, _DRIFT = 400, 0.2


class Term:
    """A function of other values or, if it has none, an unknown of 64 bits. Equal terms are one."""

    def __init__(self, compute: Callable[..., int] | None, arguments: tuple["Value", ...]) -> None:
        self.compute, self.arguments = compute, arguments
        self.inner = [each for each in arguments if isinstance(each, Term)]
        self.depth: int = 1 + max((each.depth for each in self.inner), default=0)
        self.unknowns: frozenset[Term] = frozenset().union(*(each.unknowns for each in self.inner))
        if not compute:
            self.unknowns = frozenset([self])


Value = int | Term
Model = Mapping[Term, int]  # an unknown that it lacks is all ones, as EXEC usually is
_TERMS: WeakValueDictionary[Hashable, Term] = WeakValueDictionary()


def unknown(*name: Hashable) -> Term:
    return _TERMS.get(name) or _TERMS.setdefault(name, Term(None, ()))


def apply(compute: Callable[..., int], *arguments: Value) -> Value:
    if Term not in map(type, arguments):
        return int(compute(*arguments))
    key = compute, arguments
    term = _TERMS.get(key) or _TERMS.setdefault(key, Term(compute, arguments))
    return term if term.depth < _DEEPEST else apply(_low, unknown(term))


def halves(value: Value) -> tuple[Value, Value]:
    if isinstance(value, Term) and value.compute is _join:
        return value.arguments[0], value.arguments[1]
    return apply(_low, value), apply(_high, value)


def joined(low: Value, high: Value) -> Value:
    if isinstance(low, Term) and low.compute is _low and halves(low.arguments[0]) == (low, high):
        return low.arguments[0]
    return apply(_join, low, high)


def _low(value: int) -> int:
    return value & DWORD


def _high(value: int) -> int:
    return value >> 32


def _join(low: int, high: int) -> int:
    return high << 32 | low


def evaluate(value: Value, values: dict[Term, int]) -> int:
    """Return a value under a model, to which the values of the inner terms are added."""
    if not isinstance(value, Term):
        return value
    if (result := values.get(value)) is None:
        arguments = [evaluate(each, values) for each in value.arguments]
        result = values[value] = value.compute(*arguments) if value.compute else QWORD
    return result


class Conditions(NamedTuple):
    """Terms that must not be zero, and values of the unknowns for which none is."""

    terms: tuple[Term, ...]
    model: Model

    def assuming(self, condition: Value) -> "Conditions | None":
        """Add a condition. Return None if no model is found that meets it and the others."""
        if not isinstance(condition, Term):
            return self if condition else None
        if condition in self.terms:
            return self
        terms = *self.terms, condition
        if evaluate(condition, dict(self.model)):
            return Conditions(terms, self.model)
        return _repaired(terms, tuple(self.model.items()))


@lru_cache(1 << 10)
def _repaired(terms: tuple[Term, ...], start: tuple[tuple[Term, int], ...]) -> Conditions | None:
    """Change a model that meets all terms but the last, one unknown at a time."""
    model, failing, chance = dict(start), [terms[-1]], random.Random(0)
    for _ in range(_TRIES):
        goal = chance.choice(failing)
        changed, value = _move(goal, model, chance)
        values = {**model, changed: value}
        if not evaluate(goal, values) and chance.random() > _DRIFT:
            continue
        still = [each for each in failing if changed not in each.unknowns]
        still += (each for each in terms if changed in each.unknowns and not evaluate(each, values))
        if len(still) <= len(failing):
            model[changed], failing = value, still
        if not failing:
            return Conditions(terms, model)
    return None


def _move(goal: Term, model: Model, chance: random.Random) -> tuple[Term, int]:
    """Choose an unknown, and a value for it that may change an operation between it and `goal`."""
    values, descent = dict(model), [goal]
    while descent[-1].inner:
        descent.append(chance.choice(descent[-1].inner))
    pairs = [each.arguments for each in descent if len(each.arguments) == 2] or [(0, 0)]
    a, b = (evaluate(each, values) for each in chance.sample(chance.choice(pairs), 2))
    old = evaluate(descent[-1], values)
    bit, nudge = chance.randrange(32), chance.choice((-1, 0, 0, 1))
    mask = chance.choice((DWORD, DWORD << 32, QWORD, QWORD))
    dword = _high(old) if mask == DWORD << 32 else _low(old)
    guesses = 0, DWORD, nudge, a + nudge, a + nudge, dword + a - b + nudge, a << bit, 1 << bit
    guess = _low(chance.choice(guesses))
    return descent[-1], old & ~mask | _join(guess, guess) & mask
