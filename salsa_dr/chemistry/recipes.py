"""Keeping fingerprints of different recipes apart, where a dataset meets a map or other inputs."""

import warnings

import numpy as np
import pyarrow.compute as pc

from salsa_dr.chemistry import supervisor
from salsa_dr.errors import InputError
from salsa_dr.storage import listing
from salsa_dr.storage.dataset import Dataset
from salsa_dr.storage.feature_specs import FeatureSpec, parent_rule, settings_of
from salsa_dr.storage.rows import Bits, RowSource


def by_parent_rule_of(like: FeatureSpec | None, rows: RowSource) -> RowSource:
    """Return a dataset as the parent rule of `like` would have made it; other rows as they are."""
    if not (like and isinstance(rows, Dataset) and rows.structures):
        return rows
    same_settings = settings_of(rows.features) == settings_of(like)
    if same_settings and parent_rule(rows.features) != parent_rule(like):
        return _UnderAnotherRule(rows, like)
    return rows


class _UnderAnotherRule(Dataset):
    """A dataset whose salts are fingerprinted again, from their SMILES, as they are read."""

    def __init__(self, dataset: Dataset, like: FeatureSpec) -> None:
        super().__init__(dataset.path)
        self.features = dataset.features | {"parent_rule": parent_rule(like) or 1}
        self.identity = listing.hash_json([dataset.identity, self.features])

    def read(self, start: int, stop: int) -> Bits:
        rows = super().read(start, stop)
        assert isinstance(rows, Bits)
        assert self.smiles is not None
        smiles = self.smiles.arrow(start, start + rows.shape[0])
        several_fragments = pc.match_substring(smiles, ".")  # the rules agree on all the rest
        texts = smiles.filter(several_fragments).to_pylist()
        made = supervisor.fingerprint(texts, molblocks=False, spec=self.features)
        if made.rejected:
            index, why = min(made.rejected.items())
            raise InputError(
                f"{self.path} was made by another parent rule, and its structure "
                f"{texts[index]!r:.100} cannot be read again: {why}. Give the original file."
            )
        packed = rows.packed.copy()
        packed[np.asarray(several_fragments)] = made.packed
        return Bits(packed, self.shape[1])


def require_one_rdkit(found: FeatureSpec, first: FeatureSpec, source: str) -> None:
    """Refuse to join features to those of a `first` input that another version of RDKit made."""
    version, expected = found.get("rdkit_version"), first.get("rdkit_version")
    if version == expected or "structures" not in found or "structures" not in first:
        return
    remedy = "For one recipe throughout, ingest the original files together."
    if expected is None:  # the result records no version either, so nothing will reuse it
        warnings.warn(
            f"The first input does not record its version of RDKit, which may differ from the "
            f"{version} of {source}. {remedy}",
            stacklevel=1,
        )
        return
    raise InputError(
        f"The fingerprints of {source} come from RDKit {version or 'of an unknown version'}, "
        f"and those before it from RDKit {expected}. {remedy}"
    )
