"""The JSON that says how rows of features were made, and which of them may share a map."""

import warnings
from functools import cache

from salsa_dr.errors import InputError, some_of
from salsa_dr.storage.types import FeatureSpec

COMPUTED = ("morgan", "maccs", "rdkit")
READY_MADE = ("pubchem", "bits")
ALIASES = {"ecfp4": 2, "ecfp6": 3}
MACCS_BITS = 166
PUBCHEM_BITS = 881
MAX_BITS = 65_536

# A recipe is a fingerprint's settings, its parent rule and the RDKit version that made it.
# Rule 1 keeps the largest fragment; rule 2 first sets known counter-ions and solvents aside.
# A spec that names no rule was made by rule 1.
PARENT_RULE = 2


def bit_features(name: str, n_bits: int) -> FeatureSpec:
    """Describe a fingerprint. The name "bits" stands for one whose origin nobody recorded."""
    return {"kind": "fingerprint", "fingerprint": name, "n_features": n_bits}


def numeric_features(n_features: int, columns: list[str] | None = None) -> FeatureSpec:
    """Describe plain numbers, with their column names where they have any."""
    return {"kind": "numbers", "n_features": n_features, "columns": columns}


@cache
def installed_rdkit() -> str:
    """Return the version of RDKit, without importing it."""
    from importlib.metadata import version

    return version("rdkit")


def parent_rule(spec: FeatureSpec | None) -> int | None:
    """Return the number of the rule that reduced structures to their parents, if one did."""
    if not spec or spec.get("structures") != "parent":
        return None
    return spec.get("parent_rule", 1)


def recipe(structures: str, like: FeatureSpec | None = None) -> FeatureSpec:
    """Say how structures are read here: by the parent rule of `like`, or else by the latest."""
    marks: FeatureSpec = {"structures": structures, "rdkit_version": installed_rdkit()}
    if structures == "parent":
        marks["parent_rule"] = parent_rule(like) or PARENT_RULE
    return marks


def settings_of(spec: FeatureSpec) -> FeatureSpec:
    """Return what a user can choose of a spec: all but its parent rule and RDKit version."""
    settings = spec.copy()
    settings.pop("parent_rule", None)
    settings.pop("rdkit_version", None)
    return settings


def computed_features(
    name: str | None,
    radius: int | None,
    n_bits: int | None,
    structures: str | None,
    *,
    chirality: bool | None = None,
    like: FeatureSpec | None = None,
) -> FeatureSpec:
    """Describe a fingerprint that RDKit makes, filling in the defaults for what is None.

    It follows the parent rule of `like`, so that it can share a map with such features.
    """
    name, structures = (name or "morgan").lower(), structures or "parent"
    if name in ALIASES:
        if radius not in (None, ALIASES[name]):
            raise InputError(f"{name} has radius {ALIASES[name]}; use 'morgan' for {radius}.")
        name, radius = "morgan", ALIASES[name]
    if name not in COMPUTED:
        choices = ", ".join([*COMPUTED, *ALIASES])
        raise InputError(f"Cannot make a {name!r} fingerprint from structures. Choose: {choices}.")
    if structures not in ("parent", "as-is"):
        raise InputError(f"structures is 'parent' or 'as-is', not {structures!r}.")
    if radius is not None and (name != "morgan" or not 0 <= radius <= 16):
        raise InputError("Only Morgan fingerprints take a radius, from 0 to 16.")
    if chirality and name != "morgan":
        raise InputError(f"Only Morgan fingerprints see chirality. Leave it out for {name!r}.")
    if name == "maccs":
        if n_bits not in (None, MACCS_BITS):
            raise InputError(f"MACCS keys have {MACCS_BITS} bits, not {n_bits}. Omit the size.")
        return bit_features(name, MACCS_BITS) | recipe(structures, like)
    n_bits = 2048 if n_bits is None else int(n_bits)
    if not 1 <= n_bits <= MAX_BITS:
        raise InputError(f"A fingerprint has 1 to {MAX_BITS:,} bits, not {n_bits:,}.")
    spec = bit_features(name, n_bits) | recipe(structures, like)
    if name == "morgan":
        spec["radius"] = 2 if radius is None else int(radius)
    if chirality:
        spec["chirality"] = True
    return spec


def describe_features(spec: FeatureSpec) -> str:
    """Say in a few words what the features are."""
    width = spec["n_features"]
    if spec["kind"] == "tokens":
        return f"vectors for a vocabulary of {width:,} tokens"
    if spec["kind"] == "numbers":
        names = f" ({some_of(spec['columns'])})" if spec["columns"] else ""
        return f"{width:,} numeric columns{names}"
    chirality = ", with chirality" if spec.get("chirality") else ""
    name = {
        "morgan": f"Morgan fingerprints (radius {spec.get('radius')}{chirality})",
        "maccs": "MACCS keys",
        "rdkit": "RDKit path fingerprints",
        "pubchem": "PubChem CACTVS keys",
        "fps": f"{spec.get('type')} fingerprints",
        "bits": "ready-made fingerprints",
    }[spec["fingerprint"]]
    source = {"parent": " of parent structures", "as-is": " of structures as they are", None: ""}
    return f"{width:,}-bit {name}{source[spec.get('structures')]}"


def _is_labeled(spec: FeatureSpec) -> bool:
    """Whether the features say what they are, beyond their width."""
    return bool(spec.get("columns")) or spec.get("fingerprint", "bits") != "bits"


def require_like(found: FeatureSpec, binary: bool, like: FeatureSpec, source: str) -> None:
    """Refuse features that cannot stand in for those that `like` describes.

    Where either side is unlabelled, only the width and whether the values are bits can be compared.
    Another version of RDKit changes few fingerprints, so it is only warned of.
    """
    if _is_labeled(found) and _is_labeled(like):
        fits = settings_of(found) | {"binary": False} == settings_of(like) | {"binary": False}
    else:
        fits = found["n_features"] == like["n_features"]
        fits &= binary or like["kind"] == "numbers"
        fits &= found["kind"] == "numbers" or like.get("binary", True)
    if not fits:
        raise InputError(
            f"{source} gives {describe_features(found)}, but {describe_features(like)} are needed. "
            "Give input of that kind, or the original file so that it can be read the same way."
        )
    rules = parent_rule(found), parent_rule(like)
    if all(rules) and rules[0] != rules[1]:
        raise InputError(
            f"The salts of {source} were reduced by parent rule {rules[0]}, but rule {rules[1]} is "
            "needed. Give the original file, so that it can be read the same way."
        )
    warn_of_other_rdkit(found, like)


def warn_of_other_rdkit(found: FeatureSpec, like: FeatureSpec) -> None:
    """Warn if the two specs are known to come from different versions of RDKit."""
    versions = found.get("rdkit_version"), like.get("rdkit_version")
    if all(versions) and versions[0] != versions[1]:
        warnings.warn(
            f"These molecules are read by RDKit {versions[0]}, but those that they are compared "
            f"with were read by RDKit {versions[1]}. A few may get other features. For exact "
            "agreement, make both with one version.",
            stacklevel=1,
        )
