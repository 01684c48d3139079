"""t-distributed stochastic neighbour embedding."""

import math
from dataclasses import replace
from typing import Any, ClassVar

from salsa_dr import old_parameters as declare
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.base.neighbor_embedding import APPROXIMATE
from salsa_dr.methods.base.standardizing import Standardize
from salsa_dr.methods.tsne.stochastic import (
    PARAMETERS,
    PERPLEXITY,
    StochasticEmbedding,
    StochasticLayout,
)
from salsa_dr.methods.tsne.tsne_fit import joint_probabilities, lay_out
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike

_MOST_EARLY_STEPS = 250
_NEIGHBOR_BYTES = 100  # at the peak, while both directions of each pair are laid out

_RATE = declare.number(
    "The step size; auto is the rows over the exaggeration.", "above 0, or auto", lambda v: v > 0
)


class TSNE(StochasticEmbedding):
    """t-SNE (van der Maaten and Hinton), by openTSNE's optimiser on exact neighbours.

    It lowers KL(P || Q), where P joins Gaussians over each row's `3 * perplexity` nearest, and Q is
    in proportion to `1 / (1 + d^2)` on the map. Time for a step and memory grow with rows times
    neighbours. A new row lands where the pull of its nearest fitted rows balances, whatever other
    rows are placed with it. Equal rows count once.

    Parameters
    ----------
    n_components : {1, 2, 3}
    perplexity : float, optional
        About how many neighbours a row has. By default 30, or less for under 91 distinct rows.
    early_exaggeration, exaggeration : float
        Attraction is this many times stronger in the first third of the steps (at most 250), and
        in the rest. An `exaggeration` of 2 to 4 gives a large map tighter clusters.
    learning_rate : float or "auto"
        In openTSNE's units. "auto" is the number of distinct rows over the exaggeration.
    max_iter : int
        The number of steps.
    init : {"pca", "random"} or array of shape (n_rows, n_components)
        "pca" is the principal coordinates under the metric, estimated from 128 rows.
    metric, symmetrize, proximity, random_state, checkpoint
        As for `MDS`, but a precomputed matrix must have every pair.
    n_landmarks, approximate
        As for `LLE`.
    standardize : bool or "auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest; docs/methods.md states the test.

    Attributes
    ----------
    embedding_ : (n_rows, n_components)
    kl_divergence_, perplexity_ : float
    n_iter_ : int
    landmarks_, metric_
        As for `MDS`.

    Examples
    --------
    >>> TSNE(metric="tanimoto").fit_transform([[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1]]).shape
    (4, 2)
    """

    name = "tsne"
    _parameters: ClassVar[dict[str, declare.Parameter]] = PARAMETERS | {
        "early_exaggeration": declare.number(
            "Of attraction, in the first steps.", "above 0", lambda value: value > 0
        ),
        "exaggeration": declare.number(
            "Of attraction, in the other steps.", "above 0", lambda value: value > 0
        ),
        "learning_rate": replace(
            _RATE,
            accepts=lambda value: (
                value == "auto" if isinstance(value, str) else _RATE.accepts(value)
            ),
            parse=lambda text: "auto" if text.lower() == "auto" else float(text),
        ),
        "approximate": APPROXIMATE,
        "max_iter": declare.whole("The number of steps.", 1),
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float | None = None,
        early_exaggeration: float = 12.0,
        exaggeration: float = 1.0,
        learning_rate: float | str = "auto",
        max_iter: int = 750,
        init: Any = "pca",
        metric: Any = "auto",
        n_landmarks: int | str | None = None,
        approximate: bool = False,
        symmetrize: bool = False,
        proximity: str = "auto",
        standardize: Standardize = "auto",
        random_state: Any = 0,
        checkpoint: PathLike | None = None,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.exaggeration = exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.init = init
        self.metric = metric
        self.n_landmarks = n_landmarks
        self.approximate = approximate
        self.symmetrize = symmetrize
        self.proximity = proximity
        self.standardize = standardize
        self.random_state = random_state
        self.checkpoint = checkpoint

    def _require_size(self, n_rows: int) -> None:
        super()._require_size(n_rows)
        needed = n_rows * min(n_rows, 3 * (self.perplexity or PERPLEXITY)) * _NEIGHBOR_BYTES
        remedy = "Give a smaller n_landmarks or perplexity."
        require_memory(int(needed), f"t-SNE of {n_rows:,} rows", remedy)

    def _lay_out(
        self, points: DistinctRows, executor: Executor, checkpoint: Checkpoint, seed: int
    ) -> StochasticLayout:
        perplexity, start = self._perplexity(len(points)), self._start(points, seed, 1e-4)
        count = min(math.ceil(3 * perplexity), len(points) - 1)
        joint = joint_probabilities(*self._nearest(points, count, executor, checkpoint), perplexity)
        early = min(self.max_iter // 3, _MOST_EARLY_STEPS)
        phases = [(early, self.early_exaggeration), (self.max_iter - early, self.exaggeration)]
        rate = None if isinstance(self.learning_rate, str) else self.learning_rate
        coordinates, divergence = lay_out(joint, start, phases, rate, executor.threads, checkpoint)
        return StochasticLayout(coordinates, divergence, perplexity, self.max_iter)
