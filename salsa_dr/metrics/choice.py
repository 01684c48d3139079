"""What the parameter `metric` means for some rows."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.metrics.metrics import ALIASES, FUNCTION, Metric
from salsa_dr.storage.rows import RowSource, to_dense

MetricName: TypeAlias = Literal[
    "auto",
    "euclidean",
    "tanimoto",
    "hamming",
    "cosine",
    "manhattan",
    "sqeuclidean",
    "braycurtis",
    "canberra",
    "chebyshev",
    "correlation",
    "dice",
    "jensenshannon",
    "jaccard",
    "cityblock",
    "l1",
    "l2",
]
# The types of the parameter `metric`, where the input must be rows and where it may be a matrix.
RowMetric: TypeAlias = MetricName | Callable[..., float]
MetricLike: TypeAlias = RowMetric | Literal["precomputed"]
Proximity: TypeAlias = Literal["auto", "dissimilarity", "similarity"]


def are_fingerprints(source: RowSource) -> bool:
    """Tell the rows for which an "auto" metric or kernel is Tanimoto."""
    return (source.features or {}).get("kind") == "fingerprint"


def choose_metric(given: MetricLike, source: RowSource) -> Metric:
    """Return the metric that the parameter `metric` means for these rows."""
    if callable(given):
        return Metric(FUNCTION, function=given)
    if given != "auto":
        return Metric(ALIASES.get(given, given))
    if are_fingerprints(source):
        return Metric("tanimoto")
    refuse_unannounced_matrix(
        source,
        "Give metric='precomputed' (--metric precomputed); or name a metric, such as 'euclidean', "
        "if its columns are features.",
    )
    return Metric("euclidean")


def refuse_unannounced_matrix(source: RowSource, remedy: str) -> None:
    """Refuse a table of dissimilarities, which would pass for features and give a wrong map."""
    size = len(source)
    if size != source.shape[1] or size < 4 or source.form != "dense":
        return
    names = (source.features or {}).get("columns")
    mirrored = names and hasattr(source, "ids") and list(source.ids[:32]) == names[:32]
    if mirrored or has_zero_diagonal(source):
        raise InputError(f"The input looks like a matrix of dissimilarities. {remedy}")


def has_zero_diagonal(source: RowSource) -> bool:
    """Tell whether a square matrix begins as dissimilarities do: symmetric about zeros."""
    corner = to_dense(source.read(0, min(len(source), 32)))[:, :32]
    return bool(corner.any() and not corner.diagonal().any() and np.allclose(corner, corner.T))
