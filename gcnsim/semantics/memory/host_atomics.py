"""Atomics for the host's Python code, on memory that running waves share with it."""

from gcnsim.semantics.primitives import compare_and_swap, load
from gcnsim.semantics.types import i64


def exchange(address: int, value: int) -> int:
    """Store 64 bits, and return those that they replace."""
    while True:
        old = load(i64, address)
        if compare_and_swap(address, old, value):
            return old
