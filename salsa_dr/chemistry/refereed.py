"""Putting a question about structures to chematic where it is proven, and to RDKit otherwise."""

import logging

from salsa_dr.chemistry import referee, supervisor
from salsa_dr.storage.feature_specs import installed_rdkit

log = logging.getLogger(__name__)

# chematic follows the definitions of this release of RDKit, and others differ in details.
MIRRORED_RDKIT = "2026.9."

_GROUP_ROWS = 512
_GROUP_TIMEOUT = 5.0
_distrusted: set[str] = set()


def answers(by_rdkit: str, by_chematic: str, settings: object, smiles: list[str]) -> list:
    """Return what `supervisor.each` gives for the function `by_rdkit`.

    The function `by_chematic` takes a list of SMILES, and gives each the same answer or None.
    RDKit answers for the rest, and for a sample: if it disagrees there, it answers for all.
    """
    question = f"{by_chematic} {settings}"
    found: list = [None] * len(smiles)
    mirrors_rdkit = installed_rdkit().startswith(MIRRORED_RDKIT)
    if mirrors_rdkit and referee.is_trusted() and question not in _distrusted:
        found = _quick_answers(by_chematic, settings, smiles)
    rows = sorted(
        {*referee.sample(len(smiles)), *(n for n, one in enumerate(found) if one is None)}
    )
    sure = supervisor.each(by_rdkit, settings, [smiles[row] for row in rows])
    for row, answer in zip(rows, sure, strict=True):
        if found[row] not in (None, answer):
            _distrusted.add(question)
            log.warning(
                f"chematic and RDKit disagree on {smiles[row]!r}, so RDKit alone goes on. To have "
                f"it answer for every row, set {referee.RDKIT_ONLY}=1 and start again."
            )
            return supervisor.each(by_rdkit, settings, smiles)
        found[row] = answer
    return found


def _quick_answers(function: str, settings: object, smiles: list[str]) -> list:
    """Where chematic stalls, crashes or raises, a group of rows is left to RDKit."""
    groups = [smiles[start : start + _GROUP_ROWS] for start in range(0, len(smiles), _GROUP_ROWS)]
    results = supervisor.each(function, settings, groups, _GROUP_TIMEOUT)
    found: list = []
    for group, result in zip(groups, results, strict=True):
        found += [None] * len(group) if isinstance(result, str) else result
    return found
