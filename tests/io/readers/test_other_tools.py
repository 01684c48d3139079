"""Files as MATLAB, HDF5 writers, Zarr and ChEMBL lay them out; and what a failed read leaves."""

import gc
import pickle
import shutil
import threading
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import zarr
from scipy import sparse

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.matrices import open_matrix
from salsa_dr.io.readers import blocks

X = np.array([[0, 1.5], [2.5, 0], [0, 4.5]])
IDS = ["a", "bcd", "é"]


def utf16(text):
    return np.frombuffer(text.encode("utf-16-le"), "<u2")[:, None]


@pytest.mark.parametrize("ids", [np.array(["a  ", "bcd", "é  "]), np.array(IDS, object)])
@pytest.mark.parametrize("in_struct", [False, True])
def test_matlab_text_and_structs(ingest, tmp_path, ids, in_struct):
    variables = {"X": X, "ids": ids, "note": np.array(["x", "", "y"], object)}
    scipy.io.savemat(tmp_path / "a.mat", {"data": variables} if in_struct else variables)
    data = ingest(tmp_path / "a.mat")
    np.testing.assert_array_equal(data, X)
    assert (list(data.ids), list(data.columns["note"])) == (IDS, ["x", "", "y"])


def test_matlab_7_3_with_a_sparse_matrix_cells_characters_and_an_object(ingest, tmp_path):
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        columns, matrix = sparse.csc_array(X), file.create_group("counts")
        matrix.attrs["MATLAB_sparse"] = np.uint64(3)
        matrix["data"], matrix["ir"] = columns.data, columns.indices.astype(np.uint64)
        matrix["jc"] = columns.indptr.astype(np.uint64)
        texts = [file.create_dataset(f"#refs#/{n}", data=utf16(one)) for n, one in enumerate(IDS)]
        file.create_dataset("ids", data=[[text.ref for text in texts]], dtype=h5py.ref_dtype)
        file["kind"] = np.hstack([utf16(one) for one in ("up  ", "down", "up  ")])
        for text in (*texts, file["kind"]):
            text.attrs["MATLAB_class"] = np.bytes_("char")
        file["table"] = np.ones((1, 3), np.uint32)
        file["table"].attrs["MATLAB_object_decode"] = 3
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    data = ingest(path)
    np.testing.assert_array_equal(data, X)
    assert (data.form, list(data.ids)) == ("sparse", IDS)
    assert {name: list(one) for name, one in data.columns.items()} == {"kind": ["up", "down", "up"]}


def test_the_bytes_of_a_matlab_object_are_not_features(ingest, tmp_path, monkeypatch):
    scipy.io.savemat(tmp_path / "a.mat", {})
    opaque = scipy.io.matlab.MatlabOpaque(np.zeros(1, [("s0", object)]))
    table = {"None": opaque, "__function_workspace__": np.arange(64, dtype=np.uint8)[None]}
    monkeypatch.setattr("salsa_dr.io.readers.matlab.loadmat", lambda file: table)
    with pytest.raises(sd.InputError, match="no 2-D array"):
        ingest(tmp_path / "a.mat")


def test_hdf5_with_named_types_empty_datasets_and_big_endian_numbers(ingest, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["values"], file["type"], file["void"] = (
            X.astype(">f8"),
            np.dtype("f4"),
            h5py.Empty("f"),
        )
    np.testing.assert_array_equal(ingest(tmp_path / "a.h5"), X)


def test_zarr_attributes_do_not_decide_what_is_an_array(tmp_path):
    zarr.create_group(tmp_path / "g.zarr", attributes={"chunk_grid": 1}).create_array("x", data=X)
    np.testing.assert_array_equal(sd.ingest(tmp_path / "g.zarr", tmp_path / "a.zarr"), X)


@pytest.mark.parametrize("opener", [open_rows, open_matrix])
def test_a_zarr_array_that_a_worker_cannot_see_is_not_read_as_zeros(tmp_path, opener):
    sent = pickle.dumps(opener(zarr.create_array(tmp_path / "x.zarr", data=X)))
    shutil.rmtree(tmp_path / "x.zarr")
    with pytest.raises(sd.StoreError, match="cannot see it"):
        pickle.loads(sent).read(0, 3)


@pytest.mark.parametrize("zipped", [False, True])
def test_chembls_later_parts_take_the_header_of_the_first(ingest, tmp_path, zipped):
    parts = {
        "DOWNLOAD-x=.csv": '"Smiles";"Value";"Molecule ChEMBL ID"\n"CCO";"1.5";"CHEMBL1"\n',
        "DOWNLOAD-x=_part2.csv": '"CCCN";"2.5";"CHEMBL2"\n"CCCl";"3.5";"CHEMBL3"\n',
    }
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
        archive.extractall(tmp_path / "a")
    data = ingest(tmp_path / ("a.zip" if zipped else "a"))
    assert list(data.ids) == ["CHEMBL1", "CHEMBL2", "CHEMBL3"]
    assert (list(data.columns), list(data.columns["Value"])) == (
        ["Value", "source"],
        [1.5, 2.5, 3.5],
    )
    assert len(ingest(parts["DOWNLOAD-x=_part2.csv"], "alone_part2.csv")) == 2


@pytest.mark.parametrize("fault", ["a total", "the listener"])
def test_a_failed_read_leaves_no_threads_for_the_garbage_collector(ingest, monkeypatch, fault):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 16)
    name = "total" if fault == "a total" else "s"
    text = "id,a,b\n" + "".join(f"{name},{n}.5,{n * 7 % 11}.25\n" for n in range(300))

    def listener(task):
        if task.done:
            raise sd.InputError("stop")

    gc.disable()
    try:
        with progress.listening(listener), pytest.raises(sd.InputError) as held:
            ingest(text, "a.csv")
        names = {thread.name.partition("_")[0] for thread in threading.enumerate()}
    finally:
        gc.enable()
    assert not names & {"salsa-dr-reader", "salsa-dr-parser"}, held.value
