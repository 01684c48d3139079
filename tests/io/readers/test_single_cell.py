"""Matrix Market, AnnData and 10x files, as their own libraries write them."""

import gzip
import io
import shutil

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from anndata.utils import make_index_unique
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

import salsa_dr as sd
from salsa_dr.io.readers import arrays, groups

COUNTS = np.random.default_rng(0).poisson(0.8, (20, 10))
BARCODES = [f"AAC{n}-1" for n in range(20)]
GENES = [f"G{n}" for n in range(10)]
TYPES = ["B", "T", None, "NK"] * 5


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(arrays, "_BATCH_BYTES", 300)


def matrix_market(matrix, **options):
    scipy.io.mmwrite(file := io.BytesIO(), matrix, **options)
    return file.getvalue()


@pytest.mark.parametrize("name", ["a.mtx", "a.MTX.gz", "a.txt"])
@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
def test_matrix_market(ingest, name, form):
    text = matrix_market(form(COUNTS))
    data = ingest(gzip.compress(text) if name.endswith("gz") else text, name)
    np.testing.assert_array_equal(data, COUNTS)


def test_matrix_market_patterns_and_symmetry(ingest):
    pattern = matrix_market(sparse.coo_array(COUNTS), field="pattern")
    np.testing.assert_array_equal(ingest(pattern, "a.mtx"), COUNTS > 0)
    square = COUNTS @ COUNTS.T
    half = matrix_market(sparse.coo_array(square), symmetry="symmetric")
    np.testing.assert_array_equal(ingest(half, "b.mtx"), square)


@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
def test_a_cut_matrix_market_file_is_an_error(ingest, form):
    lines = matrix_market(form(COUNTS)).splitlines(keepends=True)
    with pytest.raises(sd.InputError, match="truncated"):
        ingest(b"".join(lines[:-3]), "a.mtx")


def test_matrix_market_values_are_never_read_in_part(ingest):
    start = "%%MatrixMarket matrix coordinate integer general\r% a, b\r2 2 2\r2 2 1e+05\r1 1 "
    np.testing.assert_array_equal(ingest(start + "1.5", "a.mtx"), [[1.5, 0], [0, 1e5]])
    with pytest.raises(sd.InputError, match="holds ','"):
        ingest(start + "1,5", "a.mtx")
    with pytest.raises(sd.InputError, match="Not a Matrix Market file"):
        ingest("1 2\n" * 5000, "a.mtx")


def write_10x_folder(folder, prefix="", features="features", ending=".gz", genes=GENES):
    folder.mkdir(exist_ok=True)
    lines = [f"ENSG{n}\t{gene}\tGene Expression\n" for n, gene in enumerate(genes)]
    contents = {
        "matrix.mtx": matrix_market(sparse.coo_array(COUNTS.T)),
        "barcodes.tsv": "\n".join(BARCODES).encode(),
        f"{features}.tsv": "".join(lines).encode(),
    }
    for name, content in contents.items():
        (folder / f"{prefix}{name}{ending}").write_bytes(
            gzip.compress(content) if ending else content
        )
    return folder


@pytest.mark.parametrize("way", ["folder", "matrix", "files", "zip"])
@pytest.mark.parametrize("style", [(), ("GSM1_", "genes", "")])
def test_a_10x_folder_gives_a_row_for_each_cell(ingest, tmp_path, way, style):
    folder = write_10x_folder(tmp_path / "run", *style)
    given = {
        "folder": folder,
        "matrix": next(folder.glob("*.mtx*")),
        "files": sorted(folder.iterdir()),
        "zip": shutil.make_archive(folder, "zip", folder),
    }
    data = ingest(given[way])
    np.testing.assert_array_equal(data, COUNTS)
    assert (list(data.ids), data.features["columns"]) == (BARCODES, GENES)


def test_10x_labels_must_fit_the_matrix(ingest, tmp_path):
    folder = write_10x_folder(tmp_path / "run", genes=GENES[1:])
    with pytest.raises(sd.InputError, match="9 features and 20 barcodes"):
        ingest(folder)
    (folder / "features.tsv.gz").unlink()
    with pytest.raises(sd.InputError, match="both its barcodes and its features"):
        ingest(folder)


