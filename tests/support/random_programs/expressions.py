"""Random expressions, free of side effects and defined for all values of their variables."""

import random
from dataclasses import dataclass, replace

from tests.support.random_programs.model import (
    FLOATS,
    INTEGERS,
    UINT,
    ULONG,
    Array,
    Number,
    Place,
    Struct,
)

# {a}, {b} and {c} are expressions of the type {T}. {x} is a variable, so it is cheap to repeat.
_CHOICES = ["({test} ? {a} : {b})", "({x} < {a} ? {b} : {x})"]
_DIVISOR = "({x} == ({T})0 || {x} == ({T})-1 ? ({T})7 : {x})"
_INTEGER_FORMS = [
    *_CHOICES,
    *(f"({{a}} {operator} {{b}})" for operator in ("&", "|", "^", ">>", ">>")),
    *(f"({{a}} {operator} {_DIVISOR})" for operator in "/%"),
    *(f"{name}({{a}}, {{b}})" for name in ("min", "max", "add_sat", "sub_sat", "mul_hi", "rotate")),
    *("~{a}", "({a} / ({T})7)", "clz({a})", "popcount({a})", "bitselect({a}, {b}, {c})"),
]
_WRAPPING_FORMS = ["{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} << {b}", "{a} * {b} + {c}"]
_FLOAT_FORMS = [
    *_CHOICES,
    *(f"({{a}} {operator} {{b}})" for operator in "++--**//"),
    *(f"{name}({{a}})" for name in ("fabs", "floor", "ceil", "trunc", "rint", "sqrt")),
    *("(-{a})", "fma({a}, {b}, {c})"),
    # Adding zero hides which of two zeros was chosen.
    *("(fmin({a}, {b}) + ({T})0)", "(fmax({a}, {b}) + ({T})0)"),
]


def _converted(text, source, target):
    if source == target:
        return text
    if target.lanes > 1:
        return f"convert_{target}({text})"
    return f"({target}){text}"


def bits_of(text, number):
    return f"{number.element.upper()}_BITS({text})" if number.is_float else text


def _reinterpreted(text, source, target):
    return text if source == target else f"as_{target}({text})"


@dataclass
class Expressions:
    random: random.Random

    def chance(self, probability):
        return self.random.random() < probability

    def number_type(self, vectors=0.2):
        scalar = self.random.choice(FLOATS if self.chance(0.3) else INTEGERS)
        lanes = self.random.choice([2, 2, 3, 4] if scalar.bits < 64 else [2])
        return replace(scalar, lanes=lanes) if self.chance(vectors) else scalar

    def literal(self, number):
        if number.is_float:
            value = self.random.choice([0.5, 1.0, 2.0, -4.0, self.random.uniform(-100, 100)])
            return f"({number})({value:.4f}{'f' * (number.bits == 32)})"
        bits = self.random.choice([3, 6, number.bits])
        value = self.random.choice([self.random.getrandbits(bits), 2 ** (bits - 1), 2**bits - 1])
        return f"({number}){value:#x}"

    def index(self, scope, length):
        place = self.part(self.random.choice(scope.variables + scope.constants), scalar=True)
        return f"(uint){bits_of(place.text, place.type)} % {length}"

    def part(self, place, scope=None, scalar=False):
        """A number inside `place`. Indices are computed only if there is a scope to do it in."""
        match place.type:
            case Struct(members=members):
                member = self.random.choice(members)
                inner = Place(f"{place.text}.{member.text}", member.type)
            case Array(item, length):
                index = self.index(scope, length) if scope else self.random.randrange(length)
                inner = Place(f"{place.text}[{index}]", item)
            case Number(lanes=lanes) if lanes > 1 and (scalar or self.chance(0.2)):
                return Place(f"{place.text}.s{self.random.randrange(lanes)}", place.type.scalar)
            case _:
                return place
        return self.part(inner, scope, scalar)

    def variable(self, scope, number):
        """Some variable's value as a `number`."""
        places = scope.variables + scope.constants
        alike = [place for place in places if place.type == number]
        if alike and self.chance(0.6):
            return self.random.choice(alike).text
        place = self.part(self.random.choice(places), scope, scalar=number.lanes == 1)
        text, source = place.text, place.type
        if source.lanes not in (1, number.lanes):
            picked = self.random.choices("0123"[: source.lanes], k=number.lanes)
            text, source = f"{text}.s{''.join(picked)}", replace(source, lanes=number.lanes)
        if source.lanes < number.lanes:
            first = self.conversion(text, source, number.scalar)
            others = [self.variable(scope, number.scalar) for _ in range(number.lanes - 1)]
            return f"({number})({', '.join([first, *others])})"
        return self.conversion(text, source, number)

    def conversion(self, text, source, target):
        if source.is_float and not target.is_float:
            if source.lanes == 1 and self.chance(0.5):
                return f"({target}){bits_of(text, source)}"
            low = "-1.0f" if target == target.unsigned else f"-0x1p{target.bits - 1}f"
            text = f"({text} > {low} & {text} < 0x1p{target.bits - 1}f ? {text} : ({source})1)"
        elif source != target and not target.is_float and self.chance(0.15):
            return f"convert_{target}_sat({text})"
        return _converted(text, source, target)

    def expression(self, scope, number, depth):
        if depth == 0:
            return self.literal(number) if self.chance(0.25) else self.variable(scope, number)
        a, b, c = (self.expression(scope, number, self.random.randrange(depth)) for _ in range(3))
        if not number.is_float and self.chance(0.35):
            return self.wrapping(number, a=a, b=b, c=c)
        text = self.random.choice(_FLOAT_FORMS if number.is_float else _INTEGER_FORMS).format(
            a=a, b=b, c=c, x=self.variable(scope, number), T=number, test=self.condition(scope)
        )
        was_promoted = number.bits < 32 and number.lanes == 1
        return f"({number}){text}" if was_promoted else text

    def wrapping(self, number, **operands):
        """Arithmetic that may overflow, in an unsigned type that is not promoted to int."""
        form = self.random.choice(_WRAPPING_FORMS)
        if number.lanes > 1:
            wide, cast = number.unsigned, _reinterpreted
        else:
            wide, cast = ULONG if number.bits == 64 else UINT, _converted
        widened = {name: cast(text, number, wide) for name, text in operands.items()}
        return cast(f"({form.format(**widened)})", wide, number)

    def condition(self, scope):
        if self.chance(0.15):
            operator = self.random.choice(["&&", "||"])
            return f"({self.condition(scope)} {operator} {self.condition(scope)})"
        if self.chance(0.4):
            return f"{self.index(scope, self.random.randint(2, 4))} == 0"
        number = self.number_type(vectors=0)
        operator = self.random.choice(["<", "<=", ">", ">=", "<", ">", "!=", "=="])
        return f"{self.variable(scope, number)} {operator} {self.expression(scope, number, 0)}"
