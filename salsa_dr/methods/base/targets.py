"""What a supervised method takes as `y`: the rows' classes, or a second view of them."""

import io
import os
from collections import Counter
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from salsa_dr.chemistry.computed import ComputedColumn, properties_at
from salsa_dr.chemistry.properties import PROPERTIES
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io import objects
from salsa_dr.io.inputs import open_input
from salsa_dr.io.readers import names as naming
from salsa_dr.io.reading import is_file
from salsa_dr.io.types import RowsLike
from salsa_dr.storage import paths
from salsa_dr.storage.cells import as_type, narrowest_type
from salsa_dr.storage.feature_specs import numeric_features
from salsa_dr.storage.labels import Labels, without_blanks
from salsa_dr.storage.maps import PIECE_ROWS, Origin
from salsa_dr.storage.records import Column, MemoryColumn, StoredColumn
from salsa_dr.storage.rows import MemorySource, RowSource

Target: TypeAlias = Literal["labels", "view"]

MOST_CLASSES = 100_000


def named(target: Target | None, y: object) -> list[str]:
    """Return the columns of X that `y` names."""
    if target is None or not isinstance(y, str) or is_file(y):
        return []
    return [y] if target == "labels" else [name.strip() for name in y.split(",")]


def open_target(
    target: Target | None, y: Any, source: RowSource, origin: Origin, executor: Executor
) -> dict[str, Labels | RowSource]:
    """Return `y` as `_solve` takes it, by name; or nothing, for a method without a target."""
    if target is None:
        return {}
    if y is None:
        what = "the rows' classes" if target == "labels" else "a second view of the rows"
        raise InputError(
            f"This method requires y to be passed, but the target y is None. Give {what}: values, "
            "or the name of a column."
        )
    columns = {name: _column(name, source, origin) for name in named(target, y)}
    for name, column in columns.items():
        if isinstance(column, ComputedColumn):
            values = properties_at(executor, column.smiles, [column.name], np.arange(len(column)))
            columns[name] = MemoryColumn(values[column.name])
    if target == "view":
        return {"y": _view_of(columns) if columns else _view_beside(y, source, origin)}
    if is_file(y):
        y = _read_labels(os.fspath(y), len(source))
    elif columns:
        (y,) = columns.values()
    on_workers = isinstance(y, StoredColumn) and not source.in_memory and len(y) == len(source)
    labels = _stored_labels(y, executor) if on_workers else labels_of(y, len(source))
    if len(labels.classes) > 20 and labels.counts.max() == 1:
        raise InputError("No two rows share a label, so the labels look like ids. Give classes.")
    if len(labels.classes) < 2:
        raise InputError(f"The labels name {len(labels.classes)} class(es). Give at least two.")
    return {"y": labels}


def _column(name: str, source: RowSource, origin: Origin) -> Column:
    if name in ((source.features or {}).get("columns") or ()):
        raise InputError(
            f"Column {name!r} is one of the features. Read the table again without it: "
            f"--label-columns {name} (label_columns= in Python)."
        )
    if (records := origin.described()) is None:
        raise InputError(f"The input has no columns beside its features, so none is {name!r}.")
    columns = dict(records.columns)
    if records.smiles:
        offered = naming.unclaimed(PROPERTIES, columns)
        columns |= {name: ComputedColumn(records.smiles, name) for name in offered}
    try:
        return columns[naming.find(name, [*columns], "the column for y")]
    except InputError as error:
        raise InputError(f"Beside the input's ids and features, {error}") from None


def _read_labels(path: str, n_rows: int) -> np.ndarray:
    """Read a .npy vector, or text with a label on each line and perhaps a heading."""
    content = paths.read_bytes(path)
    try:
        if path.lower().endswith(".npy"):
            return np.asarray(np.load(io.BytesIO(content)))
        lines = [line.strip() for line in content.decode("utf-8-sig").splitlines()]
    except ValueError:
        raise InputError(f"{path} holds no labels. Give a .npy vector, or one a line.") from None
    lines = lines[1:] if len(lines) == n_rows + 1 and lines[-1] else lines
    text = pa.array(lines if any(lines[n_rows:]) else lines[:n_rows], pa.string())
    return np.asarray(as_type(text, narrowest_type(text, "integer")).to_numpy(zero_copy_only=False))


