import gzip
import io

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import zarr
from scipy import sparse

import salsa_dr as sd

X = np.random.default_rng(0).normal(size=(30, 5))
LABELS = np.arange(30) % 3


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["group/table"], file["label"] = X, LABELS


def zarr_group(path):
    group = zarr.open_group(path, mode="w")
    group["X"], group["other"], group["label"] = X, X[:9], LABELS


def matlab_7_3(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["X"] = X.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def npy_gz(path):
    with gzip.open(path, "wb") as file:
        np.save(file, X)


WRITERS = {
    "a.npy": lambda path: np.save(path, X),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X.astype(">f8"))),
    "a.npy.gz": npy_gz,
    "labelled.npz": lambda path: np.savez_compressed(path, values=X, label=LABELS),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.csc_matrix(X)),
    "labelled.mat": lambda path: scipy.io.savemat(path, {"fea": X, "label": LABELS}),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"X": sparse.csc_matrix(X)}),
    "new.mat": matlab_7_3,
    "labelled.h5": hdf5,
    "v2.zarr": lambda path: zarr.create_array(path, data=X, chunks=(7, 2), zarr_format=2),
    "v3": lambda path: zarr.create_array(path, data=X, chunks=(7, 5), shards=(14, 5)),
    "labelled.zarr": zarr_group,
    "labelled.parquet": lambda path: (
        pd.DataFrame(X).add_prefix("f").assign(label=LABELS).to_parquet(path, row_group_size=8)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_arrays_come_back_exactly(ingest, tmp_path, name):
    WRITERS[name](tmp_path / name)
    data = ingest(tmp_path / name)
    np.testing.assert_array_equal(data, X)
    assert data.form == ("sparse" if "sparse" in name else "dense")
    assert list(data.ids) == list(range(30))
    if "labelled" in name:
        np.testing.assert_array_equal(data.columns["label"], LABELS)


@pytest.mark.parametrize(
    "name", ["a.npy", "labelled.npz", "labelled.mat", "labelled.h5", "labelled.parquet"]
)
def test_truncated_files_are_errors(ingest, tmp_path, name):
    WRITERS[name](tmp_path / name)
    with pytest.raises(sd.InputError, match="truncated"):
        ingest((tmp_path / name).read_bytes()[:-300], f"cut-{name}")


def test_a_second_array_in_an_npy_file_is_not_dropped(ingest):
    np.save(file := io.BytesIO(), X)
    with pytest.raises(sd.InputError, match="more follows its first array"):
        ingest(file.getvalue() * 2, "a.npy")


def test_one_of_several_arrays_is_asked_for(ingest, tmp_path):
    np.savez(tmp_path / "two.npz", train=X.T, test=X[:4])
    with pytest.raises(sd.InputError, match=r"could be train, test.*--array"):
        ingest(tmp_path / "two.npz")
    np.testing.assert_array_equal(ingest(tmp_path / "two.npz", array="train", transpose=True), X)


@pytest.mark.parametrize("array", [X[0], X[None], X.astype(complex), X.astype(object)])
def test_other_arrays_are_refused_and_nothing_is_unpickled(ingest, tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(sd.InputError, match="no 2-D array of real numbers"):
        ingest(tmp_path / "a.npy")


def test_packed_bits(ingest, tmp_path):
    bits = np.random.default_rng(0).integers(0, 2, (30, 166), np.uint8)
    np.savez(tmp_path / "a.npz", cid=np.arange(100, 130), bits=np.packbits(bits, axis=1))
    data = ingest(tmp_path / "a.npz")
    np.testing.assert_array_equal(data, bits)
    assert data.ids[0] == "100"
    np.save(tmp_path / "a.npy", np.packbits(bits, axis=1))
    assert ingest(tmp_path / "a.npy").shape == (30, 21)
    np.testing.assert_array_equal(ingest(tmp_path / "a.npy", n_bits=166), bits)
    with pytest.raises(sd.InputError, match="beyond the first 162"):
        ingest(tmp_path / "a.npy", n_bits=162)


def test_parquet_text_is_verbatim(ingest, tmp_path):
    ids = ["007", "'=1+1", " x "]
    frame = pd.DataFrame({"ID": ids, "SMILES": ["CCO", "CCN", "CCC"], "y": [0.1, None, 1e-30]})
    frame.assign(tags=[[1], [], [2, 3]]).to_parquet(tmp_path / "a.parquet")
    data = ingest(tmp_path / "a.parquet")
    assert (list(data.ids), data.columns["tags"][2]) == (ids, "[2, 3]")
    np.testing.assert_array_equal(data.columns["y"], frame.y)


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def test_excel(ingest):
    rows = [["Hits"], [], ["ID", "Smiles", "pIC50"], ["007", "CCO", 5.25], [], [12, "CCN", 7]]
    data = ingest(workbook(notes=[["by", "me"], ["on", "Monday"]], hits=rows), "a.xlsx")
    assert (list(data.ids), list(data.columns["pIC50"])) == (["007", "12"], [5.25, 7])
    both = workbook(old=rows, new=rows[:4])
    with pytest.raises(sd.InputError, match=r"could be old, new.*--sheet"):
        ingest(both, "b.xlsx")
    assert len(ingest(both, "b.xlsx", sheet="new")) == 1
