"""Passes that share rows and their values among a fitted GTM's nodes."""

import operator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import TypeVar

import numpy as np

from salsa_dr import progress
from salsa_dr.analysis.landscapes.node_sums import MoleculesAtNodes, NodeSums, tally
from salsa_dr.analysis.maps.column_values import Values
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor, LoadedRows
from salsa_dr.methods.gtm.model import GTMModel
from salsa_dr.methods.gtm.row_results import GTMPlacer
from salsa_dr.storage.rows import Block, stack

MOST_CLASSES = 256
FEW_NUMBERS = 12  # whole numbers are classes if there are no more than these
PRIOR_ROWS = 0.5  # of the overall mean, added to each node for predicting
_MOST_LEFT_OUT = 4000
_TEMPERATURES = 9


_Key = TypeVar("_Key")


@dataclass(frozen=True)
class NodeStatistics:
    """The rows without a value, and those with one: by class, or else in `measured` by side.

    `molecules` are the distinct rows that have a value, and `extremes` the least and greatest one.
    """

    missing: NodeSums
    classes: dict[str | float, NodeSums] = field(default_factory=dict)
    measured: dict[int, NodeSums] = field(default_factory=dict)
    molecules: MoleculesAtNodes = field(
        default_factory=lambda: MoleculesAtNodes(np.empty(0, np.int64))
    )
    extremes: tuple[float, float] = (np.inf, -np.inf)
    kind: str = "auto"

    def __add__(self, other: "NodeStatistics") -> "NodeStatistics":
        lows, highs = zip(self.extremes, other.extremes, strict=True)
        both = NodeStatistics(
            missing=self.missing + other.missing,
            molecules=self.molecules + other.molecules,
            extremes=(min(lows), max(highs)),
            kind=self.kind,
        )
        if not (self.measured or other.measured):
            classes = _added(self.classes, other.classes)
            if _are_classes(len(classes), self.kind):
                return replace(both, classes=classes)
        sides = (one.measured or {0: one.known} for one in (self, other))
        return replace(both, measured=_added(*sides))

    @cached_property
    def known(self) -> NodeSums:
        """All the rows that have a value. A class that is a number counts as that number."""
        if self.measured:
            return reduce(operator.add, (self.measured[side] for side in sorted(self.measured)))
        each = [
            one if isinstance(key, str) else replace(one, mean=key)
            for key, one in sorted(self.classes.items())
        ]
        return reduce(operator.add, each, NodeSums(0, np.zeros_like(self.missing.mass)))

    @cached_property
    def sums(self) -> np.ndarray:
        """Each node's mass of each class in order, or its mass times its mean: (K, columns)."""
        if self.measured:
            return (self.known.mass * self.known.mean)[:, None]
        return np.column_stack([self.classes[key].mass for key in sorted(self.classes)])

    @property
    def overall(self) -> np.ndarray:
        """The classes' shares among all the rows, or their mean value."""
        return self.sums.sum(axis=0) / self.known.mass.sum()

    @property
    def deviations(self) -> np.ndarray:
        """How far each node's sums lie above what `overall` would give."""
        return self.sums - self.known.mass[:, None] * self.overall


def _added(first: dict[_Key, NodeSums], second: dict[_Key, NodeSums]) -> dict[_Key, NodeSums]:
    return first | second | {key: one + second[key] for key, one in first.items() if key in second}


def _are_classes(count: int, kind: str) -> bool:
    if kind == "class" and count > MOST_CLASSES:
        raise InputError(
            f"The values name over {MOST_CLASSES} classes, which is the limit. Group them, or "
            "if they are measurements, ask for a property landscape."
        )
    return kind == "class" or count <= FEW_NUMBERS


