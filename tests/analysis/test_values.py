"""What a cell means, in conditions, landscapes, pictures, scores and joins."""

import operator
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from support import real_data

import salsa_dr as sd
from salsa_dr.analysis.maps import map_rows
from salsa_dr.analysis.maps.opening import open_map_rows
from salsa_dr.analysis.selection.conditions import Condition, passing_rows
from salsa_dr.cli.main import cli
from salsa_dr.io.values.measurements import measure

SIGNS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """No answer may depend on which piece a cell is in."""
    monkeypatch.setattr(map_rows, "SCAN_ROWS", 100)
    yield
    pyplot.close("all")


def points(n_rows):
    return np.random.default_rng(0).normal(size=(n_rows, 2))


def passing(where, columns):
    table = pd.DataFrame(columns)
    conditions = [Condition.of(text) for text in np.atleast_1d(where).tolist()]
    return passing_rows(open_map_rows(points(len(table)), table), conditions).tolist()


def joined(table, **options):
    table = table.reset_index(drop=True)
    ids = pd.DataFrame({"id": sorted(set(table["id"]))})
    return sd.to_frame(points(len(ids)), ids, annotate=table, **options).drop(columns=["x", "y"])


def test_a_cell_is_a_number_a_bound_no_result_or_unreadable():
    numbers = [">10,000", " <= 1e-3 ", "≥5", "~2", "=.5", "1 200.5", "<0,5 µM", "5nM"]
    read = measure(pa.array([*numbers, "n.d.", "", "><2", "10-20", "3 hits", "inf"]))
    np.testing.assert_array_equal(
        read.values, [1e4, 1e-3, 5, 2, 0.5, 1200.5, 0.5, 5, *[np.nan] * 6]
    )
    assert read.relations[:8].tolist() == [2, -1, 1, 0, 0, 0, -2, 0]
    assert [read.unit_names[n] for n in read.units[5:8]] == ["", "uM", "nM"]
    assert read.unreadable.tolist() == [False] * 10 + [True] * 4
    assert not measure(pa.array(["007", "008", "1"])).census().holds_numbers


@given(st.sampled_from(["", ">", "< ", "≤"]), st.floats(allow_nan=False, allow_infinity=False))
def test_every_number_is_read_back(sign, value):
    assert measure(pa.array([f"{sign}{value!r}"])).values[0] == value


@given(
    st.lists(st.tuples(st.sampled_from(["", "<", "<=", ">", ">="]), st.integers(1, 4)), min_size=1),
    st.sampled_from([*SIGNS]),
    st.integers(1, 4),
    st.booleans(),
)
def test_a_row_passes_if_every_value_that_it_could_have_does(cells, sign, limit, apart):
    truths = np.arange(0, 5500, 500)
    expected = [
        n
        for n, (relation, value) in enumerate(cells)
        if SIGNS[sign](truths[SIGNS[relation or "=="](truths, 1000 * value)], 1000 * limit).all()
    ]
    columns = {"Ki": [f"{relation}{1000 * value:,}" for relation, value in cells]}
    if apart:
        columns = {"Ki": [1000 * value for _, value in cells]}
        columns["Ki_relation"] = [f"'{relation or '='}'" for relation, _ in cells]
    assert passing(f"Ki {sign} {1000 * limit}", columns) == expected


@pytest.mark.parametrize(
    ("relation", "value"),
    [
        ("Standard Relation", "Standard Value"),
        ("standard_relation", "standard_value"),
        ("Standard Relation", "PubChem Standard Value"),
        ("Activity Qualifier", "Activity Value [uM]"),
        ("acqualifier", "acvalue"),
        ("IC50_relation", "IC50 (nM)"),
        ("Qualifier", "EC50"),
        ("relation", "clearance"),
    ],
)
def test_a_relation_column_censors_its_own_value_only(relation, value):
    columns = {"MW": [20.0, 20], relation: ["<", "="], value: [20.0, 20]}
    columns |= {"Standard Value": [20.0, 20]} if value.startswith("PubChem") else {}
    assert passing(f"{value} >= 20", columns) == [1]
    assert passing("MW >= 20", columns) == [0, 1]


