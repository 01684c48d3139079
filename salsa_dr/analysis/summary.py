"""What a store holds, as JSON and in words. No rows are read, and no method is imported."""

from typing import Any

from salsa_dr.errors import some_of
from salsa_dr.methods.base.registry import METHODS
from salsa_dr.storage import listing, stores
from salsa_dr.storage.dataset import open_dataset
from salsa_dr.storage.feature_specs import describe_features, numeric_features
from salsa_dr.storage.paths import PathLike


def summarize(path: PathLike) -> dict[str, Any]:
    """Describe a dataset, a map, placed rows or a plain Zarr array."""
    about: dict = {"kind": "array"} if listing.is_zarr_array(path) else stores.open_store(path)
    summary = {"path": str(path), "kind": about["kind"]}
    summary["format_version"] = about.get("format_version")
    if about["kind"] in ("array", "dataset"):
        dataset = open_dataset(path)
        summary |= {"n_rows": len(dataset), "n_features": dataset.shape[1]}
        summary |= {"features": dataset.features, "records": dataset.summary}
        return summary | {"columns": list(dataset.columns), "run": about.get("run")}
    shared = ("method", "parameters", "n_features", "features", "results", "dataset", "run")
    n_rows = about["shape"][0] if about["shape"] else None
    asked = about["parameters"].get("standardize", False)
    summary["standardized"] = about.get("standardized", asked)
    return summary | {"n_rows": n_rows} | {name: about[name] for name in shared}


def _class_name(method: str) -> str:
    """A later version may have written a method that this one does not know."""
    return METHODS[method].class_name if method in METHODS else method


def in_words(summary: dict[str, Any], brief: bool = False) -> str:
    """Lay a summary out for reading; `brief` leaves out the parameters and the run."""
    rows = "no rows" if summary["n_rows"] is None else f"{summary['n_rows']:,} rows"
    features = describe_features(summary["features"] or numeric_features(summary["n_features"]))
    if summary.get("parameters", {}).get("metric") == "precomputed":
        features = "precomputed dissimilarities"
    method = f"{_class_name(summary['method'])} " if "method" in summary else ""
    lines = {name.replace("_", " "): _plain(v) for name, v in summary.get("results", {}).items()}
    if summary.get("standardized"):
        lines["columns"] = "standardised, each to a variance of 1"
    if records := summary.get("records"):
        fates = [fate for fate in ("kept", "merged", "rejected") if fate in records]
        parts = " + ".join(f"{records[fate]:,} {fate}" for fate in fates)
        lines["records"] = f"{records['read']:,} read = {parts}"
    if summary.get("columns"):
        lines["columns"] = some_of(summary["columns"])
    if summary.get("dataset") and not brief:
        lines["dataset"] = f"{summary['dataset']['path']} (from the map)"
    if (run := summary["run"]) and not brief:
        lines |= {
            "run": f"{run['action']}, started {run['started']}",
            "parameters": _plain(run["parameters"]),
            "input": _plain(run["input"]),
            "engine": f"{run['engine']}, {run['workers']} workers",
            "time": f"{run['seconds']:.1f} s, of which {run['compute_seconds']:.1f} s compute and "
            f"{run['communication_seconds']:.1f} s communication",
            "versions": ", ".join(f"{name} {number}" for name, number in run["versions"].items()),
            "format version": str(summary["format_version"]),
        }
    title = f"{summary['path']}: {method}{summary['kind']}, {rows} of {features}"
    width = max(map(len, lines), default=0)
    return "\n".join([title, *(f"  {name:<{width}}  {text}" for name, text in lines.items())])


def _plain(value: object) -> str:
    if isinstance(value, dict):
        pairs = [f"{name}={_plain(one)}" for name, one in value.items() if one is not None]
        return ", ".join(pairs) or "defaults"
    if isinstance(value, list):
        separator = " x " if all(isinstance(one, int) for one in value) else ", "
        return separator.join(map(_plain, value[:12])) + (", ..." if len(value) > 12 else "")
    return f"{value:.5g}" if isinstance(value, float) else str(value)
