"""The dense kernels under the linear methods, against NumPy, at every kind of ragged edge."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from salsa_dr.methods.linear.scatter_kernels import block_sums
from salsa_dr.numerics.products import dense_product
from salsa_dr.numerics.projection import Projection
from salsa_dr.numerics.tiles import as_table, empty_table

FLOATS = st.sampled_from([np.float32, np.float64])


def drawn(n_rows, width, dtype):
    return np.random.default_rng([n_rows, width]).normal(size=(n_rows, width)).astype(dtype)


@given(st.integers(1, 110), st.integers(1, 40), st.integers(1, 70), FLOATS)
def test_a_product_equals_numpys_and_writes_no_other_row(n_rows, depth, count, dtype):
    rows, values = drawn(n_rows, depth, dtype), drawn(depth, count, dtype)
    (out := empty_table(n_rows + 6, count, dtype)).fill(7)
    dense_product(rows, as_table(values, dtype), count, out)
    expected = rows.astype(float) @ values
    np.testing.assert_allclose(out[:n_rows, :count], expected, atol=200 * np.finfo(dtype).eps)
    assert (out[n_rows:] == 7).all()


@given(st.sampled_from([1, 5, 128, 129, 2048, 2049, 4500]), st.integers(1, 70), FLOATS)
def test_the_scatter_equals_numpys_far_from_the_origin(n_rows, width, dtype):
    rows = drawn(n_rows, width, dtype) + 1000
    centred = rows - rows.mean(axis=0, dtype=float)
    matrix = block_sums(rows, 0).matrix
    error = n_rows * (2e-6 if dtype == np.float32 else 1e-11)
    np.testing.assert_allclose(matrix, centred.T @ centred, rtol=0, atol=error)
    assert (matrix == matrix.T).all()


@given(st.integers(1, 110), st.integers(1, 40), st.integers(1, 20), FLOATS)
def test_a_projection_follows_from_its_row_alone(n_rows, width, count, dtype):
    rows, axes = drawn(n_rows, width, dtype) + 1000, drawn(width, count, float)
    project = Projection(mean := rows.mean(axis=0, dtype=float), axes, "dense")
    points = project(rows, 0)
    np.testing.assert_allclose(points, (rows - mean) @ axes, atol=1e-12)
    assert (project(np.asfortranarray(rows[::-1]), 0)[::-1] == points).all()
    assert (project(rows[-1:].astype(float), 0) == points[-1:]).all()
