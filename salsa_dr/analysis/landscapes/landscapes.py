"""Landscapes: rows and their values, shared among a GTM's nodes by responsibility."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from salsa_dr.analysis.arguments import ColumnLike, MapLike, Tables, on_driver
from salsa_dr.analysis.intervals import FEWEST_MOLECULES, least_share, margin_of_mean
from salsa_dr.analysis.landscapes.node_statistics import (
    MOST_CLASSES,
    PRIOR_ROWS,
    NodeStatistics,
    NodeStatisticsPass,
)
from salsa_dr.analysis.landscapes.node_sums import MOST_MOLECULES, NodeSums
from salsa_dr.analysis.maps.column_values import Values
from salsa_dr.analysis.maps.map_rows import spans
from salsa_dr.analysis.maps.models import gtm_of, open_model
from salsa_dr.analysis.maps.opening import open_map_rows
from salsa_dr.errors import InputError, some_of
from salsa_dr.execution.executor import Executor
from salsa_dr.io.types import RowsLike
from salsa_dr.io.values.measurements import Census, bound_kinds
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.base.fitted import fitted_map
from salsa_dr.parameters import Range, require
from salsa_dr.storage.maps import PIECE_ROWS, axis_names
from salsa_dr.storage.rows import Block, RowSource

log = logging.getLogger(__name__)

_NO_SUPPORT = 1e-6  # rows
_NOTICEABLE = 0.01  # share of a node's support

Temperature: TypeAlias = Annotated[float, Range(1, 1e12)] | Literal["auto"]
Kind: TypeAlias = Literal["auto", "property", "class"]


def landscape(
    model: MapLike,
    data: RowsLike | None = None,
    column: ColumnLike | None = None,
    *,
    kind: Kind = "auto",
    temperature: Temperature = 1.0,
    annotate: Tables = None,
    on: str | None = None,
) -> "Landscape":
    """Share rows among a GTM's nodes, and average a value or count classes at each. One pass.

    Parameters
    ----------
    model : GTM or path
        A fitted GTM, or the path of its map or of rows placed on it.
    data : rows, default=None
        Rows in any form that `transform` takes. By default, the map's own.
    column : str or array-like, default=None
        A column's name, or a value for each row. Missing values are skipped. One such as
        ">10000" counts at its bound, and makes the mean a bound too. Without a column, there is
        only the density.
    kind : {"auto", "property", "class"}, default="auto"
        "auto" takes text, and up to 12 different whole numbers, as classes.
    temperature : float or "auto", default=1.0
        Above 1, each row is spread more widely and the landscape is smoother. "auto" takes the
        one at which rows are best predicted from the others, and costs about ten passes.
    annotate : path, DataFrame or list, default=None
        Tables whose columns are joined to the rows.
    on : str, default=None
        Those tables' column of keys. By default, the one that looks like ids.

    Returns
    -------
    Landscape
        The values at each node. `plot_landscape` draws them.

    Examples
    --------
    >>> from salsa_dr import GTM
    >>> X = np.random.default_rng(0).normal(size=(300, 3))
    >>> landscape(GTM(grid_size=8).fit(X), X, X[:, 0] > 0).probabilities.shape
    (64, 2)
    """
    require("kind", kind, Kind)
    require("temperature", temperature, Temperature)

    def work(executor: Executor) -> Landscape:
        placed = open_map_rows(model, data, annotate=annotate, on=on, lazy=True)
        gtm, source = gtm_of(placed.model, "A landscape"), placed.open_features("A landscape")
        values = None if column is None else Values(placed, column, kind)
        # A user can group the classes of a column of their own, but not scaffolds or series.
        named = placed.name_of(column) if isinstance(column, str) else None
        if values and not values.numeric and named in placed.computed:
            values.keep_commonest(placed, MOST_CLASSES)
        with executor.load(source, keep=temperature == "auto") as rows:
            passes = NodeStatisticsPass(executor, rows, gtm, values, kind)
            chosen = 1.0 if temperature == "auto" else float(temperature)
            statistics = passes.at(chosen)
            if temperature == "auto":
                chosen, statistics = passes.best(statistics)
        found = Landscape(open_model(placed), None, chosen, statistics)
        if values is None:
            return found
        if not statistics.known.n_rows:
            raise InputError(f"No row has a value of {values.name!r}. Choose another column.")
        return replace(found, name=values.name, census=values.census)

    return on_driver(work, data)


@dataclass(frozen=True, eq=False)
class Landscape:
    """What `landscape` returns. Arrays have an entry for each node, as `latent_nodes_` has.

    Attributes
    ----------
    model : GTM
        The map.
    name : str or None
        The column's name.
    unit : str
        Its unit, if it has one.
    temperature : float
        The temperature that was used.
    kind : {"density", "property", "class"}
        What the nodes hold.
    density : ndarray
        The rows at each node. It sums to `n_rows`.
    support : ndarray
        Those of them that have a value.
    mean, std : ndarray
        A property's mean and standard deviation, NaN where there is no support.
    bounds : ndarray
        Whether censored values make the mean a lower bound (1), an upper one (-1), or neither (2).
        It is 0 where the mean is exact.
    molecules : ndarray
        The distinct rows with a value whose most likely node it is, counted up to 50.
    classes : list
        The classes, sorted.
    probabilities : ndarray of shape (n_nodes, n_classes)
        Each class's share at each node.
    n_rows, n_missing, n_censored : int
        The number of all rows, of those without a value, and of those with only a bound.
    """

    model: Method
    name: str | None
    temperature: float
    statistics: NodeStatistics = field(repr=False)
    census: Census = field(default_factory=Census, repr=False)

    def __repr__(self) -> str:
        of = "" if self.name is None else f" of {self.name!r}"
        return f"<{self.kind} landscape{of}: {self.n_rows:,} rows on {len(self.density):,} nodes>"

    @property
    def kind(self) -> str:
        return (
            "density" if self.name is None else "class" if self.statistics.classes else "property"
        )

    @property
    def n_rows(self) -> int:
        return self.statistics.known.n_rows + self.statistics.missing.n_rows

    @property
    def n_missing(self) -> int:
        return 0 if self.name is None else self.statistics.missing.n_rows

    @property
    def n_censored(self) -> int:
        return sum(one.n_rows for side, one in self.statistics.measured.items() if side)

    @property
    def unit(self) -> str:
        return self.census.unit

    @property
    def molecules(self) -> np.ndarray:
        return self.statistics.molecules.counts(len(self.density))

    @property
    def bounds(self) -> np.ndarray:
        self._require("property")
        return bound_kinds(*(self._share_on(side) > _NOTICEABLE for side in (1, -1)))

    def _share_on(self, side: int) -> np.ndarray:
        """Return the share of each node's support whose truth lies above (1) or below (-1)."""
        bounded = self.statistics.measured.get(side)
        return (bounded.mass if bounded else 0) / self._divisor

    @property
    def density(self) -> np.ndarray:
        return self.statistics.known.mass + self.statistics.missing.mass

    @property
    def support(self) -> np.ndarray:
        return self.density if self.name is None else self.statistics.known.mass

    @property
    def mean(self) -> np.ndarray:
        self._require("property")
        return np.where(self.support > _NO_SUPPORT, self.statistics.known.mean, np.nan)

    @property
    def std(self) -> np.ndarray:
        self._require("property")
        return np.sqrt(self.statistics.known.scatter / self._divisor)

    @property
    def classes(self) -> list[str | float]:
        self._require("class")
        keys = sorted(self.statistics.classes)
        return [int(key) if isinstance(key, float) and key.is_integer() else key for key in keys]

    @property
    def probabilities(self) -> np.ndarray:
        self._require("class")
        return self.statistics.sums / self._divisor[:, None]

    @property
    def _divisor(self) -> np.ndarray:
        return np.where(self.support > _NO_SUPPORT, self.support, np.nan)

    def _require(self, *kinds: str) -> None:
        if self.kind not in kinds:
            raise InputError(
                f"This is a {self.kind} landscape, and that needs a {' or '.join(kinds)} one. "
                "Give a column, or another kind."
            )

    def class_number(self, of: object = None) -> int:
        """Return a class's place in `classes`, however it is spelt; by default the rarest's."""
        classes = self.classes
        if of is None:
            return len(classes) - 1 - int(np.argmin(self.statistics.overall[::-1].round(6)))
        for number, name in enumerate(classes):
            if of == name or str(of) in (str(name), f"{name}.0"):
                return number
        raise InputError(f"{self.name!r} has no class {of!r}: {some_of([*map(str, classes)])}.")

    def to_frame(self) -> pd.DataFrame:
        """Return a frame with a row for each node: its coordinates and the arrays above."""
        frame = node_frame(gtm_of(self.model).grid.nodes).assign(density=self.density)
        if self.kind == "density":
            return frame
        frame = frame.assign(support=self.support, molecules=self.molecules)
        if self.kind == "class":
            return frame.join(pd.DataFrame(self.probabilities, columns=self._class_columns))
        frame = frame.assign(mean=self.mean, std=self.std)
        if self.n_censored:
            frame = frame.assign(share_above=self._share_on(1), share_below=self._share_on(-1))
        return frame

    @property
    def _class_columns(self) -> list[str]:
        return [f"p_{name}" for name in self.classes]

    def best(self, n: int = 10, of: object = None) -> pd.DataFrame:
        """Return the `n` most promising rows of `to_frame`, each with the "bound" that ranks it.

        That is the cautious end of a 95% interval, so a node needs many molecules as well as good
        ones: at least three, where any node has so many. A censored value that could be worse than
        its number counts as the worst value of all.
        A density landscape gives its fullest nodes.

        Parameters
        ----------
        n : int, default=10
            How many nodes to return.
        of : class, "high" or "low", default=None
            What is wanted: a class, by default the rarest; or a property's high values, which is
            the default, or its low ones.

        Returns
        -------
        DataFrame
            The best node first.
        """
        require("n", n, Annotated[int, Range(0)])
        frame = self.to_frame()
        if self.kind == "density":
            return frame.nlargest(n, "density")
        # Measuring one molecule again adds a row, but says no more about its neighbours.
        molecules = self.molecules
        count = np.minimum(self._divisor, np.where(molecules < MOST_MOLECULES, molecules, np.inf))
        count = np.where(molecules, count, np.nan)
        if self.kind == "class":
            bound = self._least_share(self.class_number(of), count)
        else:
            require("of, for a property,", of, Literal["high", "low"] | None)
            bound = self._cautious_mean(-1 if of == "low" else 1, count)
        frame = frame.assign(bound=bound).dropna(subset="bound")
        if (most := frame["molecules"].max()) < FEWEST_MOLECULES:
            log.warning(f"No node that can be ranked has more than {most} distinct molecule(s).")
        frame = frame[frame["molecules"] >= min(FEWEST_MOLECULES, most)]
        lowest = self.kind == "property" and of == "low"
        return frame.nsmallest(n, "bound") if lowest else frame.nlargest(n, "bound")

    def _least_share(self, number: int, count: np.ndarray) -> np.ndarray:
        """Return the low end of Wilson's interval for a class, or NaN where it is absent."""
        share = self.probabilities[:, number]
        return np.where(share * count > _NO_SUPPORT, least_share(share, count), np.nan)

    def _cautious_mean(self, better: int, count: np.ndarray) -> np.ndarray:
        """Return the worse end of each mean's interval. High values are `better` if that is 1.

        It is NaN where all the values could be worse than their numbers.
        """
        worst = self.statistics.extremes[0 if better > 0 else 1]
        sure = NodeSums(0, np.zeros_like(count))
        for side, rows in sorted(self.statistics.measured.items()):
            sure += replace(rows, mean=worst, scatter=0.0) if side == -better else rows
        overall = (sure.mass * sure.mean).sum() / sure.n_rows
        variance = (sure.scatter + sure.mass * (sure.mean - overall) ** 2).sum() / sure.n_rows
        bound = sure.mean - better * margin_of_mean(sure.scatter / self._divisor, count, variance)
        return np.where(self._share_on(-better) < 1 - _NOTICEABLE, bound, np.nan)

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return each row's expected value, or its likeliest class.

        Parameters
        ----------
        X : rows
            In any form that `transform` takes.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._outcome(self._expected(X))

    def predict_proba(self, X: RowsLike) -> np.ndarray:
        """Return each row's probability of each of `classes`.

        Parameters
        ----------
        X : rows
            In any form that `transform` takes.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        self._require("class")
        return self._expected(X)

    def _expected(self, X: RowsLike) -> np.ndarray:
        def gather(rows: RowSource, executor: Executor) -> np.ndarray:
            return placing.gather(executor, self._predictor(rows), rows)["expected"]

        return fitted_map(self.model).on_rows(X, gather)

    def _predictor(self, rows: RowSource) -> "_Predictor":
        """Return what predicts a block of such rows, on any worker."""
        self._require("property", "class")
        mass = self.statistics.known.mass
        shifts = self.statistics.deviations / (mass + PRIOR_ROWS)[:, None]
        unit = float(np.abs(shifts).max()) or 1.0
        placer = gtm_of(self.model).placer(rows.form, ("expected",), self.temperature)
        placer = replace(placer, by_node=np.column_stack([shifts / unit, mass]))
        return _Predictor(placer, self.statistics.overall, unit, self.kind == "class")

    def prediction_tables(self, X: RowsLike) -> Iterator[pa.Table]:
        """Yield a table of predictions for any number of rows, in parts. Call it as the driver.

        A row's "support" is that of its nodes, and its "percentile" is as in `transform_details`.
        """
        placed = open_map_rows(self.model, X, lazy=True)
        rows = placed.open_features("Predicting")
        predictor, percentile = (
            self._predictor(rows),
            gtm_of(self.model).placer(rows.form, ("percentile",)),
        )
        for start, stop in spans(len(rows), 16 * PIECE_ROWS):
            gather = partial(placing.gather, source=rows, start=start, stop=stop)
            results = on_driver(partial(gather, placer=predictor))
            table = {"id": placed.ids.arrow(start, stop)}
            if placed.smiles:
                table["smiles"] = placed.smiles.arrow(start, stop)
            table["predicted"] = self._outcome(results["expected"])
            if self.kind == "class":
                table |= zip(self._class_columns, results["expected"].T, strict=True)
            table["support"] = results["support"]
            yield pa.table(table | on_driver(partial(gather, placer=percentile)))

    def _outcome(self, expected: np.ndarray) -> np.ndarray:
        if self.kind == "class":
            return np.array(self.classes)[expected.argmax(1)]
        return expected[:, 0].copy()

    def summary(self, of: object = None) -> dict[str, Any]:
        """Return the counts as JSON, with the "overall" mean, or share of the class `of`."""
        about: dict[str, object] = {
            "kind": self.kind,
            "column": self.name,
            "unit": self.unit,
            "temperature": self.temperature,
            "rows": self.n_rows,
            "missing": self.n_missing,
            "censored": self.n_censored,
            "unreadable": self.census.counts["unreadable"],
            "nodes": len(self.density),
        }
        number = 0
        if self.kind == "class":
            number = self.class_number(of)
            about |= {"classes": self.classes, "class": self.classes[number]}
        if self.kind != "density":
            about["overall"] = float(self.statistics.overall[number])
        return about


@dataclass(frozen=True)
class _Predictor:
    """Gives each row's "expected" values, and the "support" of the nodes that they come from.

    The `placer` averages the nodes' shifts from the `overall` values, in multiples of `unit`.
    """

    placer: placing.Placer
    overall: np.ndarray
    unit: float
    are_shares: bool

    def __call__(self, block: Block, first_row: int) -> placing.Results:
        means = self.placer(block, first_row)["expected"]
        expected = self.overall + self.unit * means[:, :-1]
        if self.are_shares:
            expected = expected.clip(0) / expected.clip(0).sum(axis=1, keepdims=True)
        return {"expected": expected, "support": means[:, -1].copy()}


def node_frame(nodes: np.ndarray, unit: str = "node") -> pd.DataFrame:
    """Return a frame of nodes or cells: their numbers, and their coordinates."""
    frame = pd.DataFrame(nodes, columns=axis_names(nodes.shape[1]), copy=True)
    frame.insert(0, unit, np.arange(len(frame)))
    return frame
