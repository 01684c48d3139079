"""Responsibilities over a regular grid of nodes, without a product of rows by nodes.

A row's logits are `(Q1 x Q2 x Q3) u + c`, where `u` is its product with the weights and each `Q`
is a small orthonormal basis along one axis of the grid. Three things make that quick:

- The basis is applied an axis at a time, on the way out to the nodes and on the way back.
- Its columns are even and odd by turns, so a node and its mirror image share their products.
- Rows lie along the vector lanes, and pairs of nodes that matter to none of them are skipped.
  What is skipped is exactly zero for every row, so a row's result does not depend on the others.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from salsa_dr.numerics.compiling import kernel, step
from salsa_dr.numerics.lanes import (
    Lanes,
    aligned,
    exp2,
    fma,
    full,
    item,
    lane_count,
    load,
    matters,
    maximum,
    splat,
    store,
    transpose4,
    where_zero,
    width,
)

Array = np.ndarray


class AxisTables(NamedTuple):
    """Functions along each axis of the grid, laid out for the kernel.

    `tables[axis, i, a]` is function `a` at node `i`, for the first half of the nodes. Even
    columns are symmetric about the axis's middle, and odd ones antisymmetric.
    """

    tables: Array
    nodes: Array
    functions: Array

    @property
    def columns(self) -> int:
        return math.prod(self.functions.tolist())


def lay_out(functions: list[Array], dtype: DTypeLike, returning: bool) -> AxisTables:
    """Lay out each axis's (nodes, functions) matrix, for the way out or for the way back."""
    nodes, counts = (np.array([f.shape[n] for f in functions], np.int64) for n in (0, 1))
    tables = np.zeros((len(functions), nodes.max() // 2 + 3, counts.max() + 4), dtype)
    for table, values in zip(tables, functions, strict=True):
        half = (len(values) + 1) // 2
        table[:, : values.shape[1]] = values[np.minimum(np.arange(len(table)), half - 1)]
        if returning and len(values) % 2:
            table[half - 1] /= 2  # the middle node is its own mirror image
    return AxisTables(tables, nodes, counts)


def fold_constants(constants: Array, line: int, dtype: DTypeLike) -> Array:
    """Split each line of the nodes' constants into its even and odd parts, for the kernel."""
    lines = constants.reshape(-1, line)
    near = np.minimum(np.arange(line // 2 + 3), (line - 1) // 2)
    a, b = lines[:, near], lines[:, line - 1 - near]
    return np.ascontiguousarray(np.stack([a + b, a - b], axis=-1) / 2, dtype)


class Posterior:
    """Runs the kernel on tiles of up to `n_rows` rows, and adds up the nodes' mass.

    After a call, `top` is each row's largest logit; and with `find_node`, `node` is its most likely
    node. `n_values` counts the values of each row that are to be added up by node too.
    """

    def __init__(
        self,
        outward: AxisTables,
        constants: Array,
        back: AxisTables,
        n_rows: int,
        find_node: bool = False,
        n_values: int = 0,
    ) -> None:
        self._given = (*outward, constants, back.tables, back.functions)
        dtype = constants.dtype
        lanes, n_nodes = lane_count(dtype), math.prod(outward.nodes.tolist())
        largest = np.maximum(outward.nodes, np.maximum(outward.functions, back.functions))
        self._work = aligned((2, (math.prod(largest.tolist()) + 4) * lanes), dtype)
        self._lists = np.empty(2 * n_nodes + 2, np.int32), np.zeros(n_nodes + 1, np.int32)
        self._mass = aligned((1 + n_values, n_nodes, lanes), dtype)
        self._mass.fill(0)
        self._rows = aligned((2 + find_node, -(-n_rows // lanes) * lanes), dtype)
        self.top, self.node = self._rows[0], self._rows[-1]
        self.values = np.zeros((n_values, self._rows.shape[1]), dtype)  # for the caller to fill

    def __call__(self, table: Array, n_rows: int, out: Array, resp: Array | None = None) -> None:
        """Turn rows' products with the weights into their posterior means of `back`'s functions.

        `out` may be `table`. Both have rows up to a whole number of vectors. If `resp` is given, it
        holds zeros, and gets each row's responsibilities.
        """
        table[n_rows : -(-n_rows // 16) * 16] = 0
        resp = out[:0] if resp is None else resp
        room = self._work[0], self._work[1], *self._lists
        sums = self.values, self._mass
        _posterior(table, n_rows, *self._given, *room, out, *sums, self._rows, resp)

    def log2_sums(self, n_rows: int) -> Array:
        """Return the base-2 logarithm of each row's summed exponentials, in float64."""
        return np.log2(self._rows[1, :n_rows], dtype=np.float64) + self.top[:n_rows]

    def mass(self, value: int | None = None) -> Array:
        """Return each node's responsibilities summed over all rows so far, or times a `value`."""
        lanes = self._mass[0 if value is None else 1 + value]
        summed: Array = lanes @ np.ones(lanes.shape[1], lanes.dtype)
        return summed.astype(np.float64)


@step
def _expand(
    source: Array,
    target: Array,
    table: Array,
    n_nodes: int,
    n_functions: int,
    outer: int,
    inner: int,
    constants: Array,
    final: bool,
) -> Lanes:
    """Go from (outer, functions, inner) vectors to (outer, nodes, inner), and return the largest.

    Along the `final` axis the constants are added.
    """
    lanes, stride, half = width(source), table.shape[1], (n_nodes + 1) // 2
    gap, top = inner * lanes, full(source, -np.inf)
    for line in range(outer):
        for offset in range(0, gap, lanes):
            start, near = line * n_functions * gap + offset, line * n_nodes * gap + offset
            far = near + (n_nodes - 1) * gap
            for i in range(0, half, 3):
                e0 = o0 = e1 = o1 = e2 = o2 = full(source, 0)
                if final:
                    c = 2 * (line * constants.shape[1] + i)
                    e0, o0 = splat(constants, c), splat(constants, c + 1)
                    e1, o1 = splat(constants, c + 2), splat(constants, c + 3)
                    e2, o2 = splat(constants, c + 4), splat(constants, c + 5)
                for a in range(0, n_functions, 2):
                    q, u = i * stride + a, load(source, start + a * gap)
                    e0 = fma(splat(table, q), u, e0)
                    e1 = fma(splat(table, q + stride), u, e1)
                    e2 = fma(splat(table, q + 2 * stride), u, e2)
                    u = load(source, start + (a + 1) * gap)
                    o0 = fma(splat(table, q + 1), u, o0)
                    o1 = fma(splat(table, q + stride + 1), u, o1)
                    o2 = fma(splat(table, q + 2 * stride + 1), u, o2)
                s0, s1, s2 = i * gap, min(i + 1, half - 1) * gap, min(i + 2, half - 1) * gap
                e0, o0, e1, o1, e2, o2 = e0 + o0, e0 - o0, e1 + o1, e1 - o1, e2 + o2, e2 - o2
                store(target, near + s0, e0)
                store(target, far - s0, o0)
                store(target, near + s1, e1)
                store(target, far - s1, o1)
                store(target, near + s2, e2)
                store(target, far - s2, o2)
                if final:
                    most = maximum(maximum(e0, o0), maximum(maximum(e1, o1), maximum(e2, o2)))
                    top = maximum(top, most)
    return top


@step
def _contract(
    source: Array,
    target: Array,
    table: Array,
    n_nodes: int,
    n_functions: int,
    outer: int,
    inner: int,
    pairs: Array,
    starts: Array,
) -> None:
    """Go from (outer, nodes, inner) vectors to (outer, functions, inner), over listed pairs.

    A pair's first node holds the sum of the two nodes' values, and its mirror their difference.
    """
    lanes, stride, gap = width(source), table.shape[1], inner * width(source)
    for line in range(outer):
        first, last = item(starts, line), item(starts, line + 1)
        for offset in range(0, gap, lanes):
            to = line * n_functions * gap + offset
            for a in range(0, n_functions, 6):
                e0 = o0 = e1 = o1 = e2 = o2 = full(source, 0)
                for n in range(2 * first, 2 * last, 2):
                    near, far = item(pairs, n), item(pairs, n + 1)
                    q, r = (near - line * n_nodes) * stride + a, load(source, near * gap + offset)
                    e0 = fma(splat(table, q), r, e0)
                    e1 = fma(splat(table, q + 2), r, e1)
                    e2 = fma(splat(table, q + 4), r, e2)
                    r = load(source, far * gap + offset)
                    o0 = fma(splat(table, q + 1), r, o0)
                    o1 = fma(splat(table, q + 3), r, o1)
                    o2 = fma(splat(table, q + 5), r, o2)
                store(target, to + a * gap, e0)
                store(target, to + (a + 1) * gap, o0)
                if a + 2 < n_functions:
                    store(target, to + (a + 2) * gap, e1)
                    store(target, to + (a + 3) * gap, o1)
                if a + 4 < n_functions:
                    store(target, to + (a + 4) * gap, e2)
                    store(target, to + (a + 5) * gap, o2)


@step
def _fold_all(
    values: Array, n_nodes: int, outer: int, inner: int, pairs: Array, starts: Array
) -> None:
    """List every pair along an axis, and replace its values by their sum and difference."""
    gap, count = inner * width(values), 0
    for line in range(outer):
        for i in range((n_nodes + 1) // 2):
            near, far = line * n_nodes + i, (line + 1) * n_nodes - 1 - i
            pairs[np.uintp(2 * count)], pairs[np.uintp(2 * count + 1)] = near, far
            count += 1
            for offset in range(0, gap, width(values)):
                x, y = load(values, near * gap + offset), load(values, far * gap + offset)
                store(values, far * gap + offset, x - y)
                store(values, near * gap + offset, x + y)
        starts[line + 1] = count


@step
def _list_pairs(
    logits: Array, top: Lanes, n_nodes: int, lines: int, pairs: Array, starts: Array
) -> int:
    """List the pairs of nodes that matter to some row, line by line, and count them."""
    lanes, count = width(logits), 0
    for line in range(lines):
        for i in range((n_nodes + 1) // 2):
            near, far = line * n_nodes + i, (line + 1) * n_nodes - 1 - i
            pairs[np.uintp(2 * count)], pairs[np.uintp(2 * count + 1)] = near, far
            count += matters(maximum(load(logits, near * lanes), load(logits, far * lanes)) - top)
        starts[np.uintp(line + 1)] = count
    return count


@step
def _exponentiate(logits: Array, top: Lanes, pairs: Array, count: int) -> Lanes:
    """Replace the listed logits by `exp2(logit - top)`, and return their sum."""
    lanes, total = width(logits), full(logits, 0)
    for n in range(0, 2 * count, 2):
        near, far = item(pairs, n) * lanes, item(pairs, n + 1) * lanes
        x, y = exp2(load(logits, near) - top), exp2(load(logits, far) - top)
        store(logits, near, x)
        store(logits, far, y)
        total = total + (x if near == far else x + y)
    return total


@step
def _best_node(logits: Array, top: Lanes, pairs: Array, count: int) -> Lanes:
    """Return the node whose logit is `top`."""
    best = full(logits, 0)
    for n in range(2 * count):
        node = item(pairs, n)
        best = where_zero(load(logits, node * width(logits)) - top, full(logits, node), best)
    return best


@step
def _add_weighted(
    weights: Array, scale: Lanes, pairs: Array, count: int, sums: Array, start: int
) -> None:
    """Add `weights * scale` to the nodes' sums, which begin at `start`."""
    lanes = width(weights)
    for n in range(0, 2 * count, 2):
        near, far = item(pairs, n) * lanes, item(pairs, n + 1) * lanes
        x = fma(load(weights, near), scale, load(sums, start + near))
        y = fma(load(weights, far), scale, load(sums, start + far))
        store(sums, start + near, x)
        store(sums, start + far, y)


@step
def _normalize(weights: Array, scale: Lanes, pairs: Array, count: int, mass: Array) -> None:
    """Add the responsibilities, `weights * scale`, to `mass`; leave their sums and differences."""
    lanes = width(weights)
    for n in range(0, 2 * count, 2):
        near, far = item(pairs, n) * lanes, item(pairs, n + 1) * lanes
        x, y = load(weights, near) * scale, load(weights, far) * scale
        store(weights, far, x - y)
        store(weights, near, x + y)
        x, y = x + load(mass, near), y + load(mass, far)
        store(mass, near, x)
        store(mass, far, y)


@kernel
def _posterior(
    table: Array,
    n_rows: int,
    outward: Array,
    nodes: Array,
    functions: Array,
    constants: Array,
    back: Array,
    back_functions: Array,
    here: Array,
    there: Array,
    pairs: Array,
    starts: Array,
    out: Array,
    values: Array,
    mass: Array,
    rows: Array,
    resp: Array,
) -> None:
    """For a vector of rows at a time: go out to the nodes, take the softmax, and come back."""
    lanes, last = width(table), len(nodes) - 1
    n_in, n_out = 1, 1
    for axis in range(last + 1):
        n_in, n_out = n_in * functions[axis], n_out * back_functions[axis]
    stride, out_stride, top = table.shape[1], out.shape[1], full(table, 0)

    for first in range(0, n_rows, lanes):
        for a in range(0, n_in, 4):
            for t in range(0, lanes, 4):
                transpose4(table, (first + t) * stride + a, stride, here, a * lanes + t, lanes)
        outer, inner = 1, n_in
        for axis in range(last + 1):
            k, m = nodes[axis], functions[axis]
            inner //= m
            top = _expand(here, there, outward[axis], k, m, outer, inner, constants, axis == last)
            here, there, outer = there, here, outer * k

        count = _list_pairs(here, top, nodes[last], outer // nodes[last], pairs, starts)
        if len(rows) > 2:
            store(rows, 2 * rows.shape[1] + first, _best_node(here, top, pairs, count))
        store(rows, first, top)
        store(rows, rows.shape[1] + first, _exponentiate(here, top, pairs, count))
        for t in range(lanes):
            if first + t >= n_rows:
                rows[1, first + t] = np.inf  # lanes past the last row weigh nothing
            elif len(resp):
                for n in range(2 * count):
                    node = item(pairs, n)
                    resp[first + t, node] = item(here, node * lanes + t) / rows[1, first + t]
        scale = full(table, 1) / load(rows, rows.shape[1] + first)
        for n in range(len(values)):
            weight = scale * load(values, n * values.shape[1] + first)
            _add_weighted(here, weight, pairs, count, mass, (n + 1) * mass.shape[1] * lanes)
        _normalize(here, scale, pairs, count, mass)

        for axis in range(last, -1, -1):
            k, m = nodes[axis], back_functions[axis]
            outer //= k
            if axis < last:
                _fold_all(here, k, outer, inner, pairs, starts)
            _contract(here, there, back[axis], k, m, outer, inner, pairs, starts)
            here, there, inner = there, here, inner * m
        for a in range(0, n_out, 4):
            for t in range(0, lanes, 4):
                transpose4(
                    here, a * lanes + t, lanes, out, (first + t) * out_stride + a, out_stride
                )