def test_a_lower_bound_of_a_potency_is_an_upper_bound_of_its_logarithm():
    columns = {"relation": [">", "="], "IC50": [1e4, 1e4], "pIC50": [5.0, 5.0]}
    assert (passing("pIC50 >= 5", columns), passing("pIC50 < 5", columns)) == ([1], [0])


def test_words_and_codes_are_compared_as_they_are_spelt():
    assert passing("key == 7", {"key": ["007", "7", "A", "B", "C"]}) == [1]
    assert passing("key != 007", {"key": ["007", "7", "A"]}) == [1, 2]
    assert passing("IC50 in 10, >100", {"IC50": ["10.0", ">100", "100", "1e1"]}) == [0, 1, 3]


@pytest.mark.parametrize("step", [1, -1])
def test_unreadable_cells_stop_only_a_comparison_that_they_could_change(step, caplog):
    cells = (["see note"] * 120 + ["5.0"] * 200 + ["n.d."])[::step]
    columns = {"IC50": cells, "batch": ["old" if cell == "see note" else "new" for cell in cells]}
    for where in ("IC50 < 10", "IC50 == 5", "IC50 != 5", "batch == new or IC50 > 1"):
        with pytest.raises(sd.InputError, match=r"120 cell\(s\) such as 'see note'"):
            passing(where, columns)
    for more in ("batch == new", "IC50 is a number", "IC50 != 'see note'"):
        assert len(passing(["IC50 < 10", more], columns)) == 200
    assert len(passing("IC50 < 1 or batch == old", columns)) == 120
    assert "1 cell(s) such as 'n.d.' give no result" in caplog.text


def test_mixed_units_are_compared_only_when_that_is_clear():
    apart = {"Value": [50, 0.05, 0.1, 500], "Units": ["nM", "µM", "uM", "nM"]}
    within = {"Value": ["50 nM", "0.05 µM", "0.1uM", "500 nM"]}
    for columns in (apart, within):
        with pytest.raises(sd.InputError, match="2 in nM, 2 in uM"):
            passing("Value > 1 and Value < 100", columns)
        assert passing("Value < 100 nM", columns) == [0, 1]
        assert passing("Value == 100 nM", columns) == [2]
    assert passing("Units == nM and Value < 100", apart) == [0]
    assert passing("Units == nM and Value > 99 or Units != nM and Value > 0.09", apart) == [2, 3]
    with pytest.raises(sd.InputError, match="1 in nM, 1 in uM"):
        passing("IC50 (uM) < 3", {"IC50 (uM)": ["1", "5 nM"]})
    with pytest.raises(sd.InputError, match="decimal mark"):
        passing("Value < 3", {"Value": ["0,5", "1,200"]})


def test_mixed_units_are_never_averaged(blobs):
    X, _, gtm = blobs
    cells = ["5 nM"] * (len(X) - 1) + ["5 ug/mL"]
    for call in (
        lambda: sd.landscape(gtm, X, cells),
        lambda: sd.plot(gtm, color=cells),
        lambda: sd.score(gtm, X, label=cells),
        lambda: sd.LandscapeRegressor(gtm).fit(X, cells),
    ):
        with pytest.raises(sd.InputError, match="1,499 in nM, 1 in ug/mL"):
            call()


@pytest.mark.parametrize("step", [1, -1])
def test_every_cell_has_its_say_in_what_a_column_is(blobs, step):
    X, _, gtm = blobs
    found = sd.landscape(gtm, X, (["failed"] * 600 + ["1,200.5"] * 900)[::step])
    assert found.summary()["overall"] == pytest.approx(1200.5)
    assert (found.kind, found.summary()["unreadable"]) == ("property", 600)


