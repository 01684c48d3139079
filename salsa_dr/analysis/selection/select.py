"""Choosing rows: by place, column, substructure or likeness, for variety, or for misfit."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd

from salsa_dr.analysis.arguments import MapLike, Tables, is_path, on_driver
from salsa_dr.analysis.comparison.feature_space import FeatureSpace, measurable_rows, open_library
from salsa_dr.analysis.comparison.novelty import TOO_FEW, Coverage
from salsa_dr.analysis.landscapes.nodes import Nodes, checked_nodes
from salsa_dr.analysis.maps.columns import ArrayColumn, cells_at
from salsa_dr.analysis.maps.joining import rows_with_ids
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.analysis.maps.models import gtm_behind
from salsa_dr.analysis.maps.opening import open_map_rows, read_files
from salsa_dr.analysis.maps.regions import RegionLike, open_region
from salsa_dr.analysis.maps.row_sources import (
    coordinates_of,
    read_on_workers,
    sample_rows,
)
from salsa_dr.analysis.picking import (
    Criterion,
    LandmarkStress,
    Picked,
    distance_within,
    farthest_first,
    pick,
)
from salsa_dr.analysis.selection.chosen_rows import Selection
from salsa_dr.analysis.selection.conditions import Condition, passing_rows
from salsa_dr.analysis.selection.files import require_writable, write_selection
from salsa_dr.analysis.selection.filters import SavedFilter
from salsa_dr.analysis.selection.substructures import matching_rows
from salsa_dr.chemistry.substructures import catalogs_named, require_smarts
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.readers.names import smiles_atoms
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.base.fitted import fitted_map
from salsa_dr.methods.base.placing import Placer
from salsa_dr.metrics.choice import MetricLike
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.parameters import Count, NonNegative, require
from salsa_dr.storage import paths
from salsa_dr.storage.dataset import Dataset
from salsa_dr.storage.feature_specs import COMPUTED
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, RowSource, stack
from salsa_dr.storage.subsets import subset

log = logging.getLogger(__name__)

Texts: TypeAlias = str | Sequence[str] | None

NEAREST = 50
POOL = 200_000  # the most rows that a diverse subset is picked from, unless it is large itself


def select(
    model: MapLike,
    data: RowsLike | None = None,
    *,
    region: RegionLike | None = None,
    nodes: Nodes | None = None,
    where: Texts = None,
    smarts: Texts = None,
    not_smarts: Texts = None,
    no_alerts: Texts = None,
    uncovered_by: RowsLike | None = None,
    threshold: float | None = None,
    near: object = None,
    within: float | None = None,
    nearest: int | None = None,
    diverse: int | None = None,
    worst: int | None = None,
    metric: MetricLike = "auto",
    compute: Texts = None,
    annotate: Tables = None,
    on: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> pd.DataFrame | Dataset | int:
    """Return the rows that meet all the criteria, with their ids, SMILES, coordinates and columns.

    The criteria apply in the order below, each to what the earlier ones left.

    Parameters
    ----------
    model : estimator, path, array-like or DataFrame
        A fitted estimator, the path of a map or of placed rows, or another tool's coordinates.
        Or rows without a map: a dataset, files, a frame or a list of SMILES.
    data : rows, default=None
        Rows to place and choose from, in any form that `transform` takes. By default, the map's.
    region : path or array-like, default=None
        The file that the page's lasso saved, or the corners of a polygon as (x, y) pairs.
    where : str or list of str, default=None
        Conditions on columns, such as "pIC50 >= 7 and MW < 450".
    nodes : int or list of int, default=None
        The most likely node of a GTM, or the node or cluster that another method predicts.
    smarts : str or list of str, default=None
        Keep the structures that contain every one of these SMARTS patterns.
    not_smarts : str or list of str, default=None
        Keep the structures that contain none of these.
    no_alerts : str or list of str, default=None
        Keep the structures that raise no alert in these catalogues of RDKit's: "PAINS", "Brenk",
        "NIH", "ZINC", "Glaxo", "Dundee", "BMS", "SureChEMBL", "MLSMR", "Inpharmatica" or "LINT".
    uncovered_by : rows, default=None
        Another library. Keep the rows that are new to it, as `compare` counts them.
    threshold : float, default=None
        A row is new if nothing in that library lies within this. For Tanimoto it is a similarity:
        by default 0.4. For other metrics it is a distance: by default the 95% quantile of the
        library's own nearest-neighbour distances.
    near : SMILES, RDKit molecule, id, path, rows, or a list of SMILES and ids, default=None
        Keep the rows that are near any of these. Distances are between the rows' features, in the
        `metric`, and never on the map.
    within : float, default=None
        The greatest distance from one of `near`.
    nearest : int, default=None
        How many of the rows nearest to `near` to keep: 50 by default, or all that are `within`.
    diverse : int, default=None
        Keep so many rows, each as far as can be from those before it.
    worst : int, default=None
        Keep so many rows that the map explains worst: by a GTM's likelihood, else by stress.
    metric : str or callable, default="auto"
        "auto" is the map's own; else Tanimoto for fingerprints, and Euclidean for numbers.
    compute : str or list of str, default=None
        Computed columns to add to the result, such as ["logP", "QED"]. Those that `where` names
        are added anyway.
    annotate : path, DataFrame or list, default=None
        Tables whose columns are joined to the rows.
    on : str, default=None
        Those tables' column of keys. By default, the one that looks like ids.
    out : path, default=None
        A .csv, .tsv, .parquet, .smi, .sdf or .xlsx to write, or a .zarr, which holds the very
        features. Each is valid input to `fit`.
    overwrite : bool, default=False
        Whether `out` may replace what is there.

    Returns
    -------
    DataFrame, Dataset or int
        A frame indexed by the rows' numbers: in order of rank and with the value that ranks them,
        if any does. With `out`, the dataset that was written, or else the number of rows.

    Examples
    --------
    >>> select([[0, 0], [1, 2], [2, 1]], where="x >= 1").index.tolist()
    [1, 2]
    >>> found = select(["CCO", "CC(=O)NC", "CC(=O)NCCCCCC"], smarts="C(=O)N", where="MW < 100")
    >>> found["smiles"].tolist()
    ['CC(=O)NC']
    """
    criteria = Criteria(
        region=region,
        where=where,
        nodes=nodes,
        smarts=smarts,
        not_smarts=not_smarts,
        no_alerts=no_alerts,
        uncovered_by=uncovered_by,
        threshold=threshold,
        near=near,
        within=within,
        nearest=nearest,
        diverse=diverse,
        worst=worst,
        metric=metric,
        compute=compute,
    )

    def work(executor: Executor) -> pd.DataFrame | Dataset | int:
        if out is not None:
            require_writable(out, overwrite, model, data, near, annotate, region, uncovered_by)
        placed = open_map_rows(model, data, annotate=annotate, on=on, map_optional=True)
        chosen = criteria.apply(executor, placed)
        if out is None:
            return chosen.to_frame(executor)
        return write_selection(executor, chosen, out, overwrite)

    return on_driver(work, data)


@dataclass(frozen=True)
class Criteria:
    """`select`'s criteria, checked before any row is read."""

    region: RegionLike | None = None
    where: Texts = None
    nodes: Nodes | None = None
    smarts: Texts = None
    not_smarts: Texts = None
    no_alerts: Texts = None
    uncovered_by: RowsLike | None = None
    threshold: NonNegative | None = None
    near: object = None
    within: NonNegative | None = None
    nearest: Count | None = None
    diverse: Count | None = None
    worst: Count | None = None
    metric: MetricLike = "auto"
    compute: Texts = None

    def __post_init__(self) -> None:
        for name in ("nearest", "diverse", "worst", "within", "threshold", "metric"):
            require(name, getattr(self, name), self.__annotations__[name])
        if self.uncovered_by is None and self.threshold is not None:
            raise InputError("threshold says what a library covers. Give one, with uncovered_by.")
        if self.near is None and (self.nearest or self.within is not None):
            raise InputError(
                "within and nearest say how near to a query. Give that too, with near. "
                "For how near to the library of uncovered_by, give threshold."
            )
        self._conditions()
        catalogs_named(_listed(self.no_alerts))
        for remark in require_smarts([*_listed(self.smarts), *_listed(self.not_smarts)]):
            log.warning(remark)

    def _conditions(self) -> list[Condition]:
        return [Condition.of(text) for text in _listed(self.where)]

    def _computed_names(self, placed: MapRows) -> tuple[str, ...]:
        """Return the computed columns that the result is to have."""
        named = [test.column for condition in self._conditions() for test in condition.predicates]
        asked = [name.strip() for names in _listed(self.compute) for name in names.split(",")]
        names = dict.fromkeys(map(placed.name_of, [*named, *asked]))
        return tuple(name for name in names if name in placed.computed)

    def apply(self, executor: Executor, placed: MapRows) -> Selection:
        """Return the rows that meet the criteria. Call it as the driver."""
        if not placed.axes and (self.region is not None or self.nodes is not None or self.worst):
            raise InputError(
                "These rows have no map, which a region, a node and worst all need. Fit one "
                "first, or call another tool's coordinates x and y."
            )
        computed = self._computed_names(placed)
        chosen, region = Selection(placed), None
        if self.region is not None:
            region = open_region(self.region)
            region.require_on(placed)
        conditions = self._conditions()
        if region and not conditions and (order := placed.spatial_order):
            chosen = Selection(placed, region.rows_in(executor, order))
        elif region or conditions:
            chosen = Selection(placed, passing_rows(placed, conditions, region))
            _report(chosen, "meet the conditions" if conditions else "lie in the region")
        for saved in region.filters if region else ():
            chosen = SavedFilter.of(saved).narrowed(chosen)
        if self.nodes is not None:
            chosen = _at_nodes(executor, chosen, self.nodes)
        if _listed(self.smarts) or _listed(self.not_smarts):
            chosen = _matching(
                chosen, smarts=_listed(self.smarts), not_smarts=_listed(self.not_smarts)
            )
            _report(chosen, "pass the SMARTS")
        if self.no_alerts:
            chosen = _matching(chosen, no_alerts=_listed(self.no_alerts))
            _report(chosen, "raise no alert")
        if self.uncovered_by is not None:
            chosen = self._uncovered(executor, chosen, self.uncovered_by)
            _report(chosen, "are new")
        if self.near is not None:
            chosen = self._near(executor, chosen.sorted())
        if self.diverse and len(chosen):
            chosen = self._diverse(executor, chosen.sorted(), int(self.diverse))
        if self.worst and len(chosen):
            chosen = self._worst(executor, chosen.sorted(), int(self.worst))
        return replace(chosen, computed=computed)

    def _uncovered(self, executor: Executor, chosen: Selection, library: RowsLike) -> Selection:
        placed, what = chosen.placed, "Finding new rows"
        spec = measurable_rows(placed, what).features
        if placed.fitted:
            on_map = open_library(placed.fitted, library, lazy=True)
            reference = on_map.open_features("The library of uncovered_by")
        else:
            reference = open_rows(read_files(library, spec), spec)
        space = FeatureSpace(placed, self.metric, what, reference)
        coverage = Coverage.of(executor, space.scaled(reference), space.metric, self.threshold)
        if coverage is None:
            raise InputError(f"The library of uncovered_by {TOO_FEW}")
        log.info(f"A row is new if nothing in the library lies within {coverage.rule}.")
        new = coverage.pick_new(executor, subset(space.rows, chosen.rows))
        if space.metric.name == "tanimoto":
            return chosen.taking(new.rows, nearest_similarity=(1 - new.values).round(12))
        return chosen.taking(new.rows, nearest_distance=new.values)

    def _near(self, executor: Executor, chosen: Selection) -> Selection:
        space = FeatureSpace(chosen.placed, self.metric, "Finding near rows")
        searcher = Searcher(_queries(space, self.near), space.metric)
        distance = partial(distance_within, searcher, self.within)
        limit = self.nearest or (NEAREST if self.within is None else len(chosen))
        near = _pick_among(executor, chosen, space.rows, distance, int(limit))
        return chosen.taking(near.rows, distance=near.values)

    def _diverse(self, executor: Executor, chosen: Selection, count: int) -> Selection:
        space = FeatureSpace(chosen.placed, self.metric, "Picking diverse rows")
        source = subset(space.rows, chosen.rows)
        size = min(len(source), max(POOL, 4 * count))
        feature_bytes = {"bits": 1.5, "dense": 30, "sparse": 0}[source.form]
        n_bytes = int(size * (feature_bytes * source.shape[1] + 8 * source.row_bytes))
        what = f"Picking {count:,} diverse rows among {size:,}"
        require_memory(n_bytes, what, "Ask for fewer, or narrow the rows.")
        if size < len(source):
            log.info(
                f"The diverse rows are picked from a sample of {size:,} of the {len(source):,}."
            )
        pool = sample_rows(len(source), size)
        points = DistinctRows.of(read_on_workers(executor, subset(source, pool)), space.metric)
        if len(points) < count:
            log.warning(
                f"Only {len(points):,} of the rows differ, so those are all that are picked."
            )
        picked = farthest_first(points, count)
        return chosen.taking(pool[picked.rows], gap=picked.values)

    def _worst(self, executor: Executor, chosen: Selection, count: int) -> Selection:
        placed, what = chosen.placed, "Finding the worst rows"
        if gtm := gtm_behind(placed.model):
            source = placed.open_features(what)
            likelihood = partial(_output, fitted_map(gtm).placer(source.form, ("log_likelihood",)))
            worst = _pick_among(executor, chosen, source, likelihood, count)
            return chosen.taking(worst.rows, log_likelihood=worst.values)
        if isinstance(placed.columns.get("stress"), ArrayColumn):  # the method's own
            values = np.asarray(placed.columns["stress"])[chosen.numbers(0, len(chosen))]
            worst = Picked(np.arange(len(values)), -values, count).trimmed()
        else:
            space, coordinates = FeatureSpace(placed, self.metric, what), coordinates_of(placed)
            stress = LandmarkStress(executor, space.rows, space.metric, coordinates)
            negated = partial(stress.negated, subset(coordinates, chosen.rows))
            worst = _pick_among(executor, chosen, space.rows, negated, count)
        return chosen.taking(worst.rows, stress=-worst.values)


