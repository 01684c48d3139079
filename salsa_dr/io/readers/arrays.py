"""NumPy's .npy and .npz files, and the batches of any set of named arrays."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import IO, Any, Protocol

import numpy as np
import pyarrow as pa
from scipy import sparse

from salsa_dr.errors import InputError, some_of
from salsa_dr.io.readers import names as naming
from salsa_dr.io.readers.batches import Batch, RoleSummary
from salsa_dr.io.readers.files import open_bytes
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.storage import feature_specs
from salsa_dr.storage.cells import as_text
from salsa_dr.storage.rows import Bits

_FEATURE_NAMES = ("x", "data", "features", "fea", "fingerprints", "bits")
_PACKED_NAMES = ("bits", "packed", "packedbits")
_PACKED_WIDTHS = {21: feature_specs.MACCS_BITS, 111: feature_specs.PUBCHEM_BITS}
_BATCH_BYTES = 2**22


class RowArray(Protocol):
    """An array, perhaps on disk, that gives a range of its rows. A sparse one also has `nnz`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Read up to the values of a .npy file: return their shape, column order and type."""
    version = np.lib.format.read_magic(file)
    return getattr(np.lib.format, f"read_array_header_{min(version[0], 2)}_0")(file)


class _Stream:
    """A .npy stream, as an array whose row ranges are read once and in order."""

    def __init__(self, file: IO[bytes]) -> None:
        self.shape, self.by_columns, self.dtype = npy_header(file)
        self.file = file

    def __getitem__(self, rows: slice) -> np.ndarray:
        if not self.by_columns:
            return self._read((len(range(self.shape[0])[rows]), *self.shape[1:]))
        return self._whole[rows]

    @cached_property
    def _whole(self) -> np.ndarray:
        return self._read(self.shape[::-1]).T

    def _read(self, shape: tuple[int, ...]) -> np.ndarray:
        size = int(np.prod(shape)) * self.dtype.itemsize
        data = self.file.read(size)
        if len(data) < size:
            raise EOFError
        return np.frombuffer(data, self.dtype).reshape(shape)


def read_npy(path: str, options: ReadOptions) -> Iterator[Batch]:
    with open_bytes(path) as file:
        yield from array_batches({"array": _Stream(file)}, options)
        if file.read(1):
            raise InputError("more follows its first array. Save the rows as one array.")


def read_npz(path: str, options: ReadOptions) -> Iterator[Batch]:
    with open_bytes(path) as file, np.load(file) as archive:
        if {"format", "shape", "data"} <= set(archive):
            file.seek(0)
            arrays: dict[str, RowArray] = {"matrix": sparse.load_npz(file)}
        else:
            arrays = {name: _Stream(archive.zip.open(f"{name}.npy")) for name in archive}
        yield from array_batches(arrays, options)


def array_batches(
    arrays: Mapping[str, RowArray], options: ReadOptions, feature_names: Sequence[str] | None = None
) -> Iterator[Batch]:
    """Yield the rows of the feature array. Vectors with a value for each row are kept with it."""
    name = _choose_array(arrays, options)
    table = arrays[name]
    if options.transpose:
        table = sparse.csr_array(table).T if sparse.issparse(table) else table[:].T
    if sparse.issparse(table):
        table = sparse.csr_array(table)
    n_rows, width = table.shape
    vectors = {
        other: array if len(array.shape) == 1 else array[:].ravel()
        for other, array in arrays.items()
        if other != name and _is_vector(array, n_rows)
    }
    for label in options.label_columns or ():
        naming.find(label, [*vectors], "--label-columns")
    positions, numbers = _choose_columns(feature_names, width, options)
    id_name = naming.preferred([*vectors], [*naming.ID_NAMES, "ids", "cids", "names", "name"])
    if options.id_column:
        id_name = naming.find(options.id_column, [*vectors], "--id-column")
    smiles_name = naming.preferred([*vectors], naming.SMILES_NAMES)
    row_bytes = 1 + (8 * table.nnz // max(1, n_rows) if hasattr(table, "nnz") else 8 * width)
    step = max(1, _BATCH_BYTES // row_bytes)
    if chunks := getattr(table, "chunks", None):
        size = int(np.max(chunks[0]))  # Dask lists the size of each
        step = -(-step // size) * size
    n_bits = None
    for start in range(0, n_rows, step):
        rows = table[start : start + step]
        rows = sparse.csr_array(rows) if sparse.issparse(rows) else np.asarray(rows)
        if positions is not None:
            rows = rows[:, positions]
        if start == 0 and isinstance(rows, np.ndarray):
            n_bits = _packed_bits(name, rows, options)
        spec = feature_specs.bit_features("bits", n_bits) if n_bits else numbers
        if n_bits:
            rows = _as_bits(np.asarray(rows), n_bits)
        columns = {other: _text(array[start : start + step]) for other, array in vectors.items()}
        ids, smiles = columns.pop(id_name or "", None), columns.pop(smiles_name or "", None)
        roles = RoleSummary(array=name if len(arrays) > 1 else None, id_column=id_name)
        yield Batch(spec, rows, ids=ids, smiles=smiles, columns=columns, roles=roles)


def _choose_columns(
    names: Sequence[str] | None, width: int, options: ReadOptions
) -> tuple[list[int] | None, feature_specs.FeatureSpec]:
    """Return the positions of the features, or None for every column, and what they are."""
    if names is None:
        if options.columns:
            raise InputError("this array has no named columns: --columns needs a table.")
        return None, feature_specs.numeric_features(width)
    wanted = list(options.columns or (options.like or {}).get("columns") or names)
    spec = feature_specs.numeric_features(len(wanted), wanted)
    if wanted == list(names):
        return None, spec
    places = {name: number for number, name in enumerate(names)}
    if absent := [name for name in wanted if name not in places]:
        raise InputError(
            f"it lacks {len(absent):,} of the {len(wanted):,} features that are needed: "
            f"{some_of(absent)}. Give data that has them all."
        )
    return [places[name] for name in wanted], spec


def _choose_array(arrays: Mapping[str, RowArray], options: ReadOptions) -> str:
    names = [naming.find(options.array, [*arrays], "--array")] if options.array else [*arrays]
    tables = [n for n in names if len(arrays[n].shape) == 2 and arrays[n].dtype.kind in "biuf"]
    if not tables:
        found = [f"{name} ({arrays[name].dtype}, shape {arrays[name].shape})" for name in names]
        raise InputError(
            f"it holds no 2-D array of real numbers, only: {some_of(found) or 'nothing'}. "
            "Save one with a row for each sample."
        )
    wide = [name for name in tables if min(arrays[name].shape) > 1] or tables
    name = naming.preferred(wide, _FEATURE_NAMES) or naming.only(wide, "the features", "--array")
    return str(name)


def _is_vector(array: RowArray, length: int) -> bool:
    pickled = isinstance(array, _Stream) and array.dtype.hasobject
    shapes = (length,), (length, 1), (1, length)
    return array.shape in shapes and not pickled and not hasattr(array, "nnz")


def _text(values: np.ndarray) -> pa.Array:
    if values.dtype.kind in "biuf":
        return as_text(pa.array(values.astype(values.dtype.newbyteorder("="))))
    return pa.array([cell.decode() if isinstance(cell, bytes) else str(cell) for cell in values])


def _packed_bits(name: str, rows: np.ndarray, options: ReadOptions) -> int | None:
    """Return the number of bits in a row, if the array is the result of `numpy.packbits`."""
    width = rows.shape[1]
    if rows.dtype != np.uint8:
        return None
    if options.n_bits and options.n_bits > width and -(-options.n_bits // 8) == width:
        return options.n_bits
    if naming.key(name) not in _PACKED_NAMES or rows.max(initial=0) <= 1:
        return None
    usual = _PACKED_WIDTHS.get(width, 8 * width)
    return 8 * width if _spare_bits(rows, usual) else usual


def _spare_bits(packed: np.ndarray, n_bits: int) -> bool:
    return bool((packed[:, -1] & ((1 << -n_bits % 8) - 1)).any())


def _as_bits(packed: np.ndarray, n_bits: int) -> Bits:
    if _spare_bits(packed, n_bits):
        raise InputError(f"bits are set beyond the first {n_bits}. Give the right --n-bits.")
    return Bits(np.ascontiguousarray(packed), n_bits)
