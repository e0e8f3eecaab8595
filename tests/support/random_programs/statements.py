"""Random statements, functions and kernels."""

from dataclasses import dataclass, field, replace
from functools import partial

from tests.support.random_programs.expressions import Expressions, bits_of
from tests.support.random_programs.inputs import BLOCK, GRID, INPUTS
from tests.support.random_programs.model import (
    UINT,
    ULONG,
    Array,
    Function,
    Place,
    Scope,
    Struct,
    numbers_in,
)


def _block(opening, lines, closing="}"):
    return [f"{opening} {{", *(f"    {line}" for line in lines), closing]


@dataclass
class Statements(Expressions):
    """Writes one program, as lists of lines."""

    prefix: str  # of its names at file scope
    structs: list[Struct] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    names: int = 0
    generic: bool = True  # whether every function so far takes a generic pointer

    def name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def any_type(self):
        if self.structs and self.chance(0.2):
            return self.random.choice(self.structs)
        if self.chance(0.25):
            return Array(self.number_type(vectors=0.1), self.random.randint(2, 7))
        return self.number_type()

    def passable_type(self):
        if self.structs and self.chance(0.2):
            return self.random.choice(self.structs)
        return self.number_type()

    def initialiser(self, type_, value_of):
        match type_:
            case Struct(members=members):
                values = [self.initialiser(member.type, value_of) for member in members]
            case Array(item, length):
                values = [value_of(item), *(self.literal(item) for _ in range(length - 1))]
                self.random.shuffle(values)
            case _:
                return value_of(type_)
        return f"{{{', '.join(values)}}}"

    def input(self, number):
        """Some are the same for a whole workgroup, and so are computed on by the scalar unit."""
        buffer = {"float": "floats", "double": "doubles"}.get(number.element, "words")
        position = "group" if self.chance(0.25) else "id"
        offsets = self.random.sample(range(INPUTS - GRID * BLOCK), number.lanes)
        return f"({number})({', '.join(f'{buffer}[{position} + {n}]' for n in offsets)})"

    def statements(self, scope, count):
        """About `count` assignments and calls, some of them under control flow."""
        lines = []
        while count > 0:
            inner = self.random.randint(1, count)
            if scope.depth < 3 and self.chance(0.6 / (1 + scope.depth)):
                nest = self.random.choice([self.branch, self.loop, self.loop, self.switch])
                lines += nest(replace(scope, depth=scope.depth + 1), inner)
                count -= inner
                continue
            lines += self.call(scope) if self.chance(0.3) else self.assignment(scope)
            if scope.exits and self.chance(0.4):
                lines.append(f"if ({self.condition(scope)}) {self.random.choice(scope.exits)}")
            count -= 1
        return lines

    def assignment(self, scope):
        place = self.part(self.random.choice(scope.variables), scope)
        value = self.expression(scope, place.type, self.random.randint(1, 2))
        # Mostly the old value takes part, so that earlier statements still matter.
        operators = ["+=", "-=", "="] if place.type.is_float else ["^=", "^=", "^=", "="]
        return [f"{place.text} {self.random.choice(operators)} {value};"]

    def call(self, scope):
        pairs = [
            (function, variable)
            for function in self.functions
            for variable in scope.variables
            if variable.type == function.pointee
        ]
        if not pairs:
            return self.assignment(scope)
        function, pointee = self.random.choice(pairs)
        return self.call_of(scope, function, pointee)

    def call_of(self, scope, function, pointee):
        arguments = [self.argument(scope, parameter.type) for parameter in function.parameters]
        address = pointee.text if isinstance(pointee.type, Array) else f"&{pointee.text}"
        result = Place(self.name("r"), function.result)
        source = self.part(result)
        target = self.part(self.random.choice(scope.variables), scope, scalar=True)
        value = self.variable(Scope((source,)), target.type)
        return [
            f"{result.declaration} = {function.name}({', '.join([address, *arguments])});",
            f"{target.text} {'+=' if target.type.is_float else '^='} {value};",
        ]

    def argument(self, scope, type_):
        value = self.initialiser(type_, partial(self.variable, scope))
        return f"({type_}){value}" if isinstance(type_, Struct) else value

    def branch(self, scope, count):
        first = self.random.randint(1, count)
        lines = _block(f"if ({self.condition(scope)})", self.statements(scope, first))
        if first < count:
            lines[-1:] = _block("} else", self.statements(scope, count - first))
        return lines

    def loop(self, scope, count):
        i = self.name("i")
        exits = tuple(dict.fromkeys([*scope.exits, "break;", "continue;"]))
        inside = replace(scope, constants=(*scope.constants, Place(i, UINT)), exits=exits)
        body = self.statements(inside, count)
        if self.chance(0.6):
            return _block(f"for (uint {i} = 0; {i} < {self.index(scope, 5)}; {i}++)", body)
        closing = f"}} while (++{i} < 5 && {self.condition(inside)});"
        return [f"uint {i} = 0;", *_block("do", body, closing)]

    def switch(self, scope, count):
        labels = [f"case {value}:" for value in self.random.sample(range(5), min(count, 3))]
        if self.chance(0.5):
            labels[self.random.randrange(len(labels))] = "default:"
        cases = []
        for label in labels:
            body = self.statements(scope, count // len(labels))
            cases += _block(label, body + ["break;"] * self.chance(0.7))
        return _block(f"switch ({self.index(scope, 5)})", cases)

    def exchange(self, scope):
        """Every work-item takes a value from another, through local memory."""
        place = self.part(self.random.choice(scope.variables))
        tile = self.name("tile")
        return [
            f"local {place.type} {tile}[{BLOCK}];",
            f"{tile}[item] = {place.text};",
            "barrier(CLK_LOCAL_MEM_FENCE);",
            f"{place.text} = {tile}[{self.index(scope, BLOCK)}];",
        ]

    def struct(self):
        members = [Place(f"m{n}", self.any_type()) for n in range(self.random.randint(2, 3))]
        self.structs.append(Struct(self.name(f"{self.prefix}_S"), tuple(members)))
        lines = [f"{member.declaration};" for member in members]
        return _block("typedef struct", lines, f"}} {self.structs[-1]};")

    def function(self, pointee, count):
        result, *parameters = (self.passable_type() for _ in range(self.random.randint(2, 4)))
        parameters = tuple(Place(self.name("a"), type_) for type_ in parameters)
        is_array = isinstance(pointee, Array)
        scope = Scope((*parameters, Place("p" if is_array else "(*p)", pointee)), depth=1)
        returned = Place(self.name("v"), result)
        lines = [f"{returned.declaration} = {self.argument(scope, result)};"]
        scope = replace(
            scope, variables=(*scope.variables, returned), exits=(f"return {returned.text};",)
        )
        lines += [*self.statements(scope, count), *scope.exits]

        # A generic pointer cannot be passed on as a private one, so generic functions come first.
        self.generic &= self.chance(0.6)
        pointer = f"{'' if self.generic else 'private '}{pointee.item if is_array else pointee} *p"
        function = Function(self.name(f"{self.prefix}_f"), result, parameters, pointee)
        self.functions.append(function)
        signature = ", ".join([pointer, *(each.declaration for each in parameters)])
        inlining = "NOINLINE " * self.chance(0.8)
        return _block(f"{inlining}static {result} {function.name}({signature})", lines)

    def kernel(self, types, count):
        """Its lines, and the names of what it stores."""
        variables = tuple(Place(self.name("v"), type_) for type_ in types)
        declarations = [
            f"{each.declaration} = {self.initialiser(each.type, self.input)};" for each in variables
        ]
        scope = Scope(variables, (Place("uniform", ULONG),))
        steps = [self.statements(scope, count)]
        if self.functions:
            last = self.functions[-1]
            pointee = next(each for each in variables if each.type == last.pointee)
            steps.append(self.call_of(scope, last, pointee))
        if self.chance(0.25):
            steps.append(self.exchange(scope))
        self.random.shuffle(steps)
        results = [number for variable in variables for number in numbers_in(variable)]
        lines = [
            f"uint item = get_local_id(0), group = get_group_id(0), id = group * {BLOCK} + item;",
            f"ulong uniform = words[{self.random.randrange(INPUTS)}];",
            *declarations,
            *(line for step in steps for line in step),
            f"results += id * {len(results)};",
            *(f"results[{n}] = {bits_of(r.text, r.type)};" for n, r in enumerate(results)),
        ]
        opening = (
            f"kernel void {self.prefix}(global const ulong *words, global const float *floats,"
            " global const double *doubles, global ulong *results)"
        )
        return _block(opening, lines), [result.text for result in results]
