"""What a GTM's nodes stand for: the sheet's stretch, the nearest rows, and telling features."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from scipy.special import rel_entr

from salsa_dr import progress
from salsa_dr.analysis.arguments import on_driver
from salsa_dr.analysis.landscapes.feature_names import feature_names
from salsa_dr.analysis.landscapes.landscapes import node_frame
from salsa_dr.analysis.landscapes.node_sums import Representatives, representatives
from salsa_dr.analysis.maps.opening import open_map_rows
from salsa_dr.analysis.maps.subjects import features_of, gtm_of, open_model
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.gtm.model import GTMModel
from salsa_dr.parameters import Count, Range, require

_STEP = 1e-5  # of central differences
_MOST_NEAREST = 100


def magnification(model: Any) -> np.ndarray:
    """Return how much the sheet is stretched at each node, (K,).

    That is `sqrt(det(J'J))`, with J the derivative of `inverse_transform`: the length, area or
    volume of data that a unit of the map stands for. It is high in the gaps between clusters.
    With `standardize`, the data is measured in standard deviations.
    """
    model = open_model(model)
    gtm = gtm_of(model, "Magnification")
    grid, weights = gtm.grid, gtm.sheet.weights[:-1]
    weights = weights if model.standardized_ else weights / gtm.scale
    gram, steps, factors = weights @ weights.T, _STEP * np.eye(len(grid.shape)), []
    for nodes in np.array_split(grid.nodes, -(-grid.n_nodes * grid.n_functions // 2**21)):
        slopes = [grid.functions_at(nodes + h) - grid.functions_at(nodes - h) for h in steps]
        slope = np.stack(slopes, axis=1) / (2 * _STEP)
        factors.append(np.sqrt(np.linalg.det(slope @ gram @ slope.transpose(0, 2, 1)).clip(0)))
    return np.concatenate(factors)


def checked_nodes(nodes: Any, n_nodes: int) -> np.ndarray:
    """Return one node's number or several as an array, or refuse them."""
    numbers = np.atleast_1d(np.asarray(nodes))
    whole = numbers.ndim == 1 and numbers.size and numbers.dtype.kind in "iu"
    if not whole or numbers.min() < 0 or numbers.max() >= n_nodes:
        raise InputError(f"Nodes are whole numbers from 0 to {n_nodes - 1:,}, not {nodes!r}.")
    return numbers.astype(np.int64)


def describe_nodes(
    model: Any, data: Any = None, nodes: Any = None, *, n_nearest: int = 3, n_features: int = 5
) -> Any:
    """Return a frame that says what each node of a GTM stands for. One pass.

    Parameters
    ----------
    model : a fitted GTM, or the path of its map or of rows placed on it
    data : optional
        The rows to draw examples from. By default, the map's own.
    nodes : int or list of int, optional
        By default, all.
    n_nearest, n_features : int
        How many rows and features to list for each node.

    Returns
    -------
    DataFrame
        "node", its coordinates, "magnification", and "rows", which counts those whose most likely
        node it is. Then lists: the "ids", "smiles" and "distances" of the rows nearest to its
        centre, its own before any others; and the "features" that set its centre apart most, with
        their "values" there and "overall". A bit is named with its substructure, where known.
    """
    require("n_features", n_features, Annotated[int, Range(0)])
    require("n_nearest", n_nearest, Count)
    if n_nearest > _MOST_NEAREST:
        raise InputError(f"n_nearest is at most {_MOST_NEAREST}. For more rows, use select.")

    def work(executor: Executor) -> Any:
        placed = open_map_rows(model, data, lazy=True)
        gtm, source = gtm_of(placed.model, "This"), features_of(placed, "Describing nodes")
        count = gtm.grid.n_nodes
        chosen = np.arange(count) if nodes is None else checked_nodes(nodes, count)
        centres, placer = gtm.sheet.centres(gtm.grid), gtm.placer(source.form, ("node",))
        find = partial(
            representatives, placer, chosen, centres[chosen], min(n_nearest, len(source))
        )
        with (
            executor.load(source, keep=False) as rows,
            progress.task("Finding each node's rows", len(source)) as task,
        ):
            found: Representatives = executor.map_reduce(find, rows, task.advance)

        frame = node_frame(placed.model).assign(magnification=magnification(placed.model))
        frame = frame.iloc[chosen].assign(rows=found.members)
        names = {"ids": "id"} | ({"smiles": "smiles"} if placed.smiles else {})
        cells = placed.take(found.rows.ravel(), [*names.values()])
        for heading, name in names.items():
            frame[heading] = (
                np.array(cells[name].to_pylist(), object).reshape(found.rows.shape).tolist()
            )
        unit = 1.0 if placed.model.standardized_ else 1 / gtm.scale[0]
        frame["distances"] = (unit * np.sqrt(found.squares)).tolist()

        kind = placed.model.features_ or {}
        binary = kind.get("kind") == "fingerprint" or bool(kind.get("binary"))
        telling, values, overall = _telling(gtm, centres, chosen, n_features, binary)
        examples = frame["smiles"] if placed.smiles else [[]] * len(frame)
        frame["features"] = [
            feature_names(kind, *one) for one in zip(telling.tolist(), examples, strict=True)
        ]
        return frame.assign(values=values.tolist(), overall=overall.tolist())

    return on_driver(work, data)


def _telling(
    gtm: GTMModel, centres: np.ndarray, chosen: np.ndarray, count: int, binary: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features in which each centre diverges most from the whole mixture."""
    mean = centres.mean(axis=0)
    values, overall = gtm.in_data_units(centres[chosen]), gtm.in_data_units(mean)
    if binary:
        values, overall = values.clip(0, 1), overall.clip(0, 1)
        common = overall.clip(1e-3, 1 - 1e-3)
        divergence = rel_entr(values, common) + rel_entr(1 - values, 1 - common)
    else:
        divergence = (centres[chosen] - mean) ** 2 / (centres.var(axis=0) + gtm.sheet.variance)
    telling = np.argsort(-divergence, axis=1, kind="stable")[:, :count]
    return telling, np.take_along_axis(values, telling, 1), overall[telling]
