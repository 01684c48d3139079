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
    "Landscape": "analysis.landscapes",
    "LandscapeClassifier": "analysis.predictors",
    "LandscapeRegressor": "analysis.predictors",
    "SalsaError": "errors",
    "SimilarityIndex": "methods.similarity_index",
    "StoreError": "errors",
    "choose_gtm": "analysis.choosing",
    "compare": "analysis.compare",
    "describe_nodes": "analysis.nodes",
    "explore": "analysis.explore",
    "geodesic_distances": "methods.geodesics",
    "ingest": "ingestion.ingest",
    "interpolate_on_graph": "methods.harmonic",
    "intrinsic_dimension": "analysis.dimension",
    "landscape": "analysis.landscapes",
    "load": "methods.registry",
    "magnification": "analysis.nodes",
    "nearest_neighbors": "methods.neighbors",
    "neighbor_graph": "methods.neighbors",
    "open_dataset": "storage.dataset",
    "open_matrix": "ingestion.matrices",
    "plot": "analysis.plot",
    "plot_cooling": "analysis.diagnostics",
    "plot_landscape": "analysis.node_pictures",
    "plot_residual_variance": "analysis.diagnostics",
    "plot_shepard": "analysis.diagnostics",
    "plot_u_matrix": "analysis.u_matrix",
    "propagate_labels": "methods.harmonic",
    "radius_neighbors": "methods.neighbors",
    "random_walk_kernel": "methods.graph_kernel",
    "score": "analysis.score",
    "select": "analysis.select",
    "to_frame": "analysis.frames",
    "show_progress": "cli.reporting",
    "tutte_layout": "methods.harmonic",
    "using": "execution.selection",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
