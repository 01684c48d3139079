"""Which ids lead to a public database's page."""

import re

from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.io.readers import names as naming

_PUBCHEM_ID_NAMES = ("cid", "compoundcid", "pubchemcid", "pubchemcompoundcid")


def link_rules(placed: MapRows) -> list[dict[str, str]]:
    """Return each "pattern" of a whole id, the "url" that takes its group at {}, and a "text".

    A plain number is PubChem's only if its column is called so. The page reads the same patterns.
    """
    is_pubchem = naming.key(placed.id_name or "") in _PUBCHEM_ID_NAMES
    return [
        {
            "pattern": "^(CHEMBL[0-9]+)$",
            "url": "https://www.ebi.ac.uk/chembl/explore/compound/{}",
            "text": "ChEMBL",
        },
        {
            "pattern": f"^(?:CID[ :_]?){'?' if is_pubchem else ''}([0-9]+)$",
            "url": "https://pubchem.ncbi.nlm.nih.gov/compound/{}",
            "text": "PubChem",
        },
    ]


def link_of(placed: MapRows, row_id: str) -> dict[str, str] | None:
    """Return the "text" and the "url" of a row's link, if it has one."""
    for rule in link_rules(placed):
        if match := re.fullmatch(rule["pattern"], row_id):
            return {"text": rule["text"], "url": rule["url"].format(match[1])}
    return None
