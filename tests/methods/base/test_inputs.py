"""What any method gets from `Method`: any width, labels, a second view, and its rows' records."""

import json

import dask.dataframe
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
from cli.launching import salsa
from support import clusters, made_up_smiles

import salsa_dr as sd
from salsa_dr.methods.base import files
from salsa_dr.methods.base.fitted import fitted_map
from salsa_dr.storage import maps

X, CODES = clusters(300)
NAMES = np.array(["=a", "b,c", "d", "e", "f"])[CODES]
FRAME = pd.DataFrame(X, columns=[*"abcdefgh"]).assign(kind=NAMES, code=CODES + 0.0)
FRAME.insert(0, "name", [f"row{n}" for n in range(300)])
PLAIN = FRAME.drop(columns="code")

pytestmark = pytest.mark.filterwarnings("ignore:These columns")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_model_decides_the_width_of_tables_and_stores():
    PLAIN.to_csv("rows.csv", index=False)
    expected = sd.PCA(0.95).fit_transform(X)
    assert 3 < (width := expected.shape[1]) < 8
    done = salsa("fit", "pca", "rows.csv", "--n-components", 0.95, "-o", "map.zarr", "--json")
    assert json.loads(done.stdout)["results"]["n_components"] == width
    for output in ("placed.csv", "placed.zarr"):
        salsa("transform", "map.zarr", "rows.csv", "-o", output)
    table = pd.read_csv("placed.csv", index_col="id")
    assert list(table) == [f"x{n + 1}" for n in range(width)]
    for found in (table, sd.load("map.zarr").embedding_, sd.load("placed.zarr").embedding_):
        np.testing.assert_allclose(found, expected, atol=1e-5)
    with pytest.raises(sd.InputError, match="end its name in"):
        files.transform_to_file(
            None, "map.zarr", None, "placed.xlsx", details=False, overwrite=False
        )


def test_wide_coordinates_are_read_on_demand_sooner(monkeypatch):
    monkeypatch.setattr(maps, "MOST_EAGER_ROWS", 400)
    data = sd.ingest(wide := np.random.default_rng(0).normal(size=(300, 40)), "data.zarr")
    assert isinstance(sd.PCA(3).fit(data).embedding_, np.ndarray)
    lazy = sd.PCA(None).fit(data).embedding_
    assert (type(lazy), lazy.shape) == (maps.LazyEmbedding, (300, 40))
    np.testing.assert_allclose(lazy[[7, -1, 7]], sd.PCA(None).fit_transform(wide)[[7, -1, 7]])


def test_labels_by_name_from_every_kind_of_input(dask_client, always_spread):
    expected = sd.LDA().fit_transform(X, NAMES)
    numeric = FRAME.drop(columns="kind")
    numeric.to_csv("rows.csv", index=False)
    data = sd.ingest(PLAIN, "data.zarr")
    for given in (PLAIN, polars.from_pandas(PLAIN), pa.table(PLAIN), data, data.sample(300)):
        np.testing.assert_allclose(sd.LDA().fit_transform(given, "kind"), expected, atol=1e-9)
    for given in (numeric, "rows.csv"):
        np.testing.assert_allclose(sd.LDA().fit_transform(given, "code"), expected, atol=1e-9)
    with sd.using(dask_client):
        np.testing.assert_array_equal(sd.LDA().fit_transform(data, "kind"), expected)
    with pytest.raises(sd.InputError, match=r"no 'sort'.*kind"):
        sd.LDA().fit(data, "sort")
    with pytest.raises(sd.InputError, match="one of the features"):
        sd.LDA().fit(data, "a")


def test_labels_on_the_command_line_and_classes_in_a_table():
    PLAIN.assign(kind=np.where(np.arange(300) < 50, "", NAMES)).to_csv("rows.csv", index=False)
    assert "--label" in salsa("fit", "lda", "rows.csv", "-o", "map.zarr", status=2).stderr
    salsa("fit", "lda", "rows.csv", "--label", "kind", "-o", "map.zarr")
    salsa("transform", "map.zarr", "rows.csv", "--details", "-o", "placed.parquet")
    table, model = pd.read_parquet("placed.parquet"), sd.LDA().fit(X[50:], NAMES[50:])
    assert table["class"].tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(table["probability"], model.predict_proba(X).max(axis=1))


