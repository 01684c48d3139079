"""A self-organising map's U-matrix: ridges where neighbouring nodes stand for unlike rows."""

from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection

from salsa_dr.errors import InputError
from salsa_dr.plots.diagnostics import axes_or_new, require_result


def plot_u_matrix(fitted: Any, ax: Any = None) -> Any:
    """Shade each node's cell by its mean distance from its neighbours; return the axes.

    The axes are in the map's coordinates, so rows can be drawn on top.
    """
    require_result(fitted, "u_matrix_", "U-matrix")
    nodes, heights, label = fitted.latent_nodes_, fitted.u_matrix_.ravel(), "distance to neighbours"
    if nodes.shape[1] > 2:
        raise InputError("A U-matrix is drawn for one or two axes. Slice u_matrix_ to draw three.")
    ax = axes_or_new(ax)
    ax.set_title(f"U-matrix: {' x '.join(map(str, fitted.grid_size_))} nodes")
    if nodes.shape[1] == 1:
        ax.bar(nodes[:, 0], heights, width=1, color="#225ea8")
        ax.set(xlabel="x", ylabel=label)
        return ax
    count, first = (6, np.pi / 6) if fitted.topology_ == "hexagonal" else (4, np.pi / 4)
    angles = first + 2 * np.pi * np.arange(count) / count
    corners = np.column_stack([np.cos(angles), np.sin(angles)]) / (2 * np.cos(first))
    cells = PolyCollection(nodes[:, None] + corners, array=heights, cmap="bone_r", edgecolor="face")
    ax.add_collection(cells)
    ax.margins(0)
    ax.autoscale_view()
    ax.set(xlabel="x", ylabel="y", aspect="equal")
    ax.figure.colorbar(cells, cax=ax.inset_axes([1.04, 0, 0.04, 1]), label=label)
    return ax