def labels_of(y: ArrayLike, n_rows: int) -> Labels:
    """Return values of any kind as labels. None, NaN and empty text mean that a row has none."""
    import pandas as pd
    from sklearn.utils.validation import column_or_1d

    has_nan = isinstance(y, list) and any(one != one for one in y)  # beside text it would be "nan"
    values = column_or_1d(np.asarray(y, object if has_nan else None), warn=True)
    if len(values) != n_rows:
        raise InputError(f"There are {len(values):,} labels for {n_rows:,} rows. Give one a row.")
    codes, classes = pd.factorize(values, sort=True)
    if len(classes) and isinstance(classes[0], str) and not classes[0]:  # it sorts first
        codes, classes = np.maximum(codes - 1, -1), classes[1:]
    counts = np.bincount(codes + 1, minlength=len(classes) + 1)[1:]
    codes = codes.astype(np.min_scalar_type(-len(classes) - 1))
    return Labels(_checked(np.asarray(classes)), counts, codes)


def _checked(classes: np.ndarray) -> np.ndarray:
    classes = np.array(classes.tolist()) if classes.dtype == object else classes
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise InputError("Input y contains infinity. Leave the label of that row empty (NaN).")
    if len(classes) > MOST_CLASSES or (classes.dtype.kind == "f" and (classes % 1).any()):
        raise InputError(
            f"Unknown label type: its {len(classes):,} different values look continuous, or like "
            "ids. Give classes, for instance by cutting the values into ranges."
        )
    return classes


def _count(column: Column, start: int) -> dict[str | float, int]:
    found = pc.value_counts(without_blanks(column.arrow(start, start + PIECE_ROWS)).drop_null())
    return dict(zip(*(part.to_pylist() for part in found.flatten()), strict=True))


def _stored_labels(column: StoredColumn, executor: Executor) -> Labels:
    """Have the workers count the classes. The labels themselves stay in their store."""
    counts: Counter[str | float] = Counter()
    for found in executor.map(partial(_count, column), range(0, len(column), PIECE_ROWS)):
        counts.update(found)
        if len(counts) > MOST_CLASSES:
            break
    classes = sorted(counts)
    return Labels(_checked(np.array(classes)), np.array([counts[one] for one in classes]), column)


def _view_of(columns: dict[str, Column]) -> RowSource:
    for name, column in columns.items():
        if column.type == "text":
            raise InputError(f"Column {name!r} holds text. A second view needs numbers.")
    values = np.column_stack([np.asarray(one, np.float64) for one in columns.values()])
    return MemorySource(values, numeric_features(len(columns), [*columns]))


def as_matrix(y: RowsLike) -> RowsLike:
    """Return a vector of numbers as one column, and anything else as it is."""
    if isinstance(y, str | os.PathLike | RowSource) or objects.as_smiles(y) is not None:
        return y
    y = y if hasattr(y, "shape") else np.asarray(y)
    return np.asarray(y)[:, None] if len(y.shape) == 1 else y


def _view_beside(y: RowsLike, source: RowSource, origin: Origin) -> RowSource:
    view, described = open_input(as_matrix(y))
    if len(view) != len(source):
        raise InputError(
            f"The second view has {len(view):,} rows and X has {len(source):,}. Give the same "
            "rows in both, in one order."
        )
    both = [records.ids for records in (origin.described(), described.described()) if records]
    if [ids.type for ids in both] == ["text", "text"]:
        for start in range(0, len(view), PIECE_ROWS):
            ours, theirs = (ids[start : start + PIECE_ROWS] for ids in both)
            if (differ := ours != theirs).any():
                row = differ.argmax()
                raise InputError(
                    f"Row {start + row:,} (counting from 0) is {ours[row]!r} in X but "
                    f"{theirs[row]!r} in the second view. Put their rows in one order."
                )
    return view
