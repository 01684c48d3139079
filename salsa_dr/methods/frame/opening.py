"""What `fit` is given in Python, as rows and the place where they are described."""

import tempfile
import warnings
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from salsa_dr.errors import InputError
from salsa_dr.execution.resources import require_memory
from salsa_dr.ingestion import objects
from salsa_dr.ingestion.ingest import ingest
from salsa_dr.ingestion.inputs import open_rows
from salsa_dr.ingestion.matrices import open_matrix
from salsa_dr.ingestion.sources import as_paths, inputs_of, only_rows
from salsa_dr.storage.dataset import Dataset, HeldRows
from salsa_dr.storage.maps import Origin
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.readers import layout
from salsa_dr.storage.readers.options import Options
from salsa_dr.storage.records import HeldColumn, HeldRecords
from salsa_dr.storage.rows import MemorySource, RowSource


def origin_of(source: RowSource, owned: bool = False) -> Origin:
    if isinstance(source, Matrix):
        return Origin(identity=source.identity, labels=source.labels)
    if isinstance(source, HeldRows):
        return Origin(held=HeldRecords(len(source), source.ids, source.smiles, source.columns))  # type: ignore[arg-type]
    if not isinstance(source, Dataset):
        return Origin()
    id_column = source.summary.get("id_column")
    return Origin(source.path, source.path, source.identity, owned, id_column=id_column)


def setting_aside(names: Sequence[str], files: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return reading options under which the columns `names` are kept, but not as features."""
    if not names or only_rows(inputs_of(files, given := Options(**options))) is not None:
        return options
    return options | {"label_columns": (*(given.label_columns or ()), *names)}


def open_for_fit(
    X: Any, matrix: bool, aside: Sequence[str] = (), **options: Any
) -> tuple[RowSource, Origin]:
    """Open the rows, without the columns `aside`.

    A plain file becomes a dataset in a temporary folder, to be saved later.
    """
    source: RowSource
    if matrix:
        return (source := open_matrix(X, **options)), origin_of(source)
    if as_paths(X) is None and not isinstance(X, RowSource):
        return _open_object(objects.tidied(X), aside)
    if only_rows(inputs_of(X, Options())) is not None:
        return (source := open_rows(X)), origin_of(source)
    folder = tempfile.TemporaryDirectory(prefix="salsa-dr-")
    dataset = ingest(X, f"{folder.name}/data.zarr", **setting_aside(aside, X, options))
    for note in dataset.summary.get("notes", ()):
        warnings.warn(note, stacklevel=2)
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


def _open_object(X: Any, aside: Sequence[str]) -> tuple[RowSource, Origin]:
    """Open an array, a frame or SMILES. What is not a feature is held, to describe the rows."""
    names = objects.column_names(X) or []
    rest = [name for name in names if name not in aside]
    source = open_rows(X if rest == names else objects.select(X, rest))
    features = set((source.features or {}).get("columns") or ())
    others = [name for name in names if name not in features]
    if not objects.is_dask(X):
        head = X.head(layout.SAMPLE_ROWS) if hasattr(X, "head") else X
        table = objects.as_table(objects.select(X, others or names[:1]) if names else X)
    elif names and len(source):
        head = next(objects.partitions(X)).head(layout.SAMPLE_ROWS)
        table = _fetched(X, head, others, len(source))
    else:
        table = None
    if table is None:
        return source, Origin()
    columns = {name: table[name] for name in table.column_names if name not in features}
    if not columns:
        return source, Origin()
    id_column = smiles = None
    with suppress(InputError):  # where it is unclear which holds the ids, all are plain columns
        smiles = layout.named_smiles(layout.Sample(table, typed=True), Options())
        found = layout.choose_layout(layout.Sample(objects.as_table(head), typed=True), Options())
        id_column, smiles = found.id, found.smiles
    roles = (
        HeldColumn(columns.pop(name), text=True) if name in columns and name not in aside else None
        for name in (id_column, smiles)
    )
    held = HeldRecords(len(source), *roles, {k: HeldColumn(v) for k, v in columns.items()})  # type: ignore[call-arg, arg-type]
    return source, Origin(held=held, id_column=id_column if held.ids.type == "text" else None)
