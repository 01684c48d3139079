"""RDKit's catalogues of structural alerts. Runs only in supervised subprocesses."""

import re

from rdkit import Chem
from rdkit.Chem.FilterCatalog import FilterCatalog, FilterCatalogEntry, FilterCatalogParams

# An entry shows its pattern only when serialised: a length, a pickled molecule, and then the least
# and the most times that it must match.
_PICKLED_PATTERN = re.compile(rb"(\d+) (?=\xef\xbe\xad\xde)")
_ONCE_OR_MORE = b" 1 4294967295"


def catalog_of(names: list[str]) -> FilterCatalog:
    """Return one catalogue with the entries of those that have some of RDKit's `names`."""
    parameters = FilterCatalogParams()
    for name in names:
        parameters.AddCatalog(getattr(FilterCatalogParams.FilterCatalogs, name))
    return FilterCatalog(parameters)


def name_of(entry: FilterCatalogEntry) -> str:
    return f"{entry.GetProp('FilterSet')} {entry.GetDescription()}"


def pattern_of(entry: FilterCatalogEntry) -> tuple[Chem.Mol, bool]:
    """Return the query that an entry needs, and whether one match of it raises the alert."""
    serialized = entry.Serialize()
    (found,) = _PICKLED_PATTERN.finditer(serialized)
    end = found.end() + int(found[1])
    return Chem.Mol(serialized[found.end() : end]), serialized.startswith(_ONCE_OR_MORE, end)
