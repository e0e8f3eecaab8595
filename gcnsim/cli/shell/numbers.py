"""Read the numbers in the arguments of the debugger's commands."""

import re
from collections.abc import Iterable

from gcnsim.errors import Error


def number_in(text: str, what: str) -> int:
    if not re.fullmatch(r"\d{1,9}", text):
        raise Error(f"{what} is a whole number, not {text}")
    return int(text)


def count_in(text: str) -> int:
    if not re.fullmatch(r"|[1-9]\d{0,17}", text):
        raise Error(f"a count is a positive whole number, not {text}")
    return int(text or 1)


def numbers_among(numbers: str, known: Iterable[int], noun: str) -> list[int]:
    """Parse the numbers of known items. No numbers means all of them."""
    by_name = {str(number): number for number in known}
    for number in numbers.split():
        if number not in by_name:
            raise Error(f"there is no {noun} {number}")
    return [by_name[number] for number in numbers.split() or by_name]