def test_labels_from_a_file():
    np.save("labels.npy", CODES)
    pd.DataFrame({"code": CODES}).to_csv("headed.csv", index=False)
    np.savetxt("plain.txt", CODES, "%d")
    for name in ("labels.npy", "headed.csv", "plain.txt"):
        assert sd.LDA().fit(X, name).predict(X).tolist() == CODES.tolist()
    with pytest.raises(sd.InputError, match="300 labels for 200 rows"):
        sd.LDA().fit(X[:200], "plain.txt")


def test_a_second_view_from_columns_or_from_a_file_of_the_same_rows():
    PLAIN.to_csv("rows.csv", index=False)
    PLAIN[["name", *"abcdef"]].to_csv("first.csv", index=False)
    (second := PLAIN[["name", "g", "h"]]).to_csv("second.csv", index=False)
    expected = sd.KernelCCA().fit(X[:, :6], X[:, 6:])
    for given, view in (("rows.csv", "g,h"), ("first.csv", "second.csv")):
        salsa("fit", "kernel-cca", given, "--view", view, "-o", "map.zarr", "--overwrite")
        found = sd.load("map.zarr").transform_view(PLAIN)
        np.testing.assert_allclose(found, expected.transform_view(X[:, 6:]), atol=1e-6)
    with pytest.raises(sd.InputError, match="'row0' in X but 'row299'"):
        sd.KernelCCA().fit("first.csv", second[::-1].reset_index(drop=True))
    with pytest.raises(sd.InputError, match="299 rows and X has 300"):
        sd.KernelCCA().fit(X, X[1:])


@pytest.mark.parametrize(
    "frame",
    [
        PLAIN,
        PLAIN.set_index("name"),
        polars.from_pandas(PLAIN),
        dask.dataframe.from_pandas(PLAIN, npartitions=3),
        dask.dataframe.from_pandas(PLAIN.set_index("name"), npartitions=3, sort=False),
    ],
)
def test_a_frames_ids_and_columns_go_with_its_map(frame):
    (model := sd.PCA().fit(frame)).save("map.zarr")
    sd.load("map.zarr").save("copy.zarr")
    for one in (model, sd.load("copy.zarr")):
        assert one.row_labels() == PLAIN["name"].tolist()
        assert {name: list(c) for name, c in one.annotations().columns.items()} == {
            "kind": [*NAMES]
        }
        assert (fitted_map(one).was_fitted_on(frame), fitted_map(one).was_fitted_on(X + 1)) == (
            True,
            False,
        )
    model.save("bare.zarr", model_only=True)
    with pytest.raises(sd.StoreError, match="no columns"):
        sd.load("bare.zarr").annotations()


def test_the_index_of_a_dask_frame_gives_ids_unless_it_only_counts():
    numbers = PLAIN.set_index("name")[[*"abc"]]
    named = dask.dataframe.from_pandas(numbers, npartitions=3, sort=False)
    assert sd.PCA().fit(named).row_labels() == PLAIN["name"].tolist()
    assert sd.PCA().fit(named.reset_index(drop=True)).row_labels() is None  # 0 to 99, three times


def test_a_sample_of_molecules_keeps_its_fingerprint_and_records():
    frame = pd.DataFrame({"smiles": made_up_smiles(80), "size": np.arange(80) / 2})
    sample = sd.ingest(frame, "data.zarr", fingerprint="maccs").sample(30)
    sd.KernelPCA().fit(sample).save("map.zarr")
    model = sd.load("map.zarr")
    records, drawn = model.annotations(), frame.iloc[[int(one) for one in sample.ids]]
    assert (model.kernel_, np.asarray(sample).shape) == ("tanimoto", (30, 166))
    assert list(records.smiles) == drawn["smiles"].tolist()
    assert list(records.columns["size"]) == drawn["size"].tolist()
    np.testing.assert_allclose(model.transform(drawn["smiles"]), model.embedding_, atol=1e-5)


def test_transform_takes_ids_from_the_fits_column_if_it_is_there():
    PLAIN.assign(lot=[f"L{n}" for n in range(300)]).to_csv("rows.csv", index=False)
    PLAIN.to_csv("others.csv", index=False)
    salsa("fit", "pca", "rows.csv", "--id-column", "lot", "-o", "map.zarr")
    for given, first in (("rows.csv", "L0"), ("others.csv", "row0")):
        salsa("transform", "map.zarr", given, "-o", f"{first}.csv")
        assert pd.read_csv(f"{first}.csv")["id"][0] == first
