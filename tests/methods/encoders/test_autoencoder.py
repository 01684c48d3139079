import sys
import tracemalloc

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import subspace_angles
from scipy.special import expit
from sklearn.decomposition import PCA
from support import clusters, families, real_data

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.encoders import batches
from salsa_dr.storage.rows import MemorySource


def squared_error(model, X):
    return np.square(model.inverse_transform(model.transform(X)) - X).sum(axis=1).mean()


def saddle(n_rows, seed=0):
    u, v = np.random.default_rng(seed).uniform(-1, 1, (2, n_rows))
    return np.column_stack([u, v, u * v, np.sin(3 * u), u * u - v * v, np.cos(3 * v)])


@pytest.mark.parametrize("tied", [False, True])
def test_the_linear_one_recovers_pcas_subspace(tied):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(12, 12)))[0]
    X = (rng.normal(size=(1500, 12)) * np.geomspace(5, 0.5, 12)) @ rotation * 1e-3 + 1e4
    fitted, pca = (
        sd.Autoencoder(3, hidden_layer_sizes=(), tied=tied).fit(X),
        PCA(3, svd_solver="full").fit(X),
    )
    assert np.degrees(subspace_angles(fitted.coefs_[-1].T, pca.components_.T)).max() < 1
    assert squared_error(fitted, X) == pytest.approx(squared_error(pca, X), rel=2e-3)


@pytest.mark.parametrize("options", [{}, {"tied": True, "pretrain": True, "activation": "elu"}])
def test_a_deep_one_learns_a_curved_sheet(options):
    X, unseen = saddle(1000), saddle(300, seed=1)
    fitted = sd.Autoencoder(hidden_layer_sizes=(32, 16), learning_rate=0.02, **options).fit(X)
    assert squared_error(fitted, unseen) < 0.3 * squared_error(PCA(2).fit(X), unseen)
    missed = squared_error(fitted, X) / X.var(axis=0).sum()
    assert fitted.loss_curve_[-1] == pytest.approx(missed, rel=0.2)


def test_held_out_digits_have_a_quarter_less_error_than_with_pca():
    train, test = (
        np.loadtxt(real_data(f"usps/zip.{part}.csv.gz"), delimiter=",")[:, 1:]
        for part in ("train", "test")
    )
    fitted = sd.Autoencoder(max_iter=15).fit(train)
    assert squared_error(fitted, test) < 0.75 * squared_error(PCA(2).fit(train), test)


@pytest.mark.parametrize("form", ["dense", "bits", "sparse"])
@pytest.mark.parametrize("activation", ["relu", "elu", "tanh"])
def test_placing_is_the_forward_pass_of_the_published_weights(activation, form):
    rows = families(150, 40)[0] if form == "bits" else clusters(150)[0].clip(0)
    X = sparse.csr_array(rows) if form == "sparse" else rows
    options = {"activation": activation, "sparsity": 0.2, "standardize": True, "max_iter": 3}
    fitted = sd.Autoencoder(5, hidden_layer_sizes=(20, 9), **options).fit(X)
    hidden = {
        "relu": lambda x: x.clip(0),
        "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
        "tanh": np.tanh,
    }[activation]
    values = [(rows - fitted.mean_) / fitted.scale_]
    functions = hidden, hidden, expit, hidden, hidden, np.asarray
    for matrix, bias, function in zip(fitted.coefs_, fitted.intercepts_, functions, strict=True):
        values.append(function(values[-1] @ matrix + bias))
    errors, details = np.square(values[-1] - values[0]).sum(axis=1), fitted.transform_details(X)
    np.testing.assert_allclose(details["embedding"], values[3], atol=1e-5)
    np.testing.assert_allclose(details["error"], errors, rtol=1e-4)
    assert fitted.score(X) == pytest.approx(-errors.mean(), rel=1e-4)


def test_a_sparse_code_is_mostly_off_and_still_gives_the_rows_back():
    X = clusters(600)[0]
    fitted = sd.Autoencoder(30, hidden_layer_sizes=(), sparsity=0.05, learning_rate=0.03).fit(X)
    np.testing.assert_allclose(fitted.embedding_.mean(axis=0), 0.05, atol=0.02)
    assert squared_error(fitted, X) < 0.1 * X.var(axis=0).sum()


