"""Sums over blocks in one fixed order, however the blocks are shared out.

Blocks are the leaves of a binary tree. The node `(level, index)` covers the leaves from
`index * 2**level` up to `(index + 1) * 2**level`, and its value is always its left child's plus
its right child's. Whoever holds both children may add them, so rounding never depends on who did.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

Node: TypeAlias = tuple[int, int]
Partials: TypeAlias = dict[Node, Any]
TimedPartials: TypeAlias = tuple[Partials, float]  # with the seconds of the slowest process


def add(left: Any, right: Any) -> Any:
    """Add two results: numbers, arrays, objects with `+`, or named tuples of those."""
    if isinstance(left, tuple):
        fields = [add(a, b) for a, b in zip(left, right, strict=True)]
        return type(left)(*fields) if hasattr(left, "_fields") else tuple(fields)
    left += right  # in place for arrays: a partial sum has one owner
    return left


def insert(partials: Partials, node: Node, value: Any) -> None:
    """Put a node among `partials`, joining it with its siblings as far up as they are there."""
    level, index = node
    while (level, index ^ 1) in partials:
        sibling = partials.pop((level, index ^ 1))
        value = add(sibling, value) if index & 1 else add(value, sibling)
        level, index = level + 1, index >> 1
    partials[level, index] = value


def merge_timed(parts: Iterable[TimedPartials]) -> TimedPartials:
    """Join what several processes have summed."""
    merged: Partials = {}
    slowest = 0.0
    for partials, seconds in parts:
        slowest = max(slowest, seconds)
        for node, value in partials.items():
            insert(merged, node, value)
    return merged, slowest


def doublings(count: int) -> list[int]:
    """Return where the branches begin in a binomial tree of `count` processes: 1, 2, 4 and so on.

    Orders go down such a tree and sums come up it. A branch is a range of processes, and so of
    blocks, which keeps the partial sums in a message few.
    """
    return [1 << power for power in range((count - 1).bit_length())]


def total(partials: Partials) -> Any:
    """Return the root, once every leaf is in. What is left is one node a level."""
    value, *larger = (partials[node] for node in sorted(partials))
    for left in larger:
        value = add(left, value)
    return value
