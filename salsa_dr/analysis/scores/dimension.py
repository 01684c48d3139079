"""How many dimensions the data has, near a typical row."""

from typing import Annotated, Any

import numpy as np

from salsa_dr.analysis.arguments import on_driver
from salsa_dr.analysis.scores.preservation import estimate
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.matrices import open_matrix
from salsa_dr.methods.base.standardizing import Standardizer, should_standardize
from salsa_dr.metrics.choice import METRIC, function_of, metric_name
from salsa_dr.neighbors.points import gather_points
from salsa_dr.numerics.centered_rows import gather_sample, measure_rows
from salsa_dr.parameters import Range, draw_seed, require

MOST_ROWS, MOST_QUERIES = 100_000, 4_000


class Dimension(float):
    """An estimate, with its standard `error`."""

    error: float


def intrinsic_dimension(
    X: Any, n_neighbors: int = 20, *, metric: Any = "auto", random_state: Any = 0
) -> Dimension:
    """Estimate the data's dimension from how fast distances to a row's neighbours grow.

    This is Levina and Bickel's maximum-likelihood estimate, with the rows' inverses averaged. It
    uses up to 4,000 rows against up to 100,000; copies count once. It holds at the scale of
    `n_neighbors`, and runs low above about ten dimensions.

    Returns
    -------
    float, with an attribute `error`: its standard error.

    Examples
    --------
    >>> plane = np.random.default_rng(0).random((2000, 2)) @ np.eye(2, 10)
    >>> round(intrinsic_dimension(plane))
    2
    """
    require("n_neighbors", n_neighbors, Annotated[int, Range(2)])
    METRIC.check("metric", metric)

    def work(executor: Executor) -> Dimension:
        seed = draw_seed(random_state)
        matrix = isinstance(metric, str) and metric == "precomputed"
        source = (
            open_matrix(X) if matrix else gather_sample(executor, open_rows(X), MOST_ROWS, seed)
        )
        name = metric_name(metric, source)
        if name == "euclidean" and should_standardize("auto", source, executor):
            source = Standardizer.of(measure_rows(source, executor), source.form).rows(source)
        points = gather_points(source, executor, name, function_of(metric))
        if len(points) <= n_neighbors:
            raise InputError(
                f"Only {len(points):,} rows differ. Ask for fewer than {n_neighbors} neighbours."
            )
        queries = np.array_split(
            points.sample(MOST_QUERIES, seed), min(len(points), 4 * executor.n_workers)
        )
        blocks = [points.take(one) for one in queries]
        spread = executor.map if executor.engine == "threads" else map  # a few seconds at most
        found = spread(lambda block: points.searcher.nearest(block, n_neighbors + 1)[0], blocks)
        distances = np.concatenate(list(found))[:, 1:]
        distances = distances[(distances > 0).all(axis=1) & np.isfinite(distances[:, -1])]
        if not (distances[:, -1] > distances[:, 0]).any():
            raise InputError("Every row's neighbours are equally far from it. Raise n_neighbors.")
        terms = np.log(distances[:, -1:] / distances[:, :-1]).mean(axis=1)
        value, error = estimate(terms, 2**62, lambda mean: float(1 / mean))
        (dimension := Dimension(value)).error = error
        return dimension

    return on_driver(work, X)
