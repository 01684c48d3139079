import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.launching import salsa
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import DataStructs
from scipy import sparse
from scipy.spatial.distance import cdist
from support import clusters

import salsa_dr as sd
from salsa_dr.analysis.comparison import novelty
from salsa_dr.neighbors import piecewise
from salsa_dr.neighbors.searcher import Searcher

REAL = Path(__file__).resolve().parents[3] / "shared" / "data"


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(piecewise, "FEWEST_PIECE_ROWS", 16)
    monkeypatch.setattr(piecewise, "_MOST_PIECE_ROWS", 128)
    monkeypatch.setattr(novelty, "_STRETCH_ROWS", 200)


def best_by_rdkit(rows, reference):
    def vectors(X):
        packed = np.packbits(np.asarray(X), axis=1, bitorder="little")
        return [DataStructs.CreateFromBinaryText(row.tobytes()) for row in packed]

    theirs = vectors(reference)
    return np.array([max(DataStructs.BulkTanimotoSimilarity(v, theirs)) for v in vectors(rows)])


def usual_distance(reference, metric="euclidean"):
    distinct = np.unique(reference, axis=0)
    distances = cdist(distinct, distinct, metric)
    np.fill_diagonal(distances, np.inf)
    return np.quantile(distances.min(axis=1), 0.95)


@pytest.mark.parametrize("threshold", [None, 0.3, 0.5, 1])
def test_new_fingerprints_are_rdkits_and_a_tie_is_covered(small_pieces, threshold):
    X = (np.random.default_rng(0).random((700, 64)) < 0.12).astype(np.uint8)
    X[:, 0] = 1
    A, B, least = X[:420], X[400:], threshold or 0.4
    model, options = sd.PCA(2).fit(X), {"threshold": threshold, "metric": "tanimoto"}
    best, back = best_by_rdkit(A, B), best_by_rdkit(B, A)
    assert (best == least).any()
    new = sd.select(model, A, uncovered_by=B, **options)
    assert new.index.tolist() == np.flatnonzero(best < least).tolist()
    np.testing.assert_allclose(new["nearest_similarity"], best[new.index], atol=1e-12)
    summary = sd.compare(model, A, B, **options).summary()
    assert (summary["a"]["new"], summary["b"]["new"]) == (len(new), (back < least).sum())


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "canberra"])
@pytest.mark.parametrize(("width", "form"), [(3, np.array), (12, np.array), (12, sparse.csr_array)])
def test_other_metrics_go_by_the_references_own_distances(monkeypatch, metric, width, form):
    monkeypatch.setattr(piecewise, "_MOST_PIECE_ROWS", 128)
    rng = np.random.default_rng(0)
    A, B = rng.normal(0, 1.5, (300, width)), np.tile(rng.normal(size=(100, width)), (3, 1))
    model, distances = sd.PCA(2).fit(B), cdist(A, B, metric).min(axis=1)
    radius = usual_distance(B, metric)
    new = sd.select(model, form(A), uncovered_by=form(B), metric=metric)
    assert new.index.tolist() == np.flatnonzero(distances > radius).tolist() != []
    np.testing.assert_allclose(new["nearest_distance"], distances[new.index], rtol=1e-4)
    found = sd.compare(model, form(A), form(B), metric=metric).novelty[0]
    assert (found.n_new, found.threshold) == (len(new), pytest.approx(radius, rel=1e-4))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_neither_order_nor_repeats_change_a_sampled_threshold(seed):
    rng = np.random.default_rng(seed)
    B = rng.normal(size=(300, 8)).round(1)
    shuffled = rng.permutation(np.vstack([B, B[rng.integers(100, size=400)]]))
    model = sd.PCA(2).fit(B)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(piecewise, "_MOST_PIECE_ROWS", 256)
        patch.setattr(novelty, "_MOST_SAMPLED_ROWS", 40)
        first, second = (sd.compare(model, B * 2, one).novelty[0] for one in (B, shuffled))
    assert first == second


def test_covered_rows_are_searched_no_further(small_pieces, monkeypatch):
    X, searched = clusters(1280)[0], []

    def counting(self, block, *arguments, search=Searcher.nearest, **options):
        searched.append(block.shape[0])
        return search(self, block, *arguments, **options)

    monkeypatch.setattr(Searcher, "nearest", counting)
    model = sd.PCA(2).fit(X)
    with sd.using("threads", workers=1):
        assert sd.select(model, X[:100], uncovered_by=X, threshold=0).empty
    assert 100 <= sum(searched) <= 300


@pytest.mark.parametrize("method", ["GTM", "PCA", "TSNE", "MDS", None])
def test_rows_that_a_map_lays_on_the_library_are_new_all_the_same(method):
    B = np.random.default_rng(0).normal(size=(200, 4)) * [5, 5, 0.1, 0.1]
    A = np.vstack([B[:50], B[50:100] + np.array([0, 0, 9, 0])])
    model = getattr(sd, method)(2).fit(B) if method else A[:, :2]
    assert sd.select(model, A, uncovered_by=B).index.tolist() == [*range(50, 100)]
    if method:
        assert str(sd.compare(model, A, B)).startswith("A: 50 of 100 rows (50.0%) are new.")


def test_every_way_in_gives_the_same_rows_and_other_criteria_combine(library):
    table, data, path = library
    ours = table[:60]
    ours.to_csv("ours.csv", index=False)
    salsa("transform", path, "ours.csv", "-o", "placed.zarr")
    best = best_by_rdkit(data, np.asarray(data)[:60])
    expected = np.flatnonzero(best < 0.4).tolist()
    dataset = sd.ingest(ours, "ours.zarr", n_bits=512)
    for given_as in (ours, "ours.csv", "placed.zarr", dataset, ours["smiles"].tolist()):
        assert sd.select(path, uncovered_by=given_as).index.tolist() == expected != []
        assert sd.compare(path, given_as).novelty[1].n_new == len(expected)
    of_another_tool = sd.select(sd.load(path).embedding_, data, uncovered_by="ours.csv")
    assert of_another_tool.index.tolist() == expected
    some = sd.select(path, where="acid == 1", uncovered_by=ours, threshold=0.7, diverse=5)
    assert (len(some), set(some["acid"])) == (5, {1})
    np.testing.assert_allclose(some["nearest_similarity"], best[some.index])
    assert sd.select(path, where="size < 0", uncovered_by=ours).empty

    ours.rename(columns={"smiles": "odd"}).to_csv("odd.csv", index=False)
    options = "--smiles-column", "odd", "--threshold", 0.7, "--json"
    selected = json.loads(salsa("select", path, "--uncovered-by", "odd.csv", *options).stdout)
    compared = json.loads(salsa("compare", path, "odd.csv", *options).stdout)
    assert selected["selected"] == compared["b"]["new"] == (best < 0.7).sum()


@pytest.mark.filterwarnings("ignore:The columns are standardised")
@pytest.mark.parametrize("method", ["GTM", "PCA", "ClassicalMDS"])
def test_distances_are_in_the_space_that_the_map_was_fitted_in(method):
    X = np.random.default_rng(0).normal(size=(300, 5)) * [1e6, 1, 1, 1, 1]
    X[200:250, 3] += 9
    table = pd.DataFrame(X, columns=["weight", "logp", "area", "charge", "dipole"])
    A, B = table[200:], table[:200]
    Z = (X - X[:200].mean(axis=0)) / X[:200].std(axis=0)
    model, distances = getattr(sd, method)(2).fit(B), cdist(Z[200:], Z[:200]).min(axis=1)
    expected = np.flatnonzero(distances > usual_distance(Z[:200])).tolist()
    assert sd.select(model, A, uncovered_by=B).index.tolist() == expected
    assert sd.compare(model, A, B).novelty[0].n_new == len(expected) >= 50
    near = sd.select(model, A, near=B[:1], nearest=100).sort_index()
    np.testing.assert_allclose(near["distance"], cdist(Z[200:], Z[:1])[:, 0], rtol=0.01)


def test_the_metric_suits_both_libraries_however_they_come(library):
    _, data, path = library
    X = np.asarray(data)
    assert sd.compare(path, X[:100], X[100:]).metric == "tanimoto"
    counts = X * np.arange(700)[:, None] % 3
    model = sd.PCA(2).fit(counts)
    assert sd.compare(model, X, counts).metric == sd.compare(model, counts, X).metric == "euclidean"


def test_a_tiny_reference_needs_a_threshold(blobs):
    X, _, gtm = blobs
    few = np.tile(X[:5], (10, 1))
    with pytest.raises(sd.InputError, match="fewer than 20 distinct rows"):
        sd.select(gtm, X, uncovered_by=few)
    with pytest.raises(sd.InputError, match="fewer than 20 distinct rows"):
        sd.compare(gtm, few, few)
    found = sd.compare(gtm, few, X)
    assert (found.summary()["a"]["new"], found.summary()["b"]["new"]) == (0, None)
    assert "B: not judged" in str(found)
    assert len(sd.select(gtm, X, uncovered_by=X[:1], threshold=0)) == len(X) - 1


@pytest.mark.parametrize("question", ["uncovered_by", "near", "diverse", "worst"])
def test_positions_never_stand_in_for_unknown_features(question):
    X = clusters(60)[0]
    options = {question: 3 if question in ("diverse", "worst") else X}
    for subject in (sd.PCA(2).fit(X), X[:, :2]):
        with pytest.raises(sd.InputError, match="needs the rows that were mapped"):
            sd.select(subject, **options)
    of_matrix = sd.ClassicalMDS(2, metric="precomputed").fit(cdist(X, X))
    with pytest.raises(sd.InputError, match="precomputed"):
        sd.select(of_matrix, cdist(X[:9], X), **options)


def test_a_wrong_threshold_is_named(library):
    _, data, path = library
    for options, message in [
        ({"threshold": 0.5}, "with uncovered_by"),
        ({"uncovered_by": data, "threshold": 40}, "from 0 to 1"),
        ({"uncovered_by": data, "threshold": -1}, "at least 0"),
        ({"uncovered_by": data, "within": 0.3}, "give threshold"),
    ]:
        with pytest.raises(sd.InputError, match=message):
            sd.select(path, **options)


@pytest.mark.skipif(not REAL.exists(), reason="needs the real data")
def test_chembl_compounds_against_pubchem_are_as_rdkit_finds():
    pubchem = pd.read_table(REAL / "pubchem/CID-SMILES_random_25K.tsv.gz", header=None, nrows=2000)
    chembl = pd.read_table(REAL / "chembl/lilly_example_molecules.smi.gz", header=None, nrows=500)
    reference = sd.ingest(pubchem[1].tolist(), "pubchem.zarr")
    rows = sd.ingest([line.split()[0] for line in chembl[0]], "chembl.zarr")
    new = sd.select(sd.PCA(2).fit(reference), rows, uncovered_by=reference)
    assert new.index.tolist() == np.flatnonzero(best_by_rdkit(rows, reference) < 0.4).tolist()
