"""Fast maps of very large data sets, on threads, Dask or MPI."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names are imported on first use, so that `import salsa_dr` and `salsa-dr --help` stay quick.
_METHODS = import_module(f"{__name__}.methods.base.registry").METHODS
_MODULES = {
    **{entry.class_name: f"methods.{entry.module}" for entry in _METHODS.values()},
    "Fingerprints": "io.fingerprints",
    "InputError": "errors",
    "Landscape": "analysis.landscapes.landscapes",
    "LandscapeClassifier": "analysis.landscapes.predictors",
    "LandscapeRegressor": "analysis.landscapes.predictors",
    "SalsaError": "errors",
    "SimilarityIndex": "search.similarity_index",
    "StoreError": "errors",
    "choose_gtm": "analysis.scores.choose_gtm",
    "compare": "analysis.comparison.compare",
    "describe_nodes": "analysis.landscapes.nodes",
    "explore": "explorer.explore",
    "geodesic_distances": "neighbors.geodesics",
    "ingest": "io.ingest",
    "interpolate_on_graph": "methods.spectral.harmonic",
    "intrinsic_dimension": "analysis.scores.dimension",
    "landscape": "analysis.landscapes.landscapes",
    "load": "loading",
    "magnification": "analysis.landscapes.nodes",
    "nearest_neighbors": "neighbors.nearest",
    "neighbor_graph": "neighbors.nearest",
    "open_dataset": "storage.dataset",
    "open_matrix": "io.matrices",
    "plot": "plots.plot",
    "plot_cooling": "plots.diagnostics",
    "plot_landscape": "plots.node_pictures",
    "plot_residual_variance": "plots.diagnostics",
    "plot_shepard": "plots.diagnostics",
    "plot_u_matrix": "plots.diagnostics",
    "propagate_labels": "methods.spectral.harmonic",
    "radius_neighbors": "neighbors.nearest",
    "random_walk_kernel": "methods.kernel.graph_kernel",
    "score": "analysis.scores.score",
    "select": "analysis.selection.select",
    "to_frame": "analysis.maps.frames",
    "show_progress": "cli.reporting",
    "tutte_layout": "methods.spectral.harmonic",
    "using": "execution.selection",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
