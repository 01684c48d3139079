"""How close two rows must be to count as analogues: a least similarity, or a greatest distance."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.parameters import NonNegative, Share, require
from salsa_dr.storage.types import FeatureSpec

Purpose: TypeAlias = Literal["series", "cliffs"]

# The metrics whose distance is one less a similarity.
SIMILARITIES = ("tanimoto", "dice", "cosine", "correlation", "hamming", "braycurtis")
# Denser fingerprints make any two molecules more alike, so they need a higher Tanimoto similarity.
_USUAL = {"series": 0.6, "cliffs": 0.7}
_USUAL_BY_FINGERPRINT = {
    "maccs": {"series": 0.85, "cliffs": 0.9},
    "pubchem": {"series": 0.9, "cliffs": 0.95},
    "rdkit": {"series": 0.8, "cliffs": 0.9},
}
# Under other metrics, the usual radius is the typical distance to this neighbour.
_USUAL_RANK = {"series": 10, "cliffs": 1}
_SAMPLE = 256
_DIGITS = 12  # 1 - 0.9 is just below 0.1, and would leave out the pairs at exactly 0.9


@dataclass(frozen=True)
class Closeness:
    """The parameters `similarity` and `radius`, of which at most one is given."""

    similarity: Share | None = None
    radius: NonNegative | None = None

    def __post_init__(self) -> None:
        require("similarity", self.similarity, Share | None)
        require("radius", self.radius, NonNegative | None)
        if self.similarity is not None and self.radius is not None:
            raise InputError("Give similarity or radius, not both.")

    def radius_for(
        self, purpose: Purpose, points: DistinctRows, features: FeatureSpec | None
    ) -> float:
        """Return the greatest distance of two analogues among these points."""
        metric = points.metric.name
        if self.radius is not None:
            return float(self.radius)
        if self.similarity is not None:
            if metric not in SIMILARITIES:
                raise InputError(
                    f"The metric {metric} gives distances, and no similarity. Give the greatest "
                    "distance with radius (--radius), or choose a metric such as cosine."
                )
            return round(1 - float(self.similarity), _DIGITS)
        if metric == "tanimoto":
            usual = _USUAL_BY_FINGERPRINT.get((features or {}).get("fingerprint", ""), _USUAL)
            return round(1 - usual[purpose], _DIGITS)
        return _typical_distance(points, _USUAL_RANK[purpose])


def _typical_distance(points: DistinctRows, rank: int) -> float:
    """Return the median distance from a point to its neighbour of this rank, to three digits."""
    rank = min(rank, max(1, len(points) // 10), len(points) - 1)
    queries = points.take(points.sample(_SAMPLE, seed=0))
    distances = points.searcher.nearest(queries, rank + 1)[0][:, -1]
    known = distances[np.isfinite(distances)]
    return float(f"{np.median(known):.3g}") if len(known) else 0.0
