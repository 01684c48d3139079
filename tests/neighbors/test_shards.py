"""Rows beyond the memory budget are searched from disk, with the same results as in memory."""

import shutil

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import salsa_dr as sd
from salsa_dr.neighbors.sharded_rows import ShardedRows
from salsa_dr.storage.dataset import Dataset

N_ROWS = 1500


def made_up(form):
    """Return rows in three far groups, with many ties and repeats."""
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=N_ROWS)
    own_columns = np.arange(48) // 16 == groups[:, None]
    rows = (rng.random((N_ROWS, 48)) < 0.5) * own_columns
    if form != "bits":
        rows = rows * rng.integers(1, 3, rows.shape) + 9.0 * own_columns
    rows = rows[rng.integers(N_ROWS, size=N_ROWS)]
    return sparse.csr_array(rows) if form == "sparse" else rows


@pytest.fixture(scope="module", params=["bits", "dense", "sparse"])
def stored(request, tmp_path_factory):
    rows = made_up(request.param)
    return rows, sd.ingest(rows, tmp_path_factory.mktemp("shards") / "rows.zarr").path


@pytest.fixture
def largest_read(monkeypatch):
    """Give the workers no memory, and note how many rows were read at once."""
    sizes = [0]
    for cls in (Dataset, ShardedRows):

        def read(self, start, stop, original=cls.read):
            sizes.append(stop - start)
            return original(self, start, stop)

        monkeypatch.setattr(cls, "read", read)
    return sizes


def on_shards(work):
    with sd.using(workers=2, memory=1000):
        return work()


def test_nearest_rows_are_those_found_in_memory(stored, largest_read):
    rows, path = stored
    distances, indices = on_shards(lambda: sd.nearest_neighbors(path, 7))
    assert 0 < max(largest_read) < N_ROWS / 2
    np.testing.assert_array_equal(indices, sd.nearest_neighbors(path, 7)[1])
    dense = rows.toarray() if sparse.issparse(rows) else rows.astype(float)
    np.testing.assert_allclose(distances, np.sort(cdist(dense, dense), axis=1)[:, 1:8])


def test_queries_radii_and_joined_graphs_are_those_found_in_memory(stored):
    rows, path = stored

    def results():
        graph = sd.neighbor_graph(path, 4, approximate=False)
        return (
            sd.nearest_neighbors(path, 5, queries=rows[:40])[1],
            np.concatenate(sd.radius_neighbors(path, 2.0)[1]),
            graph.indices,
            graph.data,
            sd.nearest_neighbors(path, 5, approximate=True)[1] if not sparse.issparse(rows) else 0,
        )

    for sharded, held in zip(on_shards(results), results(), strict=True):
        np.testing.assert_array_equal(sharded, held)


@pytest.mark.parametrize("method", ["Isomap", "LLE", "LaplacianEigenmaps"])
def test_a_map_fitted_on_shards_is_saved_with_them(stored, method, tmp_path):
    rows, path = stored
    held = getattr(sd, method)().fit(path)
    work = tmp_path / "work"
    sharded = on_shards(lambda: getattr(sd, method)(checkpoint=work).fit(path))
    np.testing.assert_array_equal(sharded.embedding_, held.embedding_)
    sharded.save(tmp_path / "map.zarr")
    shutil.rmtree(work)
    moved = (tmp_path / "map.zarr").rename(tmp_path / "moved.zarr")
    assert (moved / "shards" / "1").exists()
    new = rows[:30][:, np.roll(np.arange(48), 1)]
    np.testing.assert_array_equal(sd.load(moved).transform(new), held.transform(new))


def test_a_finished_search_leaves_no_shards(stored, tmp_path):
    on_shards(lambda: sd.nearest_neighbors(stored[1], 3, checkpoint=tmp_path))
    assert not list(tmp_path.iterdir())
