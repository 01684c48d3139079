"""What a fitted GTM says of each row in a block."""

import math
from dataclasses import dataclass

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.methods.gtm.expectation_kernels import Logits
from salsa_dr.methods.gtm.posterior_kernels import AxisTables, Posterior
from salsa_dr.numerics.moments import require_finite
from salsa_dr.numerics.tiles import DenseTile, Tile, empty_table, zero_table
from salsa_dr.storage.rows import Block


@dataclass(frozen=True)
class GTMPlacer:
    """Gives the `outputs` for each row of a block, for parameters whose bias is zero.

    The outputs are "embedding", "spread", "node", "responsibilities", "log_likelihood",
    "percentile", and "expected": the posterior mean of `by_node`, which has a row for each node.
    `back` holds 1 and z along each axis, and z**2 where "spread" is asked for.
    A row's log-likelihood is `log_scale + log(sum of exponentials) - |row|^2 / (2 variance)`.
    """

    logits: Logits
    back: AxisTables
    outputs: tuple[str, ...]
    variance: float
    log_scale: float
    percentiles: np.ndarray
    by_node: np.ndarray | None = None

    def log_likelihoods(self, posterior: Posterior, tile: Tile) -> np.ndarray:
        """Return the log-likelihoods of the tile that `posterior` has just seen."""
        mixing = math.log(2) * posterior.log2_sums(tile.n_rows) + self.log_scale
        return mixing - tile.squared_norms(self.logits.centering) / (2 * self.variance)

    def __call__(self, block: Block, first_row: int) -> dict[str, np.ndarray]:
        wanted, centering = set(self.outputs), self.logits.centering
        n_nodes = int(self.back.nodes.prod()) if wanted & {"responsibilities", "expected"} else 0
        posterior, tiles = self.logits.posteriors(block, self.back, n_nodes, "node" in wanted)
        moments = empty_table(len(posterior.top), self.back.columns, centering.dtype)
        # The powers of one axis alone are every `stride`-th of the functions' products.
        strides = self.back.functions[0] ** np.arange(len(self.back.nodes))[::-1]
        found: dict[str, list[np.ndarray]] = {name: [] for name in (*wanted, "log_likelihood")}

        for rows, tile, projected in tiles:
            n = tile.n_rows
            responsibilities = zero_table(n, n_nodes, centering.dtype) if n_nodes else None
            posterior(projected, n, moments, responsibilities)
            usable = np.isfinite(posterior.top[:n] + moments[:n, 0])
            if not usable.all():
                require_finite(block, first_row)
                raise InputError(
                    f"Row {first_row + rows.start + usable.argmin():,} (counting from 0) is too "
                    "far from the map to be placed. Check that it is in the training rows' units."
                )
            means = moments[:n, strides].clip(-1, 1)
            if "embedding" in wanted:
                found["embedding"].append(means.astype(np.float32))
            if "spread" in wanted:
                variances = moments[:n, 2 * strides] - np.square(means, dtype=np.float64)
                found["spread"].append(np.sqrt(variances.sum(axis=1).clip(0)).astype(np.float32))
            if "node" in wanted:
                found["node"].append(posterior.node[:n].astype(np.int32))
            if responsibilities is not None and "responsibilities" in wanted:
                shares = responsibilities[:, :n_nodes].astype(np.float64)
                found["responsibilities"].append(shares / shares.sum(axis=1, keepdims=True))
            if responsibilities is not None and self.by_node is not None:
                found["expected"].append(_expected(responsibilities, self.by_node))
            if wanted & {"log_likelihood", "percentile"}:
                found["log_likelihood"].append(self.log_likelihoods(posterior, tile))

        results = {name: np.concatenate(parts) for name, parts in found.items() if parts}
        if "percentile" in wanted:
            ranks = np.linspace(0, 100, len(self.percentiles))
            percentile = np.interp(results["log_likelihood"], self.percentiles, ranks)
            results["percentile"] = percentile.astype(np.float32)
        return {name: results[name] for name in self.outputs}


def _expected(weights: np.ndarray, by_node: np.ndarray) -> np.ndarray:
    """Return `weights @ by_node`, in a way that gives a row the same bits wherever it stands."""
    n_nodes, columns = by_node.shape
    table = zero_table(weights.shape[1], columns, weights.dtype)
    table[:n_nodes, :columns] = by_node
    out = empty_table(len(weights), columns, weights.dtype)
    DenseTile(weights).multiply(table, columns, out)
    return out[:, :columns].astype(np.float64)
