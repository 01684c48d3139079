"""Fast maps of very large data sets, on threads, Dask or MPI."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names are imported on first use, so that `import salsa_dr` and `salsa-dr --help` stay quick.
_METHODS = import_module(f"{__name__}.methods.registry").METHODS
_MODULES = {
    **{entry.class_name: f"methods.{entry.module}" for entry in _METHODS.values()},
    "Fingerprints": "ingestion.transformer",
    "InputError": "errors",
    "Landscape": "analysis.questions.landscapes",
    "LandscapeClassifier": "analysis.questions.predictors",
    "LandscapeRegressor": "analysis.questions.predictors",
    "SalsaError": "errors",
    "SimilarityIndex": "methods.search.similarity_index",
    "StoreError": "errors",
    "choose_gtm": "analysis.quality.choosing",
    "compare": "analysis.questions.compare",
    "describe_nodes": "analysis.questions.nodes",
    "explore": "analysis.pictures.explore",
    "geodesic_distances": "methods.graphs.geodesics",
    "ingest": "ingestion.ingest",
    "interpolate_on_graph": "methods.graphs.harmonic",
    "intrinsic_dimension": "analysis.quality.dimension",
    "landscape": "analysis.questions.landscapes",
    "load": "methods.registry",
    "magnification": "analysis.questions.nodes",
    "nearest_neighbors": "methods.graphs.neighbors",
    "neighbor_graph": "methods.graphs.neighbors",
    "open_dataset": "storage.dataset",
    "open_matrix": "ingestion.matrices",
    "plot": "analysis.pictures.plot",
    "plot_cooling": "analysis.pictures.diagnostics",
    "plot_landscape": "analysis.pictures.node_pictures",
    "plot_residual_variance": "analysis.pictures.diagnostics",
    "plot_shepard": "analysis.pictures.diagnostics",
    "plot_u_matrix": "analysis.pictures.u_matrix",
    "propagate_labels": "methods.graphs.harmonic",
    "radius_neighbors": "methods.graphs.neighbors",
    "random_walk_kernel": "methods.linear.graph_kernel",
    "score": "analysis.quality.score",
    "select": "analysis.questions.select",
    "to_frame": "analysis.maps.frames",
    "show_progress": "cli.reporting",
    "tutte_layout": "methods.graphs.harmonic",
    "using": "execution.selection",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