def _of_block(
    placer: GTMPlacer, column: Values | None, kind: str, block: Block, first_row: int
) -> NodeStatistics:
    n_rows, count = block.shape[0], partial(tally, placer, block, first_row)
    if column is None:
        return NodeStatistics(count(np.ones(n_rows, bool)))
    values, sides, names = column.read(first_row, first_row + n_rows)
    kind = kind if names is None else "class"
    known = ~np.isnan(values)
    numbers = values[known]
    homes = np.full(n_rows, -1, np.int64)  # counting fills in each row's most likely node
    classes, measured = {}, {}
    whole = kind == "auto" and not sides.any() and (numbers == np.rint(numbers)).all()
    if (kind == "class" or whole) and _are_classes(len(distinct := np.unique(numbers)), kind):
        for value in distinct.tolist():
            classes[names[int(value)] if names else value] = count(values == value, homes=homes)
    else:
        for side in (0, 1, -1) if sides.any() else (0,):
            measured[side] = count(known & (sides == side), values, homes=homes)
    return NodeStatistics(
        missing=count(~known),
        classes=classes,
        measured=measured,
        molecules=MoleculesAtNodes.of(block, homes),
        extremes=(numbers.min(initial=np.inf), numbers.max(initial=-np.inf)),
        kind=kind,
    )


@dataclass(frozen=True)
class NodeStatisticsPass:
    """Loaded rows with their values. `kind` is "class", "property" or "auto"."""

    executor: Executor
    rows: LoadedRows
    model: GTMModel
    values: Values | None
    kind: str

    def at(self, temperature: float) -> NodeStatistics:
        """Make one pass."""
        placer = self.model.placer(self.rows.source.form, ("embedding",), temperature)
        work = partial(_of_block, placer, self.values, self.kind)
        with progress.task("Sharing rows among the nodes", len(self.rows.source)) as task:
            return self.executor.map_reduce(work, self.rows, task.advance)

    def best(self, at_one: NodeStatistics) -> tuple[float, NodeStatistics]:
        """Return the temperature at which rows are best predicted from the others, and its pass.

        The candidates halve from where the posteriors span the data's widest direction.
        """
        model, best = self.model, at_one
        if self.values is None or best.known.n_rows < 2:
            return 1.0, best
        step = -(-best.known.n_rows // _MOST_LEFT_OUT)
        picked = self.executor.map_reduce(partial(_some_known, self.values, step), self.rows)
        block = stack([rows for rows, _ in picked])
        values = [value for _, some in picked for value in some]
        if not best.measured:
            numbers = {key: n for n, key in enumerate(sorted(best.classes))}
            truth = np.eye(len(numbers))[[numbers[value] for value in values]]
        else:
            truth = np.array(values)[:, None]

        hottest = model.critical_temperature / model.parameters.noise_variance
        ladder = hottest / 2.0 ** np.arange(_TEMPERATURES)
        chosen, least = 1.0, self._left_out_error(1.0, best, block, truth)
        for exact in ladder[ladder > 1.4][::-1]:
            temperature = float(f"{exact:.2g}")
            statistics = self.at(temperature)
            if (error := self._left_out_error(temperature, statistics, block, truth)) < least:
                chosen, least, best = temperature, error, statistics
        return chosen, best

    def _left_out_error(
        self, temperature: float, statistics: NodeStatistics, block: Block, truth: np.ndarray
    ) -> float:
        """Return the squared error of predicting each row with its own share taken out."""
        placer = self.model.placer(self.rows.source.form, ("responsibilities",), temperature)
        mass, deviations = statistics.known.mass + PRIOR_ROWS, statistics.deviations
        step, error = max(1, 2**19 // self.model.grid.n_nodes), 0.0
        for start in range(0, len(truth), step):
            own = truth[start : start + step] - statistics.overall
            shares = placer(block[start : start + step], 0)["responsibilities"]
            weights = shares / (mass - shares)
            predicted = weights @ deviations - own * np.einsum("nk,nk->n", weights, shares)[:, None]
            error += float(np.square(predicted - own).sum())
        return error


def _some_known(
    column: Values, step: int, block: Block, first_row: int
) -> list[tuple[Block, list]]:
    """Return every `step`-th row that has a value, and those values."""
    values, _, names = column.read(first_row, first_row + block.shape[0])
    rows = np.flatnonzero(~np.isnan(values))[::step]
    return [(block[rows], [names[int(v)] if names else v for v in values[rows].tolist()])]
