"""Clusters, each with a subspace of its own."""

from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.io.objects import as_rows
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.checks import all_rows_equal, warn_not_converged
from salsa_dr.methods.base.declaration import Standardize, estimator
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.linear.subspaces import (
    SPARE_AXES,
    Projector,
    Subspaces,
    first_subspaces,
    improve,
    outlier_fence,
)
from salsa_dr.numerics.centered_rows import gather_sample, measure
from salsa_dr.parameters import Count, NonNegative, Positive, Range, Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, Form, RowSource, to_dense

_FEW_ROWS = 2000  # so many rows give the start, and the default for max_error
_SAMPLE_ROWS, _SAMPLE_BYTES = 20_000, 256 << 20
_ROUGH_PASSES, _FULL_PASSES = 4, 3


@estimator
class LocalPCA(Method[Subspaces]):
    """Local dimensionality reduction (Kambhatla and Leen 1997; Chakrabarti and Mehrotra 2000).

    Each row belongs to the cluster whose subspace reconstructs it best, and each subspace is the
    principal one of its rows. Rows that no subspace comes near are outliers, and shape none. The
    fit converges on a sample of 20,000 rows, and then makes three passes over all.

    Coordinates are comparable only within a cluster. To compare a query with the rows of every
    cluster, `project` it on each; `SimilarityIndex(sketch=LocalPCA(...))` does so.

    Parameters
    ----------
    n_components : int, default=2
        The number of dimensions of each subspace.
    n_clusters : int, default=8
        The most clusters. There are fewer if the rows are too few, or if a cluster loses all its
        rows.
    max_error : float, default=None
        The distance from its subspace beyond which a row is an outlier. By default it is three
        interquartile ranges above the upper quartile of the cluster that fits worst.
    max_iter : int, default=200
        The most passes over the sample.
    tol : float, default=1e-4
        The fit stops when a pass changes the squared error by less than this share of it.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    random_state : int, generator or None, default=0
        The seed of the samples.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        Each row's coordinates in its nearest subspace, from the centre of that subspace.
    labels_ : ndarray of shape (n_rows,)
        Each row's cluster, or -1 for an outlier.
    errors_ : ndarray of shape (n_rows,)
        Each row's distance from the nearest subspace.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centre of each subspace.
    components_ : ndarray of shape (n_clusters, n_components, n_features)
        The orthonormal axes of each subspace.
    explained_variance_ : ndarray of shape (n_clusters, n_components)
        The variance of each cluster along its axes.
    max_error_ : float
        The distance beyond which a row is an outlier.
    n_iter_ : int
        The number of passes made.
    converged_ : bool
        Whether the fit converged within `max_iter` passes.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    References
    ----------
    .. [1] N. Kambhatla and T. K. Leen, "Dimension reduction by local principal component analysis",
       Neural Computation 9(7), 1997.
    .. [2] K. Chakrabarti and S. Mehrotra, "Local dimensionality reduction: a new approach to
       indexing high dimensional spaces", VLDB, 2000.

    Examples
    --------
    >>> t = np.linspace(1, 2, 20)[:, None]
    >>> lines = np.vstack([t * [1, 0, 0], t * [0, 1, 1] + 5])
    >>> np.bincount(LocalPCA(1, n_clusters=2).fit(lines).labels_).tolist()
    [20, 20]
    """

    _name = "local-pca"
    _details = _kept_details = ("cluster", "error")
    _grouped_by = "cluster"

    n_components: Annotated[int, Range(1, 256)] = 2
    _: KW_ONLY
    n_clusters: Annotated[int, Range(1, 256)] = 8
    max_error: Positive | None = None
    max_iter: Count = 200
    tol: NonNegative = 1e-4
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _check_shape(self, source: RowSource, executor: Executor) -> None:
        n_rows, width = source.shape
        if n_rows < 2 or self.n_components > width:
            raise InputError(
                f"X has {n_rows:,} sample(s) and {width:,} feature(s). Subspaces need at least 2 "
                f"rows, and no fewer columns than n_components, which is {self.n_components}."
            )
        axes = self.n_clusters * (self.n_components + SPARE_AXES + 1)
        vectors = axes * (8 + 2 * executor.threads)
        is_sparse = source.form == "sparse"
        start = 4 * (128 + 3 * self.n_components) if is_sparse else 3 * min(n_rows, _FEW_ROWS)
        what = f"{self.n_clusters} subspaces of {width:,} columns"
        require_memory(8 * width * (vectors + start), what, "Give fewer clusters or components.")

    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> Subspaces:
        self._check_shape(source, executor)
        seed = self._seed(checkpoint)
        size = max(_FEW_ROWS, min(_SAMPLE_ROWS, _SAMPLE_BYTES // source.row_bytes))
        seconds = 1e-10 * source.row_bytes * self.n_clusters  # of a row in a pass
        with executor.load(source, seconds * len(source) if source.in_memory else np.inf) as rows:
            if not checkpoint.remember("varies", lambda: measure(executor, rows).scatter.any()):
                raise all_rows_equal(len(source))
            sample = gather_sample(executor, source, size, seed)
            found = self._converge(sample, seconds, executor, checkpoint, seed)
            if len(sample) < len(source):
                with progress.task("Passes over all rows", _FULL_PASSES, "passes") as task:
                    for n in range(_FULL_PASSES):
                        step = partial(improve, executor, rows, found)
                        found = replace(checkpoint.remember(f"all {n}", step), done=found.done)
                        task.advance()
        if not found.done:
            warn_not_converged("LocalPCA", self.max_iter)
        return found

    def _converge(
        self,
        sample: RowSource,
        seconds: float,
        executor: Executor,
        checkpoint: Checkpoint,
        seed: int,
    ) -> Subspaces:
        """Return the sample's subspaces, which are `done` if they have converged."""
        few = gather_sample(executor, sample, _FEW_ROWS, seed).read_all()

        def limited(found: Subspaces, max_error: float | None) -> Subspaces:
            return replace(
                found, max_error=float(max_error or outlier_fence(found, few, sample.form))
            )

        def step(old: Subspaces) -> Subspaces:
            task.advance()
            if old.n_iter < _ROUGH_PASSES:  # a tight max_error would leave a rough start no rows
                old = limited(old, None)
            elif self.max_error is not None:
                old = limited(old, self.max_error)
            new = improve(executor, rows, old)
            converged = new.done or abs(old.error - new.error) <= self.tol * new.error
            done = converged and old.n_iter >= min(_ROUGH_PASSES, self.max_iter - 1)
            return replace(new, done=bool(done or new.n_iter >= self.max_iter))

        start = partial(first_subspaces, few, self.n_clusters, self.n_components, seed)
        with (
            executor.load(sample, seconds * len(sample)) as rows,
            progress.task("Fitting subspaces", unit="passes") as task,
        ):
            found = checkpoint.iterate("sample", checkpoint.remember("start", start), step)
        return replace(limited(found, self.max_error), done=found.n_iter < self.max_iter)

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        return partial(_place, Projector(self._model, form), outputs)

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return each row's cluster.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            The number of the nearest subspace, or -1 for an outlier.
        """
        return self._place(X, "cluster")["cluster"]

    def project(self, X: RowsLike) -> np.ndarray:
        """Return each row's coordinates in every subspace.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.

        Returns
        -------
        coordinates : ndarray of shape (n_rows, n_clusters, n_components)
            The coordinates, from the centre of each subspace.
        """
        return self._place(X, "projections")["projections"]

    def inverse_transform(self, X: RowsLike, clusters: ArrayLike) -> np.ndarray:
        """Return the rows that coordinates in some clusters stand for.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_components)
            What `transform` returns.
        clusters : array-like of shape (n_rows,)
            What `predict` returns.

        Returns
        -------
        rows : ndarray of shape (n_rows, n_features)
            Rows in the data's units. An outlier gives NaN.
        """
        check_is_fitted(self)
        points, clusters = to_dense(as_rows(X).read_all()), np.asarray(clusters)
        known = np.arange(-1, len(self.components_))
        shape = clusters.size, self.n_components_
        if points.shape != shape or not np.isin(clusters, known).all():
            raise InputError("Give what transform returns, and for each row what predict returns.")
        rows = np.full((len(points), self.n_features_in_), np.nan)
        centers = self._model.mean + self._model.centers
        for cluster, axes in enumerate(self.components_):
            own = clusters.ravel() == cluster
            rows[own] = points[own] @ axes + centers[cluster]
        return self._in_data_units(rows)

    @property
    def labels_(self) -> np.ndarray:
        """Each fitted row's cluster, or -1 for an outlier."""
        return self._detail("cluster").astype(np.int64)

    @property
    def errors_(self) -> np.ndarray:
        """Each fitted row's distance from the nearest subspace."""
        return self._detail("error")

    def _set_attributes(self) -> None:
        model = self._model
        self.cluster_centers_ = self._in_data_units(model.mean + model.centers)
        self.components_ = model.axes.mT.copy()
        self.explained_variance_ = model.variances
        self.max_error_ = model.max_error
        self.n_iter_ = model.n_iter
        self.converged_ = model.done

    def _headlines(self) -> dict[str, object]:
        model = self._model
        return {
            "clusters": len(model.centers),
            "max_error": model.max_error,
            "root_mean_square_error": model.error**0.5,
            "passes": model.n_iter,
            "converged": model.done,
        }


def _place(
    projector: Projector, outputs: tuple[str, ...], block: Block, first_row: int
) -> placing.Results:
    if outputs == ("projections",):
        return {"projections": projector.on_all(block, first_row)[:, :, :-1]}
    points, clusters = projector.on_nearest(block, first_row)
    clusters[points[:, -1] > projector.subspaces.max_error] = -1
    results = {"embedding": points[:, :-1], "cluster": clusters, "error": points[:, -1]}
    return {name: results[name] for name in outputs}
