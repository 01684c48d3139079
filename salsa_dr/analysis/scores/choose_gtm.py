"""Choosing a GTM's size and smoothness by the likelihood of rows that it has not seen."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from itertools import product
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from salsa_dr import progress
from salsa_dr.analysis.arguments import on_driver
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base.standardizing import should_standardize
from salsa_dr.methods.gtm.gtm import GTM
from salsa_dr.metrics.pairs import distinct_rows
from salsa_dr.numerics.centered_rows import gather_sample
from salsa_dr.parameters import Range, Seed, draw_seed, require
from salsa_dr.storage.rows import MemorySource

# Basis functions along an axis, for each of the map's dimensions. The kernel takes them in pairs.
SIZES = {1: (4, 8, 16, 32, 64), 2: (4, 6, 8, 12, 16, 24), 3: (3, 4, 6, 8)}
WIDTHS, ALPHAS = (0.5, 1.0, 1.5), (0.03, 1.0, 30.0)
_VARIED = ("basis_size", "basis_width", "alpha")
_FEWEST_ROWS = 20

BasisSize: TypeAlias = int | tuple[int, ...]
Setting: TypeAlias = tuple[BasisSize, float, float]  # of the parameters `_VARIED`


class GTMChoice(NamedTuple):
    """An unfitted GTM with the chosen parameters, and a frame of all that were tried."""

    gtm: GTM
    trials: pd.DataFrame


def choose_gtm(
    X: RowsLike,
    *,
    basis_sizes: Sequence[BasisSize] | None = None,
    basis_widths: Sequence[float] | None = None,
    alphas: Sequence[float] | None = None,
    held_out: float = 0.2,
    max_rows: int = 25_000,
    random_state: Seed = 0,
    **parameters: Any,
) -> GTMChoice:
    """Fit GTMs of several sizes and smoothnesses, and choose by their held-out likelihood.

    By default the basis grows until the likelihood falls, and then the widths and the priors are
    tried in turn. If any candidates are given, every combination of them is tried instead. The
    choice is the smoothest whose likelihood is within a standard error of the best.

    Parameters
    ----------
    X : rows
        In any form that `fit` takes.
    basis_sizes : sequence of int, default=None
        Candidates for `basis_size`. The grid has 2.5 nodes to a basis function.
    basis_widths : sequence of float, default=None
        Candidates for `basis_width`.
    alphas : sequence of float, default=None
        Candidates for `alpha`.
    held_out : float, default=0.2
        The share of the different rows that is set aside, each with all its copies.
    max_rows : int, default=25000
        Larger data is sampled, and may bear a larger map than is chosen.
    random_state : int, Generator or None, default=0
        The seed of the sample, of the split and of the fits.
    **parameters
        Other parameters of `GTM`, for every fit.

    Returns
    -------
    gtm : GTM
        An estimator with the chosen parameters, to be fitted.
    trials : DataFrame
        The parameters, the "train" and "held_out" log-likelihoods per row, the standard "error"
        of the gap between the latter and the best, and which was "chosen".

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> choose_gtm(X, basis_sizes=[3, 4]).trials["basis_size"].tolist()
    [3, 4]
    """
    require("held_out", held_out, Annotated[float, Range(0, 1, exclusive=True)])
    require("max_rows", max_rows, Annotated[int, Range(_FEWEST_ROWS)])
    if clash := set(parameters) & set(_VARIED):
        raise InputError(f"{min(clash)} is what is chosen. Give its candidates as {min(clash)}s.")
    known = GTM().get_params()
    if unknown := set(parameters) - set(known):
        raise InputError(f"GTM has no parameter {min(unknown)!r}: {', '.join(known)}.")
    base = GTM(random_state=random_state, **parameters)
    base._check_parameters()
    given = (basis_sizes, basis_widths, alphas)
    defaults = SIZES[base.n_components], [base.basis_width], [base.alpha]
    lists: list[Sequence] = [
        usual if one is None else np.atleast_1d(one).tolist()
        for one, usual in zip(given, defaults, strict=True)
    ]
    if not all(lists):
        raise InputError("A list of candidates is empty. Give at least one, or leave it out.")

    def gtm_with(setting: Setting) -> GTM:
        grid = np.maximum(10, np.ceil(2.5 * np.array(setting[0]))).astype(int).tolist()
        sizes = {"grid_size": grid if base.grid_size is None else base.grid_size}
        return copy(base).set_params(**dict(zip(_VARIED, setting, strict=True)), **sizes)

    settings: list[Setting] = [
        (tuple(s) if isinstance(s, list) else s, w, a) for s, w, a in product(*lists)
    ]
    for setting in settings:
        gtm_with(setting)._check_parameters()

    def work(executor: Executor) -> GTMChoice:
        train, test = _split(executor, X, held_out, int(max_rows), draw_seed(random_state))
        # Likelihoods compare only on one scale, so that is settled before any fit.
        base.set_params(standardize=should_standardize(base.standardize, train, executor))
        scores: dict[Setting, tuple[float, np.ndarray]] = {}

        def likelihood(setting: Setting) -> float:
            if setting not in scores:
                with warnings.catch_warnings(), progress.listening(lambda task: None):
                    warnings.simplefilter("ignore", ConvergenceWarning)
                    gtm = gtm_with(setting).fit(train)
                    scores[setting] = gtm.score(train), gtm.score_samples(test)
                task.advance()
            return float(scores[setting][1].mean())

        with progress.task("Trying maps", unit="fits") as task:
            searching = all(one is None for one in given)
            best = settings[0]
            for setting in settings:
                if likelihood(setting) < likelihood(best) and searching:
                    break
                best = max(best, setting, key=likelihood)
            if searching:
                best = max(((best[0], width, best[2]) for width in WIDTHS), key=likelihood)
                best = max(((best[0], best[1], alpha) for alpha in ALPHAS), key=likelihood)
        return _choice(scores, best, gtm_with)

    return on_driver(work, X)


def _split(
    executor: Executor, X: RowsLike, share: float, most: int, seed: int
) -> list[MemorySource]:
    source = gather_sample(executor, open_rows(X), most, seed)
    block = source.read_all()
    _, places, masses = distinct_rows(block)
    if len(masses) < _FEWEST_ROWS:
        raise InputError(
            f"Choosing needs {_FEWEST_ROWS} different rows, and there are {len(masses)}."
        )
    count = np.clip(round(share * len(masses)), 2, len(masses) - 2)
    aside = (np.random.default_rng(seed).permutation(len(masses)) < count)[places]
    return [MemorySource(block[np.flatnonzero(rows)], source.features) for rows in (~aside, aside)]


def _choice(
    scores: dict[Setting, tuple[float, np.ndarray]],
    best: Setting,
    gtm_with: Callable[[Setting], GTM],
) -> GTMChoice:
    gaps = {setting: scores[best][1] - each for setting, (_, each) in scores.items()}
    errors = {setting: gap.std(ddof=1) / np.sqrt(len(gap)) for setting, gap in gaps.items()}
    close = (setting for setting, gap in gaps.items() if gap.mean() <= errors[setting])
    chosen = min(close, key=lambda setting: (np.prod(setting[0]), -setting[1], -setting[2]))
    rows = [
        (gtm_with(one).grid_size, *one, train, each.mean(), errors[one], one == chosen)
        for one, (train, each) in scores.items()
    ]
    columns = ["grid_size", *_VARIED, "train", "held_out", "error", "chosen"]
    return GTMChoice(gtm_with(chosen), pd.DataFrame(rows, columns=columns))