@pytest.mark.parametrize(("of", "bound"), [("low", ">0.001"), ("high", "<9999")])
def test_a_bound_never_ranks_as_better_than_it_surely_is(blobs, of, bound):
    X, labels, gtm = blobs
    found = sd.landscape(gtm, X, np.where(labels == 0, bound, (100 + X[:, 0]).astype(str)))
    homes = gtm.predict(X)
    assert (labels[np.isin(homes, found.best(10, of)["node"])] != 0).all()
    assert set(found.bounds[homes[labels == 0]]) == {1 if of == "low" else -1}


@pytest.mark.parametrize("kind", ["property", "class"])
def test_one_molecule_measured_often_is_not_support(blobs, kind):
    X, labels, gtm = blobs
    star = np.flatnonzero(labels == 0)[0]
    rows = np.r_[np.flatnonzero(labels > 0), [star] * 200]
    values = (labels[rows] == 0) | ((labels[rows] == 1) & (rows % 2 == 0))
    found, homes = sd.landscape(gtm, X[rows], values, kind=kind), gtm.predict(X)
    distinct = np.bincount(homes[np.unique(rows)], minlength=110)
    np.testing.assert_array_equal(found.molecules, np.minimum(distinct, 50))
    best = found.best(3, 1 if kind == "class" else "high")
    assert set(labels[np.isin(homes, best["node"])]) == {1}


def test_a_spot_whose_mean_is_a_bound_is_drawn_as_one():
    table = pd.DataFrame({"Ki": [1.5, 20, 3, 9], "Ki_relation": [*"=<=>"], "Ki_units": "nM"})
    ax = sd.plot(np.array([[0, 0], [0, 0], [1, 0], [0, 1]]), table, color="Ki")
    (spots,) = (one for one in ax.collections if one.get_label() == "coloured")
    corners = [len(path.vertices) - 1 for path in spots.get_paths()]
    assert {mean for mean, n in zip(spots.get_array(), corners, strict=True) if n == 3} == {
        10.75,
        9,
    }
    assert {" at least", " at most"} <= {text.get_text() for text in ax.get_legend().texts}


def test_bounds_are_not_scored_as_values():
    X = points(200)
    cells = np.where(X[:, 1] > 1, ">-50", X[:, 0].astype(str))
    scores = [
        sd.score(X, X, label=label, measures=[])["neighbor_r2"].item()
        for label in (cells, np.where(X[:, 1] > 1, np.nan, X[:, 0]))
    ]
    assert scores[0] == pytest.approx(scores[1])


def test_row_numbers_are_ids_only_when_asked_for():
    for table, on in [({"cid": [3]}, None), ({"cid": [3]}, "cid"), ({"id": [3]}, None)]:
        with pytest.raises(sd.InputError, match="have no ids"):
            open_map_rows(points(9), annotate=table | {"a": [1]}, on=on)
    assert open_map_rows(points(9), annotate={"row": [3], "a": [1]}, on="row").column("a")[3] == 1
    coordinates = pd.DataFrame(points(4), columns=["x", "y"])
    for ids in ([3, 1, 0, 2], [3, 1]):
        with pytest.raises(sd.InputError, match="source_row"):
            open_map_rows(coordinates[: len(ids)].assign(cid=ids), points(4))
    found = open_map_rows(coordinates[:2].assign(source_row=[3, 1]), points(4))
    np.testing.assert_array_equal(found.coordinates, points(4)[[1, 0]])


