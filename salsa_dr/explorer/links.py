"""Which ids lead to a public database's page."""

import re
from pathlib import PurePath

from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.io.readers import names as naming
from salsa_dr.storage import stores
from salsa_dr.storage.dataset import open_dataset

_PUBCHEM_ID_NAMES = ("cid", "compoundcid", "pubchemcid", "pubchemcompoundcid")


def has_pubchem_ids(placed: MapRows) -> bool:
    """Tell by the name of the ids' column, or of the file: PubChem's CID-SMILES has no header."""
    if naming.key(placed.id_name or "") in _PUBCHEM_ID_NAMES:
        return True
    is_stored = isinstance(placed.data, str) and stores.store_kind(placed.data) == "dataset"
    data = open_dataset(str(placed.data)) if is_stored else placed.data
    files = getattr(data, "summary", {}).get("files", ()) if placed.has_ids else ()
    names = [PurePath(file["path"]).name for file in files]
    return bool(names) and all(name.startswith("CID-SMILES") for name in names)


def link_rules(placed: MapRows) -> list[dict[str, str]]:
    """Return each "pattern" of a whole id, the "url" that takes its group at {}, and a "text".

    A plain number is PubChem's only if `has_pubchem_ids`. The page reads the same patterns.
    """
    is_pubchem = has_pubchem_ids(placed)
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


def link_of(rules: list[dict[str, str]], row_id: str) -> dict[str, str] | None:
    """Return the "text" and the "url" of a row's link, if it has one."""
    for rule in rules:
        if match := re.fullmatch(rule["pattern"], row_id):
            return {"text": rule["text"], "url": rule["url"].format(match[1])}
    return None
