"""The refusals and the warning that many methods have in common."""

import warnings
from collections.abc import Sized

from sklearn.exceptions import ConvergenceWarning

from salsa_dr.errors import InputError


def require_two_rows(rows: Sized) -> None:
    if len(rows) < 2:
        raise InputError(f"X has {len(rows)} sample(s), and a map needs at least 2 rows.")


def all_rows_equal(n_rows: int) -> InputError:
    return InputError(f"All {n_rows:,} rows are equal. A map needs rows that differ.")


def warn_not_converged(what: str, max_iter: int) -> None:
    message = f"{what} had not converged after {max_iter} passes. Raise max_iter or tol."
    warnings.warn(message, ConvergenceWarning, stacklevel=3)
