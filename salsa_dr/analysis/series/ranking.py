"""What the values say about groups of rows, and the order of the most promising groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from salsa_dr.analysis.intervals import FEWEST_MOLECULES, least_share, margin_of_mean
from salsa_dr.analysis.series.activities import Activities
from salsa_dr.analysis.series.analog_rows import AnalogRows
from salsa_dr.io.values.measurements import written_signs
from salsa_dr.io.values.medians import maxima, medians


@dataclass(frozen=True)
class Ranking:
    """Judges groups by the `activities` of their rows. What is `wanted` is a class, high or low.

    `places` has each row's number among the distinct rows.
    """

    rows: AnalogRows
    places: np.ndarray
    activities: Activities
    wanted: str

    def table(self, labels: np.ndarray, n_groups: int) -> pd.DataFrame:
        """Return a row for each group, the best first, with the group's number as its index.

        `labels` has the group of each row that has a value. The column "best_row" is -1 where a
        group has no value, or no hit.
        """
        # Measuring one molecule again adds a row, but says no more about its analogues.
        pairs = np.unique(labels * len(self.places) + self.places[self.activities.rows])
        molecules = np.bincount(pairs // len(self.places), minlength=n_groups)
        groups = _Groups(labels, np.bincount(labels, minlength=n_groups), molecules)
        judge = self._by_value if self.activities.classes is None else self._by_class
        columns, is_best = judge(groups)
        best_rows = self.rows.one_of_each(self.activities.rows[is_best], labels[is_best], n_groups)
        frame = pd.DataFrame({"measured": groups.sizes, "molecules": molecules, **columns})

        bound = frame["bound"].to_numpy()
        low_first = self.activities.classes is None and self.wanted == "low"
        unranked = np.isnan(bound) | (molecules < min(FEWEST_MOLECULES, molecules.max()))
        order = np.lexsort((bound if low_first else -bound, unranked))
        return frame.assign(best_row=best_rows).iloc[order]

    def _by_class(self, groups: "_Groups") -> tuple[dict[str, np.ndarray], np.ndarray]:
        is_hit = self.activities.are(self.wanted)
        hits, share = np.bincount(groups.labels, is_hit, len(groups.sizes)), groups.means(is_hit)
        columns = {
            "hits": hits.astype(np.int64),
            "share": share,
            "enrichment": share / is_hit.mean(),
            "bound": np.where(hits, least_share(share, groups.counts), np.nan),
        }
        return columns, is_hit

    def _by_value(self, groups: "_Groups") -> tuple[dict[str, np.ndarray], np.ndarray]:
        values, relations = self.activities.values, self.activities.relations
        better, n_groups = -1 if self.wanted == "low" else 1, len(groups.sizes)
        merits, sides = better * values, better * relations
        best = maxima(merits, sides, groups.labels, n_groups)
        median = medians(values, relations, groups.labels, n_groups)
        if self.activities.are_concentrations:
            bound = np.exp(better * _cautious_mean(groups, better * np.log(values), sides))
        else:
            bound = better * _cautious_mean(groups, merits, sides)
        columns = {
            "best_relation": written_signs(better * best.relations).to_pandas(),
            "best": better * best.values,
            "median_relation": written_signs(median.relations).to_pandas(),
            "median": median.values,
            "bound": bound,
        }
        may_be_best = (sides >= 0) | (best.relations[groups.labels] < 0)
        return columns, may_be_best & (merits == best.values[groups.labels])


@dataclass(frozen=True)
class _Groups:
    """Each value's group; and each group's number of values, and of distinct molecules."""

    labels: np.ndarray
    sizes: np.ndarray
    molecules: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        """The molecules, as a divisor."""
        return np.where(self.molecules, self.molecules, np.nan)

    def means(self, values: np.ndarray) -> np.ndarray:
        order = np.argsort(values)  # so that the rounding of a sum does not follow the rows' order
        sums = np.bincount(self.labels[order], values[order], len(self.sizes))
        return sums / np.where(self.sizes, self.sizes, np.nan)


def _cautious_mean(groups: _Groups, merits: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Return the low end of each mean's interval; NaN where no value is sure to be reached.

    A value that may lie below its number counts as the lowest of all.
    """
    sure = np.where(sides < 0, merits.min(), merits)
    means = groups.means(sure)
    variances = groups.means(np.square(sure - means[groups.labels]))
    bounds = means - margin_of_mean(variances, groups.counts, float(np.sort(sure).var()))
    return np.where(groups.means(sides < 0) < 1, bounds, np.nan)
