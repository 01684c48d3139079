"""The one way from rows to a fitted state, for Python and the command alike.

Every function here that takes an executor must be called as its driver.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.record import RunRecord
from salsa_dr.io.hashing import stamp_of
from salsa_dr.methods.base import placing, targets
from salsa_dr.methods.base.binary_arrays import packed_if_binary
from salsa_dr.methods.base.fitted import FitState, FittedMap, RowResults
from salsa_dr.methods.base.hooks import Hooks, MethodHooks, Model
from salsa_dr.methods.base.standardizing import Standardizer, should_standardize
from salsa_dr.metrics.metrics import FUNCTION, SIGNED_MEASURES
from salsa_dr.numerics.centered_rows import measure_rows
from salsa_dr.storage import maps
from salsa_dr.storage.checkpoints import Checkpoint, checkpointing
from salsa_dr.storage.maps import LazyEmbedding, Origin
from salsa_dr.storage.rows import RowSource

log = logging.getLogger(__name__)


@contextmanager
def fitting(
    method: MethodHooks[Model],
    executor: Executor,
    source: RowSource,
    origin: Origin,
    *,
    y: object,
    matrices: Mapping[str, RowSource],
    scratch: str | None = None,
) -> Iterator[tuple[FitState[Model], Checkpoint]]:
    """Fit a copy of `method`, and give its state with the checkpoint, which is still open.

    The checkpoint is the method's own, or else lies in the `scratch` folder of an unfinished
    output, and goes with that.
    """
    given = dict(matrices) | targets.open_target(method._target, y, source, origin, executor)
    identity = partial(method._identity, source, executor, **given)
    with checkpointing(scratch or method.checkpoint, identity, keep=bool(scratch)) as checkpoint:
        record = RunRecord(executor, f"fit {method._name}")
        source, origin = method._rows_to_map(source, origin, executor, checkpoint)
        source = packed_if_binary(source, executor)
        solver = prepared(method, source, executor)
        scaled = solver._standardizer.rows(source) if solver._standardizer else source
        fitted = solver._with(solver._solved(scaled, executor, checkpoint, **given))
        results = fitted._fitted()
        state = state_of(fitted, source, results)
        whole = FittedMap(estimator=fitted, **vars(state))
        rows = _row_results(whole, results, source, executor, is_saved=bool(scratch))
        about = {"path": origin.dataset, "identity": origin.identity, "shape": list(source.shape)}
        run = record.finish(state.settings, about)
        yield replace(state, origin=origin, rows=rows, stamp=stamp_of(source), run=run), checkpoint


def prepared(method: Hooks, source: RowSource, executor: Executor) -> Hooks:
    """Return an unfitted copy that knows whether, and how, these rows are standardised."""
    solver = method._copy()
    standardize = getattr(solver, "standardize", False)
    if compares_by := solver._compares_by(source):
        parameter, name = compares_by
        log.info("The %s is %s.", parameter, name)
        if source.form == "bits" and getattr(solver, parameter) == "auto" and name != "tanimoto":
            log.warning(
                f"The rows hold only 0 and 1, but did not come as fingerprints, so the "
                f"{parameter} is {name}. For fingerprints, give {parameter}='tanimoto' "
                f"(--{parameter} tanimoto)."
            )
        if standardize is True and name not in (*SIGNED_MEASURES, FUNCTION):
            raise InputError(
                f"standardize=True does not suit the {parameter} {name!r}. Leave it out, or "
                f"give columns of numbers and another {parameter}."
            )
        if standardize == "auto" and name not in SIGNED_MEASURES:
            standardize = False
    solver.standardized_ = should_standardize(standardize, source, executor)
    if solver.standardized_ and not solver._scales_itself:
        solver._standardizer = Standardizer.of(measure_rows(source, executor), source.form)
    return solver


def state_of(
    fitted: MethodHooks[Model], source: RowSource, results: placing.Results | None = None
) -> FitState[Model]:
    """Return the state of a copy that `_with` gave a model, without rows or the record of a run.

    Unless the fit gave `results`, one row is placed to learn the width of the coordinates.
    """
    results = results or fitted._placer(source.form, ("embedding",))(source.read(0, 1), 0)
    return FitState(
        model=fitted._model,
        settings=fitted._settings,
        standardized=fitted.standardized_,
        standardizer=fitted._standardizer,
        n_features=source.shape[1],
        n_components=results["embedding"].shape[1],
        features=source.features,
        run={},
    )


def _row_results(
    fitted: FittedMap[Model],
    own: placing.Results | None,
    source: RowSource,
    executor: Executor,
    is_saved: bool,
) -> RowResults:
    """Return the fit's `own` results, or place its rows: now, or on demand if they are many.

    A projection that `is_saved` at once also waits, as sending its results costs more than they do.
    """
    kept = fitted.estimator._kept_details
    shape = len(source), fitted.n_components
    waits = not maps.is_small(shape) or (is_saved and fitted.estimator._projects())
    if own is None and waits and not source.in_memory:
        pending = placing.PendingCoordinates(
            fitted.placer(source.form, ("embedding", *kept)), source
        )
        return RowResults(
            LazyEmbedding(shape, pending),
            {name: partial(pending, 0, len(source), name) for name in kept},
        )
    results = own or fitted.place(source, executor, ("embedding", *kept))
    embedding = results["embedding"]
    if isinstance(embedding, np.ndarray):  # the model's own array is copied, as users may change it
        embedding = embedding.astype(np.float64, copy=own is not None)
        placing.require_finite_coordinates(embedding)
    return RowResults(embedding, {name: results[name] for name in kept})
