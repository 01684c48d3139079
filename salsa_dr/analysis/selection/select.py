"""Choosing rows on a map: by place, by column, by likeness, for variety, or for misfit."""

import logging
import os
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from salsa_dr.analysis.arguments import on_driver
from salsa_dr.analysis.comparison.compare import open_library
from salsa_dr.analysis.comparison.feature_space import TOO_FEW, FeatureSpace, measurable_rows
from salsa_dr.analysis.landscapes.nodes import checked_nodes
from salsa_dr.analysis.maps.columns import ArrayColumn
from salsa_dr.analysis.maps.frames import Selection
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.analysis.maps.opening import as_dataset, open_map_rows
from salsa_dr.analysis.maps.regions import open_region
from salsa_dr.analysis.maps.subjects import coordinates_of, features_of, is_gtm, shareable
from salsa_dr.analysis.picking import Judge, Picked, farthest_first, most_stressed, pick
from salsa_dr.analysis.scores.spaces import read_spread
from salsa_dr.analysis.selection.conditions import Condition, Test, passing_rows
from salsa_dr.analysis.selection.files import require_writable, write_selection
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.readers.names import smiles_atoms
from salsa_dr.methods.base.placing import Placer
from salsa_dr.metrics.choice import METRIC
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.parameters import Count, NonNegative, require
from salsa_dr.storage import paths
from salsa_dr.storage.feature_specs import COMPUTED
from salsa_dr.storage.rows import Block, RowSource, stack
from salsa_dr.storage.samples import Sample
from salsa_dr.storage.subsets import subset

log = logging.getLogger(__name__)

NEAREST = 50
POOL = 200_000  # the most rows that a diverse subset is picked from, unless it is large itself


def select(
    model: Any,
    data: Any = None,
    *,
    region: Any = None,
    nodes: Any = None,
    where: str | list[str] | None = None,
    uncovered_by: Any = None,
    threshold: float | None = None,
    near: Any = None,
    within: float | None = None,
    nearest: int | None = None,
    diverse: int | None = None,
    worst: int | None = None,
    metric: Any = "auto",
    annotate: Any = None,
    on: str | None = None,
    out: Any = None,
    overwrite: bool = False,
) -> Any:
    """Return the rows that meet all the criteria, with their ids, SMILES, coordinates and columns.

    The criteria apply in the order below, each to what the earlier ones left.

    Parameters
    ----------
    model : a fitted estimator, the path of a map or of placed rows, or another tool's coordinates
    data : optional
        Rows to place and choose from. By default, the map's own.
    region : path, or a polygon's corners
        What the viewer's lasso saved, or (x, y) pairs.
    where : str or list of str
        Conditions on columns, such as "pIC50 >= 7 and series in A, B".
    nodes : int or list of int
        The most likely node of a GTM, or the node or cluster that another method predicts.
    uncovered_by
        Another library. Keep the rows that are new to it, as `compare` counts them.
    threshold : float, optional
        A row is new if nothing in that library lies within this. For Tanimoto it is a similarity:
        by default 0.4. For other metrics it is a distance: by default the 95% quantile of the
        library's own nearest-neighbour distances.
    near : SMILES, RDKit molecule, id, file or rows, or a list of SMILES and ids
        Keep the rows `within` a distance of any of these, or the `nearest` so many (50 by default).
        Distances are between the rows' features, in the `metric`, and never on the map.
    diverse : int
        Keep so many rows, each as far as can be from those before it.
    worst : int
        Keep the rows that the map explains worst: by a GTM's likelihood, else by stress.
    metric : str or function
        "auto" is the map's own; else Tanimoto for fingerprints, and Euclidean for numbers.
    annotate, on : optional
        A table to join to the rows, and its column of ids.
    out : path, optional
        Write a .csv, .tsv, .parquet or .smi, and return the number of rows. Or write a .zarr, with
        the very features, and return that dataset. Each is valid input to `fit`.

    Returns
    -------
    DataFrame
        Indexed by the rows' numbers. In order of rank, with the value that ranks them, if any does.
    """
    criteria = Criteria(
        region=region,
        where=where,
        nodes=nodes,
        uncovered_by=uncovered_by,
        threshold=threshold,
        near=near,
        within=within,
        nearest=nearest,
        diverse=diverse,
        worst=worst,
        metric=metric,
    )

    def work(executor: Executor) -> Any:
        if out is not None:
            require_writable(out, overwrite, model, data, near, annotate, region, uncovered_by)
        chosen = criteria.apply(executor, open_map_rows(model, data, annotate=annotate, on=on))
        return (
            chosen.to_frame(executor)
            if out is None
            else write_selection(executor, chosen, out, overwrite)
        )

    return on_driver(work, data)


