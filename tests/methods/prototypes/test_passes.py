"""The passes that all prototype methods share, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from support import clusters, families

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.io.inputs import open_rows
from salsa_dr.methods.prototypes.lattice import Lattice
from salsa_dr.methods.prototypes.polyline_kernels import Polyline
from salsa_dr.numerics.centers import CenterTable
from salsa_dr.numerics.stages import Stages, space_of
from salsa_dr.numerics.tiles import Centering
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import to_dense

PROTOTYPES = [sd.SOM, sd.DAClustering, sd.PrincipalCurve]


def rows_of(form, n_rows):
    if form == "bits":
        return families(n_rows, 70)[0]
    X = clusters(n_rows, 11)[0]
    return X + 100 if form == "dense" else sparse.csr_array(np.where(X > 1, X, 0))


@pytest.mark.parametrize("n_rows", [300, 5000])
@pytest.mark.parametrize("form", ["dense", "bits", "sparse"])
def test_sums_equal_numpys(form, n_rows):
    X = rows_of(form, n_rows)
    stages = Stages(open_rows(X), Executor(2), Checkpoint(), 37, 0)
    space, rng = space_of(stages.moments, False), np.random.default_rng(0)
    rows = (to_dense(X) - space.mean) * space.scale
    centres = rows[:37] + 0.1 * rng.normal(size=(37, X.shape[1]))
    handicaps, axes = rng.random(37), rng.normal(size=centres.shape)
    costs = cdist(rows, centres, "sqeuclidean") + handicaps

    def check(voronoi):
        hard, soft = (voronoi.cells(centres, space.cost, T, handicaps) for T in (0.0, 3.0))
        for cells, shares in ((hard, np.eye(37)[costs.argmin(1)]), (soft, softmax(-costs / 3, 1))):
            np.testing.assert_allclose(cells.mass, shares.sum(axis=0), rtol=1e-4)
            np.testing.assert_allclose(cells.sums, shares.T @ rows, rtol=1e-4, atol=2e-3)
        assert hard.cost == pytest.approx(costs.min(axis=1).mean(), rel=1e-5)
        assert soft.cost == pytest.approx(-3 * logsumexp(-costs / 3, axis=1).mean(), abs=1e-4)
        shapes, gaps = voronoi.shapes(centres, axes, space.cost, 3.0, handicaps), rows - centres[5]
        image = (gaps.T * shares[:, 5]) @ gaps @ axes[5] / shares[:, 5].sum()
        np.testing.assert_allclose(shapes.variances[5] * shapes.directions[5], image, atol=1e-3)

    stages.run(space, check, None)


@given(st.integers(1, 70), st.integers(1, 9), st.integers(0, 1000))
def test_the_nearest_centre_is_the_first_of_equals(count, n_features, seed):
    rng = np.random.default_rng(seed)
    rows, centres = (1.0 * rng.integers(3, size=(n, n_features)) for n in (50, count))
    frame = Centering(np.zeros(n_features), np.ones(n_features), "dense")
    best, squares = CenterTable.of(centres, frame).nearest(rows)
    direct = cdist(rows, centres, "sqeuclidean")
    np.testing.assert_array_equal(best, direct.argmin(axis=1))
    np.testing.assert_array_equal(squares, direct.min(axis=1))


@given(st.integers(3, 40), st.integers(0, 1000))
def test_no_point_of_a_polyline_is_nearer_than_the_projection(count, seed):
    rng = np.random.default_rng(seed)
    vertices, rows = rng.normal(size=(count, 3)), rng.normal(size=(40, 3))
    line = Polyline.of(vertices, Centering(np.zeros(3), np.ones(3), "dense"))
    (visit,) = line.vertices.visit(rows, 0)
    best, shares, scores = line.project(visit.products)
    sides = np.diff(vertices, axis=0)
    along = vertices[:-1] + np.linspace(0, 1, 400)[:, None, None] * sides
    least = cdist(rows, along.reshape(-1, 3), "sqeuclidean").min(axis=1)
    within, beyond = (
        vertices[best] + t[:, None] * sides[best] for t in (shares.clip(0, 1), shares)
    )
    np.testing.assert_allclose(((rows - within) ** 2).sum(axis=1), least, atol=1e-4)
    squares = visit.squares - 2 * scores
    np.testing.assert_allclose(((rows - beyond) ** 2).sum(axis=1), squares, atol=1e-3)


@given(st.lists(st.integers(2, 6), min_size=1, max_size=3), st.booleans(), st.floats(0.2, 4))
def test_a_lattice_smooths_by_the_distances_between_its_nodes(shape, hexagonal, width):
    lattice = Lattice(tuple(shape), hexagonal and len(shape) == 2)
    gaps = cdist(lattice.nodes, lattice.nodes)
    values = np.random.default_rng(0).normal(size=(len(gaps), 3))
    weights = np.exp(-((gaps / width) ** 2) / 2)
    np.testing.assert_allclose(lattice.smooth(values, width), weights @ values, atol=1e-10)
    for node, listed in enumerate(lattice.neighbors):
        assert set(listed) - {node} == set(np.flatnonzero(np.isclose(gaps[node], 1)))


@pytest.mark.parametrize("method", PROTOTYPES)
def test_units_and_origin_do_not_matter(method):
    X = clusters(400)[0]
    plain, moved = method().fit(X), method().fit(1e-6 * X + 1)
    unit = 1 if method is sd.SOM else 1e-6
    gaps = np.abs(moved.embedding_ / unit - plain.embedding_)
    assert np.quantile(gaps, 0.95) < 0.01 * np.ptp(plain.embedding_)


@pytest.mark.parametrize("method", PROTOTYPES)
def test_a_row_too_far_to_place_is_refused(method):
    X = clusters(100)[0]
    with pytest.raises(sd.InputError, match=r"Row 1 .* too far"):
        method().fit(X).transform(X[:2] * [[1], [1e60]])


@pytest.mark.parametrize(
    "estimator", [sd.SOM(grid_size=5, cooling="adaptive"), sd.DAClustering(6), sd.PrincipalCurve()]
)
def test_an_interrupted_fit_resumes_to_the_same_bits(estimator, tmp_path):
    X, passes = clusters(45_000, 3)[0], []

    def count(task):
        if task.unit == "passes":
            passes.append(task.done)
            if task.done == stop:
                raise KeyboardInterrupt

    stop = None
    with progress.listening(count):
        whole, total = estimator.fit(X).embedding_, passes[-1]
        for stop in (total // 3, total - 1):
            with pytest.raises(KeyboardInterrupt):
                estimator.set_params(checkpoint=tmp_path).fit(X)
            done, stop = stop, None
            np.testing.assert_array_equal(estimator.fit(X).embedding_, whole)
            assert passes[-1] < total - done // 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        sd.SOM(grid_size=4, n_steps=2, max_iter=2),
        sd.DAClustering(2, n_trials=0, max_iter=2),
        sd.PrincipalCurve(df=2, max_iter=2),
    ],
)
def test_a_sample_and_its_polishing_give_the_same_bits_on_dask(
    estimator, dask_client, always_spread
):
    X = families(41_000, 24)[0]
    here = estimator.fit(X).embedding_
    with sd.using(dask_client):
        np.testing.assert_array_equal(estimator.fit(X).embedding_, here)
