"""The type of a description of features. It stands apart, as compiled kernels depend on it."""

from typing import Literal, TypedDict


class FeatureSpec(TypedDict, total=False):
    """How rows of features were made, as stores keep it. `kind` and `n_features` are always there.

    Attributes
    ----------
    kind : whether the features are a fingerprint's bits, plain numbers, or counts of tokens
    n_features : the width of a row
    fingerprint : one of `COMPUTED` or `READY_MADE`; "fps" for chemfp's; or "substructures"
    radius : of a Morgan fingerprint
    chirality : True for a Morgan fingerprint that tells stereoisomers apart; otherwise absent
    type : the "#type" line of an FPS file
    structures : "parent" or "as-is", where RDKit made the features from structures
    parent_rule : the number of the rule that reduced salts to their parents
    rdkit_version : the version of RDKit that made the features
    columns : the names of numeric columns, if they have any
    vectors : the names of the columns whose cells held vectors
    positions, table_width : the columns taken from a table without a header, and how many it had
    binary : whether the numbers are all 0 or 1, where that is known
    """

    kind: Literal["fingerprint", "numbers", "tokens"]
    n_features: int
    fingerprint: str
    radius: int
    chirality: bool
    type: str
    structures: str
    parent_rule: int
    rdkit_version: str
    columns: list[str] | None
    vectors: list[str]
    positions: list[str]
    table_width: int
    binary: bool
