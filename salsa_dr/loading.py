"""`load`, which opens a saved map or index."""

from typing import Any

from salsa_dr.methods.base.saving import read_map
from salsa_dr.storage.maps import MapStore
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.stores import store_kind


def load(path: PathLike, data: PathLike | None = None) -> Any:
    """Open a saved map or similarity index, and return its fitted estimator.

    Parameters
    ----------
    path : path or URL
        What `save`, `salsa-dr fit` or `salsa-dr transform -o placed.zarr` wrote.
    data : path or URL, default=None
        Where the map's dataset is now, if it has moved. Only colouring by a column needs it.

    Returns
    -------
    estimator
        Of the class that made the store, which only the store can tell.

    Examples
    --------
    >>> import salsa_dr as sd
    >>> gtm = sd.load("map.zarr")  # doctest: +SKIP
    >>> gtm.transform(["CCO", "c1ccccc1"]).shape  # doctest: +SKIP
    (2, 2)
    """
    if store_kind(path) == "index":
        from salsa_dr.search.similarity_index import SimilarityIndex

        return SimilarityIndex.load(path, data)
    return read_map(MapStore(path, data))
