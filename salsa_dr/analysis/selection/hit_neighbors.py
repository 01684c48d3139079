"""The neighbours of a hit, with their structures and their values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, cast

import numpy as np
import pandas as pd

from salsa_dr.analysis.arguments import MapLike, Tables, on_driver
from salsa_dr.analysis.comparison.feature_space import FeatureSpace
from salsa_dr.analysis.maps.joining import rows_with_ids
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.analysis.maps.opening import (
    holds_coordinates,
    is_estimator,
    open_map_rows,
    rows_without_map,
)
from salsa_dr.analysis.picking import distance_within, pick
from salsa_dr.analysis.selection.chosen_rows import Selection
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.inputs import open_input
from salsa_dr.io.readers.names import smiles_atoms
from salsa_dr.io.types import RowsLike
from salsa_dr.metrics.choice import MetricLike
from salsa_dr.neighbors.nearest import N_NEIGHBORS
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.parameters import Count, NonNegative, require
from salsa_dr.storage.feature_specs import COMPUTED
from salsa_dr.storage.subsets import subset

Hit: TypeAlias = str | int


def neighbors_of(
    data: MapLike,
    hits: Hit | Sequence[Hit],
    n_neighbors: int | None = None,
    *,
    radius: float | None = None,
    metric: MetricLike = "auto",
    annotate: Tables = None,
    on: str | None = None,
) -> pd.DataFrame:
    """List the rows that are most like a hit, with their structures and all their columns.

    The search is exact, and by the rows' features: never by their places on a map. It takes one
    pass over the rows for each hit. For many queries, use `nearest_neighbors`.

    Parameters
    ----------
    data : rows, estimator or path
        Rows in any form that `fit` takes; or a map, which stands for its rows.
    hits : str, int, or a list of them
        Each is the id of a row, or else a SMILES.
    n_neighbors : int, default=None
        How many neighbours each hit gets: 10 by default, or all that lie within `radius`.
    radius : float, default=None
        The greatest distance from the hit. Under Tanimoto, 0.3 is a similarity of 0.7.
    metric : str or callable, default="auto"
        "auto" is the map's own; else Tanimoto for fingerprints, and Euclidean for numbers.
    annotate : path, DataFrame or list, default=None
        Tables whose columns are joined to the rows.
    on : str, default=None
        Those tables' column of keys. By default, the one that looks like ids.

    Returns
    -------
    DataFrame
        The `hit`, and each neighbour's `rank`, `similarity` (or `distance`), `id`, `smiles`,
        coordinates and other columns. A hit that is given by its id comes first, at rank 0.

    Examples
    --------
    >>> import pandas as pd
    >>> assay = {"id": ["a", "b", "c"], "smiles": ["CCCCO", "c1ccccc1", "CCCCCO"], "Ki": [5, 9, 7]}
    >>> neighbors_of(pd.DataFrame(assay), "a", 1)[["rank", "id", "Ki"]].values.tolist()
    [[0, 'a', 5], [1, 'c', 7]]
    """
    listed = [hits] if isinstance(hits, str | int | np.integer) else list(hits)
    if not listed:
        raise InputError("There is no hit. Give at least one id or SMILES.")

    def work(executor: Executor) -> pd.DataFrame:
        is_map = is_estimator(data) or holds_coordinates(data)
        rows = data if is_map else rows_without_map(data, open_input(cast(RowsLike, data))[0])
        placed = open_map_rows(rows, annotate=annotate, on=on)
        found = [find_neighbors(placed, hit, n_neighbors, radius, metric) for hit in listed]
        return pd.concat([one.to_frame(executor) for one in found], ignore_index=True)

    return on_driver(work, data)


@dataclass(frozen=True)
class HitNeighbors:
    """The `rows` that are nearest to a hit, nearest first, less its `own_row` if it has one."""

    placed: MapRows
    hit: Hit
    own_row: int | None
    rows: np.ndarray
    distances: np.ndarray
    is_tanimoto: bool

    @property
    def nearness(self) -> np.ndarray:
        """The similarities under Tanimoto, and else the distances."""
        return (1 - self.distances).round(12) if self.is_tanimoto else self.distances

    def to_frame(self, executor: Executor) -> pd.DataFrame:
        rows, nearness, first_rank = self.rows, self.nearness, 1
        if self.own_row is not None:
            rows, first_rank = np.append(self.own_row, rows), 0
            nearness = np.append(float(self.is_tanimoto), nearness)
        cells = Selection(self.placed, rows).to_frame(executor, for_fit=False)
        ours = {
            "hit": str(self.hit),
            "rank": first_rank + np.arange(len(rows)),
            "similarity" if self.is_tanimoto else "distance": nearness,
        }
        cells = cells.rename(columns={name: f"data_{name}" for name in ours})
        return pd.concat([pd.DataFrame(ours), cells.reset_index(drop=True)], axis=1)


def find_neighbors(
    placed: MapRows,
    hit: Hit,
    count: int | None = None,
    radius: float | None = None,
    metric: MetricLike = "auto",
) -> HitNeighbors:
    """Search all the rows, as the driver. `hit` is an id, or else a SMILES."""
    require("n_neighbors", count, Count | None)
    require("radius", radius, NonNegative | None)
    space = FeatureSpace(placed, metric, "Finding neighbours")
    own = rows_with_ids(placed, [str(hit)])[:1]
    has_structures = (space.rows.features or {}).get("fingerprint") in COMPUTED
    if not len(own) and not (has_structures and smiles_atoms(str(hit))):
        meanings = "neither a valid SMILES nor" if has_structures else "not"
        raise InputError(f"The hit {hit!r} is {meanings} the id of a row. Check its spelling.")
    query = subset(space.rows, own).read_all() if len(own) else space.read_queries([str(hit)])
    count = count or (N_NEIGHBORS if radius is None else len(placed))
    distance = partial(distance_within, Searcher(query, space.metric), radius)
    with current_executor() as executor:
        near = pick(executor, space.rows, distance, count + len(own))
    others = np.flatnonzero(~np.isin(near.rows, own))[:count]
    return HitNeighbors(
        placed=placed,
        hit=hit,
        own_row=int(own[0]) if len(own) else None,
        rows=near.rows[others],
        distances=near.values[others],
        is_tanimoto=space.metric.name == "tanimoto",
    )
