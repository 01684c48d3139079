"""Landscapes: rows and their values, shared among a GTM's nodes by responsibility."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from salsa_dr.analysis.arguments import on_driver
from salsa_dr.analysis.landscapes.node_statistics import (
    PRIOR_ROWS,
    NodeStatistics,
    NodeStatisticsPass,
)
from salsa_dr.analysis.landscapes.node_sums import MOST_MOLECULES, NodeSums
from salsa_dr.analysis.maps.opening import open_map_rows
from salsa_dr.analysis.maps.subjects import Values, features_of, gtm_of
from salsa_dr.analysis.values.measurements import Census, bound_kinds
from salsa_dr.errors import InputError, some_of
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.methods.gtm.model import GTMModel
from salsa_dr.parameters import Range, require
from salsa_dr.storage.maps import PIECE_ROWS, axis_names
from salsa_dr.storage.rows import Block, RowSource

log = logging.getLogger(__name__)

FEWEST_MOLECULES = 3  # with a value, at a node that is ranked
_NO_SUPPORT = 1e-6  # rows
_NOTICEABLE = 0.01  # share of a node's support
_SURE = 1.96  # standard errors

Temperature: TypeAlias = Annotated[float, Range(1, 1e12)] | Literal["auto"]
Kind: TypeAlias = Literal["auto", "property", "class"]


def landscape(
    model: Any,
    data: Any = None,
    column: Any = None,
    *,
    kind: str = "auto",
    temperature: float | str = 1.0,
    annotate: Any = None,
    on: str | None = None,
) -> "Landscape":
    """Share rows among a GTM's nodes, and average a value or count classes at each. One pass.

    Parameters
    ----------
    model : a fitted GTM, or the path of its map or of rows placed on it
    data : optional
        Rows in any form that `transform` takes. By default, the map's own.
    column : str or array-like, optional
        A column's name, or a value for each row. Missing values are skipped. One such as
        ">10000" counts at its bound, and makes the mean a bound too. Without a column, there is
        only the density.
    kind : {"auto", "property", "class"}
        "auto" takes text, and up to 12 different whole numbers, as classes.
    temperature : float or "auto"
        Above 1, each row is spread more widely and the landscape is smoother. "auto" takes the
        one at which rows are best predicted from the others, and costs about ten passes.
    annotate, on : optional
        A table to take the column from, and its column of ids.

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
        gtm, source = gtm_of(placed.model, "A landscape"), features_of(placed, "A landscape")
        values = None if column is None else Values.of(placed, column, kind)
        with executor.load(source, keep=temperature == "auto") as rows:
            surveyor = NodeStatisticsPass(executor, rows, gtm, values, kind)
            if isinstance(temperature, str):
                chosen, survey = surveyor.best()
            else:
                chosen, survey = float(temperature), surveyor.at(temperature)
        if values and not survey.known.n_rows:
            raise InputError(f"No row has a value of {values.name!r}. Choose another column.")
        if values is None:
            return Landscape(placed.model, None, chosen, survey)
        return Landscape(placed.model, values.name, chosen, survey, values.census)

    return on_driver(work, data)