def _listed(given: Texts) -> list[str]:
    texts = given if isinstance(given, list | tuple) else [given]
    return [cast(str, text) for text in texts if text is not None]


def _report(chosen: Selection, what: str) -> None:
    """Say how many rows a criterion left, so that the user sees which one to loosen."""
    log.info(f"{len(chosen):,} rows {what}.")


def _matching(chosen: Selection, **patterns: list[str]) -> Selection:
    rows = matching_rows(chosen.placed, chosen.rows, **patterns)
    return chosen.taking(rows if chosen.rows is None else np.searchsorted(chosen.rows, rows))


def _pick_among(
    executor: Executor,
    chosen: Selection,
    source: RowSource,
    criterion: Criterion,
    limit: int | None = None,
) -> Picked:
    """Pick among the `chosen` rows of a source, which are sorted."""
    if not len(chosen):
        return Picked(np.empty(0, np.int64), np.empty(0))
    return pick(executor, subset(source, chosen.rows), criterion, limit)


def _at_nodes(executor: Executor, chosen: Selection, nodes: Nodes) -> Selection:
    placed = chosen.placed
    model = gtm_behind(placed.model) or placed.model
    output = "node" if hasattr(model, "node_centers_") else "cluster"
    if not (isinstance(model, Method) and output in fitted_map(model).outputs):
        raise InputError(f"A map made by {placed.name} has no nodes or clusters. Give a region.")
    centers = getattr(model, f"{output}_centers_", None)
    wanted = checked_nodes(nodes, 2**31 if centers is None else len(centers))
    source = placed.open_features("Selecting by node")
    placer = fitted_map(model).placer(source.form, (output,))
    picked = _pick_among(executor, chosen, source, partial(_output_if_among, placer, wanted))
    return chosen.taking(picked.rows, node=picked.values.astype(int))


