import gc
import pickle
import tempfile

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import store_bytes

import salsa_dr as sd
from salsa_dr.io import inputs
from salsa_dr.io.inputs import open_input
from salsa_dr.storage.rows import to_dense

X = np.random.default_rng(0).normal(size=(40, 4)).round(3)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The folder of temporary files, empty at first."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def write_table(path):
    frame = pd.DataFrame(X, columns=[*"abcd"])
    frame.assign(id=[f"r{n}" for n in range(40)], label=[1, 2] * 20).to_csv(path, index=False)


WRITERS = {
    "a.csv": write_table,
    "a.smi": lambda path: path.write_text("CCO\nC1CC\nCCN.Cl\nc1ccccc1\n"),
    "a.npz": lambda path: sparse.save_npz(path, sparse.csr_array(X * (X > 0))),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_a_small_file_is_held_in_memory_and_saved_as_its_dataset(name, tmp_path, scratch):
    WRITERS[name](path := tmp_path / name)
    rows, origin = open_input(path)
    assert not list(scratch.iterdir())
    stored = sd.ingest(path, tmp_path / "stored.zarr")
    np.testing.assert_array_equal(to_dense(rows.read_all()), stored)
    held = pickle.loads(pickle.dumps(origin)).annotations()
    assert (origin.identity, list(held.ids)) == (stored.identity, list(stored.ids))
    assert repr(held.columns) == repr(stored.columns)
    held.write(str(tmp_path / "map"))
    assert store_bytes(tmp_path / "map" / "data") == store_bytes(tmp_path / "stored.zarr")
    assert sd.open_dataset(tmp_path / "map" / "data").summary == stored.summary


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_large_file_is_stored_for_as_long_as_it_is_in_use(tmp_path, scratch, monkeypatch):
    monkeypatch.setattr(inputs, "SMALL_FILE_BYTES", 100)
    write_table(tmp_path / "a.csv")
    rows, origin = open_input(tmp_path / "a.csv")
    part, whole, described = pickle.dumps(rows.part(5, 9)), pickle.dumps(rows), pickle.dumps(origin)
    del rows
    gc.collect()
    assert pickle.loads(described).annotations().ids[3] == "r3"
    del origin
    gc.collect()
    assert not list(scratch.iterdir())
    np.testing.assert_array_equal(pickle.loads(part).read_all(), X[5:9])
    np.testing.assert_array_equal(pickle.loads(whole).read_all(), X)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_an_anndata_object_is_read_as_its_file_is(form):
    cells = pd.DataFrame({"kind": ["T", "B"] * 20}, [f"cell{n}" for n in range(40)])
    data = anndata.AnnData(form(X), cells, pd.DataFrame(index=[*"abcd"]), obsm={"twice": 2 * X})
    pca = sd.PCA(standardize=False).fit(data)
    np.testing.assert_allclose(
        pca.embedding_, sd.PCA(standardize=False).fit(X).embedding_, atol=1e-5
    )
    np.testing.assert_allclose(pca.transform(data[:5, ::-1]), pca.embedding_[:5], atol=1e-5)
    assert (pca.row_labels(), list(pca.feature_names_in_)) == (list(cells.index), [*"abcd"])
    assert list(pca.annotations().columns["kind"]) == list(cells.kind)
    np.testing.assert_array_equal(open_input(data, array="twice")[0].read_all(), 2 * X)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("small_file_bytes", [100, 10**6])
def test_a_map_of_a_file_is_analysed_without_the_file(tmp_path, monkeypatch, small_file_bytes):
    monkeypatch.setattr(inputs, "SMALL_FILE_BYTES", small_file_bytes)
    write_table(tmp_path / "a.csv")
    sd.PCA().fit(tmp_path / "a.csv").save(tmp_path / "map.zarr")
    expected = sd.score(sd.PCA().fit(X), X)
    (tmp_path / "a.csv").unlink()
    pd.testing.assert_frame_equal(sd.score({"PCA": tmp_path / "map.zarr"}), expected, rtol=1e-4)
    chosen = sd.select(tmp_path / "map.zarr", where="label == 2")
    assert list(chosen["id"]) == [f"r{n}" for n in range(1, 40, 2)]
