"""Fingerprints by chematic, for SMILES on its allow-list. Runs only in supervised subprocesses."""

import re
from collections.abc import Callable
from functools import lru_cache
from operator import methodcaller

import chematic
from rdkit import RDLogger

from salsa_dr.chemistry import salts
from salsa_dr.chemistry.allow_list import MAX_LENGTH, allowed
from salsa_dr.chemistry.fingerprinting import from_smiles, has_bonded_metal
from salsa_dr.storage.feature_specs import FeatureSpec, parent_rule

# RDKit may read a fragment differently beside a hydrogen atom, an unusual bond or an extension.
_NOT_SEPARABLE = re.compile(r"\[H|[^A-Za-z0-9.()\[\]@+=#/\\%-]")
_FLAT_JUNCTION = chematic.SmartsQuery("[X3&x3]")


class FastFeaturizer:
    """Makes one kind of fingerprint for a list of SMILES, and says which are left to RDKit."""

    def __init__(self, spec: FeatureSpec) -> None:
        RDLogger.DisableLog("rdApp.*")  # type: ignore[attr-defined]
        self.knows_salts = parent_rule(spec) == 2
        self.standardizes = parent_rule(spec) is not None and not spec.get("chirality")
        self.fingerprint: Callable[[chematic.Mol], bytes | None] = _maccs
        if spec["fingerprint"] == "morgan":
            self.fingerprint = methodcaller(
                "rdkit_ecfp_config",
                spec["radius"],
                spec["n_features"],
                spec.get("chirality", False),
            )

    def __call__(self, smiles: list[str]) -> tuple[list[bytes | None], dict[int, str]]:
        """Return each structure's bits, lowest first, or None; and the structures that change.

        The second is for those known to differ from their parents. It maps a place in the list to
        a SMILES with the same parent, which for a salt is one fragment, and quicker for RDKit too.
        """
        fingerprints: list[bytes | None] = []
        changing = {}
        for row, text in enumerate(smiles):
            if "." in text and self.knows_salts and (substance := _substance(text)):
                text = changing[row] = substance
            bits = None
            if found := allowed(text, self.standardizes):
                parent, differs = found
                if differs:
                    changing[row] = text
                bits = self._bits(parent)
            fingerprints.append(bits)
        return fingerprints, changing

    def _bits(self, molecule: chematic.Mol) -> bytes | None:
        try:
            return self.fingerprint(molecule)
        except ValueError:
            return None


def _maccs(molecule: chematic.Mol) -> bytes | None:
    """Key 125 asks for two aromatic rings, and at a bridge the toolkits may count two apart."""
    is_bridged = molecule.num_bridgehead_atoms and _FLAT_JUNCTION.matches(molecule)
    if is_bridged and molecule.aromatic_ring_count < 4:
        return None
    return molecule.maccs()


def _substance(smiles: str) -> str | None:
    """Return the organic fragment that `salts.without_salts` would keep, if that is evident."""
    if len(smiles) > MAX_LENGTH or _NOT_SEPARABLE.search(smiles):
        return None
    fragments = list(set(smiles.split(".")))
    claims = [found for one in fragments if (found := _claim(one))]
    if len(claims) < len(fragments):
        return None
    best = max(claims)
    if best[0] <= salts.Rank.INORGANIC or claims.count(best) > 1:
        return None
    return fragments[claims.index(best)]


@lru_cache(maxsize=4096)  # the same counter-ions come again and again
def _claim(fragment: str) -> tuple[salts.Rank, int] | None:
    """Return `salts.claim` for a fragment that is valid alone and has no bonded metal."""
    if (found := allowed(fragment)) and (molecule := found[0]).num_carbons:
        size = molecule.heavy_atoms + molecule.num_hydrogens - molecule.formal_charge
        if not salts.may_be_listed(molecule.heavy_atoms, size):
            return salts.Rank.UNLISTED, size
    try:
        mol = from_smiles(fragment)
    except Exception:  # RDKit raises several kinds, and gives the reason for the whole structure
        return None
    return None if has_bonded_metal(mol) else salts.claim(mol)
