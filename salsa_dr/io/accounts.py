"""The account of records that were read: their parts, their columns, and why some gave no row."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.io import gaps
from salsa_dr.io.parts import part_name
from salsa_dr.io.readers.batches import Batch, RoleSummary
from salsa_dr.storage.dataset import FileSummary, Summary
from salsa_dr.storage.rows import Form, form_of
from salsa_dr.storage.types import FeatureSpec

_ENOUGH_TO_JUDGE = 5_000
_MOST_REASONS = 50


class Part(NamedTuple):
    """A saved batch, and its input's number. `n_values` counts what its rows hold, if sparse."""

    name: str
    file: int
    read: int
    kept: int
    n_values: int | None


@dataclass
class Account:
    """Consecutive records. Accounts that are added in order give the same sum however grouped.

    Attributes
    ----------
    spec, roles : what the first record's features are, and which columns served what
    form, dtype : how to store the rows: in the first form that is not bits, and the widest type
    has_ids, has_smiles, has_structures : whether any record has the first two, and all the last
    columns : the names of the kept columns, in the order in which they first came
    reasons : how many records were rejected for each reason, in that order too
    notice : what the user should be told of how the fingerprints were made
    """

    spec: FeatureSpec = field(default_factory=FeatureSpec)
    roles: RoleSummary = field(default_factory=RoleSummary)
    read: int = 0
    kept: int = 0
    changed: int = 0
    form: Form = "bits"
    dtype: str = "bool"
    has_ids: bool = False
    has_smiles: bool = False
    has_structures: bool = True
    columns: dict[str, None] = field(default_factory=dict)
    reasons: dict[str, int] = field(default_factory=dict)
    notice: str | None = None
    parts: list[Part] = field(default_factory=list)

    @classmethod
    def of(cls, batch: Batch) -> "Account":
        """Return the account of a batch that `save_part` returned."""
        rows, kept = batch.rows, batch.kept()
        n_values = None
        if isinstance(rows, sparse.csr_array):
            n_values = int(np.diff(rows.indptr)[kept].sum())
        name = part_name(batch.file, batch.name)
        account = cls(
            batch.spec,
            batch.roles,
            read=len(batch),
            kept=len(kept),
            changed=0 if batch.changed is None else int(batch.changed[kept].sum()),
            has_ids=batch.ids is not None,
            has_smiles=batch.smiles is not None,
            has_structures=batch.changed is not None and batch.digests is not None,
            columns=dict.fromkeys(batch.columns),
            reasons=dict(Counter(_kind_of(why) for _, why in sorted(batch.rejected.items()))),
            notice=batch.notice,
            parts=[Part(name, batch.file, len(batch), len(kept), n_values)],
        )
        if len(kept) and rows is not None:
            account.form, account.dtype = form_of(rows), batch.number_type or "uint8"
        return account

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Account":
        """Undo `vars`, and a journey through JSON."""
        return replace(cls(**fields), parts=[Part(*part) for part in fields["parts"]])

    def add(self, later: "Account") -> None:
        if not self.read:
            self.spec, self.roles = later.spec, later.roles
        self.read += later.read
        self.kept += later.kept
        self.changed += later.changed
        self.form = later.form if self.form == "bits" else self.form
        self.dtype = np.promote_types(self.dtype, later.dtype).name
        self.has_ids |= later.has_ids
        self.has_smiles |= later.has_smiles
        self.has_structures &= later.has_structures
        self.columns |= later.columns
        for reason, count in later.reasons.items():
            self.reasons[reason] = self.reasons.get(reason, 0) + count
        self.notice = self.notice or later.notice
        self.parts += later.parts

    def summary(self, inputs: list[str]) -> Summary:
        """Sum up the whole of the `inputs`, which are given by name."""
        files = [FileSummary(path=name, read=0, rejected=0) for name in inputs]
        for part in self.parts:
            files[part.file]["read"] += part.read
            files[part.file]["rejected"] += part.read - part.kept
        features = self.spec
        if features["kind"] == "numbers":
            features = features | {"binary": self.form == "bits"}
        reasons = islice(self.reasons.items(), _MOST_REASONS)
        roles = {role: value for role, value in self.roles.items() if role != "guesses"}
        return {
            "read": self.read,
            "kept": self.kept,
            "rejected": self.read - self.kept,
            "changed": self.changed,
            "reasons": dict(sorted(reasons, key=lambda pair: -pair[1])),
            "features": features,
            "kept_columns": [*self.columns],
            **roles,  # type: ignore[typeddict-item]
            "files": files,
        }

    def mostly_rejected(self, name: str) -> InputError:
        """Return the error that names the likely cause."""
        reason = max(self.reasons, key=self.reasons.__getitem__)
        column = self.roles.get("smiles_column")
        cause = "Is the file damaged, or of another format than its name says?"
        if column and reason in ("not valid SMILES", "empty structure"):
            cause = (
                f"Column {column!r} probably does not hold SMILES; name one with --smiles-column."
            )
        if reason == gaps.REASON:
            cause = "Give --drop-missing columns instead."
        if "timed out" in reason:
            cause = "Allow more time with --molecule-timeout."
        return InputError(
            f"{self.read - self.kept:,} of {self.read:,} records read from {name} were rejected, "
            f"most often as: {reason}. {cause}"
        )


def is_hopeless(read: int, kept: int) -> bool:
    """Tell whether so many records are rejected that reading on would be a waste."""
    return read >= _ENOUGH_TO_JUDGE and 20 * kept < read


def _kind_of(reason: str) -> str:
    """Leave out which atoms RDKit's message is about."""
    known = {"valence": "impossible valence", "kekulize": "cannot be kekulised"}
    return next((text for word, text in known.items() if word in reason), reason)
