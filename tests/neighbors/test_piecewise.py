"""The search of rows a piece at a time, against SciPy's distances and a plain sort."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import salsa_dr as sd
from salsa_dr.metrics.metrics import Metric
from salsa_dr.neighbors.piecewise import PiecewiseSearcher, earlier_first
from salsa_dr.neighbors.search import Search
from salsa_dr.storage.rows import MemorySource


def search(rows, queries, k=1, workers=2, **settings):
    with sd.using(workers=workers) as executor:
        searcher = PiecewiseSearcher(MemorySource(rows), Metric("euclidean"), **settings)
        return Search(searcher, MemorySource(queries), k).run(executor).table()


def on_a_grid(seed, n_rows, width):
    """Return rows and queries that tie and repeat all the time."""
    values = np.random.default_rng(seed).integers(3, size=(n_rows + 9, width)) * 2.0
    return values[9:], values[:9]


@given(
    seed=st.integers(0, 99),
    width=st.sampled_from([2, 8]),
    k=st.integers(1, 12),
    piece_rows=st.sampled_from([2, 5, 16, 64]),
    by_keys=st.booleans(),
)
def test_ties_follow_the_policy_whatever_the_pieces(seed, width, k, piece_rows, by_keys):
    rows, queries = on_a_grid(seed, 50, width)
    keys = np.random.default_rng(seed).random(50) if by_keys else np.arange(50)
    ties = keys.take if by_keys else earlier_first
    distances, indices = search(rows, queries, k=k, piece_rows=piece_rows, ties=ties)
    table = cdist(queries, rows)
    expected = np.lexsort((np.broadcast_to(keys, table.shape), table))[:, :k]
    np.testing.assert_array_equal(indices, expected)
    np.testing.assert_allclose(distances, np.take_along_axis(table, expected, 1))


@pytest.mark.parametrize("piece_rows", [1, 7, 64])
def test_a_querys_copies_can_be_passed_over(piece_rows):
    rows, _ = on_a_grid(0, 40, 2)
    distances, indices = search(rows, rows, piece_rows=piece_rows, others_only=True)
    table = cdist(rows, rows)
    np.testing.assert_allclose(distances[:, 0], np.where(table > 0, table, np.inf).min(axis=1))
    np.testing.assert_allclose(distances[:, 0], table[np.arange(40), indices[:, 0]])


def test_only_queries_with_a_row_near_enough_are_left_early():
    rows, queries = np.random.default_rng(0).normal(size=(2, 300, 4))
    distances = search(rows, queries, piece_rows=16, near_enough=0.6)[0][:, 0]
    least = cdist(queries, rows).min(axis=1)
    np.testing.assert_array_equal(distances > 0.6, least > 0.6)
    np.testing.assert_allclose(distances[least > 0.6], least[least > 0.6])


def test_a_bad_value_is_named_by_its_row_in_the_whole_source():
    rows, queries = on_a_grid(0, 40, 2)
    rows[33, 1] = np.nan
    with pytest.raises(sd.InputError, match="33"):
        search(rows, queries, piece_rows=8)
