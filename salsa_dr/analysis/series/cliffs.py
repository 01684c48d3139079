"""Activity cliffs: pairs of similar rows whose values differ."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import pandas as pd

from salsa_dr.analysis.arguments import ColumnLike, MapLike, Tables, on_driver
from salsa_dr.analysis.series.activities import Activities, is_pchembl
from salsa_dr.analysis.series.analog_rows import AnalogRows
from salsa_dr.chemistry.isomers import compare_structures
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.io.values.qualifiers import is_logarithm
from salsa_dr.metrics.choice import MetricLike
from salsa_dr.neighbors.closeness import Closeness
from salsa_dr.neighbors.exact import within_rows
from salsa_dr.parameters import Positive, Range, require
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.subsets import subset

_USUAL_LOG_UNITS = 2.0
_USUAL_DEVIATIONS = 2
_ROUNDING = 1e-9  # in floating point, 7.1 - 5.1 falls just short of 2
_PAIR_BYTES = 600  # of a row of the frame, with its text and one copy


def cliffs(
    data: MapLike,
    column: ColumnLike,
    similarity: float | None = None,
    delta: float | None = None,
    *,
    fold: float | None = None,
    radius: float | None = None,
    metric: MetricLike = "auto",
    annotate: Tables = None,
    on: str | None = None,
    checkpoint: PathLike | None = None,
) -> pd.DataFrame:
    """List every pair of similar rows whose values differ much, or whose classes differ.

    A bound makes a cliff only if the values surely differ by that much: 8 beside <5 is one for a
    `delta` of 3, and 8 beside >5 never is.

    Parameters
    ----------
    data : rows, estimator or path
        Rows in any form that `fit` takes; or a map, which stands for its rows.
    column : str or array-like
        A column's name, or a value for each row. Text, and a column of 0 and 1, are classes.
    similarity : float, default=None
        The least similarity of a pair. Under Tanimoto the default is 0.7, or 0.9 for MACCS keys
        and RDKit's path fingerprint, and 0.95 for PubChem's.
    delta : float, default=None
        The least difference of the values. By default it is 2 for a logarithm such as pIC50, a
        `fold` of 100 for concentrations, and else twice the column's standard deviation.
    fold : float, default=None
        The least ratio of the values, in place of `delta`.
    radius : float, default=None
        The greatest distance of a pair, in place of `similarity`. Under a metric other than
        Tanimoto, the default is the median distance to a row's nearest neighbour.
    metric : str or callable, default="auto"
        Any that `nearest_neighbors` takes. "auto" is the map's own; else Tanimoto for
        fingerprints, and Euclidean for numbers.
    annotate : path, DataFrame or list, default=None
        Tables whose columns are joined to the rows.
    on : str, default=None
        Those tables' column of keys. By default, the one that looks like ids.
    checkpoint : path or URL, default=None
        A folder from which a stopped search resumes.

    Returns
    -------
    DataFrame
        A row for each pair, the greatest difference first. It has the `id`, `smiles`, `relation`,
        `value` and `row` number of each side: a has the higher value, and b the lower. Beside a
        bound, the `difference` (or `fold`) is the least that it can be. `stereoisomers` and
        `same_structure` mark the pairs that differ only in stereochemistry, or not at all. The
        frame's `attrs` hold the thresholds that were used.

    Examples
    --------
    >>> amides = [f"O=C(NCCc1ccccc1)c1ccc({group})cc1" for group in ("F", "Cl", "Br")]
    >>> pairs = cliffs(amides, ["8.1", "<5", ">5"], similarity=0.6, delta=2)
    >>> pairs[["id_a", "id_b", "difference"]].to_numpy().tolist()
    [[0.0, 1.0, 3.1]]
    """
    closeness = Closeness(similarity, radius)
    require("delta", delta, Positive | None)
    require("fold", fold, Annotated[float, Range(1, exclusive=True)] | None)
    if delta and fold:
        raise InputError("Give delta or fold, not both.")

    def work(executor: Executor) -> pd.DataFrame:
        rows = AnalogRows.of(data, column, metric, annotate, on)
        activities = Activities.of(rows.placed, column, "high" if delta or fold else None)
        steps = _Steps.of(activities, delta, fold)
        pairs, reach = _find_pairs(executor, rows, steps, closeness, checkpoint)
        frame = _table(executor, rows, steps, pairs)
        frame.attrs = {**activities.summary(), **rows.rule(reach), **steps.rule}
        return frame

    return on_driver(work, data)


@dataclass(frozen=True)
class _Steps:
    """The values as `heights` on the scale where a cliff is a step of at least `least`."""

    activities: Activities
    heights: np.ndarray
    least: float
    rule: dict[str, float]

    @classmethod
    def of(cls, activities: Activities, delta: float | None, fold: float | None) -> Self:
        name, values = activities.name, activities.values
        if activities.classes is not None:
            if delta or fold:
                raise InputError(f"{name!r} holds classes, not numbers. Leave out delta and fold.")
            is_active = activities.are(activities.wanted(None))
            return cls(activities, np.where(is_active, len(activities.classes), values), 1.0, {})
        if fold or (activities.are_concentrations and not delta):
            if (values <= 0).any():
                raise InputError(
                    f"{name!r} holds {values.min():g}, which has no ratio. Give delta."
                )
            fold = float(fold or 10**_USUAL_LOG_UNITS)
            return cls(activities, np.log10(values), float(np.log10(fold)), {"fold": fold})
        if not delta and (is_logarithm(name) or is_pchembl(name)):
            delta = _USUAL_LOG_UNITS
        delta = float(delta or f"{_USUAL_DEVIATIONS * np.sort(values).std():.2g}") or 1.0
        return cls(activities, values, delta, {"delta": delta})

    @property
    def floors(self) -> np.ndarray:
        """The least that each height can be."""
        return np.where(self.activities.relations < 0, -np.inf, self.heights)

    @property
    def ceilings(self) -> np.ndarray:
        """The most that each height can be."""
        return np.where(self.activities.relations > 0, np.inf, self.heights)

    def is_cliff(self, floors: np.ndarray, ceilings: np.ndarray) -> np.ndarray:
        return floors - ceilings >= self.least * (1 - _ROUNDING)


@dataclass(frozen=True)
class _Pairs:
    """The places among the activities of each pair's `upper` and `lower` row."""

    upper: np.ndarray
    lower: np.ndarray
    distances: np.ndarray


