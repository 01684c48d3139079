"""SimilarityIndex as an estimator: its choices, refusals, inputs, stores and command."""

import json
import pickle
import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from methods.sketches.words import edit_distance, misspelt
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import zscore
from sklearn.utils.estimator_checks import check_estimator
from support import made_up_smiles

import salsa_dr as sd
from salsa_dr.cli.main import cli
from salsa_dr.io import dataset_layout
from salsa_dr.search import full_rows
from salsa_dr.storage import chunks


def walks(n_rows, length=32, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, length)).cumsum(axis=1)


def nearest(queries, X, count=5):
    return np.argsort(cdist(queries, X), kind="stable")[:, :count]


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    check_estimator(sd.SimilarityIndex())


def test_the_default_suits_the_data():
    noise = np.random.default_rng(0).normal(size=(2000, 64))
    chosen = [sd.SimilarityIndex().fit(X) for X in (noise.cumsum(axis=1), noise, noise[:, :3])]
    assert [index.structure_ for index in chosen] == ["kdtree", "scan", "kdtree"]
    assert chosen[0].sketch_.transform(noise).shape[1] in (8, 16, 32)
    assert chosen[1].sketch_ is chosen[2].sketch_ is None


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"sketch": "random-projection"}, "RandomProjection gives no lower bound.*on average"),
        ({"sketch": sd.MetricMap()}, "MetricMap gives no lower bound.*pseudo-Euclidean"),
        ({"sketch": sd.FastMap(metric="manhattan")}, "cosine law holds only for Euclidean"),
        ({"sketch": "fastmap", "metric": "manhattan"}, "cosine law holds only for Euclidean"),
        ({"sketch": sd.PCA(whiten=True)}, "whitening"),
        ({"sketch": sd.PCA(standardize=True)}, "standardising"),
        ({"sketch": "gtm"}, "GTM gives no lower bound"),
        ({"sketch": "dft", "metric": "cosine"}, "bounds Euclidean distances"),
        ({"sketch": "wavelet"}, "sketch must be one of"),
        ({"structure": "rtree", "metric": "canberra"}, "bounds euclidean, manhattan"),
        ({"structure": "vptree", "metric": "cosine"}, "cosine distance breaks the triangle"),
        ({"structure": "vptree", "metric": lambda a, b: (a - b) @ (a - b)}, "at rows"),
        ({"metric": "tanimoto"}, "Tanimoto compares bits"),
        ({"window": 33}, "does not fit in series of 32"),
    ],
)
def test_what_could_miss_rows_is_refused_with_the_reason(settings, why):
    with pytest.raises(sd.InputError, match=why):
        sd.SimilarityIndex(**settings).fit(walks(50))


def test_bad_rows_and_queries_are_named():
    X = walks(20_000, 16)
    index = sd.SimilarityIndex().fit(X[:5])
    with pytest.raises(sd.InputError, match=r"10 neighbours.*only 5 rows"):
        index.kneighbors(X[:1], 10)
    assert index.kneighbors(X[3], 1)[1].tolist() == [[3]]
    with pytest.raises(sd.InputError, match="not made from structures"):
        index.kneighbors("CCO")
    with pytest.raises(sd.InputError, match="radius must be"):
        index.radius_neighbors(X[:1], float("nan"))
    X[17_001, 3] = np.inf
    for use in (index.kneighbors, index.fit, sd.SimilarityIndex(sketch=None).fit):
        with pytest.raises(sd.InputError, match="infinity in row 17,001, column 3"):
            use(X)


@pytest.mark.parametrize("sketch", [None, "dct"])
def test_answers_that_cannot_fit_are_refused(sketch, monkeypatch):
    index = sd.SimilarityIndex(sketch=sketch).fit(X := walks(1000))
    monkeypatch.setattr("salsa_dr.execution.resources.memory_size", lambda: 10**7)
    with pytest.raises(sd.InputError, match="answers would take"):
        index.radius_neighbors(X[:100], np.inf)


@pytest.mark.parametrize("structure", ["auto", "kdtree", "rtree", "grid", "vptree"])
def test_rows_that_are_all_equal_and_one_row(structure):
    index = sd.SimilarityIndex(structure=structure).fit(np.full((600, 12), 2.5))
    assert index.kneighbors(np.zeros((1, 12)), 3)[1].tolist() == [[0, 1, 2]]
    assert index.fit([[2, 5]]).kneighbors([[2, 7]], 1)[0].tolist() == [[2]]


@pytest.mark.parametrize("normalize", [False, True])
def test_patterns_of_any_length_are_found_inside_long_series(normalize):
    series, scaled = walks(3, 1500), lambda X: zscore(X, axis=-1) if normalize else X
    index = sd.SimilarityIndex(window=40, normalize=normalize).fit(series)
    for length in (40, 25, 70):
        patterns = np.array([series[2, -length:], series[1, 300 : 300 + length]]) + 0.1
        windows = scaled(sliding_window_view(series, length, axis=1))
        wanted = nearest(scaled(patterns), windows.reshape(-1, length))
        found = index.locate(index.kneighbors(patterns)[1])
        np.testing.assert_array_equal(found, np.unravel_index(wanted, windows.shape[:2]))
        assert (index.pruning_.pruned > 0.95) == (length == 40)


