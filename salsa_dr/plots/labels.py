"""The names of a small map's rows, placed so that none covers another."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox, IdentityTransform
from mpl_toolkits.mplot3d import Axes3D, proj3d

from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.plots.view import View

MOST_LABELED = 60
_MARKER_RADIUS = 3.0  # in points, like the distances from a marker at which a label may stand
_DISTANCES = 4, 12, 22, 34, 50, 70, 95
# To the right of a marker first, and last to its lower left.
_DIRECTIONS = np.exp(1j * np.radians([30, 0, -30, 90, 150, 180, -90, 60, -60, 120, 210, 240]))

Labels = dict[tuple[float, ...], str]


def row_labels(placed: MapRows, view: View) -> Labels:
    """Name the rows of a small map, by their position. Those at one place share a label."""
    labeled = len(placed) <= MOST_LABELED and placed.ids.type == "text"
    if not labeled or view.spacings is not None or len(view.axes) == 1:
        return {}
    stacks = defaultdict(list)
    for position, name in zip(placed.coordinates[:][:, view.axes], placed.ids, strict=True):
        if view.shows(position):
            stacks[tuple(position)].append(str(name)[:24])
    return {
        at: ", ".join(names if len(names) < 3 else [*names[:2], "…"])
        for at, names in stacks.items()
    }


class LabelLayout(Artist):
    """Moves labels to free places whenever the axes are drawn, and so at any size and zoom.

    A label that has to stand far from its row gets a line to it. One that finds no room is hidden.
    """

    zorder = 2.9  # so that it is drawn before the labels are

    def __init__(self, ax: Axes, view: View, labels: Labels) -> None:
        super().__init__()
        self._ax, self._view, self._positions = ax, view, np.array([*labels])
        look = {"fontsize": 8, "parse_math": False, "ha": "center", "va": "center", "zorder": 3}
        self._texts = [
            ax.annotate(text, (0, 0), xycoords=IdentityTransform(), in_layout=False, **look)  # type: ignore[arg-type]
            for text in labels.values()
        ]
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        ax, positions = self._ax, self._positions
        unit = ax.figure.dpi / 72  # the pixels in a point
        room = ax.bbox
        if isinstance(ax, Axes3D):
            positions = np.column_stack(proj3d.proj_transform(*positions.T, ax.get_proj())[:2])
        else:
            whole = Bbox([self._view.low, self._view.high]).transformed(ax.transData)
            room = Bbox.intersection(room, whole) or room
        markers = ax.transData.transform(positions)
        taken = np.hstack([markers - _MARKER_RADIUS * unit, markers + _MARKER_RADIUS * unit])
        for text, marker in zip(self._texts, markers, strict=True):
            text.set_visible(True)
            half = np.array(text.get_window_extent(renderer).size) / 2 + unit / 2
            free = (one for one in _boxes(marker, half, unit) if _is_free(one, taken, room))
            box = next(free, None) if room.contains(*marker) else None
            text.set_visible(box is not None)
            if box is None:
                continue
            taken = np.vstack([taken, box])
            text.xy = text.xyann = tuple(box[:2] + half)
            nearest = marker.clip(box[:2], box[2:])
            if np.hypot(*(nearest - marker)) > 2 * _DISTANCES[0] * unit:
                ends = np.column_stack([marker, nearest])
                line = Line2D(*ends, color="#888888", lw=0.5, transform=IdentityTransform())
                line.set_figure(ax.figure)
                line.draw(renderer)


def _boxes(marker: np.ndarray, half: np.ndarray, unit: float) -> Iterator[np.ndarray]:
    """Yield the left, bottom, right and top of the places for a label, the best first."""
    for distance in _DISTANCES:
        for direction in _DIRECTIONS:
            along = np.array([direction.real, direction.imag])
            center = marker + along * distance * unit + half * np.sign(along.round(6))
            yield np.concatenate([center - half, center + half])


def _is_free(box: np.ndarray, taken: np.ndarray, room: Bbox) -> bool:
    overlaps = ((box[:2] < taken[:, 2:]) & (box[2:] > taken[:, :2])).all(axis=1)
    return bool((box[:2] >= room.min).all() and (box[2:] <= room.max).all() and not overlaps.any())
