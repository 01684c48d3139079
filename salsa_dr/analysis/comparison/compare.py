"""Two libraries: which rows of each are new to the other, and where they lie on a map."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from salsa_dr.analysis.arguments import MapLike, is_path, on_driver, sum_over
from salsa_dr.analysis.comparison.feature_space import FeatureSpace, measurable_rows, open_library
from salsa_dr.analysis.comparison.novelty import TOO_FEW, Coverage
from salsa_dr.analysis.landscapes.landscapes import node_frame
from salsa_dr.analysis.landscapes.node_sums import NodeSums, tally
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.analysis.maps.models import gtm_behind, gtm_of, open_model
from salsa_dr.analysis.maps.opening import open_map_rows, stem
from salsa_dr.analysis.maps.row_sources import (
    coordinates_of,
    read_on_workers,
    sample_rows,
)
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base.fitted import fitted_map
from salsa_dr.metrics.choice import MetricLike
from salsa_dr.metrics.metrics import Metric
from salsa_dr.parameters import NonNegative, Positive, require
from salsa_dr.storage.rows import Block, RowSource, to_dense
from salsa_dr.storage.subsets import subset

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
        samples = (
            subset(one, sample_rows(len(one), min(len(one), _ROWS_FOR_EXTENT))) for one in sources
        )
        points = (to_dense(read_on_workers(executor, one))[:, :n_axes] for one in samples)
        ends = np.array([np.quantile(one, [0.002, 0.998], axis=0) for one in points])
        low, high = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
        count = np.clip(min(map(len, sources)) / 10, 6**n_axes, _MOST_CELLS if n_axes > 1 else 160)
        flat = np.where(high > low, 0.0, 0.5)
        return cls(low - flat, high + flat, (round(count ** (1 / n_axes)),) * n_axes)

    @property
    def nodes(self) -> np.ndarray:
        """The cells' centres, which stand where a GTM has its nodes."""
        places = np.indices(self.shape).reshape(len(self.shape), -1).T
        return self.low + (places + 0.5) * (self.high - self.low) / self.shape

    def tally(self, points: np.ndarray, first_row: int, chosen: np.ndarray) -> NodeSums:
        """Count, in each cell, the points that the mask `chosen` marks."""
        places = (points[:, : len(self.shape)] - self.low) * (self.shape / (self.high - self.low))
        places = places.clip(0, np.subtract(self.shape, 1)).astype(np.intp)
        cells = np.ravel_multi_index(tuple(places.T), self.shape)
        counts = np.bincount(cells[chosen], minlength=np.prod(self.shape))
        return NodeSums(int(chosen.sum()), counts.astype(np.float64))


@dataclass(frozen=True)
class Novelty:
    """How many of a library's rows have no near neighbour in the other library.

    Attributes
    ----------
    n_new : int
        The number of such rows.
    share : float
        Their share of the library.
    threshold : float
        The least Tanimoto similarity that counts as near, or else the greatest distance.
    rule : str
        The same in words.
    """

    n_new: int
    share: float
    threshold: float
    rule: str


