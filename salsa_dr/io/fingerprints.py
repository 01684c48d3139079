"""Fingerprints as a step of a scikit-learn pipeline."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from salsa_dr.errors import InputError
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.objects import as_smiles
from salsa_dr.io.pipeline import with_features
from salsa_dr.io.readers.batches import Batch
from salsa_dr.storage.feature_specs import FeatureSpec, computed_features, warn_of_other_rdkit
from salsa_dr.storage.rows import to_dense


class Fingerprints(TransformerMixin, BaseEstimator):
    """Turn SMILES or RDKit molecules into the fingerprints that `ingest` makes, on any engine.

    Parameters
    ----------
    fingerprint : {"morgan", "ecfp4", "ecfp6", "maccs", "rdkit"}
    radius, n_bits : int, optional
        Morgan's radius (2), and the size of Morgan and RDKit fingerprints (2,048).
    structures : {"parent", "as-is"}
        "parent" removes counter-ions and solvents, and neutralises charges, first.
    on_invalid : {"raise", "zeros"}
        What to do about a structure that gives no fingerprint. Rows are never dropped.
    sparse_output : bool
        Return a CSR array, in place of a dense one with a byte for each bit.

    Examples
    --------
    >>> rows = Fingerprints("maccs").fit_transform(["CCN", "CCN.Cl"])
    >>> rows.shape, bool((rows[0] == rows[1]).all())
    ((2, 166), True)
    """

    def __init__(
        self,
        fingerprint: str = "morgan",
        *,
        radius: int | None = None,
        n_bits: int | None = None,
        structures: str = "parent",
        on_invalid: str = "raise",
        sparse_output: bool = False,
    ) -> None:
        self.fingerprint = fingerprint
        self.radius = radius
        self.n_bits = n_bits
        self.structures = structures
        self.on_invalid = on_invalid
        self.sparse_output = sparse_output

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Check the parameters; there is nothing to learn."""
        self.features_ = self._kind()
        return self

    def transform(self, X: Any) -> Any:
        """Return an array of 0 and 1, of shape (n_molecules, n_bits)."""
        fitted = getattr(self, "features_", {})
        kind, smiles = self._kind(like=fitted), as_smiles(X)
        warn_of_other_rdkit(kind, fitted)
        if smiles is None:
            raise InputError("Fingerprints needs a list, or one column, of SMILES or molecules.")
        with current_executor() as executor:
            return executor.lead(lambda: self._rows(kind, smiles, executor))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the bits: "morgan_0" and on, or by the key's number, "maccs_1" and on."""
        kind = self._kind()
        name, first = kind["fingerprint"], int(kind["fingerprint"] == "maccs")
        return np.array([f"{name}_{first + n}" for n in range(kind["n_features"])], object)

    def _rows(self, kind: FeatureSpec, smiles: pa.Array, executor: Any) -> Any:
        blocks, done = [], 0
        for batch in with_features((Batch(kind, structures=one) for one in [smiles]), executor):
            if batch.rejected and self.on_invalid == "raise":
                index, why = min(batch.rejected.items())
                raise InputError(
                    f"Molecule {done + index:,} (from 0), {smiles[done + index].as_py()[:80]!r}, "
                    f"gives no fingerprint: {why}. Remove it, or set on_invalid='zeros'."
                )
            rows = to_dense(batch.rows)
            blocks.append(sparse.csr_array(rows) if self.sparse_output else rows)
            done += len(rows)
        return sparse.vstack(blocks, "csr") if self.sparse_output else np.concatenate(blocks)

    def _kind(self, like: FeatureSpec | None = None) -> FeatureSpec:
        if self.on_invalid not in ("raise", "zeros"):
            raise InputError(f"on_invalid is 'raise' or 'zeros', not {self.on_invalid!r}.")
        return computed_features(
            self.fingerprint, self.radius, self.n_bits, self.structures, like=like
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags
