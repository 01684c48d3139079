"""The structures for which chematic gives RDKit's answer. Runs only in supervised subprocesses.

The list is of spellings and of kinds of atom, in one fragment that RDKit would accept. Whatever is
in doubt is left out, which costs only time. After a change to the list, or to chematic's version,
run `benchmarks/agreement.py`.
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
      | \[ (?: C@@?H? | nH | [NnPS]\+ | NH[23]?\+ | [OCN]- | S@@? | Si | 2H ) \]
    )++""",
    re.VERBOSE,
)
# It also accepts a double bond at an aromatic oxygen or sulfur, or one that may close a ring on it.
DOUBLE_BOND_AT_DIVALENT = re.compile(r"=[os]|[os][0-9%]*\(?=|=[0-9%].*[os][0-9%]")

# The standardiser moves a cation's charge to a conjugated amine or alcohol, and protonates an anion
# unless a cation next to it balances it.
_CATION = "#7&+&v4&H0&!$(*(~[-])~[-])"
_CONJUGATED = "$(*=*~[#7,#8;!H0]),$(*=*~*~*~[#7,#8;!H0])"

# A structure of these atoms alone is its own parent.
_STANDARD_ATOMS = (
    "#6&+0&v4&!X2",
    "#6&+0&v4&!R",  # no triple bond in a ring
    "#8&+0&v2",
    "#7&+0&v3",
    "#16&+0&v2",
    "#16&+0&v6&X4",
    *(f"{halogen}&+0&v1" for halogen in ("F", "Cl", "Br", "I")),
    f"{_CATION}&$(*-[#8&-])",  # nitro groups and N-oxides
    f"{_CATION}&!$([{_CONJUGATED}])&!$(*#[#7])",
    "#16&+&v3&$(*(-[#8&-])(-[#6])-[#6,#7])",  # sulfoxides, as the standardiser writes them
    "#8&-&v1&$(*-[#7&+&H0,#16&+])",
    "#7&-&v2&$(*=[#7&+])",  # azides
    "#6&-&v3&$(*#[#7&+])",  # isocyanides
    "#15&+0&v3",
    "#15&+0&v5&X4",
    "#15&+&v4&H0&!$(*~[#7])",
    "#14&+0&v4",
    "#5&+0&v3",
    "#1&+0&D1&$(*-[#6])",
)
# The standardiser changes these, and chematic does it alike.
_CHANGING_ATOMS = (
    "#7&+&X4&v4&!H0&!$(*~[!#6])",  # protonated amines
    "#8&-&v1&$(*-[#6&+0]=[#8&+0])",  # carboxylates
    "#16&+0&X3&v4&$(*(=[#8])(-[#6])-[#6,#7])",  # sulfoxides
)
_NOT_STANDARD = chematic.SmartsQuery(f"[!$([{','.join(_STANDARD_ATOMS)}])]")
_NOT_LISTED = chematic.SmartsQuery(f"[!$([{','.join(_STANDARD_ATOMS + _CHANGING_ATOMS)}])]")

# Matching atoms takes half as long as a fingerprint, and only these spellings call for it.
_MAY_NOT_BE_STANDARD = re.compile(
    r"""[PIs] | B(?!r) | \[(?!nH|C@)
      | \# (?!(?<=^N\#)C) (?!(?<=C\#)N(?:\)|$))             # a triple bond, but not in a nitrile
      | =O (?<![Cc]\(=O) (?<![Cc][1-9]=O) (?<!C\([CN]\)=O)  # an oxo group, but not on carbon,
           (?<!S\(=O\)\(=O) (?!(?<=S\(=O)\)\(=O\))          # nor in a sulfonyl group
      | O (?<!.O) [=(] (?!C[^l]|c)                          # the same, as the first atom
    """,
    re.VERBOSE,
)

# chematic takes a ring in lower case at its word if the electrons add up. RDKit does not if an atom
# has four neighbours or a double bond in another ring, or if a bridge or a spiro atom divides
# the ring.
LOWER_CASE = re.compile("[cnos]")
_MAY_NOT_BE_AROMATIC = chematic.SmartsQuery("[a;D4,D3&$(*-,=[R])]")
_NOT_AROMATIC = chematic.SmartsQuery("[a;D4,D3&$(*=[R])]")


def allowed(smiles: str, standardize: bool = False) -> tuple[chematic.Mol, bool] | None:
    """Return a structure's parent and whether that differs from it, or None if it is not listed.

    Without `standardize`, only structures that are their own parents are listed.
    """
    if len(smiles) > MAX_LENGTH or not _SPELLING.fullmatch(smiles):
        return None
    if DOUBLE_BOND_AT_DIVALENT.search(smiles):
        return None
    try:
        molecule = _read(smiles)
        if not (_MAY_NOT_BE_STANDARD.search(smiles) and _NOT_STANDARD.matches(molecule)):
            return molecule, False
        if not standardize or _NOT_LISTED.matches(molecule):
            return None
        parent = molecule.rdkit_charge_parent()
        return None if _NOT_STANDARD.matches(parent) else (parent, True)
    except ValueError:
        return None


def _read(smiles: str) -> chematic.Mol:
    """Return the molecule as RDKit sees it, or raise ValueError where RDKit would reject it."""
    if problems := chematic.rdkit_detect_chemistry_problems(smiles):
        raise ValueError(problems)
    molecule = chematic.from_smiles(smiles)
    # The second reader perceives rings afresh, but is slow.
    return chematic.from_smiles_rdkit(smiles) if has_doubtful_ring(smiles, molecule) else molecule


def has_doubtful_ring(smiles: str, molecule: chematic.Mol) -> bool:
    """Say whether a ring is written in lower case that RDKit may not find aromatic."""
    if not (LOWER_CASE.search(smiles) and _MAY_NOT_BE_AROMATIC.matches(molecule)):
        return False
    is_divided = molecule.num_bridgehead_atoms or molecule.num_spiro_atoms
    return bool(is_divided or _NOT_AROMATIC.matches(molecule))
