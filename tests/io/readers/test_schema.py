"""A table's features depend on what it holds: not on row order, separator or way in."""

import itertools
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import zarr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.readers import blocks, delimited
from salsa_dr.io.readers.formats import read_file
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.storage.rows import to_dense

X = np.random.default_rng(0).normal(size=(20, 12)).round(3)
SMILES = [f"c1ccccc1{'C' * n}O" for n in range(6)]
N_ROWS = 260  # more than the rows that a reader looks at before it starts


def but_last(cells, last):
    return np.array([*cells[:-1], last], object if isinstance(cells[0], str) else float)


# Each column's cells, and whether it is a feature.
COLUMNS = {
    "y": (lambda rng: rng.normal(size=N_ROWS).round(4), True),
    "year": (lambda rng: np.arange(1700, 1700 + N_ROWS), True),
    "soluble": (lambda rng: rng.random(N_ROWS) < 0.5, True),
    "activity": (lambda rng: but_last(rng.integers(0, 2, N_ROWS), 0.5), True),
    "pipe_id": (lambda rng: but_last(rng.integers(0, 500, N_ROWS), 2.5), True),
    "group": (lambda rng: but_last(rng.integers(0, 3, N_ROWS), 900), True),
    "fold": (lambda rng: rng.integers(0, 5, N_ROWS), False),
    "label": (lambda rng: rng.integers(0, 3, N_ROWS), False),
    "batch_id": (lambda rng: rng.integers(0, 9000, N_ROWS), False),
    "site": (lambda rng: rng.choice(["north, upper", "south; lower"], N_ROWS), False),
}


def ways_in(frame, folder):
    yield frame
    yield pl.from_pandas(frame)
    writers = {
        "a.csv": lambda path: frame.to_csv(path, index=False),
        "a.tsv": lambda path: frame.to_csv(path, index=False, sep="\t"),
        "continental.csv": lambda path: frame.to_csv(path, index=False, sep=";", decimal=","),
        "a.parquet": lambda path: frame.to_parquet(path, index=False),
        "a.xlsx": lambda path: frame.to_excel(path, index=False),
    }
    for name, write in writers.items():
        write(folder / name)
        yield folder / name


@pytest.mark.filterwarnings("ignore:.*as (a )?feature")
@settings(
    max_examples=6,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.permutations([*COLUMNS]), st.integers(0, 99))
def test_row_order_separator_and_way_in_change_no_feature(tmp_path, names, seed):
    rng = np.random.default_rng(seed)
    cells = {"name": [f"r{n}" for n in range(N_ROWS)], "a": rng.normal(size=N_ROWS).round(4)}
    table = pd.DataFrame(cells | {name: COLUMNS[name][0](rng) for name in names[:7]})
    expected = ["a", *(name for name in names[:7] if COLUMNS[name][1])]
    for frame in (table, table.iloc[::-1].reset_index(drop=True)):
        for given_as in ways_in(frame, tmp_path):
            rows = open_rows(given_as)
            assert rows.features["columns"] == expected
            np.testing.assert_array_equal(rows.read_all(), frame[expected].astype(float))


@pytest.mark.parametrize("odd", ["ND", ""])
@pytest.mark.parametrize("n_odd", [20, 2900])
def test_odd_cells_are_named_wherever_they_lie(ingest, monkeypatch, odd, n_odd):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(delimited, "_FEWEST_FOR_POLARS", 2048)
    lines = [f"{n}.5,{odd if n < n_odd else n / 4},{n % 7}.25\n" for n in range(3000)]
    for ordered in (lines, lines[::-1]):
        text = "a,b,c\n" + "".join(ordered)
        with pytest.raises(sd.InputError, match=rf"gaps: b \({n_odd:,}\)\. .* of 3,000 rows"):
            ingest(text, "a.csv")
        assert ingest(text, "a.csv", drop_missing="columns").features["columns"] == ["a", "c"]


def test_a_later_file_can_show_that_a_column_is_a_feature(ingest, tmp_path):
    for name, last in (("1.csv", "1"), ("2.csv", "0.5")):
        (tmp_path / name).write_text(f"a,activity\n1.5,0\n2.5,1\n3.5,{last}\n")
    assert ingest(tmp_path / "1.csv").shape == (3, 1)
    assert np.asarray(ingest(tmp_path / "*.csv"))[:, 1].tolist() == [0, 1, 1, 0, 1, 0.5]


