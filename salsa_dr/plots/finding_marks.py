"""The marks on a map itself for what a figure points out: rings, a star, and lines for cliffs."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle, Rectangle
from matplotlib.patheffects import withStroke

from salsa_dr.plots.cards import INK
from salsa_dr.plots.findings import Findings
from salsa_dr.plots.legend import Legend, legend_entry
from salsa_dr.plots.marks import scatter
from salsa_dr.plots.view import View

CLIFF = "#e0115f"
_HIT = "#ffd43b"
_HALO = [withStroke(linewidth=2.2, foreground="white")]  # so that a mark shows on dark spots
_SHORTEST_LINE = 0.04  # that can be seen among spots, as a share of the view


def draw_findings(ax: Axes, findings: Findings, view: View, legend: Legend) -> None:
    """Mark what lies in the view."""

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
        _draw_cliffs(ax, cliffs, view)
        entry = legend_entry("cliffs", CLIFF, len(cliffs), markersize=9, **hollow)
        entry.set_linestyle("-")
        entries.append(entry)


def _draw_cliffs(ax: Axes, cliffs: np.ndarray, view: View) -> None:
    """Short lines go under the spots, whose colours they would hide, with a ring around them."""
    reach = _SHORTEST_LINE * view.span
    is_short = np.hypot(*(cliffs[:, 0] - cliffs[:, 1]).T) < reach
    width, height = view.high - view.low
    for some, zorder in ((cliffs[is_short], 0.9), (cliffs[~is_short], 4.2)):
        lines = LineCollection([*some], color=CLIFF, lw=1.1, zorder=zorder, label="cliffs")
        ax.add_collection(lines, autolim=False)
        lines.set_clip_path(Rectangle(tuple(view.low), width, height, transform=ax.transData))
    middles = cliffs[is_short].mean(axis=1)
    while len(middles):
        is_near = np.hypot(*(middles - middles[0]).T) < reach
        center = tuple(middles[is_near].mean(axis=0))
        ax.add_patch(Circle(center, 0.75 * reach, fill=False, color=CLIFF, lw=1.1, zorder=4.2))
        middles = middles[~is_near]
