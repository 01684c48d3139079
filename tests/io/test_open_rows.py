import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import zarr
from scipy import sparse

import salsa_dr as sd
from salsa_dr.io.inputs import open_rows
from salsa_dr.storage.rows import to_dense

X = np.random.default_rng(0).normal(size=(20, 3))
FRAME = pd.DataFrame(X, columns=[*"abc"])
FRAMES = [
    pd.DataFrame,
    pl.from_pandas,
    pa.table,
    lambda frame: dask.dataframe.from_pandas(frame, npartitions=2),
]


def values(rows):
    return to_dense(rows.read(0, len(rows)))


@pytest.mark.parametrize(
    "data",
    [
        X.tolist(),
        X.astype(object),
        X.astype(">f8"),
        pd.DataFrame(X),
        sparse.coo_matrix(X),
        dask.array.from_array(X, chunks=(7, 2)),
        zarr.array(X, chunks=(6, 3)),
        *(convert(FRAME) for convert in FRAMES),
    ],
    ids=lambda data: type(data).__module__,
)
def test_every_kind_of_array(data):
    np.testing.assert_array_equal(values(open_rows(data)), X)


def test_nothing_is_copied_or_made_dense_and_bits_are_packed():
    assert np.shares_memory(open_rows(X).read(0, 20), X)
    assert open_rows(sparse.eye_array(10**6, format="csr")).form == "sparse"
    bits = (np.arange(300_000).reshape(-1, 3) % 7 == 0).astype(float)
    for data in (bits, bits.astype(bool), sparse.csr_array(bits)):
        rows = open_rows(data)
        assert rows.form == "bits"
        np.testing.assert_array_equal(values(rows), bits)
    for count in (2, np.nan):
        bits[-1, -1] = count
        assert open_rows(bits).form == "dense"


@pytest.mark.parametrize("convert", FRAMES)
def test_frames_choose_columns_as_files_do(convert):
    with pytest.warns(UserWarning, match="not used as features: id, label"):
        rows = open_rows(convert(FRAME.assign(id=range(20), label="a")))
    np.testing.assert_array_equal(values(rows), X)
    np.testing.assert_array_equal(values(open_rows(convert(FRAME[[*"cab"]]), rows.features)), X)
    with pytest.raises(sd.InputError, match="no 'c'"):
        open_rows(convert(FRAME.rename(columns={"c": "d"})), rows.features)
    molecules = open_rows(convert(pd.DataFrame({"SMILES": ["CCO", "CCN"], "y": [1, 2]})))
    np.testing.assert_array_equal(values(molecules), sd.Fingerprints().transform(["CCO", "CCN"]))


def test_smiles_follow_like_and_never_lose_a_row(tmp_path):
    maccs = sd.ingest(["CCO", "CCN"], tmp_path / "maccs.zarr", fingerprint="maccs")
    for data in (["CCO", "CCN"], np.array(["CCO", "CCN"]), np.asarray(maccs), maccs.path):
        np.testing.assert_array_equal(values(open_rows(data, maccs.features)), maccs)
    with pytest.raises(sd.InputError, match=r"Record 1 .*not valid SMILES"):
        open_rows(["CCO", "C1CC", "CCN"])
    morgan = sd.ingest(["CCO"], tmp_path / "morgan.zarr", n_bits=166)
    for other in (morgan, np.full((2, 166), 2.0)):
        with pytest.raises(sd.InputError, match=r"MACCS keys .*are needed"):
            open_rows(other, maccs.features)


def test_paths(tmp_path):
    zarr.create_array(tmp_path / "plain.zarr", data=X, chunks=(6, 3), zarr_format=2)
    plain = open_rows(tmp_path / "plain.zarr")
    np.testing.assert_array_equal(values(plain), X)
    assert (plain.path, plain.ids[-1]) == (str(tmp_path / "plain.zarr"), 19)
    (tmp_path / "a.smi").write_text("CCO\nC1CC\nCCN\n")
    with pytest.warns(UserWarning, match="1 of 3 records gave no row"):
        assert open_rows(str(tmp_path / "a.smi")).shape == (2, 2048)
    with pytest.raises(sd.InputError, match="does not exist"):
        open_rows(["missing.csv"])
    (tmp_path / "half.zarr.partial").mkdir()
    with pytest.raises(sd.StoreError, match="unfinished"):
        open_rows(tmp_path / "half.zarr")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (X[0], "Reshape your data"),
        (X[:0], "0 sample"),
        (X[:, :0], "0 feature"),
        (X + 1j, "Complex"),
    ],
)
def test_bad_arrays_get_scikit_learns_messages(data, message):
    with pytest.raises(ValueError, match=message):
        open_rows(data)
