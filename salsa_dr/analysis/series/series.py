"""Series: groups of close analogues, with their cores and their values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr import progress
from salsa_dr.analysis.arguments import ColumnLike, MapLike, Tables, on_driver
from salsa_dr.analysis.series.activities import Activities
from salsa_dr.analysis.series.analog_rows import AnalogRows
from salsa_dr.analysis.series.ranking import Ranking
from salsa_dr.chemistry.cores import common_cores
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.metrics.choice import MetricLike
from salsa_dr.neighbors.analogs import AnalogGroups, group_analogs
from salsa_dr.neighbors.closeness import Closeness
from salsa_dr.neighbors.lists import ranges, starts_of
from salsa_dr.parameters import Count, Range, require
from salsa_dr.storage.cells import as_text
from salsa_dr.storage.paths import PathLike

_FEWEST_TASK_ROWS, _MOST_TASK_ROWS = 128, 4096  # of the series whose cores one task finds


def series(
    data: MapLike,
    similarity: float | None = None,
    column: ColumnLike | None = None,
    *,
    of: object = None,
    radius: float | None = None,
    metric: MetricLike = "auto",
    annotate: Tables = None,
    on: str | None = None,
    checkpoint: PathLike | None = None,
) -> "AnalogSeries":
    """Group close analogues into series, and rank those by a value.

    Every member of a series is at least as similar to its representative as `similarity`, and no
    two representatives are. A row without analogues is a series of one. The order of the rows does
    not matter.

    Parameters
    ----------
    data : rows, estimator or path
        Rows in any form that `fit` takes; or a map, which stands for its rows.
    similarity : float, default=None
        The least similarity of a member to its representative. Under Tanimoto the default is 0.6,
        or 0.8 for RDKit's path fingerprint, 0.85 for MACCS keys and 0.9 for PubChem's.
    column : str or array-like, default=None
        A column's name, or a value for each row. Text, and a column of 0 and 1, are classes.
    of : class, "high" or "low", default=None
        What is wanted. Of classes, by default 1 or "active", or else the rarest. Of measurements,
        by default low concentrations, and otherwise high values.
    radius : float, default=None
        The greatest distance from the representative, in place of `similarity`. Under a metric
        other than Tanimoto, the default is the median distance to a row's tenth neighbour.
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
    AnalogSeries
        Its `labels` give each row's series, and `to_frame` has a row for each series.

    References
    ----------
    Butina (1999). Unsupervised data base clustering based on Daylight's fingerprint and Tanimoto
    similarity. Journal of Chemical Information and Computer Sciences 39.

    Examples
    --------
    >>> amides = [f"O=C(NCCc1ccccc1)c1ccc({group})cc1" for group in ("F", "Cl", "Br")]
    >>> found = series([*amides, "CCO"], column=[6.1, 7.4, 7.0, 4.0])
    >>> found.labels.tolist()
    [0, 0, 0, 1]
    >>> found.to_frame().loc[0, ["core", "best", "median"]].tolist()
    ['O=C(NCCc1ccccc1)c1ccccc1', np.float64(7.4), np.float64(7.0)]
    """
    closeness = Closeness(similarity, radius)
    if of is not None and column is None:
        raise InputError(f"{of!r} says which values are wanted. Name their column too.")

    def work(executor: Executor) -> AnalogSeries:
        rows = AnalogRows.of(data, column, metric, annotate, on)
        activities = None if column is None else Activities.of(rows.placed, column, of)
        wanted = activities.wanted(of) if activities else ""
        with rows.checkpointing(checkpoint, executor, closeness) as saved:
            points = rows.points(executor, saved)
            reach = closeness.radius_for("series", points, rows.source.features)
            groups = group_analogs(points, reach, executor, saved)
        central = np.flatnonzero(groups.centers[groups.labels] == points.places)
        representatives = rows.one_of_each(central, groups.labels[central], len(groups.sizes))
        ranking = Ranking(rows, points.places, activities, wanted) if activities else None
        return AnalogSeries(representatives, reach, rows, groups, ranking)

    return on_driver(work, data)


@dataclass(frozen=True, eq=False)
class AnalogSeries:
    """What `series` returns. The series are numbered from 0, the largest first.

    Attributes
    ----------
    labels : ndarray of shape (n_rows,)
        Each row's series.
    sizes : ndarray of shape (n_series,)
        Each series' number of rows.
    representatives : ndarray of shape (n_series,)
        The number of the row at the centre of each.
    radius : float
        The greatest distance of a member from its representative: one less the similarity.
    """

    representatives: np.ndarray
    radius: float
    _rows: AnalogRows = field(repr=False)
    _groups: AnalogGroups = field(repr=False)
    _ranking: Ranking | None = field(repr=False)

    def __repr__(self) -> str:
        several = int((self.sizes > 1).sum())
        return f"<{len(self):,} series of {len(self.labels):,} rows; {several:,} have two or more>"

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def labels(self) -> np.ndarray:
        return self._groups.labels

    @property
    def sizes(self) -> np.ndarray:
        return self._groups.sizes

    def to_frame(self, top: int | None = None, *, min_size: int = 1) -> pd.DataFrame:
        """Return a row for each series: the most promising first, or without a column the largest.

        Finding the cores takes about a millisecond for each series that is returned.

        Parameters
        ----------
        top : int, default=None
            How many series to return; by default all.
        min_size : int, default=1
            Leave out the series of fewer rows.

        Returns
        -------
        DataFrame
            Each `series` with its `size` and its `core`, and the `id` and `smiles` of its
            representative. With a column, also the rows that were `measured` and the distinct
            `molecules` among them; the `best` and the `median` value, or for a class its `hits`,
            their `share` and its `enrichment`; the `bound` that ranks it; and the best row.
        """
        require("top", top, Annotated[int, Range(0)] | None)
        require("min_size", min_size, Count)
        judged = self._judged[self.sizes[self._judged.index] >= min_size].iloc[:top]
        numbers = judged.index.to_numpy()
        frame = pd.DataFrame({"series": numbers, "size": self.sizes[numbers]})
        if self._rows.placed.smiles:
            frame["core"] = self.cores(numbers)
        names = self._rows.names(self.representatives[numbers]).to_pandas()
        return pd.concat([frame, names, self._with_best_row(judged)], axis=1)

    @cached_property
    def _judged(self) -> pd.DataFrame:
        """What the values say about each series, in the order of their rank."""
        if self._ranking is None:
            return pd.DataFrame(index=np.arange(len(self)))
        return self._ranking.table(self.labels[self._ranking.activities.rows], len(self))

    def _with_best_row(self, judged: pd.DataFrame) -> pd.DataFrame:
        """Return rows of a ranking's table, with the id and the SMILES of each one's best row."""
        judged = judged.reset_index(drop=True)
        if self._ranking is None:
            return judged
        best = judged.pop("best_row").to_numpy()
        places = pa.array(np.arange(len(best)), mask=best < 0)
        names = self._rows.names(best.clip(0)).take(places)
        named = names.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
        return pd.concat([judged, named.add_prefix("best_")], axis=1)

    def cores(self, numbers: Sequence[int] | np.ndarray) -> list[str]:
        """Return the common core of each of some series.

        Parameters
        ----------
        numbers : list of int
            The series.

        Returns
        -------
        list of str
            The SMILES of a large part of the representative that every member contains. Its rings
            are whole, and it has no stereochemistry. It is "" if the members share no such part.
        """
        if not self._rows.placed.smiles:
            raise InputError("Cores need structures, and these rows have no SMILES.")
        chosen = np.asarray(numbers, np.int64)
        is_other = np.ones(len(self.labels), bool)
        is_other[self.representatives] = False
        by_series = np.lexsort((is_other, self.labels))
        sizes = self.sizes[chosen]
        members = by_series[ranges(starts_of(self.sizes)[chosen], sizes)]
        return on_driver(partial(_find_cores, self._rows, members, starts_of(sizes)))

    def scaffolds(self, top: int | None = None) -> pd.DataFrame:
        """Return a row for each Murcko scaffold, ranked by the column as the series are.

        Parameters
        ----------
        top : int, default=None
            How many scaffolds to return; by default all.

        Returns
        -------
        DataFrame
            Each `scaffold`, with the columns that `to_frame` has for values. Only the rows that
            have a value count, and molecules without a ring are left out.
        """
        require("top", top, Annotated[int, Range(0)] | None)
        if (ranking := self._ranking) is None:
            raise InputError("Scaffolds are ranked by a column. Name one.")
        placed, rows = self._rows.placed, ranking.activities.rows
        cells = on_driver(lambda _: placed.take(rows, ["scaffold"]))["scaffold"]
        cells = as_text(cells.combine_chunks())
        scaffolds = cells.unique().sort()
        judged = ranking.table(pc.index_in(cells, scaffolds).to_numpy(), len(scaffolds))
        names = scaffolds.to_numpy(zero_copy_only=False)
        judged = judged[names[judged.index] != ""].iloc[:top]
        frame = pd.DataFrame({"scaffold": names[judged.index]})
        return pd.concat([frame, self._with_best_row(judged)], axis=1)

    def members(self) -> pd.DataFrame:
        """Return every row with its series, in the order of the input.

        Returns
        -------
        DataFrame
            Each row's `id`, `smiles`, `series`, and `similarity` to its representative (or
            `distance` from it). With a column, also its `relation` and `value`.
        """
        frame = self._rows.names(np.arange(len(self.labels))).to_pandas()
        frame = frame.assign(series=self.labels, **self._rows.nearness(self._groups.distances))
        if self._ranking is None:
            return frame
        activities = self._ranking.activities
        return frame.join(activities.to_frame().set_axis(activities.rows))

    def summary(self) -> dict[str, object]:
        """Return the counts, the threshold and what was wanted, as JSON."""
        about: dict[str, object] = {
            "rows": len(self.labels),
            "series": len(self),
            "singletons": int((self.sizes == 1).sum()),
            "largest": int(self.sizes[0]),
            **self._rows.rule(self.radius),
        }
        if self._ranking is None:
            return about
        activities, wanted = self._ranking.activities, self._ranking.wanted
        about |= activities.summary() | {"wanted": wanted}
        if activities.classes is not None:
            about["overall"] = float(activities.are(wanted).mean())
        return about


def _find_cores(
    rows: AnalogRows, members: np.ndarray, starts: np.ndarray, executor: Executor
) -> list[str]:
    """Return the cores of the series whose `members` lie end to end, each from its start."""
    smiles = rows.placed.take(members, ["smiles"])["smiles"]
    step = np.clip(len(members) // (4 * executor.n_workers), _FEWEST_TASK_ROWS, _MOST_TASK_ROWS)
    firsts = np.flatnonzero(np.diff(starts[:-1] // step, prepend=-1))
    tasks = (
        [smiles[start:stop].to_pylist() for start, stop in pairwise(starts[first : last + 1])]
        for first, last in pairwise([*firsts, len(starts) - 1])
    )
    cores: list[str] = []
    with progress.task("Finding cores", len(starts) - 1, "series") as task:
        for found in executor.map(common_cores, tasks):
            cores += found
            task.advance(len(found))
    return cores