@given(st.permutations(range(7)))
def test_repeated_keys_keep_real_rows_and_average_only_measurements(order):
    table = pd.DataFrame(
        [
            ("a", 57129771, 2011, "=", 10.0, "nM"),
            ("a", 57129774, 2012, "=", 20.0, "nM"),
            ("b", 5, 2001, ">", 100.0, "nM"),
            ("b", 6, 2002, "=", 5.0, "nM"),
            ("c", 7, 2003, "=", 0.5, "uM"),
            ("c", 8, 2004, "<", 9.0, "nM"),
            ("d", 9, 2005, "=", 3.0, "uM"),
        ],
        columns=["id", "CID", "year", "Ki_relation", "Ki", "Ki_units"],
    )
    expected = table.iloc[[0, 3, 5, 6]].assign(Ki=[15, 5, 9, 3])
    assert joined(table.iloc[list(order)]).values.tolist() == expected.values.tolist()
    bare = joined(table.iloc[list(order), :3])
    assert set(bare.itertuples(False)) <= set(table.iloc[:, :3].itertuples(False))


def test_a_joined_value_has_its_own_relation():
    old = pd.DataFrame({"id": ["a", "b"], "IC50": [5.0, 5.0], "IC50_relation": [">", "="]})
    for table, expected in [
        ({"IC50": [1.0, 1.0]}, ["a", "b"]),
        ({"IC50": [1.0, 1.0], "qualifier": ["=", ">"]}, ["a"]),
        ({"IC50_relation": ["=", ">"]}, ["a"]),
    ]:
        found = sd.select(points(2), old, annotate={"id": ["a", "b"], **table}, where="IC50 < 9")
        assert found["id"].tolist() == expected


@pytest.mark.parametrize("way", ["file", "dataset", "frame", "frame again", "placed"])
def test_a_named_feature_is_a_column_in_its_own_units(way):
    table = pd.DataFrame(np.c_[points(60), points(120)[60:]] * [1, 500, 1, 1]).round(2)
    table.columns = ["logP", "MW", "TPSA", "logS"]
    table.to_csv("table.csv", index=False)
    given = {"file": "table.csv", "dataset": sd.ingest("table.csv", "table.zarr")}.get(way, table)
    sd.GTM(grid_size=5, cooling=None, standardize=True).fit(given).save("map.zarr")
    data = {"frame again": table, "placed": "table.csv"}.get(way)
    found = sd.select("map.zarr", data, where=f"MW > 100 or logS == {table['logS'][0]}")
    expected = (table["MW"] > 100) | (table["logS"] == table["logS"][0])
    assert found.index.tolist() == np.flatnonzero(expected).tolist()
    sd.plot("map.zarr", data, color="logS")
    data = table if way == "frame" else data
    overall = sd.landscape("map.zarr", data, "MW").summary()["overall"]
    assert overall == pytest.approx(table["MW"].mean(), abs=1e-3)
    assert sd.score("map.zarr", data, label="logP", measures=[])["data_r2"].item() > 0.3


@pytest.mark.parametrize("fate", ["is not there", "is not the dataset that was mapped"])
def test_rows_are_not_listed_without_their_dataset(fate):
    table = pd.DataFrame(points(30), columns=["a", "b"]).assign(id=range(30), note="text")
    sd.PCA(2).fit(sd.ingest(table, "data.zarr")).save("map.zarr")
    cli.main(["transform", "map.zarr", "data.zarr", "-o", "placed.zarr"], standalone_mode=False)
    shutil.rmtree("data.zarr")
    if "mapped" in fate:
        sd.ingest(table[::-1], "data.zarr")
    with pytest.raises(sd.InputError, match=fate):
        sd.select("placed.zarr", diverse=3)
    for call in (sd.to_frame, sd.score, sd.explore, lambda path: sd.select(path, out="all.csv")):
        with pytest.raises(sd.InputError, match=fate):
            call("map.zarr")


def test_a_chembl_export_gives_what_pandas_does():
    table = pd.read_csv(real_data("formats/mor_chembl_emax.csv"), sep=";")
    value, relation = table["Standard Value"], table["Standard Relation"]
    sure = (value >= 20) & relation.isin(["'='", "'>'"])
    assert passing("Standard Value >= 20", table) == np.flatnonzero(sure).tolist()
