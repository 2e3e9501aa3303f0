"""The dimensions that a kernel walks, in the form that memory.cuh reads."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from .arrays import WIDEST_ACCESS, Layout, Shape

INPUT, EXTRA, OUTPUT = 1, 2, 3  # Where a Dimension has each array's step.


class Dimension(NamedTuple):
    """A size, and the step in bytes of each array. The extra one is a mask or the ids."""

    size: int
    input: int
    extra: int
    output: int


def merged(dimensions: Iterable[Dimension]) -> list[Dimension]:
    """The fewest dimensions that visit the same places in the same order, and at least one."""
    walk: list[Dimension] = []
    for inner in dimensions:
        if walk and walk[-1][1:] == tuple(step * inner.size for step in inner[1:]):
            walk[-1] = inner._replace(size=walk[-1].size * inner.size)
        elif inner.size > 1:
            walk.append(inner)
    return walk or [Dimension(1, 0, 0, 0)]


def length(walk: list[Dimension]) -> int:
    return math.prod(dimension.size for dimension in walk)


def broadcast_strides(layout: Layout | None, rank: int) -> Shape:
    strides = layout.strides if layout else ()
    return (0,) * (rank - len(strides)) + strides


def access(walk: list[Dimension], array: int, alignment: int, itemsize: int, count: int) -> str:
    """How `count` neighbours in the last dimension lie in one of the arrays: see `Access`."""
    *outer, inner = (dimension[array] for dimension in walk)
    if count == 1:
        return "PACKED"
    if inner == 0:
        return "REPEATED"
    aligned = math.gcd(alignment, *outer) % min(itemsize * count, WIDEST_ACCESS) == 0
    return "PACKED" if inner == itemsize and aligned else "STRIDED"


def divisor(value: int) -> tuple[int, int, int]:
    """With these, n // value == (2 * n * multiplier) >> (64 + shift) for n below 2**63."""
    shift = (value - 1).bit_length()
    return value, (1 << (63 + shift)) // value + 1, shift


def walk_words(walk: list[Dimension]) -> list[int]:
    return [word for each in reversed(walk) for word in (*divisor(each.size), *each[1:])]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def ceil_power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()
