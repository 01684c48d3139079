"""Whether two SMILES are one structure, or stereoisomers. Salts and charges make no difference."""

import re
from typing import NamedTuple

import numpy as np

from salsa_dr import progress
from salsa_dr.chemistry import supervisor
from salsa_dr.execution.executor import Executor
from salsa_dr.storage.feature_specs import PARENT_RULE

# The marks of centres and of double bonds, and an extension such as " |&1:3|" for a racemate.
_STEREO = re.compile(r"@(?:(?:TH|AL|SP|TB|OH)\d+)?|[/\\]| \|.*")
_TASK_STRUCTURES = 1024


class Comparison(NamedTuple):
    """A mark for each pair. At most one of the two is set."""

    stereoisomers: np.ndarray
    same_structure: np.ndarray


def compare_structures(
    executor: Executor, smiles: list[str], first: np.ndarray, second: np.ndarray
) -> Comparison:
    """Compare pairs of structures, which are given by their places in `smiles`.

    A structure whose stereochemistry is left open counts as a stereoisomer of one where it is set.
    """
    flat = [_STEREO.sub("", text) for text in smiles]
    texts = [*dict.fromkeys([*smiles, *flat])]
    parts = (texts[n : n + _TASK_STRUCTURES] for n in range(0, len(texts), _TASK_STRUCTURES))
    spellings: list[bytes] = []
    with progress.task("Comparing structures", len(texts), "structures") as task:
        for found in executor.map(_canonical, parts):
            spellings += found
            task.advance(len(found))
    canonical = dict(zip(texts, spellings, strict=True))

    def agree(given: list[str]) -> np.ndarray:
        keys = np.array([canonical[text] for text in given], object)
        return np.asarray((keys[first] == keys[second]) & (keys[first] != b""), bool)

    same = agree(smiles)
    return Comparison(agree(flat) & ~same, same)


def _canonical(smiles: list[str]) -> list[bytes]:
    """Return the spelling of each structure's parent; b"" where RDKit cannot read it."""
    name = "salsa_dr.chemistry.identity:CanonicalSmiles"
    found = supervisor.each(name, {"rule": PARENT_RULE}, smiles)
    return [b"" if isinstance(one, str) else one for one in found]
