"""From input files to an index, and from queries to a table of hits: what `salsa-dr search` runs.

All must be called as an executor's driver.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.ingest import input_identity
from salsa_dr.io.reading import InputFiles
from salsa_dr.io.sources import as_paths
from salsa_dr.io.types import RowsLike
from salsa_dr.neighbors.files import share_options
from salsa_dr.neighbors.lists import ranges
from salsa_dr.neighbors.nearest import N_NEIGHBORS
from salsa_dr.search.answers import Query
from salsa_dr.search.index_model import INDEX
from salsa_dr.search.similarity_index import SimilarityIndex
from salsa_dr.storage import listing, paths, stores
from salsa_dr.storage.maps import INSIDE
from salsa_dr.storage.records import Column
from salsa_dr.storage.staging import staged

if TYPE_CHECKING:
    import pandas as pd


def readings(reading: InputFiles) -> tuple[InputFiles, InputFiles]:
    """Split the first file from the queries. The reading options go to those that are files."""
    rows = replace(reading, files=reading.files[:1])
    asked = replace(reading, files=reading.files[1:])
    for file in asked.files:
        if as_paths([str(file)]) is None:
            raise InputError(f"{file} does not exist. If it is a structure, give it with --smiles.")
        listing.expand(file)  # before any index is built
    return share_options(rows, asked) if asked.files else (rows, asked)


def open_index(
    rows: InputFiles,
    settings: dict[str, Any],
    save: str | None,
    data: str | None,
    overwrite: bool,
    folder: str,
) -> SimilarityIndex:
    """Open a saved index, or build one. Unless it is to be saved, files are read into `folder`."""
    if stores.store_kind(rows.files[0]) == INDEX:
        if fixed := [*settings, *rows.options, *(["save"] if save else [])]:
            raise InputError(
                f"{rows.files[0]} is an index already, so --{fixed[0].replace('_', '-')} has "
                "nothing to act on. Leave it out, or give the dataset."
            )
        return SimilarityIndex.load(rows.files[0], data)
    if data:
        raise InputError(
            f"--data is for an index whose dataset has moved, and {rows.files[0]} is no index."
        )
    index = SimilarityIndex(**settings)
    index.sketch = None if index.sketch == "none" else index.sketch
    index._check_parameters()
    if save is None:
        return _built(index, rows, folder)
    identity = input_identity(rows.files, **rows.options)
    with staged(save, identity, overwrite, INDEX, inputs=rows.inputs) as stage:
        for name in ("zarr.json", "model"):  # that a cut run with other settings may have left
            paths.remove(f"{stage.path}/{name}")
        with current_executor() as executor:
            _built(index, rows, stage.path)._state.write(executor, stage, index.n_samples_fit_)
    return SimilarityIndex.load(save)


def _built(index: SimilarityIndex, rows: InputFiles, folder: str) -> SimilarityIndex:
    source, origin = rows.rows(f"{folder}/{INSIDE}")
    with current_executor() as executor:
        return index._adopt(index._build(source, origin, executor))


def hits(
    index: SimilarityIndex,
    asked: InputFiles | tuple[str, ...],
    n_neighbors: int | None,
    radius: float | None,
    similarity: float | None,
    folder: str,
) -> "pd.DataFrame":
    """Return a frame with a line for each hit of some files' rows, or of some SMILES."""
    import pandas as pd

    tanimoto = index.metric_ == "tanimoto"
    if similarity is not None and not tanimoto:
        raise InputError(
            f"--similarity is for Tanimoto, and the metric is {index.metric_}. Give --radius."
        )
    radius = radius if similarity is None else 1 - similarity
    count = n_neighbors or min(N_NEIGHBORS, index.n_samples_fit_)
    queries: RowsLike
    names: Column | np.ndarray
    if isinstance(asked, InputFiles):
        queries, origin = asked.rows(f"{folder}/queries.zarr", index.features_)
        names = origin.annotations().ids
    else:
        queries, names = list(asked), np.array(asked, object)
    found = index._search(queries, Query(count=count) if radius is None else Query(radius=radius))
    records, rows = index.annotations(), found.indices
    columns = {"query": names[found.owners], "rank": ranges(1, found.counts)}
    if index.window:
        rows, starts = index.locate(rows)
    if not index.window or index._state.source.shape[1] > 1:  # one long series needs no id
        columns["id"] = records.ids[rows]
    if index.window:
        columns["start"] = starts
    columns["distance"] = found.distances
    if tanimoto:
        columns["similarity"] = 1 - found.distances
    if records.smiles is not None:
        columns["smiles"] = records.smiles[rows]
    if not index.window:
        own = {f"data_{n}" if n in columns else n: one for n, one in records.columns.items()}
        columns |= {name: one[rows] for name, one in own.items()}
    return pd.DataFrame(columns)
