"""Bit patterns to feed an opcode: the edges of each type, and random ones between them."""

from functools import cache
from random import Random

from tests.opcodes.alu.operation import joined


@cache
def edges(type):
    if format := type.format:
        one, normal = format.bits(1.0), 1 << format.fraction
        sizes = [0, 1, normal - 1, normal, format.bits(0.5), one - 1, one, one + 1]
        sizes += [format.bits(2.5), format.infinity - 1, format.infinity]
        nans = [
            format.infinity | format.quiet | 5,
            format.sign | format.infinity | format.quiet >> 1,
        ]
        return [*sizes, *(bits | format.sign for bits in sizes), *nans]
    top = 1 << type.width - 1
    middle = 1 << type.width // 2
    numbers = [0, 1, 2, type.width - 1, type.width, middle - 1, middle, top - 1, top, top + 1]
    return sorted({number % (2 * top) for number in [*numbers, -middle, -2, -1]})


def _float(format, random):
    def near(exponent, spread):
        exponent = max(0, min(exponent + random.randint(-spread, spread), 2 * format.bias))
        fraction = random.getrandbits(format.fraction)
        # Few digits make for ties and exact results.
        fraction &= -1 << random.choice([0, random.randrange(format.fraction)])
        return exponent << format.fraction | fraction

    limit = format.bits(2.0 ** random.choice([8, 15, 16, 24, 31, 32]))
    size = random.choice(
        [
            lambda: near(format.bias, 3),
            lambda: near(format.bias, format.fraction + 2),
            lambda: near(format.bias, format.bias),
            lambda: near(0, 3),
            lambda: near(2 * format.bias, 3),
            lambda: near(format.bias - random.choice([14, 24, 126, 149]), 2),
            lambda: format.bits(random.randrange(600) / 2) + random.choice([0, 0, 1]),
            lambda: format.bits(random.random()),
            lambda: limit + random.randint(-2, 1),
        ]
    )()
    return size | format.sign * random.getrandbits(1)


def _integer(width, random):
    size = random.choice([width, width, random.randint(1, width), min(width, 8)])
    return random.getrandbits(size) * random.choice([1, 1, -1]) % (1 << width)


def element(type, random):
    if random.random() < 0.2:
        return random.choice(edges(type))
    return _float(type.format, random) if type.format else _integer(type.width, random)


def filled(type, elements, random):
    """Whole registers, with noise in the bits that the type does not cover."""
    return (
        joined(elements, type.width) | random.getrandbits(32 * type.dwords - type.size) << type.size
    )


def sample(type, random):
    return filled(type, [element(type, random) for _ in range(type.count)], random)


@cache
def pool(type):
    """Samples to draw from, because making one costs more than running an instruction on it."""
    random = Random(str(type))
    return [sample(type, random) for _ in range(4096)]
