"""A collection of graphs, from matrices, NetworkX graphs or RDKit molecules."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from salsa_dr.errors import InputError

_Edge = tuple[int, int, float, Hashable]  # its tail, head, weight and label


@dataclass(frozen=True)
class Graph:
    """Directed edges with their weights, and a label for each node and each edge."""

    node_labels: list[Hashable]
    tails: np.ndarray
    heads: np.ndarray
    weights: np.ndarray
    edge_labels: list[Hashable]


def open_graphs(graphs: Iterable[object], name: str) -> list[Graph]:
    """Read each graph, and say which is at fault if one is."""
    if isinstance(graphs, str) or getattr(graphs, "ndim", 1) == 2 or hasattr(graphs, "adjacency"):
        raise InputError(f"{name} is one graph. Give a list of graphs.")
    opened = []
    for number, given in enumerate(graphs):
        try:
            graph = _open(given)
            if not (np.isfinite(graph.weights) & (graph.weights >= 0)).all():
                raise InputError("its weights must be finite and at least 0")
        except (TypeError, ValueError) as error:
            raise InputError(f"{name}[{number}] cannot be used: {error}.") from None
        opened.append(graph)
    if not opened:
        raise InputError(f"{name} is empty. Give at least one graph.")
    return opened


def _open(graph: Any) -> Graph:
    if isinstance(graph, str):
        from rdkit import Chem, rdBase

        with rdBase.BlockLogs():
            if (molecule := Chem.MolFromSmiles(graph)) is None:
                raise InputError(f"{graph!r} is not valid SMILES")
        graph = molecule
    if hasattr(graph, "GetBonds"):
        bonds: list[_Edge] = [
            (one.GetBeginAtomIdx(), one.GetEndAtomIdx(), 1, str(one.GetBondType()))
            for one in graph.GetBonds()
        ]
        bonds += [(head, tail, weight, order) for tail, head, weight, order in bonds]
        return _of_edges([atom.GetSymbol() for atom in graph.GetAtoms()], bonds)
    if hasattr(graph, "adjacency"):
        numbers = {node: number for number, node in enumerate(graph)}
        edges = [
            (numbers[tail], numbers[head], about.get("weight", 1), about.get("label"))
            for tail, head, about in graph.to_directed(as_view=True).edges(data=True)
        ]
        return _of_edges([label for _, label in graph.nodes(data="label")], edges)
    pair = isinstance(graph, tuple) and len(graph) == 2 and np.ndim(graph[0]) == 2
    matrix, labels = graph if pair else (graph, None)
    matrix = matrix.tocoo() if sparse.issparse(matrix) else np.asarray(matrix, np.float64)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"an adjacency matrix is square, but its shape is {matrix.shape}")
    labels = [None] * matrix.shape[0] if labels is None else list(labels)
    if len(labels) != matrix.shape[0]:
        raise InputError(f"it has {matrix.shape[0]:,} nodes but {len(labels):,} labels")
    ends = matrix.nonzero() if isinstance(matrix, np.ndarray) else matrix.coords
    weights = matrix[ends] if isinstance(matrix, np.ndarray) else matrix.data
    return Graph(labels, ends[0], ends[1], weights.astype(np.float64), [None] * len(weights))


def _of_edges(labels: list[Hashable], edges: list[_Edge]) -> Graph:
    tails, heads, weights, kinds = zip(*edges, strict=True) if edges else ((),) * 4
    ends = np.array(tails, int), np.array(heads, int)
    return Graph(labels, *ends, np.array(weights, np.float64), list(kinds))
