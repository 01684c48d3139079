"""The space in which questions about the data are answered: the rows' features and their metric."""

from dataclasses import dataclass
from typing import Self

from salsa_dr.analysis.maps.placed import Placed
from salsa_dr.analysis.maps.subjects import features_of, own_metric
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.kernels.comparing.metrics import Portable
from salsa_dr.methods.frame import parameters as declare
from salsa_dr.methods.frame.comparing import function_of, metric_name
from salsa_dr.solvers.assessing.novelty import FEWEST_ROWS, Coverage
from salsa_dr.storage.rows import RowSource

THRESHOLD = declare.number("", "of at least 0", lambda value: value >= 0, True)
TOO_FEW = (
    f"has fewer than {FEWEST_ROWS} distinct rows, too few to tell how near its rows usually lie. "
    "Give the distance within which a row is covered, with threshold (--threshold)."
)


@dataclass(frozen=True)
class FeatureSpace:
    """The features of rows on a map, as the map was fitted on them, under a metric."""

    rows: RowSource
    metric: str
    function: Portable | None

    @classmethod
    def of(cls, placed: Placed, metric: object, what: str) -> Self:
        """Open the features, which `what` cannot do without. Positions never stand in for them."""
        if getattr(placed.model, "takes_matrix", False):
            raise InputError(
                f"{what} needs the rows' features, and this map was fitted on a precomputed "
                "matrix. Fit a map to the features."
            )
        rows = features_of(placed, what)
        metric = own_metric(placed.model) if metric == "auto" else metric
        return cls(rows, metric_name(metric, rows), function_of(metric))

    def coverage(
        self, executor: Executor, reference: RowSource, threshold: float | None
    ) -> Coverage | None:
        """Return what a library covers of this space; None if it is `TOO_FEW` rows to tell."""
        if self.metric == "tanimoto" and threshold is not None and threshold > 1:
            raise InputError(f"threshold is a Tanimoto similarity, from 0 to 1, not {threshold:g}.")
        return Coverage.of(
            executor, reference, metric=self.metric, function=self.function, threshold=threshold
        )