@dataclass(frozen=True)
class Criteria:
    """`select`'s criteria, checked before any row is read."""

    region: Any = None
    where: Any = None
    nodes: Any = None
    uncovered_by: Any = None
    threshold: float | None = None
    near: Any = None
    within: float | None = None
    nearest: int | None = None
    diverse: int | None = None
    worst: int | None = None
    metric: Any = "auto"

    def __post_init__(self) -> None:
        for name in ("nearest", "diverse", "worst"):
            require(name, getattr(self, name), Count | None)
        for name in ("within", "threshold"):
            require(name, getattr(self, name), NonNegative | None)
        METRIC.check("metric", self.metric)
        if self.uncovered_by is None and self.threshold is not None:
            raise InputError("threshold says what a library covers. Give one, with uncovered_by.")
        if self.near is None and (self.nearest or self.within is not None):
            raise InputError(
                "within and nearest say how near to a query. Give that too, with near. "
                "For how near to the library of uncovered_by, give threshold."
            )
        self._conditions()

    def _conditions(self) -> list[Condition]:
        texts = self.where if isinstance(self.where, list | tuple) else [self.where]
        return [Condition.of(text) for text in texts if text is not None]

    def apply(self, executor: Executor, placed: MapRows) -> Selection:
        chosen, region = (
            Selection(placed),
            None if self.region is None else open_region(self.region),
        )
        if region:
            region.require_on(placed)
        if (conditions := self._conditions()) or region:
            chosen = Selection(placed, passing_rows(placed, conditions, region))
        if self.nodes is not None:
            chosen = _narrowed(executor, chosen, *_at_nodes(placed, self.nodes), "node")
        if self.uncovered_by is not None:
            chosen = self._uncovered(executor, chosen)
        if self.near is not None:
            space = FeatureSpace.of(placed, self.metric, "Finding near rows")
            queries = _queries(placed, space, self.near)
            searcher = Searcher(queries, space.metric, space.function)
            judge = partial(_distance, searcher, np.inf if self.within is None else self.within)
            limit = self.nearest or (NEAREST if self.within is None else len(placed))
            chosen = _narrowed(executor, chosen, space.rows, judge, "distance", int(limit))
        if self.diverse and len(chosen):
            space = FeatureSpace.of(placed, self.metric, "Picking diverse rows")
            chosen = _diverse(executor, chosen.sorted(), int(self.diverse), space)
        if self.worst and len(chosen):
            chosen = self._worst(executor, chosen.sorted(), int(self.worst))
        return chosen

    def _uncovered(self, executor: Executor, chosen: Selection) -> Selection:
        placed = chosen.placed
        kind = measurable_rows(placed, "Finding new rows").features
        if placed.model is None:
            # A file's temporary folder is kept for as long as a name refers to it.
            stored, _folder = as_dataset(self.uncovered_by, kind)
            reference = shareable(open_rows(stored, like=kind))
        else:
            library = open_library(placed.model, self.uncovered_by, lazy=True)
            reference = features_of(library, "The library of uncovered_by")
        space = FeatureSpace.of(placed, self.metric, "Finding new rows", reference)
        reference = _in_space(space, reference)
        if (coverage := space.coverage(executor, reference, self.threshold)) is None:
            raise InputError(f"The library of uncovered_by {TOO_FEW}")
        log.info(f"A row is new if nothing in the library lies within {coverage.rule}.")
        new = coverage.pick_new(executor, subset(space.rows, chosen.rows))
        if space.metric == "tanimoto":
            return chosen.taking(new.rows, "nearest_similarity", (1 - new.values).round(12))
        return chosen.taking(new.rows, "nearest_distance", new.values)

    def _worst(self, executor: Executor, chosen: Selection, count: int) -> Selection:
        placed = chosen.placed
        if is_gtm(placed.model):
            source = features_of(placed, "Finding the worst rows")
            judge = partial(_output, placed.model._placer(source.form, ("log_likelihood",)))
            return _narrowed(executor, chosen, source, judge, "log_likelihood", count)
        if isinstance(placed.columns.get("stress"), ArrayColumn):  # the method's own
            values = np.asarray(placed.columns["stress"])[chosen.numbers]
            best = Picked(np.arange(len(values)), -values, count).trimmed()
            return chosen.taking(best.rows, "stress", -best.values)
        space = FeatureSpace.of(placed, self.metric, "Finding the worst rows")
        best = most_stressed(
            executor,
            features=space.rows,
            coordinates=coordinates_of(placed),
            rows=chosen.rows,
            metric=space.metric,
            function=space.function,
            count=count,
        )
        return chosen.taking(best.rows, "stress", -best.values)


def _narrowed(
    executor: Executor,
    chosen: Selection,
    source: RowSource,
    judge: Judge,
    name: str | None = None,
    limit: int | None = None,
) -> Selection:
    """Keep the rows to which `judge` gives a value; with a `limit`, those with the least."""
    if not len(chosen := chosen.sorted()):
        return chosen.taking(np.empty(0, np.int64), name, np.empty(0))
    picked = pick(executor, subset(source, chosen.rows), judge, limit)
    return chosen.taking(
        picked.rows, name, picked.values.astype(int) if name == "node" else picked.values
    )


