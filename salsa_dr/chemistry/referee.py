"""Whether chematic may make fingerprints in RDKit's place, and the checks that end that trust."""

import os
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from salsa_dr.storage.feature_specs import FeatureSpec

# The allow-list is proven for this release alone. pyproject.toml pins the same one.
CHEMATIC_VERSION = "1.4.2"
RDKIT_ONLY = "SALSA_DR_RDKIT_ONLY"

# A process puts these to both toolkits before it first takes an answer from chematic.
PROBES = (
    "CC(=O)Oc1ccccc1C(=O)O",
    "CN1C=NC2=C1C(=O)N(C(=O)N2C)C",
    "C[C@H](N)C(=O)NCc1c[nH]c2ccc(Br)cc12",
    "C/C=C/C1=CC=C(S1)S(=O)(=O)N1CCOCC1",
    "O=c1ccc(=O)cc1",
    "N#Cc1cc(Cl)c([N+](=O)[O-])cn1",
    "C[N+](C)(C)CCOP(=O)(O)O[Si](C)(C)C(F)(F)F",
    "CS(=O)C",
    "CCC(=O)[O-]",
    "CN(C)(C)C",
    "c1cccc1",
    "C=(C)C",
)

_SAMPLING_STEP = 512
_LEAST_SAMPLE = 4
_RADII = range(4)
_SIZES = (128, 256, 512, 1024, 2048)

_disagreement: str | None = None


def is_trusted() -> bool:
    """Say whether chematic is installed, trusted and wanted."""
    return not _disagreement and os.environ.get(RDKIT_ONLY, "") in ("", "0") and _is_installed()


def allows_fast_path(spec: FeatureSpec) -> bool:
    """Say whether chematic may be used, and makes this kind of fingerprint."""
    if not is_trusted():
        return False
    if spec["fingerprint"] == "morgan":
        return spec["radius"] in _RADII and spec["n_features"] in _SIZES
    return spec["fingerprint"] == "maccs"


def sample(n_rows: int) -> range:
    """Return the rows of a job that RDKit computes again."""
    return range(0, n_rows, max(1, min(_SAMPLING_STEP, n_rows // _LEAST_SAMPLE)))


def withdraw_trust(why: str) -> None:
    """Leave all further structures in this process to RDKit."""
    global _disagreement
    _disagreement = _disagreement or why


def notice() -> str | None:
    """Return what the user should be told, if trust has been withdrawn."""
    if _disagreement is None:
        return None
    return (
        f"chematic {_disagreement}, so RDKit alone made the fingerprints of that block of rows and "
        "of those after it, which is slower. Any earlier blocks passed their own checks, by "
        f"sample; to have RDKit make every row, set {RDKIT_ONLY}=1 and start again."
    )


@cache
def _is_installed() -> bool:
    try:
        return version("chematic") == CHEMATIC_VERSION
    except PackageNotFoundError:
        return False
