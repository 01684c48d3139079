"""Hive's partitions: folders named key=value, which stand for a column of the files below them."""

from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa


def partition_keys(path: str) -> dict[str, str]:
    """Return the columns that a file's folders give it, as text; a missing value is empty."""
    folders = [folder for folder in PurePosixPath(path).parent.parts if folder.find("=") > 0]
    if not folders:
        return {}
    from pyarrow import dataset

    keys = {}
    for folder in folders:
        name = unquote(folder.partition("=")[0])
        partitioning = dataset.HivePartitioning(pa.schema({name: pa.string()}))
        keys[name] = dataset.get_partition_keys(partitioning.parse(f"/{folder}/"))[name] or ""
    return keys
