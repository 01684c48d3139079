"""A Zarr or Dask array of 0 and 1 gives the map that the same array in memory does."""

import dask.array
import numpy as np
import pytest
import zarr

import salsa_dr as sd


@pytest.fixture(params=["path", "zarr", "dask"])
def elsewhere(request, tmp_path):
    def store(X):
        array = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(128, X.shape[1]))
        forms = {"path": tmp_path / "X.zarr", "zarr": array, "dask": dask.array.from_zarr(array)}
        return forms[request.param]

    return store


def zeros_and_ones():
    return (np.random.default_rng(0).random((600, 40)) < 0.3).astype(np.uint8)


def test_zeros_and_ones_are_fitted_packed(elsewhere):
    X = zeros_and_ones()
    found = sd.GTM(grid_size=6).fit(elsewhere(X))
    np.testing.assert_array_equal(found.embedding_, sd.GTM(grid_size=6).fit(X).embedding_)


def test_another_number_in_the_last_row_counts(elsewhere):
    X = zeros_and_ones()
    X[-1, -1] = 200
    found = sd.PCA().fit(elsewhere(X))
    np.testing.assert_allclose(found.mean_, X.mean(axis=0))
