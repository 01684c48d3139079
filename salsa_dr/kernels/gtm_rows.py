"""What a fitted GTM says of each row in a block."""

import math
from dataclasses import dataclass

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.kernels.gtm import Logits
from salsa_dr.kernels.moments import require_finite
from salsa_dr.kernels.posterior import Axes
from salsa_dr.kernels.tiles import empty_table, zero_table
from salsa_dr.storage.rows import Block


@dataclass(frozen=True)
class Placer:
    """Gives the `outputs` for each row of a block, for a sheet whose bias is zero.

    The outputs are "embedding", "spread", "node", "responsibilities", "log_likelihood" and
    "percentile". `back` holds 1 and z along each axis, and z**2 where "spread" is asked for.
    A row's log-likelihood is `log_scale + log(sum of exponentials) - |row|^2 / (2 variance)`.
    """

    logits: Logits
    back: Axes
    outputs: tuple[str, ...]
    variance: float
    log_scale: float
    percentiles: np.ndarray

    def __call__(self, block: Block, first_row: int) -> dict[str, np.ndarray]:
        wanted, frame = set(self.outputs), self.logits.frame
        n_nodes = int(self.back.nodes.prod()) if "responsibilities" in wanted else 0
        scoring = bool(wanted & {"log_likelihood", "percentile"})
        posterior, tiles = self.logits.posteriors(block, self.back, n_nodes, "node" in wanted)
        moments = empty_table(len(posterior.top), self.back.columns, frame.dtype)
        # The powers of one axis alone are every `stride`-th of the functions' products.
        strides = self.back.functions[0] ** np.arange(len(self.back.nodes))[::-1]
        found: dict[str, list[np.ndarray]] = {name: [] for name in (*wanted, "log_likelihood")}

        for rows, tile, projected in tiles:
            n = tile.n_rows
            every = zero_table(n, n_nodes, frame.dtype) if n_nodes else None
            posterior(projected, n, moments, every)
            if not (usable := np.isfinite(posterior.top[:n] + moments[:n, 0])).all():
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
            if every is not None:
                shares = every[:, :n_nodes].astype(np.float64)
                found["responsibilities"].append(shares / shares.sum(axis=1, keepdims=True))
            if scoring:
                mixing = math.log(2) * posterior.log2_sums(n) + self.log_scale
                found["log_likelihood"].append(
                    mixing - tile.squared_norms(frame) / (2 * self.variance)
                )

        results = {name: np.concatenate(parts) for name, parts in found.items() if parts}
        if "percentile" in wanted:
            ranks = np.linspace(0, 100, len(self.percentiles))
            percentile = np.interp(results["log_likelihood"], self.percentiles, ranks)
            results["percentile"] = percentile.astype(np.float32)
        return {name: results[name] for name in self.outputs}