def test_tied_weights_are_transposes():
    coefs = sd.Autoencoder(hidden_layer_sizes=6, tied=True, max_iter=2).fit(clusters(50)[0]).coefs_
    assert [matrix.shape for matrix in coefs] == [(8, 6), (6, 2), (2, 6), (6, 8)]
    for matrix, mirror in zip(coefs, coefs[::-1], strict=True):
        np.testing.assert_array_equal(matrix, mirror.T)


def test_pretraining_gives_the_whole_network_a_better_start():
    options = {"hidden_layer_sizes": 16, "max_iter": 20, "batch_size": 4, "learning_rate": 0.01}
    plain, pretrained = (
        sd.Autoencoder(pretrain=p, **options).fit(saddle(100)).loss_curve_[0] for p in (False, True)
    )
    assert pretrained < 0.8 * plain


@given(st.integers(1, 400), st.integers(1, 50), st.integers(1, 4), st.integers(8, 4000))
def test_each_epoch_gives_every_row_once(n_rows, size, n_epochs, room):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "ROUND_BYTES", room)
        source = MemorySource(np.arange(n_rows)[:, None])
        stream = batches.Batches(source, Executor(1), size, n_epochs, 0)
    found = [batch[:, 0] for number in range(stream.n_rounds) for batch in stream.round(number)]
    assert max(map(len, found)) <= size
    epochs = np.sort(np.concatenate(found).reshape(n_epochs, n_rows))
    np.testing.assert_array_equal(epochs, [np.arange(n_rows)] * n_epochs)


def test_a_sorted_dataset_is_streamed_in_less_than_its_size(tmp_path, monkeypatch):
    X, labels = clusters(200_000, 40)
    X = X[np.argsort(labels)]
    rows = zarr.create_array(tmp_path / "rows.zarr", data=X, chunks=(500, 40))
    monkeypatch.setattr(batches, "ROUND_BYTES", X.nbytes // 16)
    estimator = sd.Autoencoder(
        4, hidden_layer_sizes=(), max_iter=1, batch_size=400, learning_rate=0.02
    )
    estimator.fit(X[::1000])
    peaks = []

    def watch(task):
        if task.description == "Training" and not task.done:
            tracemalloc.start()
        elif task.description == "Training" and task.finished:
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()

    with progress.listening(watch):
        estimator.fit(rows)
    assert peaks[0] < X.nbytes / 4
    assert squared_error(estimator, X[::50]) < 1.05 * squared_error(PCA(4).fit(X[::50]), X[::50])


def test_an_interrupted_training_resumes_to_the_same_bits(tmp_path):
    X, seen = saddle(400), []
    estimator = sd.Autoencoder(hidden_layer_sizes=8, pretrain=True, max_iter=6, batch_size=4)
    whole = estimator.fit(X).embedding_

    def stop(task):
        if task.description == "Training" and task.done > 1400:
            raise KeyboardInterrupt

    with progress.listening(stop), pytest.raises(KeyboardInterrupt):
        estimator.set_params(checkpoint=tmp_path).fit(X)
    with progress.listening(lambda task: seen.append(task.description)):
        np.testing.assert_array_equal(estimator.fit(X).embedding_, whole)
    assert seen.count("Training") < 310  # of 600 steps


def test_without_torch_maps_load_and_place_and_fit_says_what_to_install(tmp_path, monkeypatch):
    X = clusters(60)[0]
    (fitted := sd.Autoencoder(max_iter=2).fit(X)).save(tmp_path / "map.zarr")
    for name in ("torch", "salsa_dr.methods.encoders.backprop"):
        monkeypatch.setitem(sys.modules, name, None)
    assert squared_error(sd.load(tmp_path / "map.zarr"), X) == squared_error(fitted, X)
    with pytest.raises(sd.InputError, match=r"pip install '\.\[autoencoder\]'"):
        sd.Autoencoder().fit(X)


def test_a_network_beyond_memory_is_refused():
    with pytest.raises(sd.InputError, match="smaller layers"):
        sd.Autoencoder(hidden_layer_sizes=(100_000,) * 6).fit(clusters(60)[0])
