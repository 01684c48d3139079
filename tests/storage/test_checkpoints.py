"""A fit stopped after any pass resumes from there, to the same bits."""

import logging
from types import SimpleNamespace

import numpy as np
import pytest
from support import clusters

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.errors import SalsaError
from salsa_dr.storage import checkpoints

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


def test_the_slower_a_save_the_longer_until_the_next(tmp_path, monkeypatch):
    clock, saves, save = SimpleNamespace(now=0.0), [], np.savez
    monkeypatch.setattr(checkpoints, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def slow_save(*arguments):
        saves.append(clock.now)
        clock.now += 3
        save(*arguments)

    monkeypatch.setattr(np, "savez", slow_save)
    with checkpoints.checkpointing(tmp_path, dict) as checkpoint:
        for second in range(100):
            clock.now += 1
            checkpoint.note("second", second)
    assert saves == [2, 65]


@pytest.mark.parametrize("error", [SalsaError, ConnectionError])
def test_work_is_saved_when_workers_or_storage_are_lost_under_any_name(tmp_path, error):
    names = ("index", "file")  # that NumPy's archive might take for its own

    def work():
        with checkpoints.checkpointing(tmp_path, dict) as checkpoint:
            for name in names:
                checkpoint.note(name, np.arange(len(name)))
            raise error

    with pytest.raises(error):
        work()
    with checkpoints.checkpointing(tmp_path, dict) as checkpoint:
        assert [len(checkpoint.recall(name, ())) for name in names] == [5, 4]
