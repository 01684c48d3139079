"""Two libraries: which rows of each are new to the other, and where they lie on a map."""

import os
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from salsa_dr import progress
from salsa_dr.analysis.arguments import on_driver
from salsa_dr.analysis.comparison.feature_space import TOO_FEW, FeatureSpace, measurable_rows
from salsa_dr.analysis.landscapes.node_sums import NodeSums, tally
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.analysis.maps.opening import open_map_rows, stem
from salsa_dr.analysis.maps.subjects import (
    coordinates_of,
    features_of,
    has_features,
    is_gtm,
    open_model,
)
from salsa_dr.analysis.scores.spaces import read_spread
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base.placing import Placer
from salsa_dr.metrics.choice import METRIC
from salsa_dr.parameters import NonNegative, Positive, require
from salsa_dr.storage import maps, stores
from salsa_dr.storage.rows import Block, RowSource
from salsa_dr.storage.samples import Sample

UNUSUAL_PERCENTILE = 1.0
_ROWS_FOR_EXTENT = 20_000
_MOST_CELLS = 1600


@dataclass(frozen=True)
class CellGrid:
    """A regular grid over up to three of a map's axes. The outer cells reach on without end."""

    low: np.ndarray
    high: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def over(cls, executor: Executor, *sources: RowSource) -> "CellGrid":
        """Cover the rows, with about ten of the smaller source's to a cell."""
        n_axes = sources[0].shape[1] if sources[0].shape[1] <= 3 else 2
        samples = (Sample(one, min(len(one), _ROWS_FOR_EXTENT), 0) for one in sources)
        points = (np.asarray(read_spread(executor, one))[:, :n_axes] for one in samples)
        ends = np.array([np.quantile(one, [0.002, 0.998], axis=0) for one in points])
        low, high = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
        count = np.clip(min(map(len, sources)) / 10, 6**n_axes, _MOST_CELLS if n_axes > 1 else 160)
        flat = np.where(high > low, 0.0, 0.5)
        return cls(low - flat, high + flat, (round(count ** (1 / n_axes)),) * n_axes)

    @property
    def centres(self) -> np.ndarray:
        places = np.indices(self.shape).reshape(len(self.shape), -1).T
        return np.asarray(self.low + (places + 0.5) * (self.high - self.low) / self.shape)

    def __call__(self, points: Any, first_row: int = 0) -> np.ndarray:
        """Return the cell of each point."""
        places = (points[:, : len(self.shape)] - self.low) * (self.shape / (self.high - self.low))
        places = places.clip(0, np.subtract(self.shape, 1)).astype(np.intp)
        return np.asarray(np.ravel_multi_index(tuple(places.T), self.shape))


@dataclass(frozen=True)
class Novelty:
    """How many of a library's rows have no near neighbour in the other library.

    Attributes
    ----------
    n_new, share : the number of such rows, and their share of the library
    threshold : the least Tanimoto similarity that counts as near, or else the greatest distance
    rule : the same in words
    """

    n_new: int
    share: float
    threshold: float
    rule: str


def compare(
    model: Any,
    a: Any,
    b: Any = None,
    *,
    threshold: float | None = None,
    metric: Any = "auto",
    min_rows: float = 0.5,
) -> "Comparison":
    """Count the rows of each library that are new to the other, and picture both on a map.

    A row is new if no row of the other library lies within the `threshold`. That is found by exact
    search among the rows' features. The map only draws the picture: a GTM shares the rows among
    its nodes, and any other map counts them in the cells of a grid.

    Parameters
    ----------
    model : a fitted estimator, or the path of its map
    a, b : rows in any form that `transform` takes, or the paths of rows placed on this map
        Without `b`, the map's own rows stand for it.
    threshold : float, optional
        For Tanimoto, a similarity: by default 0.4. For other metrics, a distance: by default the
        95% quantile of the other library's own nearest-neighbour distances.
    metric : str or function
        "auto" is the map's own; else Tanimoto for fingerprints, and Euclidean for numbers.
    min_rows : float
        In the picture, a library occupies a node or cell where it has at least so many rows.

    Examples
    --------
    >>> from salsa_dr import PCA
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> [one.n_new for one in compare(PCA(2).fit(X), X + [0, 0, 20], X).novelty]
    [500, 500]
    """
    require("threshold", threshold, NonNegative | None)
    METRIC.check("metric", metric)
    require("min_rows", min_rows, Positive)

    def work(executor: Executor) -> Comparison:
        fitted, names = open_model(model), library_names(model, a, b)
        first = open_library(fitted, a)
        second = open_map_rows(model) if b is None else open_library(fitted, b)
        if b is None and not (has_features(second) or second.lost or fitted.takes_matrix):
            raise InputError(
                "This map does not keep the rows that it was fitted on, and novelty is judged "
                "between rows. Give them as the second library."
            )
        other = measurable_rows(second, f"Comparing with {names[1]}")
        space = FeatureSpace.of(first, metric, f"Comparing {names[0]}", other)
        other = space.scaled(other)
        novelty = (
            _novelty(executor, space, rows=space.rows, reference=other, threshold=threshold),
            _novelty(executor, space, rows=other, reference=space.rows, threshold=threshold),
        )
        if not any(novelty):
            raise InputError(f"Each library {TOO_FEW}")
        cells = None
        if not is_gtm(fitted):
            cells = CellGrid.over(executor, coordinates_of(first), coordinates_of(second))
        tallies, chance = _count_on_map(executor, (first, second), names, cells)
        return Comparison(
            names=names,
            metric=space.metric,
            novelty=novelty,
            centres=cells.centres if cells else fitted._model.grid.nodes,
            shape=(cells or fitted._model.grid).shape,
            min_rows=min_rows,
            chance_similarity=chance,
            tallies=tallies,
            cells=cells,
        )

    return on_driver(work, a)


