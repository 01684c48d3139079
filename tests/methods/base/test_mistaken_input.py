"""Distances given where similarities belong are refused, and each run states its metric."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_swiss_roll

import salsa_dr as sd

ROLL = make_swiss_roll(300, random_state=0)[0]


@pytest.mark.parametrize("kernel", ["auto", "precomputed"])
def test_distances_are_no_kernel(kernel):
    with pytest.raises(sd.InputError, match="use ClassicalMDS"):
        sd.KernelPCA(kernel=kernel).fit(cdist(ROLL, ROLL, "cityblock"))


def test_lengths_are_no_weights():
    graph = sd.neighbor_graph(ROLL, 10)
    for lengths in (graph, cdist(ROLL, ROLL)):
        with pytest.raises(sd.InputError, match="look like distances"):
            sd.LaplacianEigenmaps(affinity="precomputed").fit(lengths)
    with pytest.raises(sd.InputError, match="look like distances"):
        sd.propagate_labels(graph, {0: "a", 1: "b"})

    graph.data = np.exp(-((graph.data / graph.data.mean()) ** 2))
    for weights in (graph, np.random.default_rng(0).uniform(1, 2, (40, 40))):
        embedding = sd.LaplacianEigenmaps(affinity="precomputed").fit_transform(weights)
        assert embedding.shape == (weights.shape[0], 2)


def test_a_run_states_its_metric(caplog):
    caplog.set_level("INFO", "salsa_dr")
    sd.FastMap().fit(["CCO", "CCN", "c1ccccc1"])
    assert "The metric is tanimoto." in caplog.text
    sd.FastMap().fit(ROLL > 5)
    assert "did not come as fingerprints, so the metric is euclidean" in caplog.text