@dataclass(frozen=True, eq=False)
class Landscape:
    """What `landscape` returns. Arrays have an entry for each node, as `latent_nodes_` has.

    Attributes
    ----------
    model, name, temperature : the GTM, the column's name, and the temperature used
    kind : "density", "property" or "class"
    density : the rows at each node; it sums to `n_rows`
    support : those of them that have a value
    mean, std : of a property; NaN where there is no support
    bounds : whether censored values make the mean a lower bound (1), an upper one (-1), or
        neither (2); 0 where it is exact
    molecules : the distinct rows with a value whose most likely node it is, counted up to 50
    classes, probabilities : the classes in order, and each one's share at each node
    n_rows, n_missing, n_censored : counts of rows
    """

    model: Any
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
        return np.asarray((bounded.mass if bounded else 0) / self._divisor)

    @property
    def density(self) -> np.ndarray:
        return np.asarray(self.statistics.known.mass + self.statistics.missing.mass)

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
    def classes(self) -> list[Any]:
        self._require("class")
        keys = sorted(self.statistics.classes)
        return [int(key) if isinstance(key, float) and key.is_integer() else key for key in keys]

    @property
    def probabilities(self) -> np.ndarray:
        self._require("class")
        return np.asarray(self.statistics.sums / self._divisor[:, None])

    @property
    def _divisor(self) -> np.ndarray:
        return np.where(self.support > _NO_SUPPORT, self.support, np.nan)

    def _require(self, *kinds: str) -> None:
        if self.kind not in kinds:
            raise InputError(
                f"This is a {self.kind} landscape, and that needs a {' or '.join(kinds)} one. "
                "Give a column, or another kind."
            )

    def class_number(self, of: Any = None) -> int:
        """Return a class's place in `classes`, however it is spelt; by default the rarest's."""
        classes = self.classes
        if of is None:
            return len(classes) - 1 - int(np.argmin(self.statistics.overall[::-1].round(6)))
        for number, name in enumerate(classes):
            if of == name or str(of) in (str(name), f"{name}.0"):
                return number
        raise InputError(f"{self.name!r} has no class {of!r}: {some_of([*map(str, classes)])}.")

    def to_frame(self) -> Any:
        """Return a pandas frame with a row for each node."""
        import pandas as pd

        frame = node_frame(self.model).assign(density=self.density)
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

    def best(self, n: int = 10, of: Any = None) -> Any:
        """Return the `n` most promising rows of `to_frame`, each with the "bound" that ranks it.

        That is the cautious end of a 95% interval, so a node needs many molecules as well as good
        ones: at least three, where any node has so many. A censored value that could be worse than
        its number counts as the worst value of all.
        `of` is a class, by default the rarest; or for a property "high", the default, or "low".
        A density landscape gives its fullest nodes.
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
        hits, square = self.probabilities[:, number] * count, _SURE**2
        reach = _SURE * np.sqrt(hits * (count - hits).clip(0) / count + square / 4)
        return np.where(hits > _NO_SUPPORT, (hits + square / 2 - reach) / (count + square), np.nan)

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
        # A node of few molecules is taken to vary as all the rows do.
        scatter = sure.scatter * count / self._divisor + 4 * variance
        bound = sure.mean - better * _SURE * np.sqrt(scatter / (count + 4) / count)
        return np.where(self._share_on(-better) < 1 - _NOTICEABLE, bound, np.nan)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's expected value, or its likeliest class."""
        return self._outcome(self._expect(X)["expected"])

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probability of each of `classes`."""
        self._require("class")
        return self._expect(X)["expected"]

    def predictor(self, rows: RowSource) -> "Predictor":
        """Return what predicts a block of such rows, on any worker."""
        self._require("property", "class")
        mass, gtm = self.statistics.known.mass, gtm_of(self.model, "A landscape")
        shifts = self.statistics.deviations / (mass + PRIOR_ROWS)[:, None]
        unit = float(np.abs(shifts).max()) or 1.0
        placer = gtm.placer(rows.form, ("expected",), self.temperature)
        placer = replace(placer, by_node=np.column_stack([shifts / unit, mass]))
        return Predictor(placer, self.statistics.overall, unit, self.kind == "class")

    def _expect(self, X: Any) -> placing.Results:
        def gather(rows: RowSource, executor: Executor) -> placing.Results:
            return placing.gather(executor, self.predictor(rows), rows)

        results: placing.Results = self.model._on_rows(X, gather)
        return results

    def prediction_tables(self, X: Any) -> Iterator[pa.Table]:
        """Yield a table of predictions for any number of rows, in parts. Call it as the driver.

        A row's "support" is that of its nodes, and its "percentile" is as in `transform_details`.
        """
        placed = open_map_rows(self.model, X, lazy=True)
        rows = features_of(placed, "Predicting")
        placers = self.predictor(rows), self.model._placer(rows.form, ("percentile",))
        for start in range(0, len(rows), step := 16 * PIECE_ROWS):
            span = start, min(start + step, len(rows))
            results, fit = (
                on_driver(
                    partial(placing.gather, placer=one, source=rows, start=span[0], stop=span[1])
                )
                for one in placers
            )
            expected = np.ascontiguousarray(results["expected"].T)
            table = {"id": placed.ids.arrow(*span)}
            table |= {"smiles": placed.smiles.arrow(*span)} if placed.smiles else {}
            table["predicted"] = self._outcome(expected.T)
            table |= (
                dict(zip(self._class_columns, expected, strict=True))
                if self.kind == "class"
                else {}
            )
            yield pa.table(table | {"support": results["support"]} | fit)

    def _outcome(self, expected: np.ndarray) -> np.ndarray:
        return (
            np.array(self.classes)[expected.argmax(1)]
            if self.kind == "class"
            else expected[:, 0].copy()
        )

    def summary(self, of: Any = None) -> dict[str, Any]:
        """Return the counts as JSON, with the "overall" mean, or share of the class `of`."""
        counts = {"rows": self.n_rows, "missing": self.n_missing, "censored": self.n_censored}
        counts["unreadable"] = self.census.counts["unreadable"]
        about: dict[str, Any] = {
            "kind": self.kind,
            "column": self.name,
            "unit": self.unit,
            "temperature": self.temperature,
        }
        about |= counts | {"nodes": len(self.density)}
        if self.kind == "class":
            number = self.class_number(of)
            about |= {"classes": self.classes, "class": self.classes[number]}
            return about | {"overall": float(self.statistics.overall[number])}
        return about | (
            {"overall": float(self.statistics.overall[0])} if self.name is not None else {}
        )


@dataclass(frozen=True)
class Predictor:
    """Gives each row's "expected" values, and the "support" of the nodes that they come from."""

    placer: placing.Placer
    overall: np.ndarray
    unit: float
    shares: bool

    def __call__(self, block: Block, first_row: int) -> placing.Results:
        means = self.placer(block, first_row)["expected"]
        expected = self.overall + self.unit * means[:, :-1]
        if self.shares:
            expected = expected.clip(0) / expected.clip(0).sum(axis=1, keepdims=True)
        return {"expected": expected, "support": means[:, -1].copy()}


def node_frame(model: Any) -> Any:
    """Return a frame of a GTM's nodes and their coordinates."""
    import pandas as pd

    gtm: GTMModel = model._model
    frame = pd.DataFrame(gtm.grid.nodes, columns=axis_names(len(gtm.grid.shape)), copy=True)
    frame.insert(0, "node", np.arange(len(frame)))
    return frame
