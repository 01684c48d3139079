"""Looser forms of a SMARTS query. A molecule that lacks one surely lacks the query too."""

import re

from rdkit import Chem

_ELEMENT = re.compile(r"Atom(?:AtomicNum|Type) (\d+) = val")
_AROMATIC_TYPES = 1000  # RDKit adds this to the atomic number
_NOT_SINGLE = Chem.MolFromSmarts("*!-*").GetBondWithIdx(0)
_ANY_BOND = Chem.MolFromSmarts("*~*").GetBondWithIdx(0)


def with_plain_atoms(query: Chem.Mol) -> Chem.RWMol:
    """Return a query with the same bonds, whose atoms ask only for their elements."""
    plain = Chem.RWMol(query)
    for atom in query.GetAtoms():
        elements = _elements(atom.DescribeQuery().splitlines())
        choices = ",".join(f"#{number}" for number in sorted(elements or ()))
        plain.ReplaceAtom(atom.GetIdx(), Chem.AtomFromSmarts(f"[{choices or '*'}]"))
    return plain


def skeleton_of(query: Chem.Mol) -> Chem.Mol:
    """Return what a query asks of a molecule that sanitising cannot bring about.

    That is the elements, which of them are bonded, and that a multiple bond is not written single.
    """
    skeleton = with_plain_atoms(query)
    for bond in query.GetBonds():
        is_multiple = bond.GetSmarts() in ("=", "#")  # type: ignore[call-arg]
        skeleton.ReplaceBond(bond.GetIdx(), _NOT_SINGLE if is_multiple else _ANY_BOND)
    return skeleton.GetMol()


def _elements(lines: list[str]) -> set[int] | None:
    """Return the atomic numbers that an atom's query allows, or None for any.

    RDKit describes a query as a tree: a line, and below it those of its parts, indented by two.
    """
    head, below = lines[0], [line[2:] for line in lines[1:]]
    if element := _ELEMENT.fullmatch(head):
        return {int(element[1]) % _AROMATIC_TYPES}
    starts = [number for number, line in enumerate(below) if not line.startswith(" ")]
    parts = [_elements(below[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=False)]
    limited = [part for part in parts if part is not None]
    if head == "AtomAnd" and limited:
        return set.intersection(*limited)
    if head == "AtomOr" and limited == parts:
        return set().union(*limited)
    return None
