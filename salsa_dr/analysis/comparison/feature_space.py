"""The space in which questions about the data are answered: the rows' features and their metric."""

from typing import TYPE_CHECKING

from salsa_dr.analysis.maps.map_rows import MapRows, map_id_of
from salsa_dr.analysis.maps.opening import holds_coordinates, open_map_rows
from salsa_dr.errors import InputError
from salsa_dr.io.types import RowsLike
from salsa_dr.metrics.choice import MetricLike, choose_metric
from salsa_dr.metrics.metrics import FUNCTION, SIGNED_MEASURES
from salsa_dr.storage.rows import Block, RowSource, to_dense

if TYPE_CHECKING:  # rows without a map are measured without importing scikit-learn
    from salsa_dr.methods.base.fitted import FittedMap


def measurable_rows(placed: MapRows, what: str) -> RowSource:
    """Return the rows' features, or refuse `what`. Positions on the map never stand in for them."""
    if placed.takes_matrix:
        raise InputError(
            f"{what} needs the rows' features, and this map was fitted on a precomputed matrix. "
            "Fit a map to the features."
        )
    rows = placed.open_features(what)
    if rows.form == "dense" and to_dense(rows.read(0, 1)).dtype == object:
        raise InputError(f"{what} needs rows of numbers or molecules, not other objects.")
    return rows


class FeatureSpace:
    """The `rows` of a map under a `metric`, standardised if the map's were. `what` needs them.

    Where neither the parameter `metric` nor the map names one, it suits the `other` rows too.
    """

    def __init__(
        self, placed: MapRows, metric: MetricLike, what: str, other: RowSource | None = None
    ) -> None:
        self.placed, rows = placed, measurable_rows(placed, what)
        metric = _own_metric(placed) if metric == "auto" else metric
        self.metric = choose_metric(metric, rows)
        if self.metric.name == "tanimoto" and other is not None:
            self.metric = choose_metric(metric, other)
        self.n_features = rows.shape[1]
        self.rows = self.scaled(rows)

    def scaled(self, rows: RowSource) -> RowSource:
        """Return other rows, which are in the data's units, in this space."""
        if rows.shape[1] != self.n_features:
            raise InputError(
                f"The rows to compare with have {rows.shape[1]:,} features, and the rows on the "
                f"map have {self.n_features:,}. Give the same columns."
            )
        # Bits, counts and shares lose their meaning when they are centred.
        if self.placed.fitted and self.metric.name in (*SIGNED_MEASURES, FUNCTION):
            return self.placed.fitted.scaled(rows)
        return rows

    def read_queries(self, queries: RowsLike) -> Block:
        """Return a few rows in any form as a block in this space."""
        return self.scaled(self.placed.open_like(queries, self.rows.features)).read_all()


def _own_metric(placed: MapRows) -> MetricLike:
    """Return the metric that a map was fitted with, or that its features call for, or "auto"."""
    usual: MetricLike = "tanimoto" if placed.spec.get("kind") == "fingerprint" else "auto"
    if (name := getattr(placed.model, "metric_", usual)) != FUNCTION:
        return name
    if not callable(function := getattr(placed.model, "metric", None)):
        raise InputError(
            "This map was fitted with a function as its metric, and a store holds no code. "
            "Give a metric, or in Python that function, with metric (--metric)."
        )
    return function


def open_library(fitted: "FittedMap", given: RowsLike, lazy: bool) -> MapRows:
    """Return rows on a map. They may have been placed there already."""
    if not holds_coordinates(given):
        return open_map_rows(fitted.estimator, given, lazy=lazy)
    placed = open_map_rows(given)
    if placed.map_id != map_id_of(fitted):
        raise InputError(f"The rows of {given} lie on another map. Give their dataset or file.")
    return placed