@pytest.mark.parametrize(("group", "genes"), [("matrix", "features/name"), ("hg19", "gene_names")])
def test_10x_hdf5(ingest, tmp_path, group, genes):
    stored = sparse.csc_array(COUNTS.T)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for part in ("data", "indices", "indptr", "shape"):
            file[f"{group}/{part}"] = getattr(stored, part)
        file[f"{group}/barcodes"] = np.array(BARCODES, "S")
        file[f"{group}/{genes}"] = np.array([*GENES[:9], "G0"], "S")
    data = ingest(tmp_path / "a.h5")
    np.testing.assert_array_equal(data, COUNTS)
    assert (list(data.ids), data.form) == (BARCODES, "sparse")
    assert data.features["columns"] == [*GENES[:9], "G0-1"]


def write_anndata(path, form=np.array, genes=slice(None)):
    def text(names):  # anndata 0.12 cannot write pandas 3's type for text
        return pd.Index(names, dtype=object)

    types = pd.Categorical(TYPES, categories=text(["B", "T", "NK"]))
    data = anndata.AnnData(
        form(COUNTS[:, genes]),
        obs=pd.DataFrame({"type": types, "age": np.arange(20) / 2}, text(BARCODES)),
        var=pd.DataFrame(index=text(GENES[genes])),
        layers={"doubled": form(2 * COUNTS[:, genes])},
        obsm={"X_pca": COUNTS[:, :3] / 2},
    )
    (data.write_zarr if path.suffix == ".zarr" else data.write_h5ad)(path)
    return path


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata(ingest, tmp_path, name, form):
    data = ingest(write_anndata(tmp_path / name, form))
    np.testing.assert_array_equal(data, COUNTS)
    assert (list(data.ids), data.features["columns"]) == (BARCODES, GENES)
    assert list(data.columns["type"]) == [one or "" for one in TYPES]
    np.testing.assert_array_equal(data.columns["age"], np.arange(20) / 2)


def test_a_large_matrix_stored_by_columns_is_turned_in_bands(ingest, tmp_path, monkeypatch):
    monkeypatch.setattr(groups, "_VALUES_IN_MEMORY", 25)
    path = write_anndata(tmp_path / "a.h5ad", sparse.csc_matrix)
    np.testing.assert_array_equal(ingest(path), COUNTS)


def test_other_matrices_and_some_genes_can_be_chosen(ingest, tmp_path):
    path = write_anndata(tmp_path / "a.h5ad", sparse.csr_matrix)
    np.testing.assert_array_equal(ingest(path, array="layers/doubled"), 2 * COUNTS)
    np.testing.assert_array_equal(ingest(path, array="X_pca"), COUNTS[:, :3] / 2)
    np.testing.assert_array_equal(ingest(path, columns=["G7", "G2"]), COUNTS[:, [7, 2]])


def test_a_map_finds_its_genes_by_name(tmp_path):
    pca = sd.PCA().fit(write_anndata(tmp_path / "a.h5ad", sparse.csr_matrix))
    backwards = write_anndata(tmp_path / "b.h5ad", genes=slice(None, None, -1))
    np.testing.assert_allclose(pca.transform(backwards), pca.transform(COUNTS), atol=1e-5)
    with pytest.raises(sd.InputError, match=r"lacks 1 of the 10 features.*G0"):
        pca.transform(write_anndata(tmp_path / "c.h5ad", genes=slice(1, None)))


@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
def test_a_matrix_market_file_can_hold_dissimilarities(tmp_path, form):
    distances = squareform(pdist(COUNTS))
    (path := tmp_path / "a.mtx").write_bytes(matrix_market(form(distances), symmetry="symmetric"))
    np.testing.assert_allclose(sd.open_matrix(path).read(0, 20), distances, rtol=1e-6)


def test_anndata_can_hold_dissimilarities(tmp_path):
    distances = squareform(pdist(COUNTS))
    with h5py.File(path := write_anndata(tmp_path / "a.h5ad"), "r+") as file:
        anndata.io.write_elem(file, "obsp/apart", distances)
    matrix = sd.open_matrix(path, array="obsp/apart")
    np.testing.assert_allclose(matrix.read(0, 20), distances, rtol=1e-6)
    assert list(matrix.labels) == BARCODES


@given(st.lists(st.sampled_from(["A", "B", "A-1", "A-2", "B-1", "A-1-1"]), max_size=8))
@pytest.mark.filterwarnings("ignore:Suffix used")
def test_repeated_genes_are_numbered_as_anndata_numbers_them(names):
    expected = make_index_unique(pd.Index(names, dtype=object)).tolist()
    assert groups._unique(names) == expected
