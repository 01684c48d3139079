"""Ids and labels never become features, and a row keeps its id however the table arrives."""

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pytest

from salsa_dr import InputError
from salsa_dr.io.inputs import open_rows

RANDOM = np.random.default_rng(0)
X, BITS = RANDOM.normal(size=(40, 12)), RANDOM.integers(0, 2, (40, 12))
FRAME = pd.DataFrame(X, columns=[f"f{n}" for n in range(12)])
KEYS = RANDOM.permutation(1000)[:40]


def saved(*columns):
    return "".join(" ".join(f"{v:.18e}" for v in row) + "\n" for row in np.column_stack(columns))


@pytest.mark.parametrize("values", [X, BITS], ids=["measured", "bits"])
@pytest.mark.parametrize(
    "first", [np.arange(40) % 15, np.arange(40), KEYS], ids=["label", "count", "id"]
)
def test_whole_numbers_before_the_features_are_set_aside(ingest, first, values):
    np.testing.assert_array_equal(ingest(saved(first, values), "a.txt"), values)


def test_a_blank_corner_pixel_is_not_a_second_label(ingest):
    pixels = np.column_stack([X, np.full((40, 2), -1)])
    np.testing.assert_array_equal(ingest(saved(np.arange(40) % 3, pixels), "a.txt"), pixels)


@pytest.mark.parametrize("ids", [[f"k{n}" for n in KEYS], range(7, 47)])
def test_ids_under_any_heading_are_the_same_however_features_are_chosen(ingest, tmp_path, ids):
    text = FRAME.set_axis(pd.Index(ids, name="patient")).to_csv()
    first, expected = ingest(text, "a.csv"), [*map(str, ids)]
    assert (first.shape, list(first.ids)) == (X.shape, expected)
    assert list(ingest(text, "a.csv", like=first.features).ids) == expected
    assert list(ingest(text, "a.csv", columns=[*FRAME]).ids) == expected
    assert list(ingest([tmp_path / "a.csv"] * 2).ids) == expected * 2


@pytest.mark.parametrize(
    ("index", "ids"),
    [
        (pd.Index(KEYS, name="patient"), [*map(str, KEYS)]),
        (pd.Index(KEYS), [*map(str, KEYS)]),
        (pd.MultiIndex.from_arrays([KEYS, KEYS % 3], names=["site", None]), [*range(40)]),
    ],
)
def test_an_index_is_no_feature(ingest, index, ids):
    frame = FRAME.set_axis(index)
    for data in (ingest(frame), ingest(frame.to_parquet(), "a.parquet")):
        np.testing.assert_array_equal(data, X)
        assert list(data.ids) == ids
    np.testing.assert_array_equal(open_rows(frame).read_all(), X)


def test_dask_frames_and_their_parquet_folders_read_as_pandas_frames(ingest, tmp_path):
    frame = FRAME.assign(label=1, site="x")
    lazy = dask.dataframe.from_pandas(frame, npartitions=13)
    lazy.to_parquet(tmp_path / "parts")
    assert ingest(lazy).identity == ingest(frame).identity
    np.testing.assert_array_equal(ingest(tmp_path / "parts"), X)
    late = lazy.map_partitions(lambda part: part[part.index >= 20])
    with pytest.warns(UserWarning, match="label, site"):
        np.testing.assert_array_equal(open_rows(late).read_all(), X[20:])


def test_a_label_beside_numbered_columns(ingest):
    frame = pd.DataFrame(X).assign(label="a")
    np.testing.assert_array_equal(ingest(frame), X)
    with pytest.warns(UserWarning, match="not used as features: label"):
        assert open_rows(frame).shape == X.shape
    with pytest.warns(UserWarning, match="'grade' is used as a feature"):
        open_rows(FRAME.assign(grade=KEYS % 3))


def test_a_header_of_wavelengths_is_not_a_sample(ingest):
    text = pd.DataFrame(X, columns=range(400, 424, 2)).to_csv(index=False)
    with pytest.raises(InputError, match="--header or --no-header"):
        ingest(text, "a.csv")
    like = ingest(text, "a.csv", header=True).features
    np.testing.assert_array_equal(ingest(text, "a.csv", like=like), X)


def test_one_column_cannot_stand_for_two_features(ingest):
    like = ingest("Na,Na+\n1,2\n3,4\n", "a.csv").features
    with pytest.raises(InputError, match="two features"):
        ingest("Na,K\n1,2\n3,4\n", "b.csv", like=like)


def test_series_keep_their_last_value_and_their_label(ingest):
    text = "# about\n@classLabel true 1 2\n@data\n0.5,1.5:2,3:1\n\n4,5:6,7.5:2\n"
    data = ingest(text, "a.ts")
    assert np.asarray(data).tolist() == [[0.5, 1.5, 2, 3], [4, 5, 6, 7.5]]
    assert list(data.columns["label"]) == [1, 2]
    with pytest.raises(InputError, match="series 3 is not as long"):
        ingest(text + "1,2\n", "a.ts")


@pytest.mark.parametrize("convert", [np.asarray, dask.array.from_array])
def test_options_act_on_arrays_or_are_refused(ingest, convert):
    packed = np.packbits(BITS, axis=1)
    np.testing.assert_array_equal(ingest(convert(packed), n_bits=12), BITS)
    np.testing.assert_array_equal(ingest(convert(X.T), transpose=True), X)
    with pytest.raises(InputError, match="--label-columns has nothing to act on"):
        ingest(convert(X), label_columns="1")
    with pytest.raises(InputError, match="--transpose turns only arrays"):
        ingest(FRAME, transpose=True)


def test_other_holders_of_rows(ingest):
    smiles = pd.Series(["CCO", "CCN"], index=["x", "y"])
    first = ingest(smiles)
    assert list(first.ids) == ["x", "y"]
    assert ingest(dask.dataframe.from_pandas(smiles, npartitions=2)).identity == first.identity
    assert list(ingest([first, first]).ids) == ["x", "y"] * 2
    np.testing.assert_array_equal(ingest(pl.from_pandas(FRAME).lazy()), X)


def test_a_column_is_named_by_its_number_and_a_wrong_encoding_by_its_name(ingest):
    data = ingest("CCC,CCO,a\nCCCl,CCN,b\n", "a.csv", smiles_column=2, id_column=3)
    assert (list(data.smiles), list(data.ids)) == (["CCO", "CCN"], ["a", "b"])
    with pytest.raises(InputError, match="no encoding 'windows'"):
        ingest("CCO\n", "a.smi", encoding="windows")