def test_measurements_are_features_whatever_they_are_called(tmp_path):
    frame = pd.DataFrame(X[:, :4], columns=["a", "y", "activity", "fold"])
    frame.to_csv(tmp_path / "a.csv", index=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert list(sd.PCA().fit(tmp_path / "a.csv").feature_names_in_) == [*frame]
        steps = make_pipeline(StandardScaler(), sd.PCA()).set_output(transform="pandas")
        assert len(steps.fit(frame).get_feature_names_out()) == 2


def test_a_frame_of_numbers_is_used_whole_and_a_file_says_what_it_sets_aside(ingest, tmp_path):
    frame = pd.DataFrame(X[:, :3], columns=[*"abc"]).assign(label=np.arange(20) % 2)
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.warns(UserWarning, match="'label' is used as a feature"):
        whole = sd.PCA().fit(frame)
    np.testing.assert_allclose(whole.transform(path), whole.transform(frame))
    for read in (sd.PCA().fit, open_rows, ingest):
        with pytest.warns(UserWarning, match="not used as features: label"):
            read(path)


def test_fit_takes_the_names_of_columns(tmp_path):
    frame = pd.DataFrame(X[:, :3], columns=[*"abc"]).assign(key=np.arange(20) * 3)
    frame.to_csv(tmp_path / "a.csv", index=False)
    for table, chosen in itertools.product(
        (frame, tmp_path / "a.csv"), ({"columns": ["a", "c"]}, {"label_columns": ["b"]})
    ):
        model = sd.PCA().fit(table, id_column="key", **chosen)
        assert list(model.feature_names_in_) == ["a", "c"]
        model.save(tmp_path / "map.zarr", overwrite=True)
        assert list(zarr.open_array(tmp_path / "map.zarr/ids")[:3]) == ["0", "3", "6"]


def test_a_map_reads_new_files_by_the_columns_it_was_fitted_with(ingest):
    like = {"kind": "numbers", "n_features": 2, "columns": ["b", "a"], "binary": False}
    data = ingest("year,a,activity,b\n1990,1.5,0.25,2\n1991,2.5,0.5,3\n", "a.csv", like=like)
    assert np.asarray(data).tolist() == [[2, 1.5], [3, 2.5]]
    with pytest.raises(sd.InputError, match=r"give --drop-missing rows\.$"):
        ingest("a,b\n1,\n2,3\n", "a.csv", like=like, drop_missing="columns")


def test_gaps_are_listed_together_and_dropped_on_request(ingest):
    text = "id,a,b,c\nm0,1.5,2,3\nm1,2.5,,inf\nm2,3.5,4,5\nm3,4.5,ND,7\nm4,5.5,6,8\n"
    with pytest.raises(sd.InputError, match=r"b \(2\), c \(1\)\. They are in 2 of 5 rows: 2, 4\."):
        ingest(text, "a.csv")
    rows = ingest(text, "a.csv", drop_missing="rows")
    assert (list(rows.ids), rows.summary["rejected"]) == (["m0", "m2", "m4"], 2)
    assert np.asarray(rows).tolist() == [[1.5, 2, 3], [3.5, 4, 5], [5.5, 6, 8]]
    columns = ingest(text, "a.csv", drop_missing="columns")
    assert columns.shape == (5, 1)
    assert columns.summary["notes"] == ["Left out 2 column(s) with gaps: b, c."]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Crystal": [*"abcdef"], "PDB_ID": ["9ZZZ", *[""] * 5]}, "Crystal"),
        ({"Name": [*"abcdef"], "Assay.ID": [*"xyxyxy"], "Target.ID": ["t"] * 6}, "Name"),
        ({"id": ["t"] * 6, "lot_id": [*"abcdef"]}, "lot_id"),
        ({"value": range(6), "cid": [*"aaabbb"]}, "cid"),
    ],
)
def test_ids_are_filled_and_if_possible_distinct(ingest, columns, expected):
    text = pd.DataFrame(columns | {"smiles": SMILES}).to_csv(index=False)
    assert ingest(text, "a.csv").summary["id_column"] == expected


