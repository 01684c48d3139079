"""Tables in mixed units are standardised, others are not, and the scaling stays with the map."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from methods.base.recipes import ON_ROWS, hurried, target
from scipy import sparse
from sklearn import datasets
from sklearn.preprocessing import StandardScaler
from support import clusters, families

import salsa_dr as sd
from salsa_dr.cli import running
from salsa_dr.cli.main import cli
from salsa_dr.methods.base.fitted import fitted_map
from salsa_dr.methods.base.registry import method_class

DRAWING = [name for name in ON_ROWS if "standardize" in method_class(name)._parameters]


def mixed_units(n_rows=120):
    X = clusters(n_rows, 6)[0]
    return pd.DataFrame(X * [1, 1, 1, 1, 1, 1e40], columns=[*"abcde", "Ipc"])


def is_standardized(X):
    with warnings.catch_warnings(action="ignore"):
        return sd.RandomProjection().fit(X).standardized_


def named(X, names=None):
    letters = np.random.default_rng(0).choice(list("ABCDEFGH"), (X.shape[1], 9))
    return pd.DataFrame(X, columns=names or ["".join(one) for one in letters])


def one_unit_tables():
    rng, channels = np.random.default_rng(0), np.arange(200)
    counts = rng.poisson(np.exp(rng.normal(0, 2.5, 200)) * rng.gamma(2, 0.5, (100, 200)))
    peaks = [np.exp(height - (channels - at) ** 2 / 2) for at, height in [(50, 9), (120, 7)]]
    spectra = rng.lognormal(size=(100, 2)) @ peaks + rng.normal(size=(100, 200))
    return {
        "counts": named(counts),
        "counts per million": named(1e6 * counts / counts.sum(axis=1, keepdims=True)),
        "spectra": named(spectra, [f"mz_{50 + n / 2}" for n in channels]),
        "pixels": datasets.load_digits(as_frame=True).data,
        "roll": named(datasets.make_swiss_roll(100, random_state=0)[0], [*"xyz"]),
        "plane": named(rng.normal(size=(100, 3)) * [5, 3, 1e-4], [*"abc"]),
        "rod": named(rng.normal(size=(100, 3)) * [30, 1, 1], [*"xyz"]),
    }


@pytest.mark.parametrize("kind", one_unit_tables())
def test_columns_of_one_unit_pass_unscaled(kind):
    assert not is_standardized(one_unit_tables()[kind])


def test_columns_of_mixed_units_are_scaled_only_if_they_are_named():
    numbered = np.random.default_rng(0).random((50, 40)) * np.append(np.ones(39), 1e4)
    for table in (
        datasets.load_wine(as_frame=True).data,
        datasets.load_breast_cancer(as_frame=True).data,
        named(numbered, [f"d{n}" for n in range(40)]),
    ):
        assert is_standardized(table)
        assert not is_standardized(table.to_numpy())


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), factor=st.sampled_from([1, 30, 1e3, 1e40]))
def test_the_order_of_rows_never_changes_the_choice(seed, factor):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 5))
    X[-2:, 0] *= factor
    assert is_standardized(named(X)) == is_standardized(named(rng.permutation(X)))


@pytest.mark.parametrize("name", DRAWING)
def test_every_method_scales_says_so_and_keeps_the_scaling(name, monkeypatch, tmp_path):
    method, table = hurried(name, monkeypatch), mixed_units()
    scaled = StandardScaler().fit_transform(table.to_numpy())
    y = target(method, scaled)
    y = StandardScaler().fit_transform(y) if method._target == "view" else y
    with pytest.warns(UserWarning, match=r"standardised.*Ipc"):
        fitted = method().fit(table, y)
    expected = method(standardize=True).fit(table.to_numpy(), y)
    np.testing.assert_allclose(abs(fitted.embedding_), abs(expected.embedding_), atol=1e-5)
    assert np.abs(fitted.embedding_).max() < 1e3

    fitted.save(tmp_path / "map.zarr")
    loaded = sd.load(tmp_path / "map.zarr")
    assert loaded.standardized_
    size = np.ptp(fitted.embedding_)
    np.testing.assert_allclose(loaded.transform(table[:9]), fitted.embedding_[:9], atol=size / 100)
    rows = fitted_map(loaded).scaled(fitted_map(loaded).open_like(table)).read_all()
    np.testing.assert_allclose(rows - rows.mean(axis=0), scaled, atol=1e-9)


@pytest.mark.parametrize("method", [sd.ClassicalMDS, sd.KernelPCA, sd.FastMap, sd.Isomap])
def test_the_map_is_that_of_standardised_columns(method):
    X = mixed_units().to_numpy()
    expected = method().fit_transform(StandardScaler().fit_transform(X))
    np.testing.assert_allclose(method(standardize=True).fit_transform(X), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:The columns")
def test_results_are_in_the_users_units():
    table = mixed_units()
    X, y = table.to_numpy(), np.arange(120) % 3
    for method in (sd.RandomProjection, sd.PCA):
        fitted = method(6).fit(table)
        np.testing.assert_allclose(fitted.inverse_transform(fitted.embedding_), X, rtol=1e-6)
    local = sd.LocalPCA(6, n_clusters=1, max_error=1).fit(table)
    np.testing.assert_allclose(local.cluster_centers_[0], X.mean(axis=0))
    np.testing.assert_allclose(local.inverse_transform(local.embedding_, local.labels_), X, 1e-5)
    lda = sd.LDA().fit(table, y)
    np.testing.assert_allclose(lda.means_, table.groupby(y).mean())
    np.testing.assert_allclose((X - lda.xbar_) @ lda.scalings_, lda.embedding_, atol=1e-9)


@pytest.mark.filterwarnings("ignore:The columns")
def test_a_second_view_is_scaled_too(tmp_path):
    view = mixed_units()
    scaled = StandardScaler().fit_transform(view.to_numpy())
    X = np.tanh(scaled)
    sd.KernelCCA().fit(X, view).save(tmp_path / "map.zarr")
    expected = sd.KernelCCA().fit(X, scaled).transform_view(scaled)
    placed = sd.load(tmp_path / "map.zarr").transform_view(view)
    np.testing.assert_allclose(placed, expected, atol=1e-4)


def test_sparse_rows_are_scaled_and_stay_sparse():
    X = sparse.random_array((60, 8), density=0.5, format="csr", rng=0)
    fitted = sd.RandomProjection(standardize=True).fit(X)
    assert fitted_map(fitted).scaled(fitted_map(fitted).open_like(X)).form == "sparse"
    expected = X.toarray() / X.toarray().std(axis=0) @ fitted.components_.T
    np.testing.assert_allclose(fitted.embedding_, expected)
    np.testing.assert_allclose(fitted.transform(X.toarray()), expected)


@pytest.mark.filterwarnings("ignore:The columns")
def test_the_first_batch_decides():
    table = mixed_units()
    stream = sd.PCA().partial_fit(table[:60]).partial_fit(table[60:])
    np.testing.assert_allclose(stream.transform(table), sd.PCA().fit_transform(table), atol=1e-8)


def test_only_the_sketches_of_series_lack_the_parameter():
    remedy = "Give a new method the parameter standardize, or list it here if it must not scale."
    assert set(ON_ROWS) - set(DRAWING) == {"dft", "dct", "haar", "paa"}, remedy


def test_what_is_never_scaled():
    table = datasets.load_wine(as_frame=True).data
    assert not sd.MDS(standardize=False).fit(table).standardized_
    assert not sd.FastMap(metric=lambda a, b: abs(a - b).sum()).fit(table[:20]).standardized_
    index = sd.SimilarityIndex(sketch=sd.PCA(3)).fit(table)
    assert not index.sketch_.standardized_
    with pytest.raises(sd.InputError, match="does not suit the metric 'tanimoto'"):
        sd.MDS(metric="tanimoto", standardize=True).fit(families(30)[0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ON_ROWS)
def test_no_map_holds_a_coordinate_that_is_not_finite(name, monkeypatch, tmp_path):
    method, X = hurried(name, monkeypatch), mixed_units(60).to_numpy()
    try:
        fitted = method().fit(X, target(method, X))
        assert np.isfinite(fitted.embedding_).all()
        fitted.save(tmp_path / "map.zarr")
    except sd.InputError:
        assert not (tmp_path / "map.zarr").exists()
    else:
        assert np.isfinite(sd.load(tmp_path / "map.zarr").embedding_).all()


def test_the_command_says_what_it_did(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(running, "STOP_SIGNALS", ())
    mixed_units().to_csv("table.csv", index=False)

    def salsa(line):
        return CliRunner().invoke(cli, line.split(), catch_exceptions=False)

    done = salsa("fit mds table.csv -o map.zarr")
    assert "standardised, because 1 of the 6 (Ipc)" in done.stderr
    assert "The metric is euclidean." in done.stderr
    assert "standardised" in salsa("info map.zarr").stdout
    assert json.loads(salsa("info map.zarr --json").stdout)["standardized"] is True
    salsa("transform map.zarr table.csv -o xy.csv")
    placed = pd.read_csv("xy.csv")[["x", "y"]]
    np.testing.assert_allclose(placed, sd.load("map.zarr").embedding_, atol=1e-4)

    done = salsa("fit pca table.csv --no-standardize -o raw.zarr")
    assert done.exit_code != 0
    assert "not finite" in done.stderr


def test_fit_takes_reading_options(tmp_path):
    (table := mixed_units()).to_csv(path := tmp_path / "table.csv", index=False)
    for method in (sd.PCA, sd.MDS, sd.FastMap):
        expected = method().fit_transform(table[["a", "c", "d"]].to_numpy())
        placed = method().fit_transform(path, columns=["a", "c", "d"])
        np.testing.assert_allclose(placed, expected, atol=1e-4)
