"""Engines, streaming, checkpoints, the command and its pictures."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import zarr
from cli.launching import salsa
from scipy.spatial.distance import cdist, pdist
from support import clusters, families, made_up_smiles, run, store_bytes

import salsa_dr as sd
from salsa_dr import progress

X = clusters(1600)[0]
MATRIX = cdist(X, X)
CASES = {
    "bits": (sd.MDS(metric="tanimoto"), families(1700)[0], {}),
    "landmarks": (sd.MDS(n_landmarks=300, loss="sammon"), X, {}),
    "weights": (
        sd.MDS(metric="precomputed", tol=1e-3),
        MATRIX[:1100, :1100],
        {"weights": MATRIX[:1100, 500:]},
    ),
    "function": (sd.MDS(metric=lambda a, b: abs(a[0] - b[0]), tol=1e-2), X[:30], {}),
    "classical": (sd.ClassicalMDS(metric="cosine"), X, {}),
    "principal axes": (sd.ClassicalMDS(), np.random.default_rng(0).normal(size=(1000, 50)), {}),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.usefixtures("always_spread")
def test_the_same_bits_on_threads_and_dask_kept_or_streamed(case, dask_client):
    model, data, given = CASES[case]
    with sd.using(workers=1):
        expected = model.fit_transform(data, **given)
    for engine, options in (("threads", {"workers": 3, "memory": 3 << 20}), (dask_client, {})):
        with sd.using(engine, **options):
            np.testing.assert_array_equal(model.fit_transform(data, **given), expected)


@pytest.mark.parametrize("method", ["mds", "classical-mds"])
def test_the_same_bits_under_mpi(method, tmp_path):
    zarr.create_array(matrix := tmp_path / "matrix.zarr", data=MATRIX, chunks=(300, 700))
    np.save(keys := tmp_path / "keys.npy", families(1100)[0])
    given = (
        [matrix, "--metric", "precomputed"] if method == "mds" else [keys, "--metric", "tanimoto"]
    )
    salsa("fit", method, *given, "-o", tmp_path / "threads.zarr")
    run("fit", method, *given, "-o", tmp_path / "mpi.zarr", ranks=3)
    assert store_bytes(tmp_path / "mpi.zarr") == store_bytes(tmp_path / "threads.zarr")


def test_a_zarr_matrix_beyond_the_budget_is_streamed(tmp_path):
    points = clusters(3000, 3)[0]
    matrix = cdist(points, points)
    stored = zarr.create_array(
        tmp_path / "m.zarr", data=matrix, chunks=(256, 3000), compressors=None
    )
    model = sd.MDS(metric="precomputed", tol=1e-3)
    expected = model.fit_transform(matrix)
    tracemalloc.start()
    with sd.using(workers=1, memory=0):
        found = model.fit_transform(stored)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(found, expected)
    assert peak < 8 * matrix[:256].nbytes < matrix.nbytes  # a few bands


@pytest.mark.parametrize(
    ("model", "stop"),
    [
        (sd.MDS(), 30),
        (sd.MDS(), -3),
        (sd.MDS(loss="nonmetric", tol=1e-3), -3),
        (sd.ClassicalMDS(metric="manhattan"), -2),
    ],
)
def test_an_interrupted_fit_resumes_to_the_same_bits(model, stop, tmp_path):
    def passes(limit=np.inf):
        seen = [0]

        def listen(task):
            seen[0] = task.done if task.unit == "passes" else seen[0]
            if seen[0] > limit:
                raise KeyboardInterrupt

        with progress.listening(listen), sd.using() as executor:
            model.fit(X)
        return seen[0], executor.usage.passes

    (count, whole), expected = passes(), model.embedding_
    model.set_params(checkpoint=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        passes(stop % count)
    assert passes()[1] < whole
    np.testing.assert_array_equal(model.embedding_, expected)


def test_a_checkpoint_of_other_weights_is_not_used(tmp_path):
    def stop(task):
        if task.unit == "passes" and task.done > 10:
            raise KeyboardInterrupt

    model = sd.MDS(checkpoint=tmp_path)
    with progress.listening(stop), pytest.raises(KeyboardInterrupt):
        model.fit(X[:50], weights=MATRIX[:50, :50])
    found = model.fit_transform(X[:50], weights=MATRIX[:50, 50:100])
    np.testing.assert_array_equal(
        found, sd.MDS().fit_transform(X[:50], weights=MATRIX[:50, 50:100])
    )


def test_from_a_matrix_file_to_a_table_and_a_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [f"town {n}" for n in range(12)]
    frame = pd.DataFrame(MATRIX[:12, :12], names, names).where(np.tri(12, k=-1, dtype=bool))
    frame.to_csv("towns.csv")
    np.save("weights.npy", weights := MATRIX[:12, 12:24])
    salsa(
        "fit",
        "mds",
        "towns.csv",
        "--metric",
        "precomputed",
        "--weights",
        "weights.npy",
        "-o",
        "map.zarr",
    )
    salsa("transform", "map.zarr", "towns.csv", "--details", "-o", "xy.csv")
    expected, table = (
        sd.MDS(metric="precomputed").fit(frame, weights=weights),
        pd.read_csv("xy.csv"),
    )
    assert table["id"].tolist() == names
    np.testing.assert_allclose(table[["x", "y"]], expected.embedding_, rtol=1e-6)
    np.testing.assert_allclose(table["stress"], expected.row_stress_, rtol=1e-6)

    pd.DataFrame(MATRIX[12:14, :12], ["new", "newer"], names).to_csv("new.csv")
    salsa("transform", "map.zarr", "new.csv", "-o", "placed.zarr")
    placed = sd.load("placed.zarr")
    assert placed.row_labels() == ["new", "newer"]
    np.testing.assert_allclose(
        placed.row_stress_, expected.transform_details(MATRIX[12:14, :12])["stress"], 1e-6
    )
    salsa("plot", "map.zarr", "--color", "stress", "--show", "both", "-o", "map.svg")
    assert all(text in (tmp_path / "map.svg").read_text() for text in ("town 11", "Shepard"))


def test_from_molecules_to_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.smi").write_text(
        "".join(f"{s} m{n}\n" for n, s in enumerate(made_up_smiles(80)))
    )
    salsa("fit", "mds", "m.smi", "--n-components", "4", "--n-landmarks", "50", "-o", "map.zarr")
    salsa("transform", "map.zarr", "m.smi", "-o", "xy.csv")
    model = sd.load("map.zarr")
    assert model.metric_ == "tanimoto"
    np.testing.assert_allclose(
        pd.read_csv("xy.csv")[["x1", "x2", "x3", "x4"]], model.embedding_, rtol=1e-6
    )


@pytest.mark.parametrize("method", [sd.MDS, sd.ClassicalMDS])
def test_the_shepard_diagram_shows_the_true_pairs(method):
    model = method().fit(X[:40])
    drawn = sd.plot_shepard(model).collections[0].get_offsets()
    expected = np.column_stack([pdist(X[:40]), pdist(model.embedding_)])
    np.testing.assert_allclose(
        drawn[drawn[:, 1].argsort()], expected[expected[:, 1].argsort()], 1e-5
    )


@pytest.mark.parametrize("n_components", [1, 2, 3, 5])
def test_every_row_is_inside_the_picture(n_components):
    model = sd.MDS(n_components, n_landmarks=100).fit(1000 * clusters(2100)[0])
    low, high = sd.plot(model).get_xlim()
    along = model.embedding_[:, 0]
    assert along.min() - np.ptp(along) < low < along.min() < along.max() < high


def test_the_cooling_curve_ends_at_the_stress():
    model = sd.MDS().fit(X)
    assert sd.plot_cooling(model).lines[-1].get_xydata()[-1].tolist() == [0, model.stress_]
    with pytest.raises(sd.InputError, match="no cooling curve"):
        sd.plot_cooling(sd.ClassicalMDS().fit(X))