def test_the_usual_id_column_is_taken_only_where_there_is_one(ingest):
    text = "id,lot,smiles\n1,a,CCO\n2,b,CCN\n"
    assert list(ingest(text, "a.csv", usual_id_column="lot").ids) == ["a", "b"]
    assert list(ingest(text, "a.csv", usual_id_column="key").ids) == ["1", "2"]


@pytest.mark.parametrize("width", [3, 12])
def test_a_second_header_row_is_not_a_sample(ingest, width):
    lengths, values = np.arange(1000, 1600, 50)[:width], X[:, :width]
    headers = [["nm", *lengths], ["1/cm", *(1e7 / lengths).round(1)]]
    rows = [*headers, *([f"s{n}", *row] for n, row in enumerate(values))]
    text = "".join(";".join(map(str, row)) + "\n" for row in rows)
    for options in ({}, {"header": True}):
        with pytest.raises(sd.InputError, match=r"both look like headers.*--skip-rows 1"):
            ingest(text, "a.csv", **options)
    np.testing.assert_array_equal(ingest(text, "a.csv", header=True, skip_rows=1), values)


@pytest.mark.parametrize("names", [range(11), range(400, 422, 2)])
def test_a_header_of_a_word_and_numbered_columns(ingest, names):
    data = ingest(pd.DataFrame(X, columns=["Sugar", *names]).to_csv(), "a.csv")
    np.testing.assert_array_equal(data, X)


@pytest.mark.parametrize(
    "text",
    [
        "Structure [idcode]\tCluster No\trecord_number\ngJ@@\t1\t1\ngC@@\t2\t2\n",
        '<datawarrior-fileinfo>\n<version="3.3">\n</datawarrior-fileinfo>\nStructure\tn\ngJ@\t1\n',
    ],
)
def test_datawarrior_structures_must_be_exported(ingest, text):
    with pytest.raises(sd.InputError, match=r"SDF.*SMILES"):
        ingest(text, "a.dwar")


def test_a_pubchem_assay_describes_its_columns_below_the_header(ingest):
    text = (
        "PUBCHEM_RESULT_TAG,PUBCHEM_SID,PUBCHEM_CID,PUBCHEM_EXT_DATASOURCE_SMILES,IC50\n"
        'RESULT_TYPE,,,,FLOAT\nRESULT_DESCR,,,,"Half-maximal, fitted"\nRESULT_UNIT,,,,MICROMOLAR\n'
        "1,70,702,CCO,1.5\n2,71,6341,CCN,2.5\n"
    )
    data = ingest(text, "AID_1.csv")
    assert (data.summary["read"], list(data.ids)) == (2, ["702", "6341"])
    assert list(data.columns["IC50"]) == [1.5, 2.5]


def test_bindingdb_adds_cells_for_further_chains(ingest):
    lines = [f"{n}\t{smiles}\t1\tMKV" for n, smiles in enumerate(SMILES)]
    lines[4] += "\tGAV\tbeta"
    data = ingest("set_id\tLigand SMILES\tChains\tSequence\n" + "\n".join(lines), "a.tsv")
    assert (list(data.smiles), list(data.columns["Sequence"])) == (SMILES, ["MKV"] * 6)
    assert data.columns[delimited.FURTHER_CELLS][4] == "GAV\tbeta"


@pytest.mark.parametrize("name", ["a.smi", "a.txt"])
def test_a_cxsmiles_extension_belongs_to_its_smiles(ingest, name):
    radical = "CC1(C)CCCC(C)(C)N1O |^1:10|"
    spaced, tabbed = (
        ingest(f"{radical}{gap}tempo\nCC1(C)CCCC(C)(C)N1O{gap}ol\n", name) for gap in " \t"
    )
    assert (spaced.smiles[0], list(spaced.ids)) == (radical, ["tempo", "ol"])
    np.testing.assert_array_equal(spaced, tabbed)
    assert (np.asarray(spaced)[0] != np.asarray(spaced)[1]).any()


