"""Every method saves and reloads, however its fit stopped, and takes a checkpoint."""

import inspect
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from methods.base.recipes import ON_ROWS, fit, hurried, target
from scipy import sparse
from support import clusters

import salsa_dr as sd
from salsa_dr.methods.base.registry import METHODS, method_class

# Rows and parameters that end a fit in each way. A method skips the parameters that it lacks.
ENDINGS = {
    "exact fit": (lambda rng: rng.uniform(0, 10, (30, 2)), {}),
    "a line": (lambda rng: np.outer(rng.normal(size=30), [1, 2, 3, 4]), {}),
    "few distinct rows": (lambda rng: np.tile(rng.normal(size=(3, 4)), (10, 1)), {}),
    "constant columns": (lambda rng: rng.normal(size=(30, 4)) * [1, 1, 0, 0], {}),
    "at once": (lambda rng: rng.normal(size=(30, 4)), {"tol": 1e9}),
    "out of passes": (lambda rng: rng.normal(size=(30, 4)), {"max_iter": 1, "tol": 0}),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("name", ON_ROWS)
@settings(max_examples=2, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(seed=st.integers(0, 2**32 - 1))
def test_a_map_saves_and_reloads(name, ending, seed, monkeypatch, tmp_path):
    method, (make_rows, wanted) = hurried(name, monkeypatch), ENDINGS[ending]
    parameters = {key: value for key, value in wanted.items() if key in method._parameters}
    X = make_rows(np.random.default_rng(seed))
    with warnings.catch_warnings(action="ignore"):
        fitted = fit(method(**parameters), X)
    fitted.save(tmp_path / "map.zarr", overwrite=True)
    loaded = sd.load(tmp_path / "map.zarr")
    np.testing.assert_allclose(loaded.embedding_, fitted.embedding_, rtol=1e-6, atol=1e-30)
    np.testing.assert_array_equal(loaded.transform(X), fitted.transform(X))
    assert getattr(loaded, "converged_", None) is getattr(fitted, "converged_", None)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_takes_a_checkpoint(name):
    assert "checkpoint" in method_class(name)().get_params()


@pytest.mark.parametrize("method", [sd.LDA, sd.KernelLDA, sd.KernelCCA])
def test_a_supervised_fit_resumes_without_its_pass(method, monkeypatch, tmp_path):
    X = clusters(60)[0]
    expected = fit(method(standardize=True), X).embedding_
    module = inspect.getmodule(method)
    solve = "canonical_axes" if method is sd.KernelCCA else "discriminants"

    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(module, solve, interrupt)
        with pytest.raises(KeyboardInterrupt):
            fit(method(standardize=True, checkpoint=tmp_path), X)
    monkeypatch.setattr(module, "scatter_of", lambda *_, **__: pytest.fail("a second pass"))
    resumed = fit(method(standardize=True, checkpoint=tmp_path), X)
    np.testing.assert_array_equal(resumed.embedding_, expected)


def test_too_large_an_exact_kernel_pca_is_refused_with_a_forecast():
    X = np.random.default_rng(0).normal(size=(300_000, 2))
    with sd.using(workers=2), pytest.raises(sd.InputError, match=r"about \d+ min.*n_landmarks"):
        sd.KernelPCA(n_landmarks="all").fit(X)


@pytest.mark.parametrize("name", ON_ROWS)
def test_whatever_takes_rows_takes_sparse_rows(name, monkeypatch):
    method, X = hurried(name, monkeypatch), clusters(60)[0]
    fitted = fit(method(), X)
    for action in (
        *("transform", "predict", "predict_proba", "predict_log_proba", "decision_function"),
        *("responsibilities", "score", "score_samples", "project"),
        *("quantization_error", "topographic_error"),
    ):
        if call := getattr(fitted, action, None):
            y = [target(method, X)] if action == "score" else []
            expected = call(X, *y)
            atol = 1e-3 * np.abs(expected).max()
            np.testing.assert_allclose(call(sparse.csr_array(X), *y), expected, atol=atol)
