"""What a GTM's nodes stand for: the sheet's stretch, the nearest rows, and distinctive features."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from salsa_dr.analysis.arguments import MapLike, on_driver, sum_over
from salsa_dr.analysis.landscapes.feature_names import feature_names
from salsa_dr.analysis.landscapes.landscapes import node_frame
from salsa_dr.analysis.landscapes.node_sums import representatives
from salsa_dr.analysis.maps.columns import cells_at
from salsa_dr.analysis.maps.models import gtm_of, open_model
from salsa_dr.analysis.maps.opening import open_map_rows
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.gtm.model import GTMModel
from salsa_dr.parameters import Count, Range, require

Nodes: TypeAlias = int | Sequence[int] | np.ndarray

_STEP = 1e-5  # of central differences
_MOST_NEAREST = 100


def magnification(model: MapLike) -> np.ndarray:
    """Return how much the sheet is stretched at each node.

    That is `sqrt(det(J'J))`, with J the derivative of `inverse_transform`: the length, area or
    volume of data that a unit of the map stands for. It is high in the gaps between clusters.
    With `standardize`, the data is measured in standard deviations.

    Parameters
    ----------
    model : GTM or path
        A fitted GTM, or the path of its map.

    Returns
    -------
    ndarray of shape (n_nodes,)
        The magnification factors.

    References
    ----------
    Bishop, Svensén and Williams (1997). Magnification factors for the GTM algorithm. Proceedings
    of the IEE Fifth International Conference on Artificial Neural Networks, 64-69.

    Examples
    --------
    >>> from salsa_dr import GTM
    >>> X = np.random.default_rng(0).normal(size=(300, 3))
    >>> magnification(GTM(grid_size=8).fit(X)).shape
    (64,)
    """
    model = open_model(model)
    gtm = gtm_of(model, "Magnification")
    grid, weights = gtm.grid, gtm.parameters.weights[:-1]
    weights = weights if model.standardized_ else weights / gtm.space.scale
    gram = weights @ weights.T
    steps, factors = _STEP * np.eye(len(grid.shape)), []
    for nodes in np.array_split(grid.nodes, -(-grid.n_nodes * grid.n_functions // 2**21)):
        slopes = [grid.functions_at(nodes + h) - grid.functions_at(nodes - h) for h in steps]
        slope = np.stack(slopes, axis=1) / (2 * _STEP)
        factors.append(np.sqrt(np.linalg.det(slope @ gram @ slope.transpose(0, 2, 1)).clip(0)))
    return np.concatenate(factors)


def checked_nodes(nodes: Nodes, n_nodes: int) -> np.ndarray:
    """Return one node's number or several as an array, or refuse them."""
    numbers = np.atleast_1d(np.asarray(nodes))
    whole = numbers.ndim == 1 and numbers.size and numbers.dtype.kind in "iu"
    if not whole or numbers.min() < 0 or numbers.max() >= n_nodes:
        raise InputError(f"Nodes are whole numbers from 0 to {n_nodes - 1:,}, not {nodes!r}.")
    return numbers.astype(np.int64)


def describe_nodes(
    model: MapLike,
    data: RowsLike | None = None,
    nodes: Nodes | None = None,
    *,
    n_nearest: int = 3,
    n_features: int = 5,
) -> pd.DataFrame:
    """Return a frame that says what each node of a GTM stands for. One pass.

    Parameters
    ----------
    model : GTM or path
        A fitted GTM, or the path of its map or of rows placed on it.
    data : rows, default=None
        The rows to draw examples from. By default, the map's own.
    nodes : int or list of int, default=None
        The nodes to describe. By default, all.
    n_nearest : int, default=3
        How many rows to list for each node, up to 100.
    n_features : int, default=5
        How many features to list for each node.

    Returns
    -------
    DataFrame
        "node", its coordinates, "magnification", and "rows", which counts those whose most likely
        node it is. Then lists: the "ids", "smiles" and "distances" of the rows nearest to its
        centre, its own before any others; and the "features" that set its centre apart most, with
        their "values" there and "overall". A bit is named with its substructure, where known.

    Examples
    --------
    >>> from salsa_dr import GTM
    >>> X = np.random.default_rng(0).normal(size=(300, 3))
    >>> int(describe_nodes(GTM(grid_size=8).fit(X), X)["rows"].sum())
    300
    """
    require("n_features", n_features, Annotated[int, Range(0)])
    require("n_nearest", n_nearest, Count)
    if n_nearest > _MOST_NEAREST:
        raise InputError(f"n_nearest is at most {_MOST_NEAREST}. For more rows, use select.")

    def work(executor: Executor) -> pd.DataFrame:
        placed = open_map_rows(model, data, lazy=True)
        gtm, source = gtm_of(placed.model), placed.open_features("Describing nodes")
        n_nodes, count = gtm.grid.n_nodes, min(n_nearest, len(source))
        chosen = np.arange(n_nodes) if nodes is None else checked_nodes(nodes, n_nodes)
        centers, placer = gtm.parameters.centers(gtm.grid), gtm.placer(source.form, ("node",))
        find = partial(representatives, placer, chosen, centers[chosen], count)
        found = sum_over(executor, source, find, "Finding each node's rows")

        frame = node_frame(gtm.grid.nodes).assign(magnification=magnification(placed))
        frame = frame.iloc[chosen].assign(rows=found.members)
        for heading, column in {"ids": placed.ids, "smiles": placed.smiles}.items():
            if column:
                cells = np.array(cells_at(column, found.rows.ravel()).to_pylist(), object)
                frame[heading] = cells.reshape(found.rows.shape).tolist()
        unit = 1.0 if open_model(placed).standardized_ else 1 / gtm.space.scale[0]
        frame["distances"] = (unit * np.sqrt(found.squares)).tolist()

        binary = placed.spec.get("kind") == "fingerprint" or bool(placed.spec.get("binary"))
        features, values, overall = _distinctive_features(gtm, centers, chosen, n_features, binary)
        examples = frame["smiles"] if placed.smiles else [[]] * len(frame)
        frame["features"] = [*map(partial(feature_names, placed.spec), features.tolist(), examples)]
        return frame.assign(values=values.tolist(), overall=overall.tolist())

    return on_driver(work, data)


def _distinctive_features(
    gtm: GTMModel, centers: np.ndarray, chosen: np.ndarray, count: int, binary: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features in which each centre diverges most from the whole mixture."""
    mean = centers.mean(axis=0)
    values, overall = gtm.space.undo(centers[chosen]), gtm.space.undo(mean)
    if binary:
        values, overall = values.clip(0, 1), overall.clip(0, 1)
        common = overall.clip(1e-3, 1 - 1e-3)
        divergence = rel_entr(values, common) + rel_entr(1 - values, 1 - common)
    else:
        divergence = (centers[chosen] - mean) ** 2 / (
            centers.var(axis=0) + gtm.parameters.noise_variance
        )
    features = np.argsort(-divergence, axis=1, kind="stable")[:, :count]
    return features, np.take_along_axis(values, features, 1), overall[features]
