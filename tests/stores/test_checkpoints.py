"""A fit stopped after any pass resumes from there, to the same bits."""

import logging

import numpy as np
import pytest
from support import clusters

import salsa_dr as sd
from salsa_dr import progress

X = clusters(45_000, 5)[0]
SMALL = {"grid_size": 6, "basis_size": 3, "tol": 1e-4}


def fit(rows=X, stop_after=None, **parameters):
    """Return the fit, or None if it was stopped, and the EM passes that it made."""
    passes = 0

    def count(task):
        nonlocal passes
        passes += task.unit == "passes" and task.done > 0 and not task.finished
        if passes == stop_after:
            raise KeyboardInterrupt

    try:
        with progress.listening(count):
            return sd.GTM(**SMALL | parameters).fit(rows), passes
    except KeyboardInterrupt:
        return None, passes


@pytest.mark.parametrize(
    "parameters", [{}, {"init": "random", "cooling": "linear"}, {"cooling": None}]
)
def test_stopping_every_few_passes_repeats_only_the_cut_one(tmp_path, parameters):
    unbroken, needed = fit(**parameters)
    gtm, kept = None, 0
    while gtm is None:
        with sd.using("threads", workers=1 + kept % 3):
            gtm, passes = fit(stop_after=4, checkpoint=tmp_path, **parameters)
        kept += passes - (gtm is None)
        assert kept <= needed
    assert kept == needed
    np.testing.assert_array_equal(gtm.node_centers_, unbroken.node_centers_)
    np.testing.assert_array_equal(gtm.history_, unbroken.history_)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("change", ["one value", "parameter", "damage"])
def test_a_checkpoint_of_anything_else_is_not_used(tmp_path, change, caplog):
    fit(stop_after=9, checkpoint=tmp_path)
    rows, parameters = X.copy(), {"alpha": 0.5} if change == "parameter" else {}
    rows[30_000, 2] += change == "one value"
    if change == "damage":
        (file := tmp_path / "checkpoint.npz").write_bytes(file.read_bytes()[:-200])
    with caplog.at_level(logging.WARNING):
        gtm, passes = fit(rows, checkpoint=tmp_path, **parameters)
    fresh, needed = fit(rows, **parameters)
    assert "starting anew" in caplog.text
    assert passes == needed
    np.testing.assert_array_equal(gtm.node_centers_, fresh.node_centers_)
