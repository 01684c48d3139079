"""Which column of a table holds the structures, the ids, the fingerprints or the features."""

from collections.abc import Collection
from dataclasses import dataclass, field

from salsa_dr.errors import InputError
from salsa_dr.io.readers import names as naming
from salsa_dr.io.readers.batches import Guess, RoleSummary
from salsa_dr.io.readers.encoded import PUBCHEM_PATTERN
from salsa_dr.io.readers.features import choose_features, free_vectors, spec_of
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.readers.sample import TableSample
from salsa_dr.storage.feature_specs import (
    MACCS_BITS,
    PUBCHEM_BITS,
    FeatureSpec,
    bit_features,
    numeric_features,
)

_FINGERPRINTS = {"pubchem": PUBCHEM_PATTERN, "bits": "[01]{24,}"}


@dataclass
class ColumnRoles:
    """The roles of a table's columns. Those without a role are kept beside the features."""

    spec: FeatureSpec
    id: str | None = None
    smiles: str | None = None
    fingerprint: str | None = None
    features: list[str] = field(default_factory=list)
    unused_bits: int = 0
    notes: list[str] = field(default_factory=list)
    guesses: dict[str, Guess] = field(default_factory=dict)

    def summary(self) -> RoleSummary:
        return {
            "id_column": self.id,
            "smiles_column": self.smiles,
            "fingerprint_column": self.fingerprint,
            "notes": self.notes,
            "guesses": self.guesses,
        }


def choose_roles(sample: TableSample, options: ReadOptions, with_ids: bool = True) -> ColumnRoles:
    """Give each column its role: as the options say, or where it is obvious."""
    if options.cells_only:
        return ColumnRoles(numeric_features(0))
    if options.transpose:
        raise InputError("--transpose turns only arrays. Give the table a row for each sample.")
    like = options.like or {}
    asked = options.fingerprint or options.fingerprint_column
    numbers = bool(
        options.columns
        or (like.get("kind") == "numbers" and not options.fingerprint)
        or (not asked and not options.smiles_column and free_vectors(sample, options))
    )
    roles = None
    if numbers or options.wants_ready_made:  # SMILES only label the rows: no need to ask which
        smiles = named_smiles(sample, options)
    elif smiles := _find_smiles(sample, options):
        roles = ColumnRoles(options.fingerprint_spec())
    if not numbers and not roles:
        roles = ready_made_roles(sample, options)
    if not roles:
        chosen = choose_features(sample, options)
        spec = spec_of(chosen.names, sample, options)
        roles = ColumnRoles(spec, features=chosen.names, notes=chosen.notes, guesses=chosen.guesses)
    roles.smiles = smiles
    if with_ids:
        roles.id = choose_id(sample, options, {smiles, roles.fingerprint, *roles.features})
    return roles


def named_smiles(sample: TableSample, options: ReadOptions) -> str | None:
    if options.smiles_column:
        return naming.find(options.smiles_column, sample.names, "--smiles-column")
    return naming.preferred(sample.names, naming.SMILES_NAMES)


def choose_id(
    sample: TableSample, options: ReadOptions, taken: Collection[str | None] = ()
) -> str | None:
    """Return the column of ids: one that is filled and, where there is a choice, distinct.

    Columns that are `taken` have another role. Raises `AmbiguousColumn` if several would do.
    """
    if options.id_column:
        return naming.find(options.id_column, sample.names, "--id-column")
    free = [name for name in sample.names if name not in taken and name != naming.DASK_INDEX]
    usual = naming.preferred(free, [naming.key(options.usual_id_column or "")])
    if usual and options.usual_id_column and sample.named:
        return usual
    filled = [name for name in free if 2 * len(sample.cells(name)) > sample.n_rows]
    if not sample.named and not any(name in sample.numeric for name in taken):
        return next(iter(filled), None)  # a list of molecules
    # Rows that repeat a molecule may repeat its id, and a few ids may be blank or given twice.
    smiles = naming.preferred(sample.names, naming.SMILES_NAMES)
    n_items = len(set(sample.cells(smiles))) if smiles else sample.n_rows
    distinct = [name for name in filled if len(set(sample.cells(name))) >= 0.9 * n_items]
    index = sample.index if len(sample.index) == 1 else []
    counter = [name for name in index if name in sample.numeric and naming.is_row_counter(name)]
    first = [name for name in sample.names[:1] if name not in sample.numeric or not sample.named]
    # The order of preference: a usual name for ids, the index, a name with the word "id", a title,
    # and a first column of distinct text. A frame's unnamed count is the last resort.
    for pool in (distinct, filled):
        names = [name for name in pool if name not in counter]
        ids = [name for name in names if naming.is_id(name)]
        leading = [name for name in ids if name == free[0] and pool is distinct]
        found = (
            naming.preferred(names, naming.ID_NAMES)
            or next((name for name in index + leading if name in names), None)
            or naming.only(ids, "the id column", "--id-column")
            or naming.preferred(names, naming.TITLE_NAMES)
            or next((name for name in first if name in distinct and name not in sample.index), None)
        )
        if found:
            return found
    return next((name for name in counter if name in free), None)


def _find_smiles(sample: TableSample, options: ReadOptions) -> str | None:
    if name := named_smiles(sample, options):
        return name

    def looks_like_smiles(name: str) -> bool:
        # Short codes such as CO or NO spell molecules too, so a table of numbers needs more proof.
        expected = naming.key(name) in naming.STRUCTURE_NAMES or len(sample.numeric) < 2
        atoms = [naming.smiles_atoms(cell) for cell in sample.cells(name)[:32]]
        return 3 * sum(count >= (2 if expected else 4) for count in atoms) >= max(1, len(atoms))

    candidates = [name for name in sample.text if "smiles" in naming.key(name)]
    candidates = candidates or [name for name in sample.text if looks_like_smiles(name)]
    return naming.only(candidates, "the structure column", "--smiles-column")


def ready_made_roles(sample: TableSample, options: ReadOptions) -> ColumnRoles | None:
    """Find a column of PubChem keys or of 0/1 strings."""
    names, patterns = sample.text, dict(_FINGERPRINTS)
    if options.fingerprint_column:
        names = [naming.find(options.fingerprint_column, sample.names, "--fingerprint-column")]
        patterns["bits"] = "[01]+"
    wanted = "pubchem" if options.fingerprint == "pubchem" else None
    found = {
        name: encoding
        for encoding, pattern in patterns.items()
        for name in names
        if wanted in (None, encoding) and sample.mostly(name, pattern)
    }
    name = naming.only([*found], "the fingerprint column", "--fingerprint-column")
    if name is None:
        if options.fingerprint_column:
            raise InputError(f"column {names[0]!r} holds neither PubChem keys nor 0/1 strings.")
        return None
    if found[name] == "pubchem":
        return ColumnRoles(bit_features("pubchem", PUBCHEM_BITS), fingerprint=name)
    lengths = [len(cell) for cell in sample.cells(name)]
    length = max(lengths, key=lengths.count)
    # RDKit writes MACCS keys behind a bit 0 that it never sets.
    maccs = options.fingerprint == "maccs" or options.n_bits == MACCS_BITS
    unused = int(maccs and length == MACCS_BITS + 1)
    return ColumnRoles(bit_features("bits", length - unused), fingerprint=name, unused_bits=unused)
