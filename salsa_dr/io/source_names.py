"""The column `source`, which says of each row which of several inputs it came from."""

import os
from collections.abc import Iterable

from salsa_dr.io.readers.names import key
from salsa_dr.storage.dataset import Summary
from salsa_dr.storage.records import SOURCE


def sources_of(summary: Summary) -> list[tuple[str, int]]:
    """Return each input's name and number of rows; nothing if the rows get no such column."""
    files = summary["files"]
    if len(files) < 2 or SOURCE in map(key, _users_columns(summary)):
        return []
    names = _short_names([file["path"] for file in files])
    counts = (file["read"] - file["rejected"] for file in files)
    return list(zip(names, counts, strict=True))


def _users_columns(summary: Summary) -> Iterable[str]:
    features = summary["features"].get("columns") or ()
    return [*summary["kept_columns"], *features, summary.get("id_column") or ""]


def _short_names(paths: list[str]) -> list[str]:
    """Name files by their own names, or from their common folder on if some names are alike."""
    names = [path.rpartition("/")[2] for path in paths]
    if len(set(names)) == len(set(paths)):
        return names
    common = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071 (commonpath refuses URLs)
    return [path[common:] for path in paths]
