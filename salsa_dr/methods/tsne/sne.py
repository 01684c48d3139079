"""Exact stochastic neighbour embedding."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar

from sklearn.exceptions import ConvergenceWarning

from salsa_dr import old_parameters as declare
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base.standardizing import Standardize
from salsa_dr.methods.tsne.sne_fit import fit_sne
from salsa_dr.methods.tsne.stochastic import PARAMETERS, StochasticEmbedding, StochasticLayout
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike

MOST_ROWS = 10_000


class SNE(StochasticEmbedding):
    """Stochastic neighbour embedding (Hinton and Roweis), exactly, for at most 10,000 rows.

    It lowers the mean over rows of KL(p_i || q_i) by L-BFGS, where p_i is a Gaussian of the given
    perplexity over all other rows, and q_i is in proportion to `exp(-d^2)` on the map. It holds
    four bytes for each pair, and visits every pair in each pass. New rows are placed as by `TSNE`.

    Parameters
    ----------
    n_components, perplexity, init, metric, symmetrize, proximity, random_state, checkpoint
        As for `TSNE`.
    max_iter : int
        The most passes over the pairs.
    tol : float
        Descent stops when passes lower the cost by less than this share of it each.
    n_landmarks : int, optional
        Embed this many rows, and place the others among them.
    standardize : bool or "auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest; docs/methods.md states the test.

    Attributes
    ----------
    embedding_, kl_divergence_, perplexity_, n_iter_, landmarks_, metric_
        As for `TSNE`.
    converged_ : bool

    Examples
    --------
    >>> SNE().fit([[0, 0, 0], [3, 0, 0], [0, 4, 0], [3, 4, 0]]).kl_divergence_ < 1e-4
    True
    """

    name = "sne"
    _parameters: ClassVar[dict[str, declare.Parameter]] = PARAMETERS | {
        "n_landmarks": replace(
            PARAMETERS["n_landmarks"],
            help=f"Embed this many rows, at most {MOST_ROWS:,}, and place the others among them.",
        ),
        "max_iter": declare.whole("The most passes over the pairs.", 1),
        "tol": declare.number(
            "The least relative gain worth a pass.", "of at least 0", lambda tol: tol >= 0
        ),
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float | None = None,
        max_iter: int = 2000,
        tol: float = 1e-5,
        init: Any = "pca",
        metric: Any = "auto",
        n_landmarks: int | str | None = None,
        symmetrize: bool = False,
        proximity: str = "auto",
        standardize: Standardize = "auto",
        random_state: Any = 0,
        checkpoint: PathLike | None = None,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.max_iter = max_iter
        self.tol = tol
        self.init = init
        self.metric = metric
        self.n_landmarks = n_landmarks
        self.symmetrize = symmetrize
        self.proximity = proximity
        self.standardize = standardize
        self.random_state = random_state
        self.checkpoint = checkpoint

    def _limits(self) -> tuple[float, int]:
        return float("inf"), MOST_ROWS

    def _require_size(self, n_rows: int) -> None:
        super()._require_size(n_rows)
        if n_rows > MOST_ROWS:
            raise InputError(
                f"Exact SNE of {n_rows:,} rows would hold {4 * n_rows**2 / 2**30:,.1f} GiB of "
                f"pairs and visit them all in each pass; its limit is {MOST_ROWS:,} rows. Use "
                "TSNE, or give n_landmarks (--n-landmarks) to embed a sample and place the rest."
            )

    def _lay_out(
        self, points: DistinctRows, executor: Executor, checkpoint: Checkpoint, seed: int
    ) -> StochasticLayout:
        perplexity, start = self._perplexity(len(points)), self._start(points, seed, 1.0)
        descent = fit_sne(points, perplexity, start, self.tol, self.max_iter, executor, checkpoint)
        if not descent.converged:
            message = f"SNE had not converged after {self.max_iter} passes. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        divergence = max(0.0, descent.values[-1])
        return StochasticLayout(
            descent.point, divergence, perplexity, descent.passes - 1, descent.converged
        )

    def _results(self) -> dict[str, Any]:
        return super()._results() | {"converged_": self._model.layout.converged}

    def _headlines(self) -> dict[str, Any]:
        return super()._headlines() | {"converged": self.converged_}
