"""How many dimensions the data has, near a typical row."""

from functools import partial
from typing import Annotated

import numpy as np

from salsa_dr.analysis.arguments import on_driver
from salsa_dr.analysis.scores.preservation import estimate
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.matrices import open_matrix
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base.standardizing import Standardizer, should_standardize
from salsa_dr.metrics.choice import MetricLike, choose_metric
from salsa_dr.neighbors.points import gather_points
from salsa_dr.numerics.centered_rows import gather_sample, measure_rows
from salsa_dr.parameters import Range, Seed, draw_seed, require
from salsa_dr.storage.rows import RowSource

MOST_ROWS, MOST_QUERIES = 100_000, 4_000


class DimensionEstimate(float):
    """An estimate, with its standard `error`."""

    error: float


def intrinsic_dimension(
    X: RowsLike, n_neighbors: int = 20, *, metric: MetricLike = "auto", random_state: Seed = 0
) -> DimensionEstimate:
    """Estimate the data's dimension from how fast distances to a row's neighbours grow.

    This is Levina and Bickel's maximum-likelihood estimate, with the rows' inverses averaged. It
    uses up to 4,000 rows against up to 100,000; copies count once. It holds at the scale of
    `n_neighbors`, and runs low above about ten dimensions.

    Parameters
    ----------
    X : rows
        In any form that `fit` takes.
    n_neighbors : int, default=20
        How many neighbours of each row are looked at.
    metric : str or callable, default="auto"
        "auto" is Tanimoto for fingerprints, and Euclidean for numbers. With "precomputed", `X` is
        a matrix of dissimilarities.
    random_state : int, Generator or None, default=0
        The seed that samples the rows.

    Returns
    -------
    float
        The estimate. Its attribute `error` is its standard error.

    References
    ----------
    Levina and Bickel (2004). Maximum likelihood estimation of intrinsic dimension. Advances in
    Neural Information Processing Systems 17.

    Examples
    --------
    >>> plane = np.random.default_rng(0).random((2000, 2)) @ np.eye(2, 10)
    >>> round(intrinsic_dimension(plane))
    2
    """
    require("n_neighbors", n_neighbors, Annotated[int, Range(2)])
    require("metric", metric, MetricLike)

    def work(executor: Executor) -> DimensionEstimate:
        seed = draw_seed(random_state)
        source: RowSource
        if metric == "precomputed":
            source = open_matrix(X)
        else:
            source = gather_sample(executor, open_rows(X), MOST_ROWS, seed)
        chosen = choose_metric(metric, source)
        if chosen.name == "euclidean" and should_standardize("auto", source, executor):
            source = Standardizer.of(measure_rows(source, executor), source.form).rows(source)
        points = gather_points(source, executor, chosen)
        if len(points) <= n_neighbors:
            raise InputError(
                f"Only {len(points):,} rows differ. Ask for fewer than {n_neighbors} neighbours."
            )
        n_blocks = min(len(points), 4 * executor.n_workers)
        blocks = map(points.take, np.array_split(points.sample(MOST_QUERIES, seed), n_blocks))
        nearest = partial(points.searcher.nearest, k=n_neighbors + 1)
        found = (one for one, _ in executor.on_driver.map(nearest, blocks))  # seconds at most
        distances = np.concatenate(list(found))[:, 1:]
        distances = distances[(distances > 0).all(axis=1) & np.isfinite(distances[:, -1])]
        if not (distances[:, -1] > distances[:, 0]).any():
            raise InputError("Every row's neighbours are equally far from it. Raise n_neighbors.")
        terms = np.log(distances[:, -1:] / distances[:, :-1]).mean(axis=1)
        value, error = estimate(terms, 2**62, lambda mean: float(1 / mean))
        dimension = DimensionEstimate(value)
        dimension.error = error
        return dimension

    return on_driver(work, X)
