"""The way in: `open_input` takes any input to rows, with their ids and other columns."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from salsa_dr.chemistry.recipes import by_parent_rule_of
from salsa_dr.errors import InputError
from salsa_dr.io import objects
from salsa_dr.io.frames import open_frame
from salsa_dr.io.ingest import Ingestion
from salsa_dr.io.matrices import DAMDS_SUFFIX, open_matrix
from salsa_dr.io.readers.options import ReadOptions, flag
from salsa_dr.io.sources import FileInput, RowsInput, as_paths, inputs_of
from salsa_dr.io.types import RowsLike
from salsa_dr.storage import stores
from salsa_dr.storage.dataset import (
    Dataset,
    MemoryDataset,
    TemporaryDataset,
    TemporaryFolder,
    open_dataset,
)
from salsa_dr.storage.feature_specs import numeric_features, require_like
from salsa_dr.storage.maps import Origin
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits, RowSource
from salsa_dr.storage.types import FeatureSpec

# Files up to this size in all are read into memory. Larger ones go to a temporary dataset.
SMALL_FILE_BYTES = 64 << 20


def open_input(
    X: RowsLike,
    *,
    like: FeatureSpec | None = None,
    matrix: bool = False,
    aside: Sequence[str] = (),
    store_at: str | None = None,
    features_only: bool = False,
    **options: object,
) -> tuple[RowSource, Origin]:
    """Return any input as a source of rows, and the place where those rows are described.

    Arrays, stores and Dask collections stay where they are. Files and molecules are read.

    Parameters
    ----------
    X : array, frame, list of SMILES, dataset, path or list of paths
    like : dict, optional
        The `features` of a fitted model. Molecules get the same fingerprint and named columns are
        chosen by name; features of another kind are refused. The width of plain numbers is for
        the caller to check.
    matrix : bool
        Whether `X` is a precomputed matrix.
    aside : list of str
        Columns that are kept, but not as features.
    store_at : str, optional
        Where to keep the dataset that files are read into, so that a stopped run resumes. The
        caller then reports its `summary`; otherwise its notes and rejections are warned of.
    features_only : bool
        Spare the work of keeping ids and other columns.
    **options
        The reading options of `ingest`.
    """
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if matrix:
        source = open_matrix(X, **given)
        return source, origin_of(source)
    chosen, X = ReadOptions.given(given, like), objects.tidied(X)
    changes_rows = chosen.drop_missing or chosen.merge_duplicates
    if as_paths(X) is None and not changes_rows:
        frame = X if objects.column_names(X) else objects.as_table(X)
        if frame is not None:
            rows, origin = open_frame(frame, chosen, aside, features_only=features_only)
            return _suited_to(like, rows), origin
    inputs = inputs_of(X, chosen)
    if len(inputs) == 1 and isinstance(only := inputs[0], RowsInput):
        acting = "drop_missing", "merge_duplicates", "usual_id_column"
        if idle := [name for name in given if name not in acting]:
            raise InputError(
                f"{only.name} already holds features, so {flag(idle[0])} has nothing to act on. "
                "Leave it out, or give the original file."
            )
        if not changes_rows:
            return _suited_to(like, only.rows), Origin() if features_only else origin_of(only.rows)
    elif aside:
        chosen = replace(chosen, label_columns=(*(chosen.label_columns or ()), *aside))
    dataset = _read(Ingestion(inputs, chosen), store_at, features_only)
    return dataset, origin_of(dataset, owned=True)


def open_rows(X: RowsLike, like: FeatureSpec | None = None) -> RowSource:
    """Return only the features of any input. See `open_input`."""
    return open_input(X, like=like, features_only=True)[0]


def origin_of(source: RowSource, owned: bool = False) -> Origin:
    """Return where a source's rows are described. An `owned` dataset is saved inside its map."""
    if isinstance(source, Matrix):
        return Origin(identity=source.identity, labels=source.labels)
    if not isinstance(source, Dataset | MemoryDataset):
        return Origin()
    id_column = source.summary.get("id_column")
    origin = Origin(identity=source.identity, owned=owned, id_column=id_column)
    if isinstance(source, MemoryDataset):
        return replace(origin, held=source)
    folder = source.folder if isinstance(source, TemporaryDataset) else None
    return replace(origin, records=source.path, dataset=source.path, folder=folder)


def _read(ingestion: Ingestion, store_at: str | None, features_only: bool) -> RowSource:
    """Read the inputs into the store `store_at`, or else into memory if they are small."""
    if (name := ingestion.inputs[0].name).lower().endswith(DAMDS_SUFFIX):
        raise InputError(
            f"{name} holds no features. If it is a damds matrix, fit mds with --metric precomputed."
        )
    if store_at:
        is_done = stores.store_kind(store_at) is not None
        return open_dataset(store_at) if is_done else ingestion.to_store(store_at)
    n_bytes = sum(one.n_bytes for one in ingestion.inputs if isinstance(one, FileInput))
    dataset: Dataset | MemoryDataset
    if (features_only or n_bytes <= SMALL_FILE_BYTES) and not ingestion.options.merge_duplicates:
        dataset = ingestion.to_memory(features_only=features_only)
    else:
        folder = TemporaryFolder()
        dataset = TemporaryDataset(ingestion.to_store(f"{folder.name}/data.zarr").path, folder)
    summary = dataset.summary
    for note in summary.get("notes", ()):
        warnings.warn(note, stacklevel=4)
    if summary["rejected"]:
        warnings.warn(
            f"{summary['rejected']:,} of {summary['read']:,} records gave no row, most often as: "
            f"{next(iter(summary['reasons']))}. Ingest {name} to list them.",
            stacklevel=4,
        )
    return dataset


def _suited_to(like: FeatureSpec | None, rows: RowSource) -> RowSource:
    """Return rows that hold features already, or refuse them if they are not those of `like`."""
    rows = by_parent_rule_of(like, rows)
    if like and (like["kind"] == "fingerprint" or isinstance(rows, Dataset)):
        spec = rows.features or numeric_features(rows.shape[1])
        binary = rows.form == "bits" or (
            spec.get("binary", True) and isinstance(pack_if_binary(rows.read(0, 1)), Bits)
        )
        require_like(spec, binary, like, getattr(rows, "path", "X"))
    return rows
