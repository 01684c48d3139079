import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from analysis.by_hand import responsibilities, tanimoto
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem
from scipy.spatial.distance import cdist
from support import clusters, families

import salsa_dr as sd
from salsa_dr.analysis.selection.conditions import Condition


def test_a_comparison_is_of_the_summed_responsibilities(blobs):
    X, labels, gtm = blobs
    A, B = X[labels <= 2], X[labels >= 2]
    found, (p, q) = (
        sd.compare(gtm, A, B),
        (responsibilities(gtm, one).mean(axis=0) for one in (A, B)),
    )
    summary = found.summary()
    np.testing.assert_allclose(found.to_frame()["difference"], p - q, atol=1e-5)
    assert found.similarity == pytest.approx(np.minimum(p, q).sum(), abs=1e-5)
    assert summary["tanimoto"] == pytest.approx(p @ q / (p @ p + q @ q - p @ q), abs=1e-5)
    assert summary["a"]["share_alone"] == pytest.approx((labels < 2).sum() / len(A), abs=0.03)
    assert (
        sd.compare(gtm, X, X + 5).summary()["b"]["unusual"] > 0.9 > 0.02 > summary["a"]["unusual"]
    )


@pytest.mark.parametrize("method", ["GTM", "PCA"])
def test_halves_of_a_library_are_as_alike_as_chance_and_other_clusters_are_not(blobs, method):
    X, labels, gtm = blobs
    model = gtm if method == "GTM" else sd.PCA(3).fit(X)
    halves, apart = (
        sd.compare(model, X[:500], X[500:]),
        sd.compare(model, X[labels == 0], X[labels == 1]),
    )
    assert halves.similarity == pytest.approx(halves.chance_similarity, abs=0.05)
    assert apart.similarity < 0.05 < 0.6 < apart.chance_similarity
    new = sd.select(model, X, uncovered_by=X[labels > 0])
    assert (labels[new.index] == 0).all()
    assert len(new) > 0.7 * (labels == 0).sum()


def test_the_difference_picture_is_red_for_the_first_library(blobs):
    X, _, gtm = blobs
    left = gtm.embedding_[:, 0] < 0
    image = sd.plot_landscape(sd.compare(gtm, X[left], X[~left])).images[0].get_array()
    redness = (image[..., 0] - image[..., 2]) * image[..., 3]
    assert redness[:, :4].mean() > 0.1 > -0.1 > redness[:, -4:].mean()


def test_rows_in_a_region_and_at_nodes_come_with_their_records(library):
    table, data, path = library
    gtm, every = sd.load(path), sd.to_frame(path)
    assert every.columns.tolist() == ["id", "smiles", "x", "y", "size", "acid", "ring", "IC50 (nM)"]
    assert every[["id", "smiles"]].values.tolist() == table[["id", "smiles"]].values.tolist()
    np.testing.assert_allclose(every[["x", "y"]], gtm.embedding_, atol=1e-7)
    found = sd.select(path, region=[(-2, -2), (0.1, -2), (0.1, 2), (-2, 2)], where="acid == 1")
    pd.testing.assert_frame_equal(found, every[(every["x"] < 0.1) & (every["acid"] == 1)])
    nodes = gtm.predict(data)
    found = sd.select(path, nodes=nodes[:3], where="size > 15")
    expected = np.flatnonzero(np.isin(nodes, nodes[:3]) & (table["size"] > 15))
    assert found.index.tolist() == expected.tolist() != []
    assert found["node"].tolist() == nodes[expected].tolist()
    assert sd.select(path, where="size > 1000", near="CCO", diverse=3).empty


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("IC50 (nM) <= 100", "bd"),
        ("IC50 (nM) > 100", "a"),
        ("IC50 (nM) < 1", "d"),
        ("IC50 (nM) > 200", ""),
        ("IC50 (nM) is missing", "c"),
        ("NR-AR != 1", "bd"),
        ("NR-AR=1 or NR-AR == 0 and series contains B", "ab"),
        ("series in 'A and B', B2", "ab"),
        ("series not in (B2)", "ac"),
        ("(series == B2 or series contains A) and NR-AR == 0", "b"),
        ("NR-AR == 0 and (IC50 (nM) < 1 or (series contains ')'))", "d"),
        ("(series contains B) & (NR-AR == 1) | (IC50 (nM) < 1)", "ad"),
        ("series contains __( or NR-AR == 1", "ac"),
        ("Standard Relation == '='", "ad"),
        ("Standard Relation not in '>', '<'", "ad"),
        ("hit == True", "ab"),
        ("logS in water > -2 and logS in water is not missing", "cd"),
        ("`series` == __import__('os')", "c"),
    ],
)
def test_conditions(text, expected):
    columns = {
        "IC50 (nM)": pa.array([">100", "100", "", "<1"]),
        "NR-AR": pa.array([1.0, 0.0, None, 0.0]),
        "Standard Relation": pa.array(["'='", "'>'", "", "="]),
        "hit": pa.array(["true", "TRUE", "false", ""]),
        "logS in water": pa.array([-4, -3, -1, 0]),
        "series": pa.array(["A and B", "B2", "__import__('os')", ""]),
    }
    assert "".join(np.array([*"abcd"])[Condition.of(text)(columns)]) == expected


