"""The marks on a map itself for what a figure points out: rings, a star, and lines for cliffs."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from salsa_dr.plots.cards import INK
from salsa_dr.plots.findings import Findings
from salsa_dr.plots.legend import Legend, legend_entry
from salsa_dr.plots.marks import scatter
from salsa_dr.plots.view import View

CLIFF = "#e0115f"
_HIT = "#ffd43b"
_HALO = [withStroke(linewidth=2.2, foreground="white")]  # so that a mark shows on dark spots
_SHORTEST_LINE = 0.012  # that can be seen, as a share of the view


def draw_findings(ax: Axes, findings: Findings, view: View, legend: Legend) -> None:
    """Mark what lies in the view. A cliff whose line is too short to see gets a ring."""

    def mark(places: np.ndarray, diameter: float, label: str, **look: object) -> int:
        shown = places[view.shows(places)]
        look = {"fc": "none", "ec": INK, "linewidths": 1.0, "zorder": 4.5} | look
        scatter(ax, shown, diameter**2, label=label, path_effects=_HALO, **look)
        return len(shown)

    entries = legend.entries["marked"]
    hollow = {"mfc": "none", "mew": 1}
    if findings.cards:
        mark(np.array([card.place for card in findings.cards]), 7, "carded")
    if len(findings.hit) and mark(findings.hit, 15, "hit", marker="*", fc=_HIT, zorder=4.6):
        entries.append(legend_entry("hit", _HIT, marker="*", markersize=12, mew=0.8, mec=INK))
    if len(findings.neighbors):
        count = mark(findings.neighbors, 7, "neighbours")
        entries.append(legend_entry("its neighbours", INK, count, **hollow))
    if len(findings.cliffs):
        cliffs = findings.cliffs[view.shows(findings.cliffs).any(axis=1)]
        lines = LineCollection([*cliffs], color=CLIFF, lw=1.1, zorder=4.2, label="cliffs")
        ax.add_collection(lines, autolim=False)
        width, height = view.high - view.low
        lines.set_clip_path(Rectangle(tuple(view.low), width, height, transform=ax.transData))
        is_short = np.hypot(*(cliffs[:, 0] - cliffs[:, 1]).T) < _SHORTEST_LINE * view.span
        middles = cliffs[is_short].mean(axis=1)
        look = {"fc": "none", "ec": CLIFF, "linewidths": 0.9, "zorder": 4.2}
        scatter(ax, middles[view.shows(middles)], 7**2, label="short cliffs", **look)
        entry = legend_entry("cliffs", CLIFF, len(cliffs), **hollow)
        entry.set_linestyle("-")
        entries.append(entry)
