"""The properties and scaffolds of structures, as RDKit gives them for their SMILES."""

from collections.abc import Sequence

import pyarrow as pa

from salsa_dr.chemistry import refereed

# The type of each, as `Column.type` names it.
PROPERTIES = {
    "MW": "number",
    "logP": "number",
    "TPSA": "number",
    "HBD": "number",
    "HBA": "number",
    "RotB": "number",
    "HeavyAtoms": "number",
    "Fsp3": "number",
    "QED": "number",
    "scaffold": "text",
}
# About how many microseconds those take that cost far more than reading the SMILES does.
COSTS = {"logP": 45, "RotB": 45, "scaffold": 45, "QED": 110}

_BY_RDKIT = "salsa_dr.chemistry.descriptors:Describer"
_BY_CHEMATIC = "salsa_dr.chemistry.fast_answers:FastDescriber"


def compute_properties(smiles: list[str], names: Sequence[str]) -> dict[str, pa.Array]:
    """Return some of the `PROPERTIES`. They are missing where RDKit cannot read the structure."""
    results = refereed.answers(_BY_RDKIT, _BY_CHEMATIC, list(names), smiles)
    columns = {}
    for number, name in enumerate(names):
        values = [None if isinstance(result, str) else result[number] for result in results]
        if PROPERTIES[name] == "text":
            columns[name] = pa.array(values, pa.string()).fill_null("")
        else:
            columns[name] = pa.array(values, pa.float64())
    return columns