@given(st.text("ab 1<>=!'(),&", max_size=12))
def test_any_text_is_a_condition_or_a_clear_error(text):
    try:
        condition = Condition.of(text)
        assert condition(dict.fromkeys(condition.columns, pa.array([1, 2]))).shape == (2,)
    except sd.InputError:
        pass


def test_rows_near_a_query_are_ranked_by_tanimoto(library):
    table, data, path = library
    distances = tanimoto(data, np.asarray(data)[[30, 400]])
    found = sd.select(path, near=table["smiles"][30], nearest=20)
    np.testing.assert_allclose(found["distance"], np.sort(distances[:, 0])[:20], atol=1e-7)
    np.testing.assert_allclose(found["distance"], distances[found.index, 0], atol=1e-7)
    for query in ("m30", table["id"][30:31], Chem.MolFromSmiles(table["smiles"][30])):
        pd.testing.assert_frame_equal(sd.select(path, near=query, nearest=20), found)
    found = sd.select(path, near=["m30", table["smiles"][400]], within=0.4)
    assert sorted(found.index) == np.flatnonzero(distances.min(axis=1) <= 0.4 + 1e-9).tolist()


def test_each_diverse_row_is_the_farthest_from_those_before(blobs, monkeypatch):
    X, labels, gtm = blobs
    found = sd.select(gtm, X, diverse=12)
    for count in range(1, 12):
        gaps = cdist(X, X[found.index[:count]]).min(axis=1)
        assert (found.index[count], found["gap"].iloc[count]) == (
            gaps.argmax(),
            pytest.approx(gaps.max()),
        )
    assert (1499 - sd.select(gtm, X[::-1], diverse=12).index).tolist() == found.index.tolist()
    assert len(sd.select(gtm, np.repeat(X[:4], 9, axis=0), diverse=12)) == 4
    monkeypatch.setattr("salsa_dr.analysis.selection.select.POOL", 100)
    assert set(labels[sd.select(gtm, X, diverse=5).index]) == set(range(5))


@pytest.mark.parametrize("method", ["GTM", "PCA", "MDS", None])
def test_rows_off_the_data_are_the_worst(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6)) * [5, 5, 0.1, 0.1, 0.1, 0.1]
    X[[17, 300, 555], [2, 3, 4]] = 12
    X[[17, 300, 555], :2] /= 5
    options = {"GTM": {"basis_size": 3, "alpha": 100, "cooling": None}}.get(method, {})
    model = getattr(sd, method)(2, **options).fit(X) if method else X[:, :2]
    assert sorted(sd.select(model, X, worst=3).index) == [17, 300, 555]


def test_a_selected_dataset_has_the_very_features_and_can_be_zoomed_into(library):
    table, data, path = library
    rows = sd.select(path, where="acid == 1", diverse=60).index
    zoom = sd.select(path, where="acid == 1", diverse=60, out="zoom.zarr")
    assert zoom.features == data.features
    assert (np.asarray(zoom) == np.asarray(data)[rows]).all()
    finer = sd.to_frame(sd.PCA(2).fit(zoom))
    for name in ("id", "smiles", "size", "ring"):
        assert finer[name].tolist() == table[name][rows].tolist()
    with pytest.raises(sd.StoreError, match="exists"):
        sd.select(path, out="zoom.zarr")
    with pytest.raises(sd.StoreError, match="overlaps"):
        sd.select(path, out=data.path, overwrite=True)


@pytest.mark.filterwarnings("ignore:These columns are not used")
@pytest.mark.parametrize("out", [None, "some.csv", "some.parquet"])
@pytest.mark.parametrize("kind", ["numbers", "named", "bits"])
def test_a_table_without_smiles_is_fitted_on_its_features_not_its_coordinates(kind, out):
    X = families(200)[0] if kind == "bits" else clusters(200, 3)[0]
    if kind == "bits":
        data = sd.ingest(np.packbits(X, axis=1), "bits.zarr", n_bits=166)
    else:
        data = X if kind == "numbers" else pd.DataFrame(X, columns=["x", "y", "distance"])
    model = sd.PCA(2).fit(data)
    found = sd.select(model, data, near=X[0], nearest=50)
    assert out is None or sd.select(model, data, near=X[0], nearest=50, out=out) == 50
    zoomed = sd.PCA(2).fit(out or found)
    np.testing.assert_allclose(zoomed.mean_, X[found.index].mean(axis=0))


def test_mistakes_are_named(library, blobs):
    for options, message in [
        ({"where": "size >> 3"}, "Cannot read"),
        ({"where": "(size > 3 or acid == 1"}, "never closed"),
        ({"where": "size > big"}, "needs a number"),
        ({"where": "size == big"}, "holds numbers"),
        ({"where": "weight > 3"}, "no column 'weight'"),
        ({"nodes": 144}, "from 0 to 143"),
        ({"near": "nobody"}, "'nobody' is not"),
        ({"near": "C(C)(C)(C)(C)C"}, "gives no row"),
        ({"within": 0.3}, "Give that too"),
        ({"diverse": 0}, "at least 1"),
        ({"out": "rows.txt"}, "names no format"),
        ({"where": "size < 0", "out": "none.zarr"}, "No row meets"),
    ]:
        with pytest.raises(sd.InputError, match=message):
            sd.select(library[2], **options)
    with pytest.raises(sd.InputError, match="no nodes"):
        sd.select(sd.PCA(2).fit(blobs[0]), nodes=1)
