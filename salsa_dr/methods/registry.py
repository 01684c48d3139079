"""The methods by name, and `load`. This module is light: the command's help imports it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from salsa_dr.errors import StoreError

if TYPE_CHECKING:
    from salsa_dr.methods.base import Method
    from salsa_dr.storage.paths import PathLike

# The name in commands and stores: the class in the module of that name, and a line of help.
METHODS = {
    "gtm": ("GTM", "Generative topographic mapping by deterministic annealing."),
    "mds": ("MDS", "Metric, Sammon and non-metric multidimensional scaling."),
    "classical-mds": ("ClassicalMDS", "Classical scaling, or principal coordinates analysis."),
}


def method_class(name: str) -> "type[Method]":
    module = import_module(f"salsa_dr.methods.{name.replace('-', '_')}")
    found: type[Method] = getattr(module, METHODS[name][0])
    return found


def load(path: "PathLike", data: "PathLike | None" = None) -> Any:
    """Open a saved map, and return its fitted estimator.

    Parameters
    ----------
    path : path or URL
        What `save`, `salsa-dr fit` or `salsa-dr transform -o placed.zarr` wrote.
    data : path or URL, optional
        Where the map's dataset is now, if it has moved. Only colouring by a column needs it.
    """
    from salsa_dr.storage.maps import MapStore

    store = MapStore(path, data)
    if (name := store.about["method"]) not in METHODS:
        raise StoreError(f"{path} was made by the method {name!r}. Upgrade salsa-dr to open it.")
    return method_class(name).from_store(store)