def test_one_series_and_one_pattern_may_be_vectors():
    series = walks(1, 3000)[0]
    series[:100] = 7
    index = sd.SimilarityIndex(1, window=50, normalize=True).fit(series)
    distances, starts = index.kneighbors(3 * series[1234:1284] - 80)
    assert starts.tolist() == [[1234]]
    assert distances[0, 0] < 1e-12
    assert index.radius_neighbors([0.1] * 50, 0)[1][0].tolist() == list(range(51))


def test_strings_under_edit_distance(tmp_path):
    (words, _), calls = misspelt(400), []

    def counted(a, b):
        calls.append(1)
        return edit_distance(a, b)

    index = sd.SimilarityIndex(metric=counted, structure="vptree").fit(words)
    true = np.array([edit_distance("benzine", word) for word in words])
    calls.clear()
    assert set(index.radius_neighbors("benzine", 2)[1][0]) == set(np.flatnonzero(true <= 2))
    assert len(calls) == index.pruning_.refined < 200
    index.save(tmp_path / "index.zarr")
    loaded = sd.load(tmp_path / "index.zarr")
    with pytest.raises(sd.InputError, match="set_params"):
        loaded.kneighbors("benzine")
    for one in (loaded.set_params(metric=counted), sd.SimilarityIndex(metric=counted).fit(words)):
        assert one.kneighbors(["benzine"], 30)[0][0].tolist() == sorted(true)[:30]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"sketch": None},
        {"sketch": sd.LocalPCA(3, n_clusters=2), "structure": "vptree"},
        {"sketch": sd.PAA(8, segments="lines"), "structure": "rtree", "normalize": True},
        {"metric": "manhattan", "structure": "vptree"},
        {"window": 20},
    ],
)
def test_saved_and_pickled_indices_answer_alike(settings, tmp_path):
    index, queries = sd.SimilarityIndex(**settings).fit(walks(600)), walks(4, seed=1)
    wanted = index.kneighbors(queries := queries[:, : settings.get("window")])
    index.save(tmp_path / "first.zarr")
    sd.load(tmp_path / "first.zarr").save(tmp_path / "second.zarr")
    shutil.rmtree(tmp_path / "first.zarr")
    for copy in (sd.load(tmp_path / "second.zarr"), pickle.loads(pickle.dumps(index))):
        np.testing.assert_array_equal(copy.kneighbors(queries), wanted)
        assert copy.pruning_ == index.pruning_


def test_ids_and_sparse_rows_are_saved(tmp_path):
    frame = pd.DataFrame(walks(30, 3), columns=[*"abc"], index=[f"r{n}" for n in range(30)])
    sd.SimilarityIndex().fit(frame.rename_axis("id")).save(path := tmp_path / "index.zarr")
    index = sd.load(path)
    assert index.annotations().ids[index.kneighbors(frame[[*"cab"]][7:8], 1)[1][0]] == ["r7"]
    for row in (frame.iloc[7][::-1], frame.reset_index(names="id").iloc[7]):  # matched by name
        assert [one.tolist() for one in index.kneighbors(row, 1)] == [[[0]], [[7]]]
    X = sparse.random_array((40, 5000), density=0.01, rng=0, format="csr")
    with pytest.raises(sd.StoreError, match="overwrite"):
        index.fit(X).save(path)
    index.save(path, overwrite=True)
    assert sd.load(path).kneighbors(X[[9]], 1)[1].tolist() == [[9]]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset_layout, "_CHUNK_BYTES", 1 << 16)
    for name in ("_READ_BYTES", "_SHARD_BYTES"):
        monkeypatch.setattr(full_rows, name, 1 << 16)
    return sd.ingest(walks(8000, 128), tmp_path / "data.zarr")


def test_rows_beyond_memory_are_refined_from_their_store(stored, monkeypatch):
    X, queries, reads, read = walks(8000, 128), walks(3, 128, seed=1), [], chunks.read_checked
    monkeypatch.setattr(chunks, "read_checked", lambda file: reads.append(file) or read(file))
    with sd.using("threads", workers=2, memory="1MB"):
        for index in (sd.SimilarityIndex(sketch=s).fit(stored) for s in (None, "auto")):
            np.testing.assert_array_equal(index.kneighbors(queries)[1], nearest(queries, X))
            tracemalloc.start()
            for _ in range(3):
                reads.clear()
                index.kneighbors(queries[:1], 1)
            held = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
            assert held < X.nbytes / 10
        assert 0 < len(reads) < 40  # of 125 chunks
    for _ in range(3):  # with room for them, the rows are loaded once that pays
        reads.clear()
        index.kneighbors(X[:100])
    assert not reads


def test_dask_builds_and_refines_with_the_same_bits(stored, dask_client, always_spread):
    queries = walks(3, 128, seed=1)
    for X, settings in ((stored, {}), (stored, {"sketch": None}), (walks(3, 900), {"window": 128})):
        wanted = sd.SimilarityIndex(**settings).fit(X).kneighbors(queries)
        with sd.using(dask_client, memory=1000):
            found = sd.SimilarityIndex(**settings).fit(X).kneighbors(queries)
        np.testing.assert_array_equal(found, wanted)