def _find_pairs(
    executor: Executor,
    rows: AnalogRows,
    steps: _Steps,
    closeness: Closeness,
    checkpoint: PathLike | None,
) -> tuple[_Pairs, float]:
    """Return the cliffs, and the radius within which they were sought."""
    measured, floors, ceilings = steps.activities.rows, steps.floors, steps.ceilings
    is_matrix = isinstance(rows.source, Matrix)  # whose rows cannot be searched without the others
    searched = np.arange(len(rows.source)) if is_matrix else measured
    tall = np.flatnonzero(steps.is_cliff(floors, ceilings.min()))
    with rows.checkpointing(checkpoint, executor, closeness, measured, tall) as saved:
        points = rows.points(executor, saved, searched)
        reach = closeness.radius_for("cliffs", points, rows.source.features)
        if not len(tall):
            return _Pairs(tall, tall, np.empty(0)), reach
        queries = subset(rows.source, measured[tall]).part(0, len(tall))
        near = within_rows(points, reach, executor, saved, queries)
    near = near.where(np.isin(searched, measured)[near.indices])
    upper, lower = tall[near.owners], measured.searchsorted(searched)[near.indices]
    kept = steps.is_cliff(floors[upper], ceilings[lower])
    return _Pairs(upper[kept], lower[kept], near.distances[kept]), reach


def _table(executor: Executor, rows: AnalogRows, steps: _Steps, pairs: _Pairs) -> pd.DataFrame:
    """Describe the pairs, in an order that follows from their content."""
    count, activities = len(pairs.upper), steps.activities
    remedy = "Give a higher similarity, or a greater delta."
    require_memory(_PAIR_BYTES * count, f"A table of {count:,} cliffs", remedy)
    involved, ends = np.unique([pairs.upper, pairs.lower], return_inverse=True)
    upper, lower = ends.reshape(2, count)
    numbers = activities.rows[involved]
    names = rows.names(numbers).to_pandas()
    sides = names.join(activities.to_frame().iloc[involved].reset_index(drop=True))

    measures = rows.nearness(pairs.distances)
    high, low = activities.values[pairs.upper], activities.values[pairs.lower]
    sizes = np.zeros(count)
    if "fold" in steps.rule:
        measures["fold"] = sizes = _tidied(high / low)
    elif "delta" in steps.rule:
        measures["difference"] = sizes = _tidied(high - low)
    if "smiles" in names:
        compared = compare_structures(executor, names["smiles"].tolist(), upper, lower)
        measures |= compared._asdict()

    both = [
        sides.iloc[places].reset_index(drop=True).add_suffix(suffix)
        for places, suffix in ((upper, "_a"), (lower, "_b"))
    ]
    frame = pd.concat(both, axis=1).assign(**measures, row_a=numbers[upper], row_b=numbers[lower])
    ranks = rows.ranks(numbers)
    order = np.lexsort((-high, ranks[lower], ranks[upper], pairs.distances, -sizes))
    return frame.iloc[order].reset_index(drop=True)


def _tidied(numbers: np.ndarray) -> np.ndarray:
    """Round to twelve digits, which takes off what floating point added."""
    scale = 10.0 ** (11 - np.floor(np.log10(numbers)))
    return np.round(numbers * scale) / scale