def _novelty(
    executor: Executor,
    space: FeatureSpace,
    *,
    rows: RowSource,
    reference: RowSource,
    threshold: float | None,
) -> Novelty | None:
    if (coverage := space.coverage(executor, reference, threshold)) is None:
        return None
    n_new = coverage.count_new(executor, rows)
    return Novelty(n_new, n_new / len(rows), coverage.threshold, coverage.rule)


def library_names(model: Any, a: Any, b: Any) -> tuple[str, str]:
    names = _name(a, "A"), _name(model, "the map") if b is None else _name(b, "B")
    return names if names[0] != names[1] else ("A", "B")


def _name(given: Any, default: str) -> str:
    path = given if isinstance(given, str | os.PathLike) else getattr(given, "path", None)
    return stem(path) if isinstance(path, str | os.PathLike) else default


def open_library(model: Any, given: Any, *, lazy: bool = False) -> MapRows:
    """Return rows on `model`'s map. They may have been placed there already."""
    if not (
        isinstance(given, str | os.PathLike)
        and stores.store_kind(given) in (maps.MAP, maps.PLACEMENT)
    ):
        return open_map_rows(model, given, lazy=lazy or is_gtm(model))
    placed = open_map_rows(given)
    if placed.map_id != MapRows("", np.empty((0, 0)), placed.ids, model=model).map_id:
        raise InputError(f"The rows of {given} lie on another map. Give their dataset or file.")
    return placed


def _count_on_map(
    executor: Executor,
    libraries: tuple[MapRows, MapRows],
    names: tuple[str, str],
    cells: CellGrid | None,
) -> tuple[tuple[NodeSums, NodeSums], float]:
    """Return each library's rows in the cells or a GTM's nodes, and their overlap by chance."""
    share = len(libraries[0]) / sum(map(len, libraries))
    dealt = []
    for number, placed in enumerate(libraries):
        if cells:
            source, count = coordinates_of(placed), partial(_by_cell, cells)
        else:
            source, gtm = features_of(placed, "Comparing"), placed.model._model
            floor = float(np.quantile(gtm.percentiles, UNUSUAL_PERCENTILE / 100))
            count = partial(_by_node, gtm.placer(source.form, ("embedding",)), floor)
        with (
            executor.load(source, keep=False) as rows,
            progress.task(f"Counting {names[number]}", len(source)) as task,
        ):
            deal = partial(_deal, count, number, share)
            dealt.append(executor.map_reduce(deal, rows, task.advance))
    (a0, a1), (b0, b1) = dealt
    chance = _overlap((a0 + b0).mass, (a1 + b1).mass)
    return (a0 + a1, b0 + b1), chance


def _deal(
    count: Any, number: int, share: float, block: Block, first_row: int
) -> tuple[NodeSums, NodeSums]:
    """Count a block in two random hands, whose sizes over both libraries are the libraries'."""
    first = np.random.default_rng([number, first_row]).random(block.shape[0]) < share
    return count(block, first_row, first), count(block, first_row, ~first)


def _by_node(
    placer: Placer, floor: float, block: Block, first_row: int, chosen: np.ndarray
) -> NodeSums:
    return tally(placer, block, first_row, chosen, floor=floor)  # type: ignore[arg-type]


def _by_cell(cells: CellGrid, points: np.ndarray, first_row: int, chosen: np.ndarray) -> NodeSums:
    counts = np.bincount(cells(points)[chosen], minlength=int(np.prod(cells.shape)))
    return NodeSums(int(chosen.sum()), counts.astype(np.float64))