def compare(
    model: MapLike,
    a: RowsLike,
    b: RowsLike | None = None,
    *,
    threshold: float | None = None,
    metric: MetricLike = "auto",
    min_rows: float = 0.5,
) -> "Comparison":
    """Count the rows of each library that are new to the other, and picture both on a map.

    A row is new if no row of the other library lies within the `threshold`. That is found by exact
    search among the rows' features. The map only draws the picture: a GTM shares the rows among
    its nodes, and any other map counts them in the cells of a grid.

    Parameters
    ----------
    model : estimator or path
        A fitted estimator, or the path of its map.
    a : rows or path
        The first library: rows in any form that `transform` takes, or rows placed on this map.
    b : rows or path, default=None
        The second library. By default, the map's own rows.
    threshold : float, default=None
        For Tanimoto, a similarity: by default 0.4. For other metrics, a distance: by default the
        95% quantile of the other library's own nearest-neighbour distances.
    metric : str or callable, default="auto"
        "auto" is the map's own; else Tanimoto for fingerprints, and Euclidean for numbers.
    min_rows : float, default=0.5
        In the picture, a library occupies a node or cell where it has at least so many rows.

    Returns
    -------
    Comparison
        Print it for a report, or give it to `plot_landscape`.

    Examples
    --------
    >>> from salsa_dr import PCA
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> [one.n_new for one in compare(PCA(2).fit(X), X + [0, 0, 20], X).novelty]
    [500, 500]
    """
    require("threshold", threshold, NonNegative | None)
    require("metric", metric, MetricLike)
    require("min_rows", min_rows, Positive)

    def work(executor: Executor) -> Comparison:
        fitted, names = fitted_map(open_model(model)), library_names(model, a, b)
        has_nodes = gtm_behind(fitted.estimator) is not None
        first = open_library(fitted, a, lazy=has_nodes)
        second = open_map_rows(model) if b is None else open_library(fitted, b, lazy=has_nodes)
        if b is None and not (second.has_features or second.lost or fitted.takes_matrix):
            raise InputError(
                "This map does not keep the rows that it was fitted on, and novelty is judged "
                "between rows. Give them as the second library."
            )
        other = measurable_rows(second, f"Comparing with {names[1]}")
        space = FeatureSpace(first, metric, f"Comparing {names[0]}", other)
        judge = partial(_novelty, executor, space.metric, threshold)
        novelty = judge(space.rows, space.scaled(other)), judge(space.scaled(other), space.rows)
        if not any(novelty):
            raise InputError(f"Each library {TOO_FEW}")
        cells = (
            None if has_nodes else CellGrid.over(executor, *map(coordinates_of, (first, second)))
        )
        grid = cells or gtm_of(fitted.estimator).grid
        tallies, chance = _count_on_map(executor, (first, second), names, cells)
        return Comparison(
            names=names,
            metric=space.metric.name,
            novelty=novelty,
            centers=grid.nodes,
            shape=grid.shape,
            unit="node" if has_nodes else "cell",
            min_rows=min_rows,
            chance_similarity=chance,
            tallies=tallies,
        )

    return on_driver(work, a)


def _novelty(
    executor: Executor,
    metric: Metric,
    threshold: float | None,
    rows: RowSource,
    reference: RowSource,
) -> Novelty | None:
    if (coverage := Coverage.of(executor, reference, metric, threshold)) is None:
        return None
    n_new = coverage.count_new(executor, rows)
    return Novelty(n_new, n_new / len(rows), coverage.threshold, coverage.rule)


def library_names(model: object, a: object, b: object) -> tuple[str, str]:
    """Return what a report calls the two libraries: their files' names, if those differ."""
    names = _name(a, "A"), _name(model, "the map") if b is None else _name(b, "B")
    return names if names[0] != names[1] else ("A", "B")


def _name(given: object, default: str) -> str:
    path = given if is_path(given) else getattr(given, "path", None)
    return stem(path) if is_path(path) else default


def _count_on_map(
    executor: Executor, libraries: Sequence[MapRows], names: Sequence[str], cells: CellGrid | None
) -> tuple[tuple[NodeSums, NodeSums], float]:
    """Return each library's rows in the cells or a GTM's nodes, and their overlap by chance."""
    share = len(libraries[0]) / sum(map(len, libraries))
    groups = []
    for number, placed in enumerate(libraries):
        count: Callable[..., NodeSums]
        if cells:
            source, count = coordinates_of(placed), cells.tally
        else:
            source, gtm = placed.open_features("Comparing"), gtm_of(placed.model)
            floor = float(np.quantile(gtm.percentiles, UNUSUAL_PERCENTILE / 100))
            count = partial(tally, gtm.placer(source.form, ("embedding",)), floor=floor)
        split = partial(_count_random_split, count, number, share)
        groups.append(sum_over(executor, source, split, f"Counting {names[number]}"))
    (a0, a1), (b0, b1) = groups
    return (a0 + a1, b0 + b1), _overlap((a0 + b0).mass, (a1 + b1).mass)


