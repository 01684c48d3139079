"""The structures for which chematic gives RDKit's answer. Runs only in supervised subprocesses.

A structure is allowed if it is one fragment, RDKit would accept it, and it is its own parent.
Whatever is in doubt is left out, which costs only time. Before widening the list, or raising
chematic's version, run `benchmarks/agreement.py`.
"""

import re

import chematic

# Far below the limits at which `fingerprinting` rejects a structure.
MAX_LENGTH = 1_000

# chematic reads a few spellings that RDKit refuses, such as a bond before a branch.
_SPELLING = re.compile(
    r"""(?:
        [CNOSPFIBcnos1-9()]++ | (?<=C)l | (?<=B)r | %[1-9][0-9]
      | [-=\#/\\] (?= [A-Za-z1-9%\[] )
      | \[ (?: C@@?H? | nH | [NnP]\+ | [OCN]- | Si | 2H ) \]
    )++""",
    re.VERBOSE,
)

# Matching `_ATOMS` costs a quarter of all the time, and only these spellings call for it.
_MAY_HIDE_OTHER_ATOMS = re.compile(
    r"""[PIs] | B(?!r) | \[(?!nH|C@)
      | \# (?!(?<=^N\#)C) (?!(?<=C\#)N(?:\)|$))             # a triple bond, but not in a nitrile
      | =O (?<![Cc]\(=O) (?<![Cc][1-9]=O) (?<!C\([CN]\)=O)  # an oxo group, but not on carbon,
           (?<!S\(=O\)\(=O) (?!(?<=S\(=O)\)\(=O\))          # nor in a sulfonyl group
      | O (?<!.O) [=(] (?!C[^l]|c)                           # the same, as the first atom
    """,
    re.VERBOSE,
)

# The standardiser moves a cation's charge to a conjugated amine or alcohol, and protonates an anion
# unless a cation next to it balances it.
_CATION = "#7&+&v4&H0"
_CONJUGATED = "$(*=*~[#7,#8;!H0]),$(*=*~*~*~[#7,#8;!H0])"
_ATOMS = (
    "#6&+0&v4&!X2",
    "#6&+0&v4&!R",  # no triple bond in a ring
    "#8&+0&v2",
    "#7&+0&v3",
    "#16&+0&v2",
    "#16&+0&v6&X4",  # not a sulfoxide, which the standardiser writes with charges
    *(f"{halogen}&+0&v1" for halogen in ("F", "Cl", "Br", "I")),
    f"{_CATION}&$(*-[#8&-])&!$(*(~[-])~[-])",  # nitro groups and N-oxides
    f"{_CATION}&!$([{_CONJUGATED}])&!$(*#[#7])&!$(*(~[-])~[-])",
    "#8&-&v1&$(*-[#7&+])",
    "#7&-&v2&$(*=[#7&+])",  # azides
    "#6&-&v3&$(*#[#7&+])",  # isocyanides
    "#15&+0&v3",
    "#15&+0&v5&X4",
    "#15&+&v4&H0&!$(*~[#7])",
    "#14&+0&v4",
    "#5&+0&v3",
    "#1&+0&D1&$(*-[#6])",
)
_ANY_OTHER_ATOM = chematic.SmartsQuery(f"[!$([{','.join(_ATOMS)}])]")

# chematic takes a ring in lower case at its word if the electrons add up. RDKit does not if an atom
# has four neighbours or a double bond in another ring, or if a bridge divides the ring.
_LOWER_CASE = re.compile("[cnos]")
_MAY_NOT_BE_AROMATIC = chematic.SmartsQuery("[a;D4,D3&$(*-,=[R])]")
_NOT_AROMATIC = chematic.SmartsQuery("[a;D4,D3&$(*=[R])]")


def allowed(smiles: str) -> chematic.Mol | None:
    """Return the molecule if it is on the list, or else None."""
    if len(smiles) > MAX_LENGTH or not _SPELLING.fullmatch(smiles):
        return None
    try:
        return _allowed(smiles)
    except ValueError:
        return None


def _allowed(smiles: str) -> chematic.Mol | None:
    if chematic.rdkit_detect_chemistry_problems(smiles):
        return None
    molecule = chematic.from_smiles(smiles)
    if (
        _LOWER_CASE.search(smiles)
        and _MAY_NOT_BE_AROMATIC.matches(molecule)
        and (molecule.num_bridgehead_atoms or _NOT_AROMATIC.matches(molecule))
    ):
        molecule = chematic.from_smiles_rdkit(smiles)  # it perceives rings afresh, but is slow
    if _MAY_HIDE_OTHER_ATOMS.search(smiles) and _ANY_OTHER_ATOM.matches(molecule):
        return None
    return molecule
