"""Isomap, against scikit-learn's and against sheets whose shape is known."""

import numpy as np
import pytest
from scipy import sparse
from scipy.io import loadmat
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import manifold
from sklearn.datasets import make_swiss_roll
from sklearn.neighbors import NearestNeighbors
from support import families, real_data

import salsa_dr as sd

ROLL, ANGLE = make_swiss_roll(3400, random_state=0)
SHEET = np.column_stack([(ANGLE * np.hypot(1, ANGLE) + np.arcsinh(ANGLE)) / 2, ROLL[:, 1]])
FEW, NEW = ROLL[:400], ROLL[400:600]


def assert_same_map(found, expected, signs_from=None, tol=1e-4):
    signs = np.sign((found * expected).sum(axis=0)) if signs_from is None else signs_from
    np.testing.assert_allclose(found * signs, expected, atol=tol * np.abs(expected).max())
    return signs


@pytest.mark.parametrize("option", [{"n_neighbors": 8}, {"n_neighbors": None, "radius": 5.5}])
def test_the_map_and_new_rows_equal_scikit_learns(option):
    ours, theirs = (
        kind(n_components=3, **option).fit(FEW) for kind in (sd.Isomap, manifold.Isomap)
    )
    signs = assert_same_map(ours.embedding_, theirs.embedding_)
    assert_same_map(ours.transform(NEW), theirs.transform(NEW), signs)
    np.testing.assert_allclose(ours.eigenvalues_, theirs.kernel_pca_.eigenvalues_, rtol=1e-5)
    geodesics = squareform(theirs.dist_matrix_, checks=False)
    matches = [np.corrcoef(geodesics, pdist(theirs.embedding_[:, :n]))[0, 1] for n in (1, 2, 3)]
    np.testing.assert_allclose(ours.residual_variance_, 1 - np.square(matches), rtol=1e-3)


@pytest.mark.parametrize("n_landmarks", [None, 150])
def test_a_swiss_roll_unrolls_in_two_dimensions(n_landmarks):
    model = sd.Isomap(4, n_landmarks=n_landmarks).fit(ROLL[:3100])
    assert procrustes(model.embedding_[:, :2], SHEET[:3100])[2] < 0.002
    assert procrustes(model.transform(ROLL[3100:])[:, :2], SHEET[3100:])[2] < 0.002
    assert_same_map(model.transform(ROLL[:300]), model.embedding_[:300], 1, 2e-3)
    one, two, *more = model.residual_variance_
    assert one > 10 * two
    assert max(two - np.array(more)) < 0.03 * (one - two)
    assert (model.landmarks_ is None) if n_landmarks is None else len(model.landmarks_) == 150


def test_landmarks_follow_the_textbook_formula():
    model = sd.Isomap(n_landmarks=40).fit(FEW)
    squares = sd.geodesic_distances(FEW, sources=model.landmarks_).astype(float) ** 2
    among, centring = squares[:, model.landmarks_], np.eye(40) - 1 / 40
    values, vectors = np.linalg.eigh(-0.5 * centring @ among @ centring)
    axes = vectors[:, :-3:-1] / np.sqrt(values[:-3:-1])
    assert_same_map(model.embedding_, -0.5 * (squares.T - among.mean(axis=1)) @ axes)
    np.testing.assert_array_equal(model.transform(NEW[7:8]), model.transform(NEW)[7:8])


def test_large_input_takes_landmarks_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr("salsa_dr.methods.isomap.isomap.MOST_EXACT", 1200)
    assert len(sd.Isomap().fit(ROLL[:1300]).landmarks_) == 1024
    assert "1,024 landmarks" in caplog.text


def test_the_faces_three_parameters_are_recovered():
    faces = loadmat(real_data("isomap_faces/face_1024.mat"))
    points = sd.Isomap(3, n_neighbors=6).fit_transform(faces["dataY"].T)
    matches = np.abs(np.corrcoef(faces["dataT"], points.T)[:3, 3:])
    assert sorted(matches.argmax(axis=1)) == [0, 1, 2]
    assert matches.max(axis=1).min() >= 0.9


def test_a_ring_has_three_positive_eigenvalues():
    angles = np.arange(12) * np.pi / 6
    model = sd.Isomap(3, n_neighbors=2).fit(np.column_stack([np.cos(angles), np.sin(angles)]))
    steps = np.abs(np.arange(12)[:, None] - np.arange(12))
    squares, centring = (
        (np.minimum(steps, 12 - steps) * 2 * np.sin(np.pi / 12)) ** 2,
        np.eye(12) - 1 / 12,
    )
    expected = np.linalg.eigvalsh(-0.5 * centring @ squares @ centring)[:-4:-1]
    np.testing.assert_allclose(model.eigenvalues_, expected, rtol=1e-5)
    assert model.embedding_.std(axis=0).min() > 0


