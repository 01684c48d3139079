"""Python's arrays, frames and lists, as tables of records or as sources of rows."""

import json
from collections.abc import Iterable, Iterator, Sized
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.io.readers.encoded import from_bit_strings
from salsa_dr.io.readers.sample import FROM_FRAME
from salsa_dr.storage.cells import NUMBER
from salsa_dr.storage.feature_specs import bit_features, numeric_features
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits, MemorySource, RowSource
from salsa_dr.storage.zarr_source import ZarrSource

if TYPE_CHECKING:
    import pandas as pd


def _library(data: object) -> str:
    return type(data).__module__.partition(".")[0]


def _is_molecule(item: object) -> bool:
    return hasattr(item, "GetAtoms")


def is_dask(data: object) -> bool:
    return getattr(data, "__dask_graph__", lambda: None)() is not None


def is_anndata(data: object) -> bool:
    return hasattr(data, "obsm") and hasattr(data, "var_names")


def tidied(data: Any) -> Any:
    """Collect what is lazy; name all of a frame's columns in text, if only some are."""
    if isinstance(data, Iterator):  # such as `Path.glob` gives, or one of RDKit's suppliers
        return list(data)
    if _library(data) == "polars" and hasattr(data, "collect"):
        return data.collect()
    if is_dask(data) and hasattr(data, "to_frame") and data.dtype.kind == "O":
        return data.to_frame("smiles")
    if not hasattr(data, "iloc") or not hasattr(data, "columns"):
        return data
    texts = [isinstance(name, str) for name in data.columns]
    return data.rename(columns=str) if any(texts) and not all(texts) else data


def partitions(frame: "pd.DataFrame") -> Iterator["pd.DataFrame"]:
    """Compute the partitions of a Dask frame that have rows, one at a time."""
    for number in range(frame.npartitions):
        part = frame.partitions[number].compute()
        if len(part):
            yield part.reset_index(drop=True) if only_counts(part.index) else part


def only_counts(index: "pd.Index") -> bool:
    """Tell whether a Dask frame's index is a count, which may start again in each partition."""
    return index.names == [None] and index.dtype.kind == "i"


def tables_of(frame: "pd.DataFrame") -> Iterator[pa.Table]:
    """Yield a frame as Arrow tables: one for each partition of a Dask frame, and else one."""
    return map(frame_table, partitions(frame) if is_dask(frame) else [frame])


def column_names(data: object) -> list[str] | None:
    """Return the names of a frame's columns; None for anything else, or if they are not text."""
    if isinstance(data, RowSource) or not hasattr(data, "columns"):
        return None
    names = list(data.column_names if isinstance(data, pa.Table) else data.columns)
    if not names or not all(isinstance(name, str) for name in names):
        return None
    if len(set(names)) < len(names):
        raise InputError("Two columns of the frame have the same name. Rename one.")
    return names


def holds_objects(frame: "pd.DataFrame") -> bool:
    """Tell whether a pandas frame has columns in which numbers and words may be mixed."""
    return _library(frame) == "pandas" and any(kind == np.object_ for kind in frame.dtypes)


def select(frame: "pd.DataFrame", names: list[str]) -> "pd.DataFrame":
    return frame.select(names) if isinstance(frame, pa.Table | pa.RecordBatch) else frame[names]


def as_table(data: object) -> pa.Table | None:
    """Return a frame with named columns, or a vector of SMILES or molecules, as an Arrow table."""
    if is_dask(data) or isinstance(data, RowSource):
        return None
    if column_names(data):
        return frame_table(data)
    smiles = as_smiles(data)
    return None if smiles is None else _with_index({"smiles": smiles}, data)


def frame_table(frame: "pd.DataFrame") -> pa.Table:
    """Return a frame in memory as an Arrow table, with a column for each level of its index."""
    if _library(frame) == "pandas":
        return _with_index({name: arrow_column(cells) for name, cells in frame.items()}, frame)
    table = pa.table(frame)
    return table.replace_schema_metadata({**(table.schema.metadata or {}), FROM_FRAME: ""})


def _with_index(columns: dict[str, pa.Array], data: "pd.DataFrame") -> pa.Table:
    levels = _index_columns(data.index) if _library(data) == "pandas" else {}
    index = {name: arrow_column(one) for name, one in levels.items() if name not in columns}
    about = {b"pandas": json.dumps({"index_columns": [*index]})}  # as in pandas' Parquet files
    return pa.table(index | columns, metadata={**about, FROM_FRAME: ""})


