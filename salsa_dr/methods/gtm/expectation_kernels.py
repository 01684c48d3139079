"""What GTM computes on one block: the E-step's sums, and products with the Hessian blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from salsa_dr.methods.gtm.posterior_kernels import AxisTables, Posterior
from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import full, load, store, width
from salsa_dr.numerics.tiles import Centering, Tile, empty_table, realigned, zero_table
from salsa_dr.storage.rows import Block


@dataclass(frozen=True)
class Logits:
    """A model as the kernels take it: base-2 logits are `basis @ (tile @ table) + constants`."""

    centering: Centering
    table: np.ndarray
    constants: np.ndarray
    outward: AxisTables

    def posteriors(
        self,
        block: Block,
        back: AxisTables,
        widest: int = 0,
        find_node: bool = False,
        n_values: int = 0,
    ) -> tuple[Posterior, Iterator[tuple[slice, Tile, np.ndarray]]]:
        """Return the kernel, and the block's tiles with their products, ready to be given to it."""
        table, columns = realigned(self.table), self.outward.columns
        widest = max(widest, columns)
        size = min(self.centering.tile_rows(widest), -(-block.shape[0] // 16) * 16)
        projected = empty_table(size, columns, self.centering.dtype)

        def tiles() -> Iterator[tuple[slice, Tile, np.ndarray]]:
            for rows, tile in self.centering.tiles(block, widest):
                tile.multiply(table, columns, projected)
                yield rows, tile, projected

        return Posterior(self.outward, self.constants, back, size, find_node, n_values), tiles()


class Expectation(NamedTuple):
    """The E-step's sums over rows, with R the responsibilities and T the tiles' rows."""

    mass: np.ndarray  # R' 1, (K,)
    moments: np.ndarray  # T' R basis, a table of (D, M); the tree adds in pairs, so float32 holds
    log2_sum: float  # of each row's summed exponentials


def expectation(logits: Logits, back: AxisTables, block: Block, first_row: int) -> Expectation:
    """Make the E-step on one block."""
    posterior, tiles = logits.posteriors(block, back)
    moments, log2_sum = zero_table(block.shape[1], back.columns, logits.centering.dtype), 0.0
    for _, tile, projected in tiles:
        posterior(projected, tile.n_rows, projected)
        tile.accumulate(projected, back.columns, moments)
        log2_sum += float(posterior.log2_sums(tile.n_rows).sum())
    return Expectation(posterior.mass(), moments, log2_sum)


class Curvature(NamedTuple):
    """Sums for one power iteration on every node's Hessian block.

    With `v_k` the node's direction, let `p_nk = r_nk (1 - r_nk) (x_n - y_k) . v_k`.
    """

    mass: np.ndarray  # sum of r, (K,)
    pull: np.ndarray  # sum of p, (K,)
    product: np.ndarray  # T' P, a table of (D, K)


def curvature(
    logits: Logits,
    back: AxisTables,
    directions: np.ndarray,
    offsets: np.ndarray,
    block: Block,
    first_row: int,
) -> Curvature:
    """Sum over a block, given that `(x - y_k) . v_k = tile @ directions - offsets`."""
    directions, dtype = realigned(directions), logits.centering.dtype
    n_nodes = int(logits.outward.nodes.prod())
    posterior, tiles = logits.posteriors(block, back, n_nodes)
    resp = zero_table(len(posterior.top), n_nodes, dtype)
    along = empty_table(len(resp), n_nodes, dtype)
    pull, product = zero_table(1, n_nodes, dtype), zero_table(block.shape[1], n_nodes, dtype)
    for _, tile, projected in tiles:
        posterior(projected, tile.n_rows, projected, resp)
        tile.multiply(directions, n_nodes, along)
        _weigh(along, resp, tile.n_rows, n_nodes, offsets, pull)
        tile.accumulate(along, n_nodes, product)
    return Curvature(posterior.mass(), pull[0, :n_nodes].astype(np.float64), product)


@kernel
def _weigh(
    along: np.ndarray,
    resp: np.ndarray,
    n_rows: int,
    n_nodes: int,
    offsets: np.ndarray,
    pull: np.ndarray,
) -> None:
    """Turn `along` into `Curvature`'s p, add it to `pull`, and clear the responsibilities."""
    stride = along.shape[1]
    for row in range(n_rows):
        for k in range(0, n_nodes, width(along)):
            at = row * stride + k
            r, distance = load(resp, at), load(along, at) - load(offsets, k)
            p = (r - r * r) * distance
            store(along, at, p)
            store(resp, at, full(resp, 0))
            store(pull, k, load(pull, k) + p)
