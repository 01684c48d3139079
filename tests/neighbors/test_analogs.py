import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit.ML.Cluster import Butina
from scipy.spatial.distance import cdist
from support import clusters, families

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.metrics.metrics import Metric
from salsa_dr.neighbors import analogs
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.storage.checkpoints import checkpointing
from salsa_dr.storage.rows import to_dense


def grouped(X, metric, radius, threads=1, checkpoint=None):
    points = DistinctRows.of(X, Metric(metric))
    return points, analogs.group_analogs(points, radius, Executor(threads), checkpoint)


def by_hand(distances, radius):
    """Return each point's centre, from the whole matrix."""
    near = distances <= radius
    centers = []
    for point in np.argsort(-near.sum(axis=1), kind="stable"):
        if not near[point, centers].any():
            centers.append(point)
    return np.array(centers)[distances[:, centers].argmin(axis=1)]


@pytest.mark.parametrize("batch_pairs", [50, 1 << 20])
@pytest.mark.parametrize(
    ("X", "metric", "radius"),
    [
        (families(500, 64)[0], "tanimoto", 0.3001),
        (clusters(500, 3)[0], "euclidean", 1.0),
        (clusters(500, 12)[0], "euclidean", 4.0),
        (clusters(500, 12)[0], "cosine", 0.06),
        (clusters(300, 12)[0], "chebyshev", 2.2),
    ],
)
def test_groups_are_those_of_the_whole_matrix(X, metric, radius, batch_pairs, monkeypatch):
    monkeypatch.setattr(analogs, "_BATCH_PAIRS", batch_pairs)
    points, groups = grouped(X, metric, radius, threads=3)
    rows = to_dense(points.rows)
    distances = cdist(rows, rows, metric.replace("tanimoto", "jaccard")).round(12)
    centers = by_hand(distances, radius)[points.places]
    assert 5 < len(groups.sizes) < 0.8 * len(X)
    np.testing.assert_array_equal(groups.centers[groups.labels], centers)
    np.testing.assert_allclose(groups.distances, distances[points.places, centers], atol=1e-5)
    np.testing.assert_array_equal(groups.sizes, np.sort(np.bincount(groups.labels))[::-1])


@given(st.integers(0, 10**6), st.integers(1, 80), st.floats(0, 1))
def test_the_order_of_the_rows_does_not_matter(seed, n_rows, radius):
    rng = np.random.default_rng(seed)
    X, order = (rng.random((n_rows, 7)) < 0.4).astype(np.uint8), rng.permutation(n_rows)
    first, second = (grouped(rows, "tanimoto", radius)[1] for rows in (X, X[order]))
    np.testing.assert_array_equal(first.labels[order], second.labels)
    assert first.distances.max() <= radius


def test_a_chain_of_neighbours_is_not_one_group():
    line = np.arange(100.0)[:, None]
    assert grouped(line, "euclidean", 1.0)[1].sizes.max() == 3


def test_members_are_nearer_to_their_centres_than_rdkit_leaves_them():
    X = clusters(400, 4)[0]
    distances = cdist(X, X)
    theirs = Butina.ClusterData(distances[np.tril_indices(400, -1)], 400, 1.5, isDistData=True)
    groups = grouped(X, "euclidean", 1.5)[1]
    assert len(groups.sizes) == pytest.approx(len(theirs), rel=0.1)
    assert groups.distances.sum() < sum(distances[one[0], one].sum() for one in theirs)


def test_a_stopped_search_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(analogs, "_BATCH_PAIRS", 50)
    X = families(400, 64)[0]
    expected = grouped(X, "tanimoto", 0.3)[1]

    def stop(task):
        if task.description == "Grouping analogues" and task.done > 300:
            raise KeyboardInterrupt

    saving = checkpointing(tmp_path, list)
    with pytest.raises(KeyboardInterrupt), progress.listening(stop), saving as saved:
        grouped(X, "tanimoto", 0.3, checkpoint=saved)
    seen = []
    with (
        progress.listening(lambda task: seen.append(task.done)),
        checkpointing(tmp_path, list) as saved,
    ):
        resumed = grouped(X, "tanimoto", 0.3, checkpoint=saved)[1]
    np.testing.assert_array_equal(resumed.labels, expected.labels)
    assert min(done for done in seen if done) > 300