def _index_columns(index: "pd.Index") -> dict[str, "pd.Index"]:
    """Return the levels of a pandas index, unless it only numbers the rows."""
    import pandas as pd

    if index.names == [None] and index.equals(pd.RangeIndex(len(index))):
        return {}
    unnamed = ["index"] if index.nlevels == 1 else [f"level_{n}" for n in range(index.nlevels)]
    names = [unnamed[n] if name is None else str(name) for n, name in enumerate(index.names)]
    return {name: index.get_level_values(n) for n, name in enumerate(names)}


def arrow_column(series: "pd.Series") -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, TypeError):  # sparse columns, and objects of mixed types
        values = np.asarray(series)
        return pa.array(values if values.dtype != object else [_spell(v) for v in values])


def as_smiles(data: Any) -> pa.Array | None:
    """Return a vector or single column of SMILES or RDKit molecules as text; else None."""
    if isinstance(data, np.ndarray) or _library(data) in ("pandas", "polars", "pyarrow"):
        if getattr(data, "shape", (0,))[1:] not in ((), (1,)):
            return None
        values = np.asarray(data)
        data = values.ravel().tolist() if values.dtype.kind in "OUT" else None
    if not isinstance(data, list | tuple):
        return None
    first = next((item for item in data if _spell(item)), None)
    if not _is_molecule(first) and (not isinstance(first, str) or NUMBER.fullmatch(first)):
        return None
    return pa.array([_spell(item) for item in data], pa.string())


def _spell(item: object) -> str:
    if isinstance(item, str):
        return item.strip()
    if hasattr(item, "ToBitString"):
        return str(item.ToBitString())
    if _is_molecule(item):
        from rdkit import Chem

        return str(Chem.MolToSmiles(item))
    missing = item is None or (isinstance(item, float) and item != item)
    return "" if missing or type(item).__name__ == "NAType" else str(item)


def as_rows(data: Any) -> RowSource:
    """Return any array of numbers as a source of rows, copying as little as can be."""
    if isinstance(data, RowSource):
        return data
    is_vector = isinstance(data, list | tuple) or (_library(data) == "pandas" and data.ndim == 1)
    rows: RowSource
    if is_dask(data):
        from salsa_dr.execution.dask_arrays import DaskSource

        rows = DaskSource(data)
    elif _library(data) == "zarr":
        rows = ZarrSource(data)
    elif is_vector and hasattr(next(iter(data), None), "ToBitString"):
        bits = _packed(data)
        return MemorySource(bits, bit_features("bits", bits.n_bits))
    else:
        rows = MemorySource(data if isinstance(data, Bits) else pack_if_binary(_checked(data)))
    rows.features = numeric_features(rows.shape[1])
    if isinstance(rows, MemorySource):
        rows.features["binary"] = rows.form == "bits"
    return rows


def _packed(vectors: Iterable[Sized]) -> Bits:
    """Return RDKit's bit vectors as rows. NumPy would ask for each bit on its own."""
    n_bits = len(next(iter(vectors)))
    bits, faulty = from_bit_strings(pa.array(map(_spell, vectors), pa.string()), n_bits)
    if faulty:
        raise InputError(
            f"Item {min(faulty):,} (from 0) is not a vector of {n_bits:,} bits, as the first is. "
            "Remove it, or make all fingerprints in one way."
        )
    return bits


def _checked(data: Any) -> np.ndarray | sparse.csr_array:
    if type(data) is np.ndarray and data.ndim == 2 and data.size and data.dtype.char in "fdB":
        return data.astype(data.dtype.newbyteorder("="), copy=False)
    from sklearn.utils import check_array

    if _library(data) in ("pandas", "polars") and len(data.shape) == 1:
        data = data.to_list()  # its items may be vectors
    if np.ma.is_masked(data):
        data = data.astype(float).filled(np.nan)
    array = check_array(data, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    if array.dtype.kind not in "biuf":
        array = array.astype(np.float64)
    if not sparse.issparse(array):
        return np.asarray(array, array.dtype.newbyteorder("="))
    array = sparse.csr_array(array)
    if not array.has_canonical_format:
        array = array.copy()
        array.sum_duplicates()
    return array
