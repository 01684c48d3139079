"""Writing Matplotlib figures, with users' text kept as text."""

import os
from io import BytesIO
from typing import Any

from salsa_dr.errors import InputError
from salsa_dr.storage.outputs import PICTURE, SIGNATURE
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.staging import write_file

MOST_PIXELS = 100_000_000


def require_drawable(size: Any, dpi: float) -> None:
    """Refuse a size, in inches, whose pixels would fill the memory."""
    if (pixels := size[0] * size[1] * dpi**2) > MOST_PIXELS:
        raise InputError(
            f"The figure would have {pixels:,.0f} pixels, beyond the limit of {MOST_PIXELS:,}. "
            "Lower --size or --dpi."
        )


def save_figure(figure: Any, path: PathLike, dpi: float = 150, overwrite: bool = False) -> None:
    """Write a figure, whole or not at all, in the format that `path` ends in."""
    from matplotlib import rc_context

    require_drawable(figure.get_size_inches(), dpi)
    suffix = os.fspath(path).rpartition(".")[2].lower()
    signed: dict[str, Any] = {"metadata": {"Creator": SIGNATURE}}
    if suffix == "jpg":
        signed = {"pil_kwargs": {"comment": SIGNATURE}}
    with rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
        figure.savefig(image := BytesIO(), format=suffix, dpi=dpi, **signed)
    write_file(path, image.getvalue(), overwrite, PICTURE)


def literal(text: str, most: int | None = None) -> str:
    """Keep Matplotlib from reading dollar signs as mathematics.

    Beyond `most` characters the middle is left out, since names often differ only at the end.
    """
    if most and len(text) > most:
        text = f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
    return text.replace("$", r"\$")
