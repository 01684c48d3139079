"""The properties and scaffolds of structures, as RDKit gives them for their SMILES."""

from collections.abc import Sequence

import pyarrow as pa

from salsa_dr.chemistry import supervisor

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
# About how many microseconds those take that cost more than reading the SMILES does.
COSTS = {"logP": 300, "scaffold": 300, "QED": 1100}


def compute_properties(smiles: list[str], names: Sequence[str]) -> dict[str, pa.Array]:
    """Return some of the `PROPERTIES`. They are missing where RDKit cannot read the structure."""
    results = supervisor.each(
        "salsa_dr.chemistry.descriptors:Describer", list(names), smiles, supervisor.DEFAULT_TIMEOUT
    )
    columns = {}
    for number, name in enumerate(names):
        values = [None if isinstance(result, str) else result[number] for result in results]
        if PROPERTIES[name] == "text":
            columns[name] = pa.array(values, pa.string()).fill_null("")
        else:
            columns[name] = pa.array(values, pa.float64())
    return columns