def _output(placer: Placer, block: Block, first_row: int) -> np.ndarray:
    (values,) = placer(block, first_row).values()
    return values


def _output_if_among(
    placer: Placer, wanted: np.ndarray, block: Block, first_row: int
) -> np.ndarray:
    labels = _output(placer, block, first_row)
    return np.where(np.isin(labels, wanted), labels, np.nan)


def _queries(space: FeatureSpace, near: Any) -> Block:
    """Return the queries' features. Text is a SMILES, a file, or else the id of a row."""
    listed = isinstance(near, list | tuple) or getattr(near, "ndim", None) == 1
    given = list(near) if listed else [near]
    named = given and all(map(is_path, given))
    if not (named or isinstance(near, int | np.integer)):
        if listed and np.asarray(near).dtype.kind in "biuf":  # one row of numbers
            near = np.atleast_2d(near)
        return space.read_queries(given if hasattr(near, "GetAtoms") else near)
    molecules = (space.rows.features or {}).get("fingerprint") in COMPUTED
    blocks, smiles, ids = [], [], []
    for one in map(str, given):
        if molecules and smiles_atoms(one):
            smiles.append(one)
        elif "." in one and paths.exists(one):
            blocks.append(space.read_queries(one))
        else:
            ids.append(one)
    if smiles:
        blocks.append(space.read_queries(smiles))
    if ids:
        rows = _rows_with_ids(space.placed, ids, "valid SMILES, a file" if molecules else "a file")
        blocks.append(subset(space.rows, rows).read_all())
    return stack(blocks)


def _rows_with_ids(placed: MapRows, ids: list[str], other_meanings: str) -> np.ndarray:
    rows = rows_with_ids(placed, ids)
    if absent := set(ids) - set(map(str, cells_at(placed.ids, rows).to_pylist())):
        raise InputError(
            f"The query {min(absent)!r} is not {other_meanings} or the id of a row on the map."
        )
    return rows