def _count_random_split(
    count: Callable[..., NodeSums], seed: int, share: float, block: Block, first_row: int
) -> tuple[NodeSums, NodeSums]:
    """Count a block in two random groups, whose sizes over both libraries are the libraries'."""
    first = np.random.default_rng([seed, first_row]).random(block.shape[0]) < share
    return count(block, first_row, first), count(block, first_row, ~first)


def _overlap(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.minimum(a / a.sum(), b / b.sum()).sum()) if a.any() and b.any() else np.nan


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` returns. Print it for a report; `plot_landscape` draws the difference.

    Only `novelty` says what is new. The attributes after it describe the picture, in which unlike
    rows can share a place.

    Attributes
    ----------
    names : tuple of str
        The two libraries' names.
    metric : str
        The name of the metric that novelty was judged by.
    novelty : tuple of Novelty
        For each library, its rows that are new to the other, as `n_new` and `share`, with the
        `threshold`. None where the other has too few rows to give a default threshold.
    centres : ndarray of shape (n_nodes, n_axes)
        The coordinates of the nodes or cells.
    shape : tuple of int
        Their number along each axis.
    unit : {"node", "cell"}
        Whether they are a GTM's nodes or the cells of a grid.
    rows, shares : ndarray of shape (2, n_nodes)
        Each library's rows there, and the same as shares of all its rows.
    covered : ndarray of shape (2, n_nodes)
        Whether it has at least `min_rows` there.
    similarity : float
        The shares that the two have in common, summed; from 0 to 1.
    chance_similarity : float
        The same, after dealing the rows out at random to libraries of these sizes. Libraries that
        differ only by chance come to about this.
    """

    names: tuple[str, str]
    metric: str
    novelty: tuple[Novelty | None, Novelty | None]
    centers: np.ndarray
    shape: tuple[int, ...]
    unit: str
    min_rows: float
    chance_similarity: float
    tallies: tuple[NodeSums, NodeSums] = field(repr=False)

    @property
    def rows(self) -> np.ndarray:
        return np.array([one.mass for one in self.tallies])

    @property
    def shares(self) -> np.ndarray:
        return self.rows / self.rows.sum(axis=1, keepdims=True)

    @property
    def covered(self) -> np.ndarray:
        return self.rows >= self.min_rows

    @property
    def similarity(self) -> float:
        return _overlap(*self.rows)

    def summary(self) -> dict[str, Any]:
        """Return the figures as JSON. "unusual" is the share of rows that a GTM hardly explains."""
        (p, q), covered = self.shares, self.covered
        chance = None if np.isnan(self.chance_similarity) else self.chance_similarity
        libraries = {}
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
                "unusual": one.unlikely / one.n_rows if self.unit == "node" else None,
            }
        return {
            "metric": self.metric,
            **libraries,
            "similarity": self.similarity,
            "chance_similarity": chance,
            "tanimoto": float(p @ q / (p @ p + q @ q - p @ q)),
            "unit": self.unit,
            "total": len(p),
            "both_cover": int(covered.all(axis=0).sum()),
        }

    def to_frame(self) -> pd.DataFrame:
        """Return a frame with a row for each node or cell: what each library has there."""
        (p, q), (in_a, in_b) = self.shares, self.covered
        frame = node_frame(self.centers, self.unit).assign(rows_a=self.rows[0], rows_b=self.rows[1])
        covered_by = np.array(["neither", "a", "b", "both"])[in_a + 2 * in_b]
        return frame.assign(share_a=p, share_b=q, difference=p - q, covered_by=covered_by)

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
            name, covers, alone = one["name"], one["covers"], one["covers_alone"]
            lines.append(f"{name} occupies {covers:,}, {alone:,} of them alone.")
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
