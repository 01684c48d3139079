"""Cards on both sides of a map, each with a structure, a caption and a line to its place."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.patches import FancyBboxPatch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Bbox
from scipy.optimize import linear_sum_assignment

from salsa_dr.chemistry import supervisor
from salsa_dr.plots.view import View

MOST_CARDS = 10
INK, FAINT = "#222222", "#c8c8c8"
_CANVAS = {"width": 3000, "height": 2000, "bond_length": 28}  # with room to spare
_BONDS_ACROSS = 12  # a card is at least so many bonds wide
_DRAWING_SECONDS = 5.0
_PATH_CODES = {"M": Path.MOVETO, "L": Path.LINETO, "Q": Path.CURVE3, "C": Path.CURVE4}

# An SVG path, its colour, and whether it is filled.
Drawing = list[tuple[str, str, bool]]


@dataclass(frozen=True)
class Card:
    """What is said of one `place` on the map. `smiles` is "" where there is no structure."""

    place: np.ndarray
    heading: str
    detail: str
    smiles: str
    is_hit: bool = False


def drawings_of(cards: Sequence[Card]) -> list[Drawing]:
    """Have RDKit draw the cards' structures. One that it cannot draw stays blank."""
    structures = [*{card.smiles for card in cards} - {""}]
    maker = "salsa_dr.chemistry.line_art:LineArt"
    found = supervisor.each(maker, _CANVAS, structures, _DRAWING_SECONDS)
    drawn = {one: art for one, art in zip(structures, found, strict=True) if isinstance(art, list)}
    return [drawn.get(card.smiles, []) for card in cards]


def draw_cards(ax: Axes, view: View, cards: Sequence[Card], drawings: Sequence[Drawing]) -> None:
    """Widen the axes by a column of cards on each side.

    Cards are laid out in the map's own units and their text shrinks to fit, so none overlaps
    another or the map, at any size of figure. Each takes the slot that makes the lines shortest in
    all, and such lines never cross.
    """
    slots = _slots(view, len(cards))
    middle = (view.low[0] + view.high[0]) / 2
    edges = np.array([[s.x1 if s.x1 < middle else s.x0, (s.y0 + s.y1) / 2] for s in slots])
    places = np.array([card.place for card in cards])
    _, chosen = linear_sum_assignment(np.linalg.norm(places[:, None] - edges, axis=2))
    lines = [*np.stack([places, edges[chosen]], axis=1)]
    ax.add_collection(LineCollection(lines, color="#707070", lw=0.6, zorder=4, label="leaders"))
    for card, drawing, number in zip(cards, drawings, chosen, strict=True):
        _draw_card(ax, slots[number], card, drawing)
    whole = Bbox.union(slots).padded(0.005 * view.span)
    heights = min(whole.y0, view.low[1]), max(whole.y1, view.high[1])
    ax.set(xlim=whole.intervalx, ylim=heights, xticks=[], yticks=[], xlabel="", ylabel="")
    ax.set_frame_on(False)


def _slots(view: View, count: int) -> list[Bbox]:
    """Return the boxes in which cards may stand, in the map's units."""
    width, height = view.high - view.low
    height = max(height, 0.8 * width)
    per_side = max(3, math.ceil(count / 2))
    step, gap = height / per_side, 0.015 * height
    card_width = 0.43 * height
    bottoms = (view.low[1] + view.high[1] - height + gap) / 2 + step * np.arange(per_side)
    lefts = view.low[0] - gap - card_width, view.high[0] + gap
    return [Bbox.from_bounds(x, y, card_width, step - gap) for x in lefts for y in bottoms]


def _draw_card(ax: Axes, slot: Bbox, card: Card, drawing: Drawing) -> None:
    def band(bottom: float, top: float) -> Bbox:
        """Return a part of the card, given shares of its height."""
        margin = 0.04 * slot.width
        low, high = slot.y0 + bottom * slot.height, slot.y0 + top * slot.height
        return Bbox([[slot.x0 + margin, low], [slot.x1 - margin, high]])

    corners = f"round,pad=0,rounding_size={0.05 * slot.height}"
    fill = "#fff8dc" if card.is_hit else "white"
    frame = FancyBboxPatch((slot.x0, slot.y0), slot.width, slot.height, corners)
    frame.set(facecolor=fill, edgecolor=FAINT, linewidth=0.8, zorder=5)
    ax.add_patch(frame)
    line = 0.07 * slot.width / slot.height  # the share of the height that a line of text takes
    heading, detail = band(line + 0.02, 2 * line + 0.02), band(0.02, line + 0.02)
    if drawing:
        ax.add_collection(_Structure(ax, drawing, band(2 * line + 0.03, 0.975)), autolim=False)
    else:
        heading, detail = band(0.5, 0.7), band(0.3, 0.5)
    ax.add_artist(FittedText(heading, card.heading, 10.5, color=INK, weight="bold"))
    ax.add_artist(FittedText(detail, card.detail, 9.5, color="#444444"))


class FittedText(Text):
    """A line of text in the middle of a box in the map's units, at most `points` high."""

    def __init__(self, box: Bbox, text: str, points: float, color: str, weight: str = "normal"):
        x, y = box.get_points().mean(axis=0)
        super().__init__(x, y, text, ha="center", va="center", parse_math=False)
        self.set(color=color, fontweight=weight, zorder=6, in_layout=False)
        self._box, self._points = box, points

    def draw(self, renderer: RendererBase) -> None:
        self.set_fontsize(self._points)
        room = self._box.transformed(self.get_transform()).size
        needed = np.maximum(self.get_window_extent(renderer).size, 1)
        self.set_fontsize(self._points * min(1, 0.97 * (room / needed).min()))
        super().draw(renderer)


class _Structure(PathCollection):
    """A drawing that fills a box in the map's units. Its lines thicken as the figure grows."""

    def __init__(self, ax: Axes, drawing: Drawing, box: Bbox) -> None:
        paths = [_path(outline) for outline, _, _ in drawing]
        points = np.vstack([path.vertices for path in paths])
        low, high = points.min(axis=0) - 3, points.max(axis=0) + 3
        largest = box.width / (_BONDS_ACROSS * _CANVAS["bond_length"])
        scale = min(largest, *(box.size / (high - low)))
        placing = Affine2D().translate(*-(low + high) / 2).scale(scale, -scale)
        placing.translate(*box.get_points().mean(axis=0))
        super().__init__(
            paths,
            facecolors=[color if filled else "none" for _, color, filled in drawing],
            edgecolors=["none" if filled else color for _, color, filled in drawing],
            transform=placing + ax.transData,
            capstyle="round",
            joinstyle="round",
            snap=False,  # or the thin strokes of small letters would be lost
            zorder=6,
            label="structure",
        )

    def draw(self, renderer: RendererBase) -> None:
        pixels = abs(self.get_transform().get_matrix()[0, 0])  # of one unit of the canvas
        self.set_linewidth(2.0 * pixels / renderer.points_to_pixels(1.0))
        super().draw(renderer)


def _path(outline: str) -> Path:
    """Read the part of SVG's notation for paths that RDKit writes."""
    points: list[np.ndarray] = []
    codes: list[np.uint8] = []
    for letter, numbers in re.findall(r"([MLQC])([^A-Z]*)", outline):
        pairs = np.array(numbers.replace(",", " ").split(), float).reshape(-1, 2)
        points += [*pairs]
        codes += [_PATH_CODES[letter]] * len(pairs)
    return Path(points, codes)