def _output(placer: Placer, block: Block, first_row: int) -> np.ndarray:
    (values,) = placer(block, first_row).values()
    return values


def _among(label: Judge, wanted: np.ndarray, block: Block, first_row: int) -> np.ndarray:
    labels = label(block, first_row)
    return np.where(np.isin(labels, wanted), labels, np.nan)


def _at_nodes(placed: MapRows, nodes: Any) -> tuple[RowSource, Judge]:
    model = placed.model
    output = next(
        (one for one in ("node", "cluster") if one in getattr(model, "details", ())), None
    )
    if output is None:
        raise InputError(f"A map made by {placed.name} has no nodes or clusters. Give a region.")
    centres = (getattr(model, name, None) for name in ("node_centers_", "cluster_centers_"))
    wanted = checked_nodes(nodes, next((len(one) for one in centres if one is not None), 2**31))
    source = features_of(placed, "Selecting by node")
    return source, partial(_among, partial(_output, model._placer(source.form, (output,))), wanted)


def _distance(searcher: Searcher, within: float, block: Block, first_row: int) -> np.ndarray:
    distances = searcher.nearest(block, 1, first_row)[0][:, 0]
    return np.where(distances <= within * (1 + 1e-12), distances, np.nan)


def _queries(placed: MapRows, space: FeatureSpace, near: Any) -> Block:
    """Return the queries' features. Text is a SMILES, a file, or else the id of a row."""
    listed = isinstance(near, list | tuple) or getattr(near, "ndim", None) == 1
    given = list(near) if listed else [near]
    named = given and all(isinstance(one, str | os.PathLike) for one in given)
    if not (named or isinstance(near, int | np.integer)):
        one_row = listed and np.asarray(near).dtype.kind in "biuf"
        near = np.atleast_2d(near) if one_row else given if hasattr(near, "GetAtoms") else near
        return _like(placed, space, near)
    molecules = (space.rows.features or {}).get("fingerprint") in COMPUTED
    blocks, smiles, ids = [], [], []
    for one in map(str, given):
        if molecules and smiles_atoms(one):
            smiles.append(one)
        elif "." in one and paths.exists(one):
            blocks.append(_like(placed, space, one))
        else:
            ids.append(one)
    if smiles:
        blocks.append(_like(placed, space, smiles))
    if ids:
        known = [one for one in ids if placed.ids.type == "text" or one.isdigit()]
        rows = (
            passing_rows(placed, [Condition(((Test("id", "in", tuple(known)),),))])
            if known
            else np.empty(0, int)
        )
        if absent := set(ids) - {*map(str, placed.take(rows, ["id"])["id"].to_pylist())}:
            what = "valid SMILES, a file" if molecules else "a file"
            raise InputError(
                f"The query {min(absent)!r} is not {what} or the id of a row on the map."
            )
        blocks.append(subset(space.rows, rows).read_all())
    return stack(blocks)


def _like(placed: MapRows, space: FeatureSpace, queries: Any) -> Block:
    model, kind = placed.model, space.rows.features
    rows = open_rows(queries, like=kind) if model is None else model.open_like(queries)
    return _in_space(space, rows).read_all()


def _in_space(space: FeatureSpace, rows: RowSource) -> RowSource:
    if rows.shape[1] != space.rows.shape[1]:
        raise InputError(
            f"The rows to compare with have {rows.shape[1]:,} features, and the rows on the map "
            f"have {space.rows.shape[1]:,}. Give the same columns."
        )
    return space.scaled(rows)


def _diverse(executor: Executor, chosen: Selection, count: int, space: FeatureSpace) -> Selection:
    source = space.rows
    size = min(len(chosen), max(POOL, 4 * count))
    width = (
        source.shape[1] * (1.5 if source.form == "bits" else 30) if source.form != "sparse" else 0
    )
    what = f"Picking {count:,} diverse rows among {size:,}"
    require_memory(
        int(size * (width + 8 * source.row_bytes)), what, "Ask for fewer, or narrow the rows."
    )
    pool = Sample(candidates := subset(source, chosen.rows), size, 0).rows(0, size)
    if size < len(chosen):
        log.info(f"The diverse rows are picked from a sample of {size:,} of the {len(chosen):,}.")
    points = DistinctRows.of(
        read_spread(executor, subset(candidates, pool)), space.metric, space.function
    )
    if len(points) < count:
        log.warning(f"Only {len(points):,} of the rows differ, so those are all that are picked.")
    picked = farthest_first(points, count)
    return chosen.taking(pool[picked.rows], "gap", picked.values)
