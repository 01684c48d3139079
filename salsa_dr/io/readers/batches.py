"""What every reader yields."""

from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa

from salsa_dr.storage.dataset import ColumnSummary
from salsa_dr.storage.feature_specs import FeatureSpec
from salsa_dr.storage.rows import Block

# Why a column is no feature. It has no numbers ("text"), only whole ones ("id"), distinct whole
# ones ("serial") or small whole ones ("label"); or its name says so, whatever it holds ("named").
Guess: TypeAlias = Literal["text", "id", "serial", "label", "named"]


class RoleSummary(ColumnSummary, total=False):
    guesses: dict[str, Guess]  # which all later rows must bear out


@dataclass
class Batch:
    """Consecutive records of one input.

    Attributes
    ----------
    spec : what the features are, or are to be
    rows : the features, with a placeholder for each rejected record; None until they are made
    structures : SMILES, or mol blocks if `molblocks`, to make the features from
    ids, smiles, columns : text, one cell a record
    rejected : the reason for each record that gives no row, by its index in this batch
    unreadable : where the first cell is that should be a number and is a word, and what it holds
    changed : which structures differ from their parents
    digests : a hash of each structure, by which a later release can reuse its row
    number_type : the type of the rows as they were read, if they have been packed since
    file, name : the input's number, and what tells this batch from its others in every run
    notice : what the user should be told of how the fingerprints were made
    saved : whether an earlier run made and saved it
    roles : which column serves what, and remarks, for the summary
    """

    spec: FeatureSpec
    rows: Block | None = None
    structures: pa.Array | None = None
    molblocks: bool = False
    ids: pa.Array | None = None
    smiles: pa.Array | None = None
    columns: dict[str, pa.Array] = field(default_factory=dict)
    rejected: dict[int, str] = field(default_factory=dict)
    unreadable: str | None = None
    changed: np.ndarray | None = None
    digests: np.ndarray | None = None
    number_type: str | None = None
    file: int = 0
    name: str = ""
    notice: str | None = None
    saved: bool = False
    roles: RoleSummary = field(default_factory=RoleSummary)

    def __len__(self) -> int:
        if self.rows is not None:
            return self.rows.shape[0]
        # A table that is read for its cells alone has neither features nor structures.
        return len(self.structures or next(iter(self.columns.values()), ()))

    def kept(self) -> np.ndarray:
        """Return the indices of the records that are not rejected."""
        every = np.arange(len(self))
        return np.delete(every, [*self.rejected]) if self.rejected else every

    def features_only(self) -> "Batch":
        return replace(self, ids=None, smiles=None, columns={}, changed=None)

    def take(self, records: slice | np.ndarray) -> "Batch":
        """Return a range of the records, or some that are not rejected, by their indices."""

        def cut(cells: pa.Array) -> pa.Array:
            if isinstance(cells, pa.Array) and not isinstance(records, slice):
                return cells.take(records)
            return None if cells is None else cells[records]

        span = range(len(self))[records] if isinstance(records, slice) else range(0)
        return replace(
            self,
            rows=cut(self.rows),
            structures=cut(self.structures),
            ids=cut(self.ids),
            smiles=cut(self.smiles),
            changed=cut(self.changed),
            digests=cut(self.digests),
            columns={name: cut(cells) for name, cells in self.columns.items()},
            rejected={i - span.start: why for i, why in self.rejected.items() if i in span},
        )
