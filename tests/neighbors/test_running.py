"""Engines, resuming, memory and the commands."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import zarr
from cli.launching import salsa
from scipy import sparse
from scipy.sparse import csgraph
from support import clusters, families, made_up_smiles, run, store_bytes

import salsa_dr as sd
from salsa_dr import progress

X, KEYS = clusters(900, 12)[0], families(900, 40)[0]
JOBS = {
    "nearest": lambda: np.hstack(sd.nearest_neighbors(KEYS, 5, "tanimoto")),
    "queries": lambda: np.hstack(sd.nearest_neighbors(X[:200], 5, queries=X)),
    "radius": lambda: np.concatenate(sd.radius_neighbors(X[:, :2], 0.3)[1]),
    "geodesics": lambda: sd.geodesic_distances(KEYS, 4, metric="tanimoto"),
    "landmarks": lambda: sd.Isomap(n_landmarks=300).fit(X).transform(X[::-1]),
    "exact": lambda: sd.Isomap().fit_transform(X[:600]),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.usefixtures("always_spread")
def test_the_same_bits_on_threads_and_dask_kept_or_not(job, dask_client):
    with sd.using(workers=1):
        expected = JOBS[job]()
    for engine, options in (("threads", {"workers": 3, "memory": 0}), (dask_client, {})):
        with sd.using(engine, **options):
            np.testing.assert_array_equal(JOBS[job](), expected)


@pytest.mark.usefixtures("always_spread")
def test_dask_workers_and_mpi_ranks_write_the_same_matrix(dask_client, tmp_path):
    np.save(rows := tmp_path / "rows.npy", X)
    sd.geodesic_distances(X, out=tmp_path / "threads.zarr")
    with sd.using(dask_client):
        sd.geodesic_distances(X, out=tmp_path / "dask.zarr")
    run("geodesics", rows, "-o", tmp_path / "mpi.zarr", ranks=2)
    expected = store_bytes(tmp_path / "threads.zarr")
    assert store_bytes(tmp_path / "dask.zarr") == store_bytes(tmp_path / "mpi.zarr") == expected


@pytest.mark.parametrize(
    ("work", "stage"),
    [
        (lambda at: sd.nearest_neighbors(X, checkpoint=at)[1], "Neighbours"),
        (lambda at: sd.geodesic_distances(X, out=at)[:], "Neighbours"),
        (lambda at: sd.geodesic_distances(X, out=at)[:], "Geodesics"),
        (lambda at: sd.Isomap(checkpoint=at).fit_transform(X), "Eigenvectors"),
    ],
)
def test_a_cut_run_resumes_to_the_same_bits(work, stage, tmp_path, monkeypatch):
    def stop(task):
        if task.description == stage and task.done >= (task.total or 4) / 2:
            raise KeyboardInterrupt

    def counted(name):
        with sd.using(workers=1) as executor:
            return work(tmp_path / name), executor.usage.passes

    monkeypatch.setattr("salsa_dr.execution.tasks._ROUND_SECONDS", (0, 0))
    expected, whole = counted("whole")
    with progress.listening(stop), pytest.raises(KeyboardInterrupt):
        counted("cut")
    assert not (tmp_path / "cut/zarr.json").exists()
    found, rest = counted("cut")
    np.testing.assert_array_equal(found, expected)
    assert rest < whole


def test_stored_geodesics_and_landmarks_never_hold_the_matrix(tmp_path):
    rows = np.random.default_rng(0).random((5000, 2))
    for work in (
        lambda rows: sd.geodesic_distances(rows, out=tmp_path / "g.zarr", overwrite=True),
        sd.Isomap(n_landmarks=100).fit,
    ):
        with sd.using(workers=1):
            work(rows[:200])
            tracemalloc.start()
            work(rows)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < 4 * 5000**2 / 8


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    file = tmp_path_factory.mktemp("library") / "library.smi"
    file.write_text("".join(f"{smiles} m{n}\n" for n, smiles in enumerate(made_up_smiles(60))))
    return sd.ingest(file, file.with_suffix(".zarr"))


def test_the_neighbors_command_names_rows_by_their_ids(library, tmp_path):
    salsa("neighbors", library.path, "-k", 3, "-o", tmp_path / "near.csv")
    table, (distances, indices) = (
        pd.read_csv(tmp_path / "near.csv"),
        sd.nearest_neighbors(library, 3),
    )
    assert table["id"].tolist() == [f"m{n}" for n in np.repeat(np.arange(60), 3)]
    assert table["rank"].tolist() == [1, 2, 3] * 60
    assert table["neighbor"].tolist() == [f"m{n}" for n in indices.ravel()]
    np.testing.assert_allclose(table["distance"], distances.ravel())

    (queries := tmp_path / "new.csv").write_text(
        f"name,smiles\nbad,C1CC\nold,{made_up_smiles(8)[7]}\nfar,I\n"
    )
    output = tmp_path / "near.parquet"
    salsa(
        "neighbors",
        library.path,
        "--queries",
        queries,
        "--id-column",
        "name",
        "--radius",
        0,
        "-o",
        output,
    )
    assert pd.read_parquet(output).to_numpy().tolist() == [["old", 1, "m7", 0.0]]
    assert "bad" in (tmp_path / "near.parquet.rejected-queries.csv").read_text()
    assert (
        "only 60 rows"
        in salsa("neighbors", library.path, "-k", 99, "-o", tmp_path / "x.csv", status=2).stderr
    )


def test_the_geodesics_command_feeds_mds_with_ids(library, tmp_path):
    salsa("geodesics", library.path, "-k", 4, "-o", matrix := tmp_path / "g.zarr")
    np.testing.assert_array_equal(zarr.open_array(matrix)[:], sd.geodesic_distances(library, 4))
    assert sd.MDS(metric="precomputed", tol=1e-2).fit(matrix).row_labels() == list(library.ids)


def test_the_commands_take_a_sparse_graph(tmp_path):
    graph = sd.neighbor_graph(np.vstack([X[:1], X[:50]]), 4)  # with an edge of length zero
    sparse.save_npz(file := tmp_path / "graph.npz", graph)
    given = file, "--metric", "precomputed", "-o"
    salsa("geodesics", *given, tmp_path / "g.zarr", "--sources", "9,0-2")
    expected = csgraph.dijkstra(graph, indices=[9, 0, 1, 2])
    np.testing.assert_allclose(zarr.open_array(tmp_path / "g.zarr")[:], expected, rtol=1e-6)
    assert "residual variance" in salsa("fit", "isomap", *given, tmp_path / "map.zarr").stdout
