"""The common core of some analogues, with RDKit. Runs only in supervised subprocesses.

The core is a part of the first molecule. It grows from one piece, which is a whole ring or one
atom of a chain, and takes in each neighbouring piece that leaves it a substructure of all the
others. That costs a few matches for each piece, whereas an exhaustive search for the maximum
common substructure takes seconds on a bridged ring system or a peptide.

A set of atoms is an integer with a bit for each atom.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import or_

from rdkit import Chem, rdBase
from rdkit.Chem.MolStandardize import rdMolStandardize

from salsa_dr.chemistry.salts import without_salts

_RING_OR_CHAIN = Chem.AdjustQueryParameters.NoAdjustments()
_RING_OR_CHAIN.adjustRingChain = True  # type: ignore[assignment]
_RING_OR_CHAIN.adjustRingChainFlags = Chem.AdjustQueryWhichFlags.ADJUST_IGNORENONE
_EXOCYCLIC = Chem.MolFromSmarts("a=[!R]")  # a pyridone's ring is not aromatic without its oxygen
_UNCHARGER = rdMolStandardize.Uncharger()


def find_core(smiles: list[str]) -> tuple[str]:
    """Return the SMILES of the core, without stereochemistry; "" if there is none."""
    with rdBase.BlockLogs():
        molecules = [mol for text in smiles if (mol := _neutral_substance(text))]
        return (_CoreSearch(molecules[0], molecules[1:]).run() if molecules else "",)


def _neutral_substance(smiles: str) -> Chem.Mol | None:
    """Take off salts and charges. Unlike the parent, the rest stays as the user drew it."""
    mol = Chem.MolFromSmiles(smiles)
    if mol and "." in smiles:
        mol = without_salts(mol)
        Chem.SanitizeMol(mol)
    if mol and ("+" in smiles or "-]" in smiles):
        neutral = _UNCHARGER.uncharge(mol)
        return mol if Chem.SanitizeMol(neutral, catchErrors=True) else neutral
    return mol


class _CoreSearch:
    """The search of a `template` for a large connected part that all the `others` contain."""

    def __init__(self, template: Chem.Mol, others: list[Chem.Mol]) -> None:
        self.template, self.others = template, others
        self.query = Chem.AdjustQueryProperties(template, _RING_OR_CHAIN)
        bonds = map(template.GetBondWithIdx, range(template.GetNumBonds()))
        self.bonds = [1 << bond.GetBeginAtomIdx() | 1 << bond.GetEndAtomIdx() for bond in bonds]
        self.atoms = (1 << template.GetNumAtoms()) - 1

    def run(self) -> str:
        if self._is_shared(self.atoms):
            return Chem.MolToSmiles(self.template, isomericSmiles=False)
        pieces = self._pieces()
        # Part of a fused system may not be aromatic by itself. Checking each step for that is slow.
        quick = self._written(_largest(pieces, self._is_shared))
        return quick or self._written(_largest(pieces, self._is_shared_molecule))

    def _pieces(self) -> dict[int, int]:
        """Return the rings and the other atoms, each with the atoms that its bonds reach."""
        exocyclic = [*map(_set_of, self.template.GetSubstructMatches(_EXOCYCLIC))]
        rings = [
            ring | _union(bond for bond in exocyclic if bond & ring)
            for ring in map(_set_of, self.template.GetRingInfo().AtomRings())
        ]
        chain_atoms = [1 << atom for atom in _members(self.atoms & ~_union(rings))]
        pieces = [
            (piece, _union(bond for bond in self.bonds if bond & piece))
            for piece in rings + chain_atoms
        ]
        # Pieces that are large or branched come first: they are seldom matched to a wrong place.
        return dict(sorted(pieces, key=lambda item: -item[1].bit_count()))

    def _bonds_among(self, atoms: int) -> list[int]:
        return [number for number, bond in enumerate(self.bonds) if bond & atoms == bond]

    def _is_shared(self, atoms: int) -> bool:
        if not (bonds := self._bonds_among(atoms)):  # a lone atom is judged once it has a bond
            return atoms != self.atoms or not self.others
        part = Chem.PathToSubmol(self.query, bonds, useQuery=True)
        for place, other in enumerate(self.others):
            if not other.HasSubstructMatch(part):
                self.others.insert(0, self.others.pop(place))  # it may well fail the next test too
                return False
        return True

    def _is_shared_molecule(self, atoms: int) -> bool:
        return self._is_shared(atoms) and (atoms.bit_count() == 1 or bool(self._written(atoms)))

    def _written(self, atoms: int) -> str:
        """Return the part with hydrogens where it was cut, or "" if it then is something else."""
        if not (bonds := self._bonds_among(atoms)):
            return ""
        capped = Chem.Mol(self.template)
        for number, ends in enumerate(self.bonds):
            if (kept := ends & atoms) and kept != ends:
                atom = capped.GetAtomWithIdx(kept.bit_length() - 1)
                order = int(capped.GetBondWithIdx(number).GetBondTypeAsDouble())
                atom.SetNumExplicitHs(atom.GetNumExplicitHs() + order)
        part = Chem.PathToSubmol(capped, bonds)
        if Chem.SanitizeMol(part, catchErrors=True) or not self.template.HasSubstructMatch(part):
            return ""
        return Chem.MolToSmiles(part, isomericSmiles=False)


def _largest(pieces: dict[int, int], fits: Callable[[int], bool]) -> int:
    """Grow a core from each piece that no earlier core holds, and return the largest."""
    best = seen = 0
    for seed in pieces:
        if seed & ~seen and fits(seed):
            core = _grown(seed, pieces, fits)
            best = max(best, core, key=int.bit_count)
            seen |= core
    return best


def _grown(core: int, pieces: dict[int, int], fits: Callable[[int], bool]) -> int:
    """Try each piece once, when the core has come to touch it."""
    untried = [piece for piece in pieces if piece != core]
    while piece := next((one for one in untried if pieces[one] & core), 0):
        untried.remove(piece)
        if fits(core | piece):
            core |= piece
    return core


def _set_of(atoms: Iterable[int]) -> int:
    return sum(1 << atom for atom in atoms)


def _members(atoms: int) -> list[int]:
    return [atom for atom in range(atoms.bit_length()) if atoms >> atom & 1]


def _union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)
