"""RDKit's catalogues of structural alerts. Runs only in supervised subprocesses.

PAINS has 480 patterns. RDKit's pattern fingerprint rules most of them out at once, since a
molecule has every bit of each pattern that it contains. RDKit's own entries judge the rest.
"""

import re

import numpy as np
from rdkit import Chem, DataStructs
from rdkit.Chem.FilterCatalog import FilterCatalog, FilterCatalogEntry, FilterCatalogParams

from salsa_dr.chemistry.skeletons import with_plain_atoms

_FINGERPRINT_BITS = 2048
_WORTH_SCREENING = 120  # with fewer patterns, the fingerprint costs more than it saves
# An entry shows its pattern only when serialised: a length, and then a pickled molecule.
_PICKLED_PATTERN = re.compile(rb"(\d+) (?=\xef\xbe\xad\xde)")


class Alerts:
    """The alerts of the catalogues with some of RDKit's `names`."""

    def __init__(self, names: list[str]) -> None:
        self.catalog = FilterCatalog(_parameters(names))
        self.entries = [self.catalog.GetEntry(n) for n in range(self.catalog.GetNumEntries())]
        self.screens = len(self.entries) >= _WORTH_SCREENING
        self.needed_bits = np.array([_needed_bits(entry) for entry in self.entries])

    def first_in(self, mol: Chem.Mol) -> str:
        """Return the catalogue and name of the first alert that a molecule raises, or ""."""
        if self.screens:
            possible = np.flatnonzero(~(self.needed_bits & ~_bits(mol)).any(axis=1))
            entries = map(self.entries.__getitem__, possible.tolist())
            found = next((entry for entry in entries if entry.HasFilterMatch(mol)), None)
        else:
            found = self.catalog.GetFirstMatch(mol)
        return f"{found.GetProp('FilterSet')} {found.GetDescription()}" if found else ""


def _parameters(names: list[str]) -> FilterCatalogParams:
    parameters = FilterCatalogParams()
    for name in names:
        parameters.AddCatalog(getattr(FilterCatalogParams.FilterCatalogs, name))
    return parameters


def _needed_bits(entry: FilterCatalogEntry) -> np.ndarray:
    """Return the bits that a molecule must have to raise an alert; none, if they are unknown."""
    serialized = entry.Serialize()
    patterns = list(_PICKLED_PATTERN.finditer(serialized))
    if len(patterns) != 1:
        return _bits(Chem.Mol())
    start, length = patterns[0].end(), int(patterns[0][1])
    query = Chem.Mol(serialized[start : start + length])
    # The fingerprint skips an atom with a complex query, though its element may be known.
    return _bits(query) | _bits(with_plain_atoms(query))


def _bits(mol: Chem.Mol) -> np.ndarray:
    fingerprint = Chem.PatternFingerprint(mol, _FINGERPRINT_BITS)
    return np.frombuffer(DataStructs.BitVectToBinaryText(fingerprint), np.uint64)
