"""What stands beside a map in a figure: its legend and its colour bar."""

import textwrap
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter
from matplotlib.transforms import ScaledTranslation

from salsa_dr.plots.figures import literal


class Legend:
    """Gathers entries under their headings and a colour bar, and then lays them out together."""

    def __init__(self) -> None:
        self.entries: dict[str, list[Line2D]] = defaultdict(list)
        self.bar: tuple[ScalarMappable, dict[str, Any]] | None = None  # a scale and its options

    def draw(self, ax: Axes) -> None:
        handles: list[Line2D] = []
        headings: list[int] = []
        for heading, entries in self.entries.items():
            if entries:
                lines = textwrap.wrap(heading, 28, max_lines=4, placeholder=" …")
                headings += range(len(handles), len(handles) + len(lines))
                handles += [*(legend_entry(line, "none") for line in lines), *entries]
        wideness = max(1, 1 / ax.get_data_ratio()) if ax.get_aspect() == 1 else 1
        left = 1.13 if ax.name == "3d" else 1 + 0.03 / wideness  # in widths of the axes
        stacked = len(handles) <= 10  # the legend stands above the bar, or else to its right
        if self.bar:
            scale, options = self.bar
            foot, height = (0, 0.54) if handles and stacked else (0.15, 0.7)
            place = ax.inset_axes((left, foot, 0.035 / wideness, height))
            bar = ax.figure.colorbar(scale, place, **options)
            bar.ax.yaxis.set_minor_formatter(NullFormatter())
        if not handles:
            return
        inches_aside = 1.05 if self.bar and not stacked else 0
        legend = ax.legend(
            handles=handles,
            frameon=False,
            fontsize=8.5,
            loc="upper left",
            bbox_to_anchor=(left - 0.02 / wideness, 1),
            bbox_transform=ax.transAxes
            + ScaledTranslation(inches_aside, 0, ax.figure.dpi_scale_trans),
            handletextpad=0.2,
            labelspacing=0.3 if len(handles) > 18 else 0.55,
        )
        for number in headings:
            legend.get_texts()[number].set_fontweight("bold")


def legend_entry(name: str, color: str, count: float | None = None, **style: Any) -> Line2D:
    """Return a marker with a label. Its first space keeps a name such as _x from being left out."""
    style = {"marker": "o", "markersize": 6.5, "mew": 0, **style}
    text = literal(name, 32) if count is None else f"{literal(name, 24)} ({count:,.0f})"
    return Line2D([], [], ls="", color=color, label=f" {text}", **style)


def open_ends(values: np.ndarray, low: float, high: float) -> str:
    """Return a colour bar's `extend`: the ends of its scale that some values lie beyond."""
    if (values < low).any():
        return "both" if (values > high).any() else "min"
    return "max" if (values > high).any() else "neither"
