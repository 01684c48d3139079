"""Fast maps of very large data sets, on threads, Dask or MPI."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names are imported on first use, so that `import salsa_dr` and `salsa-dr --help` stay quick.
_METHODS = import_module(f"{__name__}.methods.registry").METHODS
_MODULES = {
    **{cls: f"methods.{name.replace('-', '_')}" for name, (cls, _) in _METHODS.items()},
    "Fingerprints": "ingestion.transformer",
    "InputError": "errors",
    "SalsaError": "errors",
    "StoreError": "errors",
    "ingest": "ingestion.ingest",
    "load": "methods.registry",
    "open_dataset": "storage.dataset",
    "open_matrix": "ingestion.matrices",
    "plot": "analysis.plot",
    "plot_cooling": "analysis.diagnostics",
    "plot_shepard": "analysis.diagnostics",
    "using": "execution.selection",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
