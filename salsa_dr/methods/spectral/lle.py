"""Locally linear embedding."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from salsa_dr import old_parameters as declare
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base.neighbor_embedding import (
    APPROXIMATE,
    NEIGHBORS,
    PARAMETERS,
    SCALE,
    Estimate,
    NeighborEmbedding,
    is_asinh,
    neighbor_count,
    require_more_rows,
)
from salsa_dr.methods.base.standardizing import Standardize
from salsa_dr.methods.spectral.components import PartsLayout, side_by_side
from salsa_dr.methods.spectral.lle_fit import (
    fit_locally,
    keep_weights,
    local_weights,
    neighborhoods,
)
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.neighbors.weights import listed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Bits, Block

REG, REG_OF_BITS = 1e-3, 0.1


class LLE(NeighborEmbedding):
    """Locally linear embedding (Roweis and Saul).

    Each row is rebuilt from its nearest by weights W that sum to 1, and the map Y has the
    orthonormal, centred columns with the least `|Y - W Y|^2`. Memory grows with rows times
    neighbours. A new row gets weights in the same way, and lands on that mixture of positions.
    Equal rows count once. Parts of the graph that are not connected are drawn side by side.

    Parameters
    ----------
    n_components : int
    n_neighbors : int, optional
        By default 10, or all others if there are fewer distinct rows.
    reg : float, optional
        This share of a local Gram matrix's trace is added to its diagonal. By default 0.001, or 0.1
        for rows of bits.
    neighborhood : {"auto", "nearest", "symmetric"}
        "symmetric" also rebuilds a row from the nearest rows that list it. "auto" does so for rows
        of bits: they lie on no smooth sheet, and plain LLE draws them as a few spikes.
    scale : {"auto", "linear", "asinh"}
        "linear" gives the eigenvectors. "asinh" keeps the order along each, but draws its tails in,
        so that a small, far family does not crowd the rest. "auto" does so for rows of bits.
    metric : str or callable
        As for `MDS`, but not "precomputed". It picks the neighbours; the fits are least squares in
        the features.
    n_landmarks : int or "all", optional
        Embed this many rows, and place the others among them. By default, all up to 200,000 rows
        and 50,000 beyond.
    approximate : bool
        As for `nearest_neighbors`. New rows are always searched for exactly.
    random_state, checkpoint
        As for `MDS`. The seed only picks landmarks.
    standardize : bool or "auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest; docs/methods.md states the test.

    Attributes
    ----------
    embedding_ : (n_rows, n_components)
    reconstruction_error_ : float
        `|Y - W Y|^2` of the graph's largest part.
    n_connected_components_, n_neighbors_ : int
    landmarks_, metric_
        As for `MDS`.

    Examples
    --------
    >>> turns = np.linspace(0, 9, 200)
    >>> helix = np.column_stack([np.cos(turns), np.sin(turns), turns / 4])
    >>> line = LLE(n_components=1).fit_transform(helix)[:, 0]
    >>> bool(abs(np.corrcoef(line, turns)[0, 1]) > 0.99)
    True
    """

    name = "lle"
    _parameters: ClassVar[dict[str, declare.Parameter]] = {
        "n_neighbors": NEIGHBORS,
        "approximate": APPROXIMATE,
        "scale": SCALE,
        "reg": declare.number(
            f"The local fits' ridge.  [default: {REG}, or {REG_OF_BITS} for bits]",
            "of at least 1e-12",
            lambda reg: reg >= 1e-12,
            optional=True,
        ),
        "neighborhood": declare.choice(
            "Rebuild a row from its nearest, or also from rows that list it (auto: for bits).",
            "auto",
            "nearest",
            "symmetric",
        ),
    } | {name: one for name, one in PARAMETERS.items() if name not in ("symmetrize", "proximity")}
    proximity = "auto"

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | None = None,
        reg: float | None = None,
        neighborhood: str = "auto",
        scale: str = "auto",
        metric: Any = "auto",
        n_landmarks: int | str | None = None,
        approximate: bool = False,
        standardize: Standardize = "auto",
        random_state: Any = 0,
        checkpoint: PathLike | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.reg = reg
        self.neighborhood = neighborhood
        self.scale = scale
        self.metric = metric
        self.n_landmarks = n_landmarks
        self.approximate = approximate
        self.standardize = standardize
        self.random_state = random_state
        self.checkpoint = checkpoint

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.takes_matrix:
            raise InputError(
                "LLE rebuilds rows from their features, which a precomputed matrix lacks. Give the "
                "rows, or use LaplacianEigenmaps or Isomap."
            )

    def _require_size(self, n_rows: int) -> None:
        require_more_rows("n_neighbors", self.n_neighbors, n_rows)

    def _lay_out(
        self, points: DistinctRows, executor: Executor, checkpoint: Checkpoint, seed: int
    ) -> PartsLayout:
        count = neighbor_count(self.n_neighbors, len(points))
        symmetric = self.neighborhood == "symmetric" or (
            self.neighborhood == "auto" and isinstance(points.rows, Bits)
        )
        graph = neighborhoods(*self._nearest(points, count, executor, checkpoint), symmetric)
        weights = fit_locally(points.rows, graph, _ridge(self.reg, points.rows), executor)
        embed = partial(keep_weights, self.n_components, executor.threads)
        return side_by_side(weights, self.n_components, embed, is_asinh(self.scale, points))

    def _estimate(self) -> tuple[int, Estimate]:
        model = self._model
        count = neighbor_count(self._settings["n_neighbors"], len(model.layout.parts))
        reg = _ridge(self._settings["reg"], model.reference)
        return max(2, count), partial(_mixture, model.layout, model.reference, reg)

    def _results(self) -> dict[str, Any]:
        layout = self._model.layout
        return super()._results() | {
            "reconstruction_error_": float(layout.eigenvalues[0].sum()),
            "n_connected_components_": len(layout.centres),
            "n_neighbors_": neighbor_count(self._settings["n_neighbors"], len(layout.parts)),
        }

    def _headlines(self) -> dict[str, Any]:
        names = "n_neighbors", "reconstruction_error", "n_connected_components"
        return super()._headlines() | {name: getattr(self, f"{name}_") for name in names}


def _ridge(reg: float | None, rows: Block) -> float:
    return float(reg or (REG_OF_BITS if isinstance(rows, Bits) else REG))


def _mixture(
    layout: PartsLayout,
    rows: Block,
    reg: float,
    block: Block,
    distances: np.ndarray,
    indices: np.ndarray,
) -> np.ndarray:
    graph = layout.within_one_part(listed(np.ones(indices.shape), indices, len(layout.parts)))
    graph.data = local_weights(rows, block, graph, reg)
    return np.asarray(graph @ layout.coordinates)