def _overlap(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.minimum(a / a.sum(), b / b.sum()).sum()) if a.any() and b.any() else np.nan


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` returns. Print it for a report; `plot_landscape` draws the difference.

    Only `novelty` says what is new. The attributes after it describe the picture, in which unlike
    rows can share a place.

    Attributes
    ----------
    names : of the two libraries
    metric : the name of the metric that novelty was judged by
    novelty : for each library, its rows that are new to the other, as `n_new` and `share`, with
        the `threshold`. None where the other has too few rows to give a default threshold.
    centres, shape : the nodes or cells, (K, L), and their number along each axis
    shares : (2, K), each library's rows there, as a share of all its rows
    covered : (2, K), whether it has at least `min_rows` there
    similarity : the shares that the two have in common, summed; from 0 to 1
    chance_similarity : the same, after dealing the rows out at random to libraries of these sizes.
        Libraries that differ only by chance come to about this.
    """

    names: tuple[str, str]
    metric: str
    novelty: tuple[Novelty | None, Novelty | None]
    centres: np.ndarray
    shape: tuple[int, ...]
    min_rows: float
    chance_similarity: float
    tallies: tuple[NodeSums, NodeSums] = field(repr=False)
    cells: CellGrid | None = field(repr=False)

    @property
    def rows(self) -> np.ndarray:
        return np.array([one.mass for one in self.tallies])

    @property
    def shares(self) -> np.ndarray:
        return np.asarray(self.rows / self.rows.sum(axis=1, keepdims=True))

    @property
    def covered(self) -> np.ndarray:
        return self.rows >= self.min_rows

    @property
    def similarity(self) -> float:
        return _overlap(*self.rows)

    @property
    def unit(self) -> str:
        return "cell" if self.cells else "node"

    def summary(self) -> dict[str, Any]:
        """Return the figures as JSON. "unusual" is the share of rows that a GTM hardly explains."""
        (p, q), covered, libraries = self.shares, self.covered, {}
        for n, (key, one) in enumerate(zip("ab", self.tallies, strict=True)):
            novelty = self.novelty[n]
            libraries[key] = {
                "name": self.names[n],
                "rows": one.n_rows,
                "new": novelty and novelty.n_new,
                "share_new": novelty and novelty.share,
                "threshold": novelty and novelty.threshold,
                "covers": int(covered[n].sum()),
                "covers_alone": int((covered[n] & ~covered[1 - n]).sum()),
                "share_alone": float(self.shares[n, ~covered[1 - n]].sum()),
                "unusual": None if self.cells else one.unlikely / one.n_rows,
            }
        return {
            "metric": self.metric,
            **libraries,
            "similarity": self.similarity,
            "chance_similarity": None
            if np.isnan(self.chance_similarity)
            else self.chance_similarity,
            "tanimoto": float(p @ q / (p @ p + q @ q - p @ q)),
            "unit": self.unit,
            "total": len(p),
            "both_cover": int(covered.all(axis=0).sum()),
        }

    def to_frame(self) -> Any:
        """Return a pandas frame with a row for each node or cell."""
        import pandas as pd

        (p, q), (in_a, in_b) = self.shares, self.covered
        return pd.DataFrame(
            {
                self.unit: np.arange(len(p)),
                **dict(zip(maps.axis_names(len(self.shape)), self.centres.T, strict=True)),
                **dict(zip(("rows_a", "rows_b"), self.rows, strict=True)),
                "share_a": p,
                "share_b": q,
                "difference": p - q,
                "covered_by": np.array(["neither", "a", "b", "both"])[in_a + 2 * in_b],
            }
        )

    def __repr__(self) -> str:
        found, units = self.summary(), f"{self.unit}s"
        lines = [
            self._what_is_new(0),
            self._what_is_new(1),
            "",
            f"The map's {units} only draw the picture. Unlike rows can share one.",
            f"Similarity: {found['similarity']:.3f} (the same rows dealt out at random: "
            f"{self.chance_similarity:.3f}). Tanimoto of the densities: {found['tanimoto']:.3f}.",
            f"Both occupy {found['both_cover']:,} of {found['total']:,} {units}.",
        ]
        for one in (found["a"], found["b"]):
            lines.append(
                f"{one['name']} occupies {one['covers']:,}, {one['covers_alone']:,} of them alone."
            )
            if one["unusual"] is not None:
                lines[-1] += (
                    f" {one['unusual']:.1%} of its rows fit the map worse than "
                    f"{100 - UNUSUAL_PERCENTILE:g}% of the training rows."
                )
        return "\n".join(lines)

    def _what_is_new(self, number: int) -> str:
        name, other = self.names[number], self.names[1 - number]
        if (novelty := self.novelty[number]) is None:
            return f"{name}: not judged, since {other} {TOO_FEW}"
        return (
            f"{name}: {novelty.n_new:,} of {self.tallies[number].n_rows:,} rows "
            f"({novelty.share:.1%}) are new. Nothing in {other} lies within {novelty.rule}."
        )
