"""What stands beside a map in a figure: its legend and its colour bar."""

from typing import Any

from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter
from matplotlib.transforms import ScaledTranslation

from salsa_dr.plots.figures import literal


class Keys:
    """A colour bar, and the legend's entries under their headings."""

    def __init__(self) -> None:
        self.groups: dict[str, list[Any]] = {}
        self.bar: tuple[Any, dict[str, Any]] | None = None

    def add(self, heading: str, entry: Any) -> None:
        self.groups.setdefault(heading, []).append(entry)

    def draw(self, ax: Any) -> None:
        handles: list[Any] = []
        headings = []
        for heading, entries in self.groups.items():
            headings.append(len(handles))
            handles += [key(heading, "none"), *entries]
        stacked = len(handles) <= 10  # the legend above the bar, or else to its right
        if self.bar:
            reach = (0, 0.54) if handles and stacked else (0.15, 0.7)
            _colour_bar(ax, self.bar[0], reach, **self.bar[1])
        if not handles:
            return
        corner = _beside(ax) - 0.02, 1
        aside = 1.05 if self.bar and not stacked else 0  # inches
        moved = ax.transAxes + ScaledTranslation(aside, 0, ax.figure.dpi_scale_trans)
        place = {"loc": "upper left", "bbox_to_anchor": corner, "bbox_transform": moved}
        spacing = {"handletextpad": 0.2, "labelspacing": 0.3 if len(handles) > 18 else 0.55}
        legend = ax.legend(handles=handles, frameon=False, fontsize=8.5, **place, **spacing)
        for number in headings:
            legend.get_texts()[number].set_fontweight("bold")


def key(
    name: str, colour: Any, count: float | None = None, diameter: float = 6.5, **style: Any
) -> Line2D:
    """Return an entry for a legend, which would leave out a label that began with _."""
    style = {"marker": "o", "markeredgewidth": 0, **style}
    text = literal(name, 32) if count is None else f"{literal(name, 24)} ({count:,.0f})"
    return Line2D([], [], ls="", color=colour, markersize=diameter, label=f" {text}", **style)


def _beside(ax: Any) -> float:
    """Return where keys begin, in widths of the axes."""
    return 1.13 if ax.name == "3d" else 1.03


def _colour_bar(ax: Any, scale: Any, reach: tuple[float, float], **options: Any) -> None:
    """Stand a bar right beside the axes. `reach` is its foot and its height, in heights of them."""
    room = ax.inset_axes([_beside(ax), reach[0], 0.035, reach[1]])
    ax.figure.colorbar(scale, cax=room, **options).ax.yaxis.set_minor_formatter(NullFormatter())
