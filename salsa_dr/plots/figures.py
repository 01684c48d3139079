"""Making and writing Matplotlib figures, with users' text kept as text."""

import os
from io import BytesIO
from typing import Any, TypeAlias

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from salsa_dr.errors import InputError
from salsa_dr.storage.outputs import PICTURE, SIGNATURE
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.staging import write_file

Size: TypeAlias = tuple[float, float]  # the width and the height, in inches
MOST_PIXELS = 100_000_000
BLUE = "#225ea8"


def new_axes(
    size: Size, n_axes: int = 2, layout: str = "compressed", dpi: float | None = None
) -> Axes:
    """Return the axes of a new figure that pyplot shows."""
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=size, dpi=dpi, layout=layout)
    return figure.add_subplot(projection=projection(n_axes))


def projection(n_axes: int) -> str | None:
    """Return Matplotlib's projection for a map with so many axes."""
    return "3d" if n_axes == 3 else None


def require_projection(ax: Axes, n_axes: int) -> None:
    """Refuse axes that cannot show a map with so many axes."""
    if (n_axes == 3) != (ax.name == "3d"):
        raise InputError("A 3-D map, and no other, needs axes made with projection='3d'.")


def figure_to_save(size: Size, dpi: float) -> Figure:
    """Return a figure that pyplot does not know. Refuse one whose pixels would fill the memory."""
    if (pixels := size[0] * size[1] * dpi**2) > MOST_PIXELS:
        raise InputError(
            f"The figure would have {pixels:,.0f} pixels, beyond the limit of {MOST_PIXELS:,}. "
            "Lower --size or --dpi."
        )
    return Figure(figsize=size, layout="compressed")


def save_figure(figure: Figure, path: PathLike, dpi: float, overwrite: bool) -> None:
    """Write a figure, whole or not at all, in the format that `path` ends in."""
    suffix = os.fspath(path).rpartition(".")[2].lower()
    signature: dict[str, Any] = {"metadata": {"Creator": SIGNATURE}}
    if suffix == "jpg":
        signature = {"pil_kwargs": {"comment": SIGNATURE}}
    image = BytesIO()
    with rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
        figure.savefig(image, format=suffix, dpi=dpi, **signature)
    write_file(path, image.getvalue(), overwrite, PICTURE)


def literal(text: str, most: int | None = None) -> str:
    """Keep Matplotlib from reading dollar signs as mathematics.

    Beyond `most` characters the middle is left out, since names often differ only at the end.
    """
    if most and len(text) > most:
        text = f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
    return text.replace("$", r"\$")
