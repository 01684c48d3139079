"""Fingerprints as a step of a scikit-learn pipeline."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.utils import Tags

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.objects import as_smiles
from salsa_dr.io.pipeline import with_features
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.types import RowsLike
from salsa_dr.parameters import require
from salsa_dr.sklearn_bases import BaseEstimator, TransformerMixin
from salsa_dr.storage.chunks import CHUNK_ROWS
from salsa_dr.storage.feature_specs import FeatureSpec, computed_features, warn_of_other_rdkit
from salsa_dr.storage.rows import to_dense


@dataclass(eq=False, repr=False)
class Fingerprints(TransformerMixin, BaseEstimator):
    """Turn SMILES or RDKit molecules into the fingerprints that `ingest` makes, on any engine.

    Parameters
    ----------
    fingerprint : {"morgan", "ecfp4", "ecfp6", "maccs", "rdkit"}, default="morgan"
        Which fingerprint to make. "ecfp4" and "ecfp6" are Morgan's of radius 2 and 3.
    radius : int, default=None
        The radius of a Morgan fingerprint, from 0 to 16. None means 2.
    n_bits : int, default=None
        The size of a Morgan or RDKit fingerprint. None means 2,048.
    chirality : bool, default=False
        Let a Morgan fingerprint tell stereoisomers apart, by their centres and double bonds.
    structures : {"parent", "as-is"}, default="parent"
        "parent" removes counter-ions and solvents, and neutralises charges, first.
    on_invalid : {"raise", "zeros"}, default="raise"
        What to do about a structure that gives no fingerprint. Rows are never dropped.
    sparse_output : bool, default=False
        Return a CSR array, in place of a dense one with a byte for each bit.

    Attributes
    ----------
    features_ : dict
        The fingerprint's settings, its parent rule and the version of RDKit.

    References
    ----------
    Rogers and Hahn (2010). Extended-connectivity fingerprints. J. Chem. Inf. Model. 50, 742-754.

    Durant, Leland, Henry and Nourse (2002). Reoptimization of MDL keys for use in drug discovery.
    J. Chem. Inf. Comput. Sci. 42, 1273-1280.

    Examples
    --------
    >>> rows = Fingerprints("maccs").fit_transform(["CCN", "CCN.Cl"])
    >>> rows.shape, bool((rows[0] == rows[1]).all())
    ((2, 166), True)
    """

    fingerprint: str = "morgan"
    _: KW_ONLY
    radius: int | None = None
    n_bits: int | None = None
    chirality: bool = False
    structures: Literal["parent", "as-is"] = "parent"
    on_invalid: Literal["raise", "zeros"] = "raise"
    sparse_output: bool = False

    def fit(self, X: RowsLike | None = None, y: object = None) -> Self:
        """Check the parameters, and return the transformer. `X` and `y` are not used."""
        self.features_ = self._spec()
        return self

    def transform(self, X: RowsLike) -> np.ndarray | sparse.csr_array:
        """Make the fingerprints.

        Parameters
        ----------
        X : list, vector or single column
            SMILES or RDKit molecules.

        Returns
        -------
        array of shape (n_molecules, n_bits)
            Zeros and ones; a CSR array with `sparse_output`.
        """
        fitted = getattr(self, "features_", FeatureSpec())
        spec, smiles = self._spec(like=fitted), as_smiles(X)
        warn_of_other_rdkit(spec, fitted)
        if smiles is None:
            raise InputError("Fingerprints needs a list, or one column, of SMILES or molecules.")
        with current_executor() as executor:
            return executor.lead(lambda: self._rows(spec, smiles, executor))

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the bits: "morgan_0" and on, or by the key's number, "maccs_1" and on."""
        spec = self._spec()
        name = spec["fingerprint"]
        first = 1 if name == "maccs" else 0
        return np.array([f"{name}_{first + n}" for n in range(spec["n_features"])], object)

    def _rows(
        self, spec: FeatureSpec, smiles: pa.Array, executor: Executor
    ) -> np.ndarray | sparse.csr_array:
        blocks, done = [], 0
        starts = range(0, max(1, len(smiles)), CHUNK_ROWS)
        batches = (Batch(spec, structures=smiles[n : n + CHUNK_ROWS]) for n in starts)
        for batch in with_features(batches, executor):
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

    def _spec(self, like: FeatureSpec | None = None) -> FeatureSpec:
        require("on_invalid", self.on_invalid, Literal["raise", "zeros"])
        require("chirality", self.chirality, bool)
        return computed_features(
            self.fingerprint,
            self.radius,
            self.n_bits,
            self.structures,
            chirality=self.chirality,
            like=like,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags
