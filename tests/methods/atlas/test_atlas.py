import json

import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse
from scipy.spatial.distance import cdist
from support import clusters, made_up_smiles, run, store_bytes

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.storage.spatial_order import SpatialOrder

TILED = {"metric": "tanimoto", "tile_rows": 256}


def series(n_rows, seed=0):
    """Return fingerprints in series of about 12, which belong to eight scaffolds."""
    rng = np.random.default_rng(seed)
    scaffolds = rng.random((8, 256)) < 0.15
    leads = scaffolds[rng.integers(8, size=n_rows // 12)] ^ (rng.random((n_rows // 12, 256)) < 0.05)
    rows = leads[rng.integers(len(leads), size=n_rows)] ^ (rng.random((n_rows, 256)) < 0.015)
    return rows.astype(np.uint8)


def recall(rows, places, queries, their_places, skip):
    """Return the share of the ten nearest on the map that are as near as the true tenth."""
    true = cdist(queries > 0, rows > 0, "jaccard")
    gaps = cdist(their_places, places) + 1e-9 * np.random.default_rng(0).random(true.shape)
    drawn = np.take_along_axis(true, gaps.argsort(axis=1)[:, skip : skip + 10], axis=1)
    return (drawn <= np.sort(true, axis=1)[:, [9 + skip]]).mean()


@pytest.fixture(scope="module")
def everything():
    return series(3300)


@pytest.fixture(scope="module")
def rows(everything):
    return everything[:3000]


@pytest.fixture(scope="module")
def gtm(rows):
    return sd.GTM(grid_size=6, basis_size=3).fit(rows)


@pytest.fixture(scope="module")
def whole(rows, gtm):
    return sd.Atlas(gtm=gtm, metric="tanimoto").fit(rows)


@pytest.fixture(scope="module")
def tiled(rows, gtm):
    return sd.Atlas(gtm=gtm, **TILED).fit(rows)


@pytest.fixture
def on_disk(monkeypatch):
    monkeypatch.setattr("salsa_dr.methods.atlas.plan.MOST_HELD_BYTES", 0)


def test_analogues_touch_with_one_tile_and_with_many(rows, gtm, whole, tiled):
    on_gtm, one, many = (
        recall(rows, fitted.embedding_, rows[:600], fitted.embedding_[:600], skip=1)
        for fitted in (gtm, whole, tiled)
    )
    assert on_gtm < 0.3
    assert one > 0.65
    assert many > one - 0.03


def test_the_median_row_stays_near_its_gtm_place(rows, gtm, whole, tiled):
    for atlas in (whole, tiled):
        assert np.array_equal(atlas.gtm_.embedding_, gtm.embedding_)
        cells = np.median(np.linalg.norm(atlas.embedding_ - gtm.embedding_, axis=1)) / (2 / 5)
        assert cells <= 0.75
        assert atlas.median_shift_ == pytest.approx(cells, abs=1e-4)


def test_rows_that_crowd_into_a_corner_of_a_gtm_keep_their_detail(rows):
    others = np.random.default_rng(5).random((40, 256)) < 0.5
    wide = sd.GTM(grid_size=20, basis_size=6).fit(np.vstack([rows[:40], others.repeat(20, axis=0)]))
    atlas = sd.Atlas(gtm=wide, metric="tanimoto").fit(rows)
    assert len(np.unique(wide.predict(rows))) < 20
    assert recall(rows, atlas.embedding_, rows[:600], atlas.embedding_[:600], skip=1) > 0.65


def test_the_order_of_rows_does_not_matter(rows, gtm, tiled):
    order = np.random.default_rng(1).permutation(len(rows))
    shuffled = sd.Atlas(gtm=gtm, **TILED).fit(rows[order])
    assert np.array_equal(shuffled.embedding_, tiled.embedding_[order])


def test_equal_rows_share_a_place_and_others_do_not(rows, gtm):
    repeated = np.vstack([rows, rows[::3]])
    atlas = sd.Atlas(gtm=gtm, **TILED).fit(repeated)
    assert np.array_equal(atlas.embedding_[len(rows) :], atlas.embedding_[: len(rows) : 3])
    distinct = len(np.unique(rows, axis=0))
    assert atlas.n_distinct_ == distinct == len(np.unique(atlas.embedding_, axis=0))


def test_fitted_rows_return_and_new_rows_join_their_analogues(everything, rows, tiled):
    places, new = tiled.embedding_, everything[len(rows) :]
    assert np.array_equal(tiled.transform(rows), places)
    placed = tiled.transform(new)
    fitted = recall(rows, places, rows[:600], places[:600], skip=1)
    assert recall(rows, places, new, placed, skip=0) > 0.8 * fitted
    assert np.array_equal(tiled.transform(new[7:8]), placed[7:8])


def test_details_are_those_of_the_gtm(rows, gtm, whole):
    ours, theirs = whole.transform_details(rows[:50]), gtm.transform_details(rows[:50])
    assert np.array_equal(ours.pop("embedding"), whole.embedding_[:50])
    for name, values in ours.items():
        assert np.array_equal(values, theirs[name])


@pytest.mark.parametrize("n_components", [1, 2, 3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_numbers_in_any_form_and_dimension(n_components, form, on_disk, tmp_path):
    X, labels = clusters(900)
    gtm = sd.GTM(n_components, grid_size=(20, 5, 3)[n_components - 1], standardize=True)
    atlas = sd.Atlas(gtm=gtm, tile_rows=64, checkpoint=tmp_path).fit(form(X))
    assert not hasattr(gtm, "node_centers_")
    assert np.array_equal(atlas.transform(form(X)), atlas.embedding_)
    nearest = cdist(atlas.embedding_, atlas.embedding_).argsort(axis=1)[:, 1]
    assert (labels[nearest] == labels).mean() > 0.9


def test_proportional_rows_keep_their_own_places_under_cosine():
    X = np.abs(clusters(150)[0])
    X = np.vstack([X, 4 * X])
    atlas = sd.Atlas(metric="cosine").fit(X)
    assert np.array_equal(atlas.transform(X), atlas.embedding_)


def test_dask_gives_the_same_bits(rows, gtm, tiled, dask_client, always_spread):
    with sd.using(dask_client):
        spread = sd.Atlas(gtm=gtm, **TILED).fit(rows)
        assert np.array_equal(spread.transform(rows[:40]), tiled.embedding_[:40])
    assert np.array_equal(spread.embedding_, tiled.embedding_)


@pytest.mark.parametrize("stage", ["Merging equal rows", "Laying out tiles", "Restoring the order"])
def test_a_cut_fit_resumes_where_it_was(rows, gtm, tiled, on_disk, tmp_path, stage):
    def cut(task):
        if task.description == stage and task.done == 2:
            raise KeyboardInterrupt

    atlas, counts = sd.Atlas(gtm=gtm, checkpoint=tmp_path, **TILED), []
    with pytest.raises(KeyboardInterrupt), progress.listening(cut):
        atlas.fit(rows)
    with progress.listening(lambda task: counts.append((task.description, task.done))):
        atlas.fit(rows)
    assert [done for title, done in counts if title == stage][:2] == [0, 2]
    assert np.array_equal(atlas.embedding_, tiled.embedding_)


def test_a_saved_atlas_places_rows_as_before(everything, gtm, tiled, tmp_path):
    tiled.save(tmp_path / "atlas.zarr")
    loaded = sd.load(tmp_path / "atlas.zarr")
    assert np.array_equal(loaded.transform(everything), tiled.transform(everything))
    assert np.array_equal(loaded.gtm_.embedding_, gtm.embedding_)
    loaded.save(tmp_path / "copy.zarr")
    assert store_bytes(tmp_path / "copy.zarr") == store_bytes(tmp_path / "atlas.zarr")


def test_model_only_points_to_the_gtm(rows, whole, tmp_path):
    with pytest.raises(InputError, match=r"gtm_\.save"):
        whole.save(tmp_path / "model.zarr", model_only=True)
    whole.gtm_.save(tmp_path / "model.zarr", model_only=True)
    assert np.array_equal(sd.load(tmp_path / "model.zarr").transform(rows), whole.gtm_.embedding_)


def test_a_gtm_that_does_not_suit_is_refused(rows, gtm, tmp_path):
    with pytest.raises(InputError, match="Leave n_components out"):
        sd.Atlas(3, gtm=gtm).fit(rows)
    with pytest.raises(InputError, match="256"):
        sd.Atlas(gtm=gtm).fit(rows[:, :100])
    sd.PCA().fit(rows).save(tmp_path / "pca.zarr")
    with pytest.raises(InputError, match="made by pca"):
        sd.Atlas(gtm=tmp_path / "pca.zarr").fit(rows)


def test_a_full_disk_is_foreseen(rows, on_disk, tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.disk_usage", lambda path: pd.Series({"free": 1000}))
    with pytest.raises(InputError, match="there is room for"):
        sd.Atlas(checkpoint=tmp_path).fit(rows)


def test_the_command_adds_detail_to_a_map_with_its_fingerprint(tmp_path):
    smiles = made_up_smiles(700)
    table = pd.DataFrame({"id": [f"M{n}" for n in range(700)], "smiles": smiles})
    table.to_csv(file := tmp_path / "library.csv", index=False)
    gtm = sd.GTM(grid_size=5).fit(file, fingerprint="maccs")
    gtm.save(tmp_path / "Regions.zarr")
    output = tmp_path / "atlas.zarr"
    options = "--gtm", tmp_path / "Regions.zarr", "--tile-rows", 64, "--json"
    done = run("fit", "atlas", file, "-o", output, *options, ranks=2)
    assert json.loads(done.stdout)["method"] == "atlas"

    atlas = sd.load(output)
    assert np.array_equal(atlas.embedding_, sd.Atlas(gtm=gtm, tile_rows=64).fit(file).embedding_)
    order = SpatialOrder.of(str(output))
    numbers, places = order.read(0, 700)
    assert np.array_equal(places, atlas.embedding_[numbers])
    assert list(order.ids) == table.id[numbers].tolist()
    assert zarr.open(output)["order/smiles"][:].tolist() == table.smiles[numbers].tolist()
