"""What `fit` is given in Python, as rows and the place where they are described."""

import tempfile
import warnings
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from salsa_dr.errors import InputError
from salsa_dr.execution.resources import require_memory
from salsa_dr.io import objects
from salsa_dr.io.ingest import ingest
from salsa_dr.io.inputs import frame_sample, open_rows
from salsa_dr.io.matrices import open_matrix
from salsa_dr.io.readers import layout
from salsa_dr.io.readers.names import AmbiguousColumn, key
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.readers.sample import SAMPLE_ROWS
from salsa_dr.io.sources import as_paths, inputs_of, only_rows
from salsa_dr.storage.dataset import Dataset, DatasetSample
from salsa_dr.storage.maps import Origin
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.records import MemoryColumn, MemoryRecords
from salsa_dr.storage.rows import MemorySource, RowSource, to_dense

# The named features of a frame up to this size are held too, so that a map can be coloured by them.
_HELD_FEATURES, _HELD_CELLS = 64, 1_000_000


def origin_of(source: RowSource, owned: bool = False) -> Origin:
    if isinstance(source, Matrix):
        return Origin(identity=source.identity, labels=source.labels)
    if isinstance(source, DatasetSample):
        return Origin(held=MemoryRecords(len(source), source.ids, source.smiles, source.columns))  # type: ignore[arg-type]
    if not isinstance(source, Dataset):
        return Origin()
    id_column = source.summary.get("id_column")
    return Origin(source.path, source.path, source.identity, owned, id_column=id_column)


def setting_aside(names: Sequence[str], files: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return reading options under which the columns `names` are kept, but not as features."""
    if not names or only_rows(inputs_of(files, given := ReadOptions(**options))) is not None:
        return options
    return options | {"label_columns": (*(given.label_columns or ()), *names)}


def open_for_fit(
    X: Any, matrix: bool, aside: Sequence[str] = (), **options: Any
) -> tuple[RowSource, Origin]:
    """Open the rows, without the columns `aside`, under `ingest`'s reading `options`.

    A plain file becomes a dataset in a temporary folder, to be saved later.
    """
    source: RowSource
    if matrix:
        return (source := open_matrix(X, **options)), origin_of(source)
    options = {name: value for name, value in options.items() if value is not None}
    X = objects.tidied(X)
    in_python = as_paths(X) is None and not isinstance(X, RowSource)
    if in_python and not options.get("drop_missing") and (objects.column_names(X) or not options):
        return _open_object(X, aside, options)
    stored = only_rows(inputs_of(X, ReadOptions.given(options)))
    if stored is not None and options.keys() - {"drop_missing"}:
        raise InputError(
            f"The input already holds features, so {next(iter(options))} has nothing to act on. "
            "Leave it out, or give the original table."
        )
    if stored is not None and not options:
        return (source := open_rows(X)), origin_of(source)
    folder = tempfile.TemporaryDirectory(prefix="salsa-dr-")
    dataset = ingest(X, f"{folder.name}/data.zarr", **setting_aside(aside, X, options))
    if rejected := dataset.summary["rejected"]:
        warnings.warn(
            f"{rejected:,} of {dataset.summary['read']:,} records gave no row. The ids of the "
            "others are saved with the map; salsa_dr.ingest lists each rejection.",
            stacklevel=2,
        )
    weakref.finalize(origin := origin_of(dataset, owned=True), folder.cleanup)
    # Workers on other machines cannot see the folder, so they are sent the rows.
    return MemorySource(dataset.read(0, len(dataset)), dataset.features), origin


def _fetched(frame: Any, head: Any, names: list[str], n_rows: int) -> Any:
    """Return a table of some columns of a Dask frame, and of its index unless that only counts."""
    counts = head.index.names == [None] and head.index.dtype.kind == "i"
    if counts and not names:
        return None
    names = names or [*head.columns[:1]]
    require_memory(
        2 * n_rows * int(head[names].memory_usage(deep=True).sum()) // len(head),
        f"The ids and other columns of {n_rows:,} rows",
        "Store the frame with salsa_dr.ingest, and fit the dataset.",
    )
    whole = frame[names].compute()
    return objects.as_table(whole.reset_index(drop=True) if counts else whole)


def _open_object(X: Any, aside: Sequence[str], options: dict[str, Any]) -> tuple[RowSource, Origin]:
    """Open an array, a frame or SMILES. What is not a feature is held, to describe the rows."""
    names = objects.column_names(X) or []
    if aside := [name for name in names if key(name) in map(key, aside)]:
        given = ReadOptions.given(options).label_columns or ()
        options = options | {"label_columns": (*given, *aside)}
    source = open_rows(X, **options)
    kind = source.features or {}
    features = set(kind.get("columns") or kind.get("vectors") or ())
    others = [name for name in names if name not in features]
    if not objects.is_dask(X):
        table = objects.as_table(objects.select(X, others or names[:1]) if names else X)
    elif names and len(source):
        head = next(objects.partitions(X)).head(SAMPLE_ROWS)
        table = _fetched(X, head, others, len(source))
    else:
        table = None
    if table is None:
        return source, Origin()
    columns = {name: table[name] for name in table.column_names if name not in features}
    small = len(features) <= _HELD_FEATURES and len(features) * len(source) <= _HELD_CELLS
    if small and kind.get("columns") and not objects.is_dask(X):
        values = to_dense(source.read_all()).T.copy()
        columns |= zip(kind["columns"], map(pa.array, values), strict=True)
    if not columns:
        return source, Origin()
    sample, chosen = frame_sample(X if names else table), ReadOptions.given(options)
    smiles, id_column = layout.choose_layout(sample, chosen, with_ids=False).smiles, None
    with suppress(
        AmbiguousColumn
    ):  # where it is unclear which holds the ids, all are plain columns
        id_column = layout.choose_id(sample, chosen, {smiles, *features, *aside})
    roles = (
        MemoryColumn(columns.pop(name), text=True)
        if name in columns and name not in aside
        else None
        for name in (id_column, smiles)
    )
    held = MemoryRecords(len(source), *roles, {k: MemoryColumn(v) for k, v in columns.items()})  # type: ignore[call-arg, arg-type]
    return source, Origin(held=held, id_column=id_column if held.ids.type == "text" else None)
