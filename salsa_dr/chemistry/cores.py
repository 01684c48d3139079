"""What the members of a series have in common."""

from salsa_dr.chemistry import supervisor

_MEMBER_SECONDS = 0.005  # that a large series is allowed for each member, beyond the usual limit


def common_cores(groups: list[list[str]]) -> list[str]:
    """Return the SMILES of a large connected part, with whole rings, that all of a group contain.

    The core is cut from the group's first molecule, which should be a typical one. The order of the
    others does not matter. Salts, charges and stereochemistry are left out. A group that shares no
    bond, or that stalls RDKit, gets "".

    Examples
    --------
    >>> common_cores([["Cc1ccccc1C(=O)O", "Clc1ccccc1C(=O)N"]])
    ['O=Cc1ccccc1']
    """
    groups = [[*dict.fromkeys(group)] for group in groups]
    timeout = supervisor.DEFAULT_TIMEOUT + _MEMBER_SECONDS * max(map(len, groups), default=0)
    found = supervisor.each("salsa_dr.chemistry.core_search:find_core", None, groups, timeout)
    return ["" if isinstance(one, str) else one[0] for one in found]
