"""The space in which questions about the data are answered: the rows' features and their metric."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from salsa_dr.analysis.comparison.novelty import FEWEST_ROWS, Coverage
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.analysis.maps.subjects import features_of
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base.standardizing import SIGNED_MEASURES
from salsa_dr.metrics.choice import function_of, metric_name
from salsa_dr.metrics.metrics import FUNCTION, PortableFunction
from salsa_dr.storage.rows import RowSource, to_dense

TOO_FEW = (
    f"has fewer than {FEWEST_ROWS} distinct rows, too few to tell how near its rows usually lie. "
    "Give the distance within which a row is covered, with threshold (--threshold)."
)


def measurable_rows(placed: MapRows, what: str) -> RowSource:
    """Return the rows' features, or refuse `what`. Positions on the map never stand in for them."""
    if getattr(placed.model, "takes_matrix", False):
        raise InputError(
            f"{what} needs the rows' features, and this map was fitted on a precomputed matrix. "
            "Fit a map to the features."
        )
    rows = features_of(placed, what)
    if rows.form == "dense" and to_dense(rows.read(0, 1)).dtype == object:
        raise InputError(f"{what} needs rows of numbers or molecules, not other objects.")
    return rows


@dataclass(frozen=True)
class FeatureSpace:
    """The features of rows on a map, under a metric.

    Attributes
    ----------
    rows : the features, standardised if the map's were
    scaled : puts other rows, in the data's units, in the same space
    """

    rows: RowSource
    metric: str
    function: PortableFunction | None
    scaled: Callable[[RowSource], RowSource]

    @classmethod
    def of(cls, placed: MapRows, metric: object, what: str, other: RowSource | None = None) -> Self:
        """Open the features, which `what` cannot do without.

        Where neither `metric` nor the map names one, the metric suits the `other` rows too.
        """
        model, rows = placed.model, measurable_rows(placed, what)
        metric = _own_metric(model) if metric == "auto" else metric
        name = metric_name(metric, rows)
        if name == "tanimoto" and other is not None:
            name = metric_name(metric, other)
        # Bits, counts and shares lose their meaning when they are centred.
        takes_scaled_rows = name in (*SIGNED_MEASURES, FUNCTION)
        scaled = model.scaled if model is not None and takes_scaled_rows else _unchanged
        return cls(scaled(rows), name, function_of(metric), scaled)

    def coverage(
        self, executor: Executor, reference: RowSource, threshold: float | None
    ) -> Coverage | None:
        """Return what a library covers of this space; None if it is `TOO_FEW` rows to tell."""
        if self.metric == "tanimoto" and threshold is not None and threshold > 1:
            raise InputError(f"threshold is a Tanimoto similarity, from 0 to 1, not {threshold:g}.")
        return Coverage.of(
            executor, reference, metric=self.metric, function=self.function, threshold=threshold
        )


def _own_metric(model: object) -> object:
    """Return the metric that a map was fitted with, or that its features call for, or "auto"."""
    of_fingerprints = (getattr(model, "features_", None) or {}).get("kind") == "fingerprint"
    name = getattr(model, "metric_", "tanimoto" if of_fingerprints else "auto")
    given = getattr(model, "metric", None)
    if name == FUNCTION and not callable(given):
        raise InputError(
            "This map was fitted with a function as its metric, and a store holds no code. "
            "Give a metric, or in Python that function, with metric (--metric)."
        )
    return given if name == FUNCTION else name


def _unchanged(rows: RowSource) -> RowSource:
    return rows
