"""Which fragment of a salt, a solvate or a mixture is the substance itself."""

import tomllib
from enum import IntEnum, auto
from functools import cache, reduce
from pathlib import Path

from rdkit import Chem
from rdkit.Chem import rdMolDescriptors, rdMolHash

KNOWN_FRAGMENTS = tomllib.loads(Path(__file__).with_name("known_fragments.toml").read_text("utf-8"))
_CARBON = Chem.MolFromSmarts("[#6]")
_WATER = Chem.MolFromSmarts("[OH2]")


class Rank(IntEnum):
    """How strong a fragment's claim to be the substance is, from weakest to strongest."""

    WATER = auto()
    INORGANIC = auto()
    SOLVENT = auto()
    ACID = auto()
    BASE = auto()
    ACTIVE_ACID = auto()
    UNLISTED = auto()


def without_salts(mol: Chem.Mol) -> Chem.Mol:
    """Return the largest fragment of the highest rank. An inorganic salt loses only its water."""
    fragments = Chem.GetMolFrags(mol, asMols=True, sanitizeFrags=False)
    ranks = [_rank(fragment) for fragment in fragments]
    best = max(ranks)
    candidates = [one for one, rank in zip(fragments, ranks, strict=True) if rank == best]
    if best == Rank.INORGANIC:
        return reduce(Chem.CombineMols, candidates)
    size = max(map(_neutral_size, candidates))
    largest = [one for one in candidates if _neutral_size(one) == size]
    return largest[0] if len(largest) == 1 else min(largest, key=_tie_breaker)


def claim(fragment: Chem.Mol) -> tuple[Rank, int]:
    """Return a fragment's rank and size. Of a salt's fragments, the highest claim wins."""
    return _rank(fragment), _neutral_size(fragment)


def may_be_listed(n_heavy_atoms: int, neutral_size: int) -> bool:
    """Say whether any listed fragment has these sizes."""
    return (n_heavy_atoms, neutral_size) in _known()


def _rank(fragment: Chem.Mol) -> Rank:
    if not fragment.HasSubstructMatch(_CARBON):
        return Rank.WATER if fragment.HasSubstructMatch(_WATER) else Rank.INORGANIC
    if of_this_size := _known().get(_sizes(fragment)):  # far quicker than making a skeleton
        return of_this_size.get(_skeleton(fragment), Rank.UNLISTED)
    return Rank.UNLISTED


@cache
def _known() -> dict[tuple[int, int], dict[str, Rank]]:
    """Return the ranks of the listed fragments, by sizes and then by skeleton.

    Together these are the same for every charge state, tautomer and stereoisomer of a compound.
    """
    known: dict[tuple[int, int], dict[str, Rank]] = {}
    for name, group in KNOWN_FRAGMENTS.items():
        for fragment in map(Chem.MolFromSmiles, group.values()):
            known.setdefault(_sizes(fragment), {})[_skeleton(fragment)] = Rank[name.upper()]
    return known


def _neutral_size(fragment: Chem.Mol) -> int:
    """Count the atoms, with hydrogens, as if protons had been moved to cancel the charge."""
    return fragment.GetNumAtoms(onlyExplicit=False) - Chem.GetFormalCharge(fragment)


def _sizes(fragment: Chem.Mol) -> tuple[int, int]:
    return fragment.GetNumHeavyAtoms(), _neutral_size(fragment)


def _skeleton(fragment: Chem.Mol) -> str:
    """Spell which heavy atoms are bonded, without bond orders, charges or stereochemistry."""
    bare = Chem.RemoveAllHs(fragment, sanitize=False)
    Chem.RemoveStereochemistry(bare)
    return rdMolHash.MolHash(bare, rdMolHash.HashFunction.ElementGraph)


def _tie_breaker(fragment: Chem.Mol) -> tuple[float, str]:
    """Put the heaviest first, and isomers in an order that their spelling cannot change."""
    weight = rdMolDescriptors.CalcExactMolWt(fragment)
    return -round(weight, 3), Chem.MolToSmiles(fragment, isomericSmiles=False)