def test_a_dataset_that_has_moved_changed_or_lost_a_chunk(tmp_path):
    X, data, path = walks(600), tmp_path / "data.zarr", tmp_path / "index.zarr"
    sd.SimilarityIndex().fit(sd.ingest(X, data)).save(path)
    moved = data.rename(tmp_path / "moved.zarr")
    with pytest.raises(sd.StoreError, match=r"is not there.*--data"):
        sd.load(path)
    sd.ingest(X + 1, data)
    with pytest.raises(sd.StoreError, match="not the dataset that was indexed"):
        sd.load(path)
    assert sd.load(path, data=moved).kneighbors(X[5:6], 1)[1].tolist() == [[5]]
    (moved / "features/c/0/0").unlink()
    with pytest.raises(sd.StoreError, match="features/c/0/0 is missing"):
        sd.load(path, data=moved).kneighbors(X[5:6])


def salsa(*arguments, status=0):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_molecules_from_the_command_line_and_by_smiles(tmp_path, monkeypatch):
    from rdkit import Chem, DataStructs
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    monkeypatch.chdir(tmp_path)
    smiles, query = made_up_smiles(120), "c1ccccc1CCCCO"
    (tmp_path / "library.smi").write_text("".join(f"{s} m{n}\n" for n, s in enumerate(smiles)))
    make = GetMorganGenerator(2).GetFingerprint
    asked, *library = (make(Chem.MolFromSmiles(one)) for one in (query, *smiles))
    true = np.array(DataStructs.BulkTanimotoSimilarity(asked, library))

    assert "tanimoto" in salsa("search", "library.smi", "--save", "index.zarr").stdout
    assert "120 rows of 2,048-bit Morgan" in salsa("info", "index.zarr").stdout
    done = salsa("search", "index.zarr", "--smiles", query, "--similarity", 0.4, "--json")
    hits = {hit["id"]: hit["similarity"] for hit in json.loads(done.stdout)["hits"]}
    assert hits == pytest.approx({f"m{n}": true[n] for n in np.flatnonzero(true >= 0.4)})
    assert "Pruned" in done.stderr
    assert smiles[true.argmax()] in salsa("search", "index.zarr", "--smiles", query, "-k", 1).stdout
    for given in (query, Chem.MolFromSmiles(query), [f"{query}.Cl"]):
        np.testing.assert_allclose(
            1 - sd.load("index.zarr").kneighbors(given)[0][0], np.sort(true)[:-6:-1]
        )
    for arguments, why in {
        (query,): "give it with --smiles",
        ("--smiles", "C1CC"): "not valid SMILES",
        ("--smiles", "C", "--sketch", "dft"): "is an index already",
        ("--smiles", "C", "-k", 3, "--radius", 1): "only one of",
    }.items():
        assert why in salsa("search", "index.zarr", *arguments, status=2).stderr


def test_series_and_patterns_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, queries = walks(700), walks(3, seed=1)
    np.save("rows.npy", X)
    np.save("queries.npy", queries)
    line = "search", "rows.npy", "queries.npy", "-k", 5, "-o", "hits.csv"
    salsa(*line, "--sketch", "haar", "--structure", "grid", "--save", "index.zarr")
    hits = pd.read_csv("hits.csv")
    assert list(hits) == ["query", "rank", "id", "distance"]
    np.testing.assert_array_equal(hits["id"], nearest(queries, X).ravel())
    assert "--overwrite" in salsa(*line, status=2).stderr
    salsa("search", "index.zarr", "queries.npy", "--radius", 0, "-o", "none.parquet")
    assert pd.read_parquet("none.parquet").empty

    pd.DataFrame({"level": X.ravel()}).to_csv("long.csv", index=False)
    pd.DataFrame({"level": X[10, 2:22]}).to_csv("pattern.csv", index=False)
    done = salsa("search", "long.csv", "pattern.csv", "--window", 20, "-k", 1, "--json")
    assert json.loads(done.stdout)["hits"] == [{"query": 0, "rank": 1, "start": 322, "distance": 0}]


def test_a_saved_index_of_a_small_file_keeps_its_structures_and_columns(tmp_path):
    table = tmp_path / "assay.csv"
    table.write_text("id,smiles,pIC50\na,CCO,5.5\nb,c1ccccc1,6.5\nc,CCN,7.5\n")
    sd.SimilarityIndex().fit(table).save(tmp_path / "index.zarr")
    table.unlink()
    index = sd.load(tmp_path / "index.zarr")
    records = index.annotations()
    assert list(records.ids[:]) == ["a", "b", "c"]
    assert list(records.smiles[:]) == ["CCO", "c1ccccc1", "CCN"]
    assert list(records.columns["pIC50"][:]) == [5.5, 6.5, 7.5]
    assert index.kneighbors(["CCN"], 1)[1].tolist() == [[2]]
