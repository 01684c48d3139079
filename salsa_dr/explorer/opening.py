"""Telling the coordinates that another tool made from rows that have yet to be mapped."""

import re
from contextlib import closing

from salsa_dr.analysis.maps.opening import is_map
from salsa_dr.analysis.maps.user_tables import typed
from salsa_dr.errors import InputError
from salsa_dr.io.readers import names as naming
from salsa_dr.io.readers.files import suffix_of
from salsa_dr.io.readers.formats import ARRAYS, read_file
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.storage import listing, paths
from salsa_dr.storage.cells import is_numeric
from salsa_dr.storage.dataset import open_dataset

_AXIS = re.compile(
    r"((?:x|map)?(?:umap|tsne|tmap|pca?|mds|gtm|dim|axis|coord(?:inate)?|component|embedding)?)"
    r"([xy012])"
)
_MOST_AXES = 3


def needs_mapping(path: str) -> bool:
    """Tell whether a path holds rows of features or molecules, and not coordinates.

    Coordinates are in columns such as x and y, or UMAP1 and UMAP2; or in at most three columns
    of numbers, with nothing beside them.
    """
    if listing.is_zarr(path) and not is_map(path):
        rows = open_dataset(path)
        return rows.features.get("kind") != "numbers" or rows.shape[1] > _MOST_AXES
    if not paths.is_file(path):
        return not is_map(path)
    try:
        with closing(read_file(path, ReadOptions(cells_only=True))) as batches:  # type: ignore[type-var]
            first = next(batches)
    except (InputError, StopIteration):  # reading it as rows will tell why
        return True
    if suffix_of(path) in ARRAYS and first.rows is not None:
        return first.rows.shape[1] > _MOST_AXES
    is_narrow = 0 < len(first.columns) <= _MOST_AXES
    if is_narrow and all(is_numeric(typed(cells).type) for cells in first.columns.values()):
        return False
    return not _names_axes([*first.columns])


def _names_axes(names: list[str]) -> bool:
    endings: dict[str, set[str]] = {}
    for match in filter(None, (_AXIS.fullmatch(naming.key(name)) for name in names)):
        endings.setdefault(match[1], set()).add(match[2])
    numbered = (ends for prefix, ends in endings.items() if prefix not in ("", "x"))
    lettered = any({"x", "y"} <= ends for ends in endings.values())
    return lettered or any(ends >= {"0", "1"} or ends >= {"1", "2"} for ends in numbered)