@pytest.mark.filterwarnings("ignore:The features are the vectors")
def test_a_column_of_vectors_is_the_features(ingest, tmp_path):
    names = [f"r{n}" for n in range(20)]
    frame = pd.DataFrame({"id": names, "mass": X[:, 0], "price": X[:, 1], "embedding": [*X]})
    frame.to_parquet(tmp_path / "a.parquet")
    fixed = pl.DataFrame({"id": names, "mass": X[:, 0], "embedding": X})
    for table in (frame, fixed, tmp_path / "a.parquet"):
        data = ingest(table)
        np.testing.assert_array_equal(data, X)
        assert (list(data.ids), list(data.columns["mass"])) == (names, list(X[:, 0]))
        np.testing.assert_array_equal(to_dense(open_rows(table, data.features).read_all()), X)
        np.testing.assert_allclose(sd.PCA().fit_transform(table), sd.PCA().fit_transform(X))
    np.testing.assert_array_equal(open_rows(frame["embedding"]).read_all(), X)
    assert ingest(frame, columns=["mass", "price"]).shape == (20, 2)
    with pytest.raises(sd.InputError, match=r"could be embedding, other.*--columns"):
        ingest(frame.assign(other=[*X]))
    with pytest.raises(sd.InputError, match="vectors of one length"):
        ingest(frame.assign(embedding=[X[0, :3], *X[1:]]))


@pytest.mark.parametrize("empty", ["", "a,b\n"])
def test_an_empty_file_among_several_adds_no_rows(ingest, tmp_path, empty):
    for number, text in enumerate([empty, "a,b\n1,2\n", empty, "a,b\n3,4\n", empty]):
        (tmp_path / f"part{number}.csv").write_text(text)
    data = ingest(tmp_path / "part*.csv")
    assert np.asarray(data).tolist() == [[1, 2], [3, 4]]
    assert [one["read"] for one in data.summary["files"]] == [0, 1, 0, 1, 0]
    assert data.origin(1)[0].endswith("part3.csv")


def test_a_short_header_of_wavelengths_is_asked_about_and_counting_rows_are_data(ingest):
    with pytest.raises(sd.InputError, match="--header or --no-header"):
        ingest(pd.DataFrame(X[:, :3], columns=[450, 550, 650]).to_csv(index=False), "a.csv")
    counted = np.arange(12).reshape(4, 3)
    text = pd.DataFrame(counted).to_csv(index=False, header=False)
    np.testing.assert_array_equal(ingest(text, "a.csv"), counted)


@pytest.mark.parametrize("odd", ["ND", np.nan])
def test_a_frames_odd_cells_are_named_wherever_they_lie(odd):
    frame = pd.DataFrame({"a": np.arange(500) / 4, "b": [odd] * 250 + [1.5] * 250})
    for ordered in (frame, frame.iloc[::-1]):
        with pytest.raises(sd.InputError, match=r"gaps: b \(250\)"):
            sd.PCA().fit(ordered)
    with pytest.warns(UserWarning, match="250 of 500 records gave no row"):
        assert len(sd.PCA(1).fit_transform(frame, drop_missing="rows")) == 250


@settings(
    max_examples=40,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.text('ab,"\n é', max_size=8), min_size=30, max_size=30), st.integers(1, 100))
def test_quoted_cells_read_the_same_wherever_blocks_end(tmp_path, monkeypatch, notes, size):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
    notes = [f"x{note}x" for note in notes]
    frame = pd.DataFrame({"a": np.arange(30) / 4, "b": 1.5, "name": notes})
    frame.to_csv(tmp_path / "a.csv", index=False)
    batches = list(read_file(str(tmp_path / "a.csv"), ReadOptions(id_column="name")))
    assert [cell for batch in batches for cell in batch.ids.to_pylist()] == notes
    np.testing.assert_array_equal(np.vstack([batch.rows for batch in batches]), frame[["a", "b"]])


@pytest.mark.parametrize("stop_at", [3, 40])
def test_a_stopped_run_resumes_to_the_same_features(tmp_path, monkeypatch, stop_at):
    """Row 2,000 makes `activity` a feature. The run stops before that is found, or after."""
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 256)
    activity = but_last(np.arange(2000) % 2, 0.5)
    frame = pd.DataFrame({"a": np.arange(2000) / 4, "b": 1.5, "activity": activity})
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    updates = itertools.count()

    def listener(task):
        if next(updates) == stop_at:
            raise KeyboardInterrupt

    with progress.listening(listener), pytest.raises(KeyboardInterrupt):
        sd.ingest(path, tmp_path / "a.zarr")
    np.testing.assert_array_equal(sd.ingest(path, tmp_path / "a.zarr"), frame)
