"""Clustering by deterministic annealing."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.checks import warn_not_converged
from salsa_dr.methods.base.declaration import CoolingRate, Standardize, estimator
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.prototypes.splitting import AnnealedClusters, ClusterAnnealer, Clusters
from salsa_dr.numerics.centers import CenterTable, TileScores
from salsa_dr.numerics.eigen import signed
from salsa_dr.numerics.stages import Stages, space_of
from salsa_dr.numerics.voronoi import ModelSpace, Voronoi
from salsa_dr.parameters import Count, NonNegative, Range, Seed
from salsa_dr.sklearn_bases import ClusterMixin
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.serialization import storable

_ROWS_PER_CLUSTER = 120  # in the sample that is annealed, spare clusters included
_HISTORY = [
    ("stage", "U6"),
    ("temperature", float),
    ("free_energy", float),
    ("clusters", int),
    ("passes", int),
    ("rows", int),
]


@storable("Clustering")
@dataclass(frozen=True)
class ClusteringModel:
    """The annealed clusters, the scaled space that they lie in, and the axes of the map as rows."""

    space: ModelSpace
    run: AnnealedClusters
    axes: np.ndarray


@estimator
class DAClustering(ClusterMixin, Method[ClusteringModel]):
    """K-means clustering by deterministic annealing (Rose).

    At temperature T a row belongs to each cluster in proportion to
    `mass * exp(-|x - centre|^2 / T)`. All rows start in one cluster, and a cluster splits when T
    falls below twice the largest variance of its rows. More clusters than are wanted are let split;
    then T falls to zero, and they are merged. Large data anneals on a sample and is polished on
    every row. Beside the rows, memory is of the order of K x (K + D).

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters to find.
    n_components : int, default=2
        The number of dimensions of the map, whose axes are the directions in which the centres
        differ most. They play no part in the clustering.
    cooling_rate : float, default=None
        The temperature after a split, over the critical one. Higher is slower. By default it is
        0.7.
    n_trials : int, default=15
        At the end, clusters are added in some places and merged in others, until this many such
        trials (or as many as there are clusters) have failed to lower the distortion. A trial that
        comes back to the same clusters counts as five.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest. Distances and temperatures are then in
        those units.
    max_iter : int, default=300
        The most passes at each stage of polishing.
    tol : float, default=1e-5
        Polishing stops when a pass lowers the distortion by less than this share of it.
    random_state : int, generator or None, default=0
        The seed of the samples and of the trials.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Each fitted row's cluster.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres in the data's units, from the largest cluster down.
    cluster_sizes_ : ndarray of shape (n_clusters,)
        The number of rows in each cluster.
    inertia_ : float
        The distortion: the sum of the rows' squared distances to their centres.
    embedding_ : ndarray of shape (n_rows, n_components)
        The fitted rows' coordinates.
    components_ : ndarray of shape (n_components, n_features)
        The axes of the map.
    critical_temperatures_ : ndarray
        The temperature of each split in turn. The first is twice the data's largest variance.
    history_ : structured ndarray
        For each step: its "stage", "temperature", "free_energy" per row, "clusters", "passes" and
        "rows".
    n_iter_ : int
        The number of passes that moved the centres.
    converged_ : bool
        Whether the fit converged within `max_iter` passes.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    Notes
    -----
    `transform_details` adds each row's "cluster" and its "distance" from that centre.

    References
    ----------
    .. [1] K. Rose, E. Gurewitz and G. C. Fox, "Statistical mechanics and phase transitions in
       clustering", Physical Review Letters 65(8), 1990.
    .. [2] K. Rose, "Deterministic annealing for clustering, compression, classification,
       regression, and related optimization problems", Proceedings of the IEEE 86(11), 1998.

    Examples
    --------
    >>> rows = np.array([[0.0], [1.0], [2.0], [10.0], [11.0]])
    >>> DAClustering(n_clusters=2).fit_predict(rows).tolist()
    [0, 0, 0, 1, 1]
    """

    _name = "da-clustering"
    _scales_itself = True
    _details = ("cluster", "distance")
    _kept_details = ("cluster",)

    n_clusters: Annotated[int, Range(1, 5_000)] = 8
    _: KW_ONLY
    n_components: Annotated[int, Range(1, 100)] = 2
    cooling_rate: CoolingRate = None
    n_trials: Annotated[int, Range(0)] = 15
    standardize: Standardize = "auto"
    max_iter: Count = 300
    tol: NonNegative = 1e-5
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _solve(
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint
    ) -> ClusteringModel:
        if len(source) < self.n_clusters:
            raise InputError(
                f"X has {len(source)} sample(s), fewer than n_clusters={self.n_clusters}. Lower it."
            )
        seed = self._seed(checkpoint)
        what = f"Merging into {self.n_clusters:,} clusters"
        require_memory(60 * self.n_clusters**2, what, "Lower n_clusters.")
        stages = Stages(source, executor, checkpoint, self.n_clusters * 3 // 2, seed)
        space = space_of(stages.moments, self.standardized_)
        with progress.task("Annealing", unit="passes") as task:
            annealer = ClusterAnnealer(
                self.n_clusters,
                seed,
                checkpoint,
                task,
                cooling_rate=self.cooling_rate,
                n_trials=self.n_trials,
                tol=self.tol,
                max_iter=self.max_iter,
            )

            def start(voronoi: Voronoi) -> ClusteringModel:
                variances, axes = voronoi.table.principal_axes(self.n_components)
                run = annealer.anneal(voronoi, variances[0], axes[:, 0])
                return polish(ClusteringModel(space, run, (axes * np.sqrt(variances)).T), voronoi)

            def polish(model: ClusteringModel, voronoi: Voronoi) -> ClusteringModel:
                model = replace(model, run=annealer.polish(model.run, voronoi))
                return _finished(model, voronoi) if voronoi.n_rows == len(source) else model

            model = stages.run(space, start, polish, _ROWS_PER_CLUSTER)
        if (found := len(model.run.clusters.mass)) < self.n_clusters:
            message = f"Only {found} distinct clusters were found: rows repeat. Lower n_clusters."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        elif not model.run.converged:
            warn_not_converged("Polishing", self.max_iter)
        return model

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        model, centering = self._model, self._model.space.centering(form)
        axes = CenterTable.linear(model.axes, 0.0, centering)
        centers = CenterTable.of(model.run.clusters.centers, centering)
        return partial(centers.place, partial(_describe, axes, model.space.unit), outputs)

    def _set_attributes(self) -> None:
        space, run = self._model.space, self._model.run
        self.history_ = np.array(list(run.history), _HISTORY)
        for name in ("temperature", "free_energy"):
            self.history_[name] *= space.unit**2
        self.cluster_centers_ = space.in_data_units(run.clusters.centers)
        self.cluster_sizes_ = run.clusters.mass.astype(np.int64)
        self.inertia_ = float(run.clusters.cost * run.clusters.mass.sum() * space.unit**2)
        self.components_ = self._model.axes.copy()
        self.critical_temperatures_ = np.array(run.splits) * space.unit**2
        self.n_iter_ = int(self.history_["passes"].sum())
        self.converged_ = run.converged

    def _headlines(self) -> dict[str, object]:
        found = {"n_clusters": len(self.cluster_sizes_)}
        return found | self._attributes("inertia", "n_iter", "converged")

    def _holds_rows(self) -> bool:
        return bool((self._model.run.clusters.mass == 1).any())  # such a centre is its row

    @property
    def labels_(self) -> np.ndarray:
        """Each fitted row's cluster."""
        return self._detail("cluster").astype(np.int64)

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return each row's nearest centre.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            Indices into `cluster_centers_`.
        """
        return self._place(X, "cluster")["cluster"].astype(np.int64)

    def score(self, X: RowsLike, y: None = None) -> float:
        """Return how close the rows lie to their centres.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.
        y : None, default=None
            It is ignored, and is here for scikit-learn's pipelines.

        Returns
        -------
        score : float
            Minus the rows' mean squared distance from their nearest centres.
        """
        return -self._mean(X, "square")


def _finished(model: ClusteringModel, voronoi: Voronoi) -> ClusteringModel:
    """Count the rows of the final centres, put those in order of size, and choose the axes."""
    clusters = model.run.clusters
    cells = voronoi.cells(clusters.centers, clusters.cost)
    order = np.argsort(-cells.mass, kind="stable")[: np.count_nonzero(cells.mass)]
    clusters = Clusters(clusters.centers[order], cells.mass[order], max(cells.cost, 0.0))
    # Where the centres span too few directions, the rows' principal axes give the rest.
    between = clusters.centers * np.sqrt(clusters.mass / voronoi.n_rows)[:, None]
    _, lengths, found = np.linalg.svd(np.vstack([between, 1e-3 * model.axes]), full_matrices=False)
    found = found[lengths > 1e-9 * lengths[0]][: len(model.axes)]
    axes = np.zeros_like(model.axes)
    axes[: len(found)] = signed(found.T).T
    run = replace(model.run, clusters=clusters)
    return ClusteringModel(replace(model.space, cost=clusters.cost), run, axes)


def _describe(axes: CenterTable, unit: float, visit: TileScores) -> placing.Results:
    squares = visit.costs * unit**2
    embedding = axes.scores(visit.tile).astype(np.float64) * unit
    distances = {"square": squares, "distance": np.sqrt(squares)}
    return {"embedding": embedding, "cluster": visit.best, **distances}
