"""`load`, which opens a saved map or index."""

from typing import Any

from salsa_dr.errors import StoreError
from salsa_dr.methods.base.registry import METHODS, method_class
from salsa_dr.storage.paths import PathLike


def load(path: PathLike, data: PathLike | None = None) -> Any:
    """Open a saved map or similarity index, and return its fitted estimator.

    Parameters
    ----------
    path : path or URL
        What `save`, `salsa-dr fit` or `salsa-dr transform -o placed.zarr` wrote.
    data : path or URL, optional
        Where the map's dataset is now, if it has moved. Only colouring by a column needs it.
    """
    from salsa_dr.methods.base.saving import read_map
    from salsa_dr.storage.maps import MapStore
    from salsa_dr.storage.stores import store_kind

    if store_kind(path) == "index":
        from salsa_dr.search.similarity_index import SimilarityIndex

        return SimilarityIndex.load(path, data)
    store = MapStore(path, data)
    if (name := store.about["method"]) not in METHODS:
        raise StoreError(f"{path} was made by the method {name!r}. Upgrade salsa-dr to open it.")
    return read_map(method_class(name), store)
