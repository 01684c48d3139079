"""The choices that change how a figure looks: its title, colours, crop and highlight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal, TypeAlias

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import (
    Colormap,
    LinearSegmentedColormap,
    ListedColormap,
    is_color_like,
    to_hex,
)

from salsa_dr.errors import InputError
from salsa_dr.plots.coloring import Coloring
from salsa_dr.plots.marks import SCALE

ColorChoice: TypeAlias = str | Colormap | Sequence[str] | None
Crop: TypeAlias = Sequence[float] | Literal["marked"] | None

_ACCENT = "#e8590c"
_MOST_DISTINCT = 24  # a list of more colours than this is a scale


@dataclass(frozen=True)
class Look:
    """`plot` describes each. The colours are checked at once, before any row is read."""

    title: str | None = None
    cmap: ColorChoice = None
    crop: Crop = None
    highlight: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        self._colormap()

    @property
    def conditions(self) -> list[str]:
        return [self.highlight] if isinstance(self.highlight, str) else [*(self.highlight or ())]

    @property
    def accent(self) -> str:
        """The colour of highlighted rows: the last of those that were chosen."""
        chosen = self._colormap()
        return _ACCENT if chosen is None else to_hex(chosen(1.0))

    def scale(self, usual: Colormap = colormaps[SCALE]) -> Colormap:
        """Return the colours of numbers. A list of colours is blended; one alone, with grey."""
        if (chosen := self._colormap()) is None:
            return usual
        if chosen.name:
            return chosen
        colors = [to_hex(chosen(number)) for number in range(chosen.N)]
        return LinearSegmentedColormap.from_list("", colors if chosen.N > 1 else ["0.9", *colors])

    def applied_to(self, coloring: Coloring | None) -> Coloring | None:
        """Give the classes the chosen colours in turn, or even steps along a scale."""
        if not (coloring and coloring.classes) or (chosen := self._colormap()) is None:
            return coloring
        count = len(coloring.classes)
        if count > chosen.N:
            raise InputError(
                f"{coloring.name!r} has {count} classes, and the colour map has only {chosen.N} "
                "colour(s). Give more, or a scale such as turbo."
            )
        steps = np.arange(count) if chosen.N <= _MOST_DISTINCT else np.linspace(0.05, 0.95, count)
        return replace(coloring, palette=tuple(map(to_hex, chosen(steps))))

    def _colormap(self) -> Colormap | None:
        """Return the choice as a colour map, which has no name if it was a list of colours."""
        choice = self.cmap
        if choice is None or isinstance(choice, Colormap):
            return choice
        if isinstance(choice, str) and choice in colormaps:
            return colormaps[choice]
        colors = [one.strip() for one in choice.split(",")] if isinstance(choice, str) else choice
        if not len(colors) or not all(map(is_color_like, colors)):
            alike = get_close_matches(str(choice), [*colormaps]) or ["viridis", "magma", "tab10"]
            raise InputError(
                f"{choice!r} is no colour map. Give one of Matplotlib's, such as "
                f"{' or '.join(alike)}, or colours such as gray,red."
            )
        return ListedColormap([*colors], name="")