def test_no_row_of_a_broken_graph_is_dropped():
    line = np.array([[0], [1], [2], [100], [101], [102]])
    model = sd.Isomap(1, n_neighbors=2).fit(line)
    assert_same_map(model.embedding_, line - 51)
    assert model.residual_variance_ == pytest.approx(0, abs=1e-9)
    alone = sd.Isomap(1, radius=1).fit(line)  # a new row beyond the radius takes its shortest link
    assert np.abs(alone.transform([[110]])) == pytest.approx(59)


@pytest.mark.parametrize("n_landmarks", [None, 60])
def test_shuffling_tied_fingerprints_changes_nothing(n_landmarks):
    keys, order = families(500, 24)[0], np.random.default_rng(0).permutation(500)
    model = sd.Isomap(n_neighbors=4, metric="tanimoto", n_landmarks=n_landmarks)
    np.testing.assert_array_equal(
        model.fit_transform(keys[order]), model.fit_transform(keys)[order]
    )


def test_repeated_rows_count_as_often_as_they_occur():
    rows = np.vstack([FEW, np.tile(FEW[:10], (20, 1))])
    expected = sd.ClassicalMDS(metric="precomputed").fit_transform(sd.geodesic_distances(rows))
    assert_same_map(sd.Isomap().fit_transform(rows), expected)


def test_matrices_graphs_and_functions_give_the_map_of_their_points(tmp_path):
    rows, new = FEW[:120], NEW[:20]
    expected = sd.Isomap(n_neighbors=7).fit(rows)
    search = NearestNeighbors(n_neighbors=7).fit(rows)
    graphs = (search.kneighbors_graph(one, mode="distance") for one in (None, new))
    similar = {"metric": "precomputed", "n_neighbors": 7, "proximity": "similarity"}
    for options, fitted, further in (
        ({"metric": "precomputed", "n_neighbors": 7}, cdist(rows, rows), cdist(new, rows)),
        (similar, 50 - cdist(rows, rows), 50 - cdist(new, rows)),
        ({"metric": "precomputed"}, *graphs),
        ({"metric": lambda a, b: np.linalg.norm(a - b), "n_neighbors": 7}, rows, new),
    ):
        sd.Isomap(**options).fit(fitted).save(tmp_path / "map.zarr", overwrite=True)
        model = sd.load(tmp_path / "map.zarr").set_params(metric=options["metric"])
        signs = assert_same_map(model.embedding_, expected.embedding_)
        assert_same_map(model.transform(further), expected.transform(new), signs)


def test_units_do_not_matter():
    expected = sd.Isomap().fit(FEW)
    for unit in (1e-60, 1e60):
        model = sd.Isomap().fit(FEW * unit)
        signs = assert_same_map(model.embedding_ / unit, expected.embedding_)
        assert_same_map(model.transform(NEW * unit) / unit, expected.transform(NEW), signs)


def test_what_cannot_be_mapped_or_placed_is_refused():
    chain = sparse.diags_array([1.0, 1, 1], offsets=1, shape=(4, 4)).tocsr()
    graph = sd.Isomap(metric="precomputed")
    for attempt, message in (
        (lambda: sd.Isomap(n_neighbors=10).fit(FEW[:5]), r"10 neighbours.*only 5"),
        (lambda: sd.Isomap(n_neighbors=3, radius=1).fit(FEW), "not both"),
        (lambda: sd.Isomap(3, n_landmarks=3).fit(FEW), "fewer than 3 dimensions"),
        (lambda: sd.Isomap().fit(np.ones((20, 3))), "rows are equal"),
        (lambda: sd.Isomap().fit(FEW).transform(FEW * 1e100), "too far"),
        (lambda: graph.fit(sparse.block_diag([chain, chain])), "2 components"),
        (lambda: graph.fit(chain).transform(chain), "Row 3 .* no link"),
        (lambda: graph.fit(chain).transform(chain.toarray()), "same form"),
    ):
        with pytest.raises(sd.InputError, match=message):
            attempt()


def test_the_residual_variance_is_drawn():
    model = sd.Isomap(4).fit(FEW)
    drawn = sd.plot_residual_variance(model).lines[0].get_xydata()
    np.testing.assert_array_equal(drawn.T, [[1, 2, 3, 4], model.residual_variance_])
    with pytest.raises(sd.InputError, match="no residual variance"):
        sd.plot_residual_variance(sd.ClassicalMDS().fit(FEW))
