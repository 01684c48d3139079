"""Which column of a table holds the structures, the ids, the fingerprints or the features."""

import math
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import pyarrow as pa

from salsa_dr.errors import InputError
from salsa_dr.storage import cells, kinds
from salsa_dr.storage.kinds import Kind, some_of
from salsa_dr.storage.readers import names as naming
from salsa_dr.storage.readers.encoded import PUBCHEM_PATTERN
from salsa_dr.storage.readers.files import MAX_COLUMNS
from salsa_dr.storage.readers.options import Options

SAMPLE_ROWS = 200
_FINGERPRINTS = {"pubchem": PUBCHEM_PATTERN, "bits": "[01]{24,}"}
# Numbers with units, currency, grouped digits or an unusual minus sign.
_DECORATED = re.compile(r"[-\u2212(<>]?[$€£]?\s?\d[\d.,'\s]*(\)|-|\s?[%€]|\s[^\W\d]{1,4})?")


@dataclass
class Layout:
    """The roles of a table's columns. Those without a role are kept beside the features."""

    kind: Kind
    id: str | None = None
    smiles: str | None = None
    fingerprint: str | None = None
    features: list[str] = field(default_factory=list)
    unused_bits: int = 0
    notes: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, object]:
        roles = {"id_column": self.id, "smiles_column": self.smiles}
        return {**roles, "fingerprint_column": self.fingerprint, "notes": self.notes}


class Sample:
    """The first rows of a table. Without a header, columns are named "1", "2" and so on.

    `index` names the columns that were a pandas frame's index.
    """

    def __init__(self, table: pa.Table, named: bool = True, typed: bool = False) -> None:
        if table.num_columns > MAX_COLUMNS:
            raise InputError(
                f"{table.num_columns:,} columns are beyond the limit of {MAX_COLUMNS:,}. "
                "Save the numbers as .npy or as a sparse .npz."
            )
        self.names: list[str] = table.column_names
        self.columns = dict(zip(self.names, table.slice(0, SAMPLE_ROWS).columns, strict=True))
        self.named, self.typed = named, typed
        self.n_rows = min(len(table), SAMPLE_ROWS)
        levels = (table.schema.pandas_metadata or {}).get("index_columns", ())
        self.index = [name for name in self.names if name in levels]
        self._cells: dict[str, list[str]] = {}

    def cells(self, name: str) -> list[str]:
        """Return a column's cells, but for the missing ones."""
        if name not in self._cells:
            text = map(str.strip, cells.as_text(self.columns[name]).to_pylist())
            self._cells[name] = [cell for cell in text if cell not in cells.MISSING]
        return self._cells[name]

    def whole_numbers(self, name: str) -> list[int] | None:
        """Return a column's values if all are whole, however they are spelt."""
        values = []
        for cell in self.cells(name):
            number = float(cell.replace(",", ".")) if cells.NUMBER.fullmatch(cell) else math.nan
            if not number.is_integer():
                return None
            values.append(int(number))
        return values

    def mostly(self, name: str, pattern: str | re.Pattern[str]) -> bool:
        first = self.cells(name)[:32]
        return 2 * sum(bool(re.fullmatch(pattern, cell)) for cell in first) >= max(1, len(first))

    @cached_property
    def numeric(self) -> dict[str, None]:
        """The columns that hold numbers, in order. A few bad cells are for the reader to name."""
        return dict.fromkeys(name for name in self.names if self._is_numeric(name))

    def _is_numeric(self, name: str) -> bool:
        if self.typed and not cells.is_text(self.columns[name].type):
            return cells.is_numeric(self.columns[name].type)
        codes = any(re.fullmatch(r"0\d+|[01]{24,}", cell) for cell in self.cells(name)[:32])
        return not codes and self.mostly(name, cells.NUMBER)

    @cached_property
    def text(self) -> list[str]:
        return [name for name in self.names if name not in self.numeric]


def choose_layout(sample: Sample, options: Options, with_ids: bool = True) -> Layout:
    """Give each column its role: as the options say, or where it is obvious."""
    if options.cells_only:
        return Layout(kinds.numbers_kind(0))
    if options.transpose:
        raise InputError("--transpose turns only arrays. Give the table a row for each sample.")
    like = options.like or {}
    numbers = options.columns or (like.get("kind") == "numbers" and not options.fingerprint)
    layout = None
    if numbers or options.wants_ready_made:  # SMILES only label the rows: no need to ask which
        smiles = named_smiles(sample, options)
    elif smiles := _find_smiles(sample, options):
        layout = Layout(options.computed_kind())
    if not numbers and not layout:
        layout = ready_made_layout(sample, options)
    known = [] if layout else _known_features(sample, options)
    taken = {smiles, layout and layout.fingerprint, *known}
    id_column = _find_id(sample, options, taken, bool(layout)) if with_ids else None
    layout = layout or _numeric_layout(sample, options, id_column, known)
    layout.id, layout.smiles = id_column, smiles
    return layout


def named_smiles(sample: Sample, options: Options) -> str | None:
    if options.smiles_column:
        return naming.find(options.smiles_column, sample.names, "--smiles-column")
    return naming.preferred(sample.names, naming.SMILES_NAMES)


def named_id(sample: Sample, options: Options) -> str | None:
    if options.id_column:
        return naming.find(options.id_column, sample.names, "--id-column")
    return naming.preferred(sample.names, naming.ID_NAMES)


def choose_id(sample: Sample, options: Options, taken: Collection[str | None] = ()) -> str | None:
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
    smiles = naming.preferred(sample.names, naming.SMILES_NAMES)
    if not sample.named and len(sample.numeric) < len(taken) + 1 and any(taken):
        return next(iter(filled), None)
    # Rows that repeat a molecule may repeat its id, and a few ids may be blank or given twice.
    n_items = len(set(sample.cells(smiles))) if smiles else sample.n_rows
    distinct = [name for name in filled if len(set(sample.cells(name))) >= 0.9 * n_items]
    index = sample.index if len(sample.index) == 1 else []
    counter = [name for name in index if name in sample.numeric and naming.is_row_counter(name)]
    first = [name for name in sample.names[:1] if name not in sample.numeric or not sample.named]
    for pool in (distinct, filled):
        names = [name for name in pool if name not in counter]
        ids = [name for name in names if naming.is_id(name)]
        leading = [name for name in ids if name == free[0] and pool is distinct]
        found = (
            naming.preferred(names, naming.ID_NAMES)
            or next((name for name in index + leading if name in names), None)
            or naming.only(ids, "the id column", "--id-column")
            or naming.preferred(names, naming.TITLE_NAMES)
            or next((name for name in first if name in distinct), None)
        )
        if found:
            return found
    return next((name for name in counter if name in free), None)


def _find_smiles(sample: Sample, options: Options) -> str | None:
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


def _find_id(sample: Sample, options: Options, taken: set, molecules: bool) -> str | None:
    if options.usual_id_column:
        return choose_id(sample, options, taken)
    if name := named_id(sample, options):
        return name
    index = [name for name in sample.index if name not in taken]
    index = index if len(index) == 1 else []
    if index and (index[0] in sample.text or not naming.is_row_counter(index[0])):
        return index[0]
    free = [name for name in sample.names if name not in taken and name not in index]
    name = _id_among(sample, free, molecules, spare=len(free) > 1 or any(taken))
    return name or next((one for one in index if one != naming.DASK_INDEX), None)


def _id_among(sample: Sample, free: list[str], molecules: bool, spare: bool) -> str | None:
    """Choose among the `free` columns. `spare` says that the features do not need the first."""
    if not free or (molecules and not sample.named):
        return next(filter(sample.cells, free), None)
    first = sample.cells(free[0])
    distinct = len(set(first)) == len(first) > 0
    candidates = [name for name in free if naming.is_id(name)]
    if len(candidates) > 1 and free[0] in candidates and distinct:
        return free[0]
    name = naming.only(candidates, "the id column", "--id-column")
    name = name or naming.preferred(free, naming.TITLE_NAMES)
    if name or not (distinct and spare and free[0] == sample.names[0]):
        return name
    if free[0] in sample.text:
        return None if _decorated_number(sample, free[0]) else free[0]
    role = None if molecules else _apparent_roles(sample, [*sample.numeric]).get(free[0])
    return free[0] if role == "counter" or (role == "id" and not sample.named) else None


def ready_made_layout(sample: Sample, options: Options) -> Layout | None:
    """Find a column of PubChem keys or of 0/1 strings."""
    names, patterns = sample.names if not sample.typed else sample.text, dict(_FINGERPRINTS)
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
        return Layout(kinds.bits_kind("pubchem", kinds.PUBCHEM_BITS), fingerprint=name)
    lengths = [len(cell) for cell in sample.cells(name)]
    length = max(lengths, key=lengths.count)
    # RDKit writes MACCS keys behind a bit 0 that it never sets.
    maccs = options.fingerprint == "maccs" or options.n_bits == kinds.MACCS_BITS
    unused = int(maccs and length == kinds.MACCS_BITS + 1)
    return Layout(kinds.bits_kind("bits", length - unused), fingerprint=name, unused_bits=unused)


def _known_features(sample: Sample, options: Options) -> list[str]:
    """Return the feature columns, if the options or an earlier table's features name them."""
    like = options.like or {}
    if options.columns:
        features = [naming.find(name, sample.names, "--columns") for name in options.columns]
    elif like.get("columns") and sample.named:
        features = [naming.find(name, sample.names, "a feature") for name in like["columns"]]
    else:
        same_width = not sample.named and like.get("table_width") == len(sample.names)
        return list(like["positions"]) if same_width else []
    for name, count in Counter(features).most_common(1):
        if count > 1:
            raise InputError(f"column {name!r} would stand for two features. Give each its own.")
    return features


def _numeric_layout(
    sample: Sample, options: Options, id_column: str | None, known: list[str]
) -> Layout:
    features, notes = (known, []) if known else _choose_features(sample, options, id_column)
    if sample.named:
        as_before = known and not options.columns and (options.like or {})["columns"]
        kind = kinds.numbers_kind(len(features), as_before or features)
    else:
        kind = kinds.numbers_kind(len(features), positions=features, table_width=len(sample.names))
    return Layout(kind, features=features, notes=notes)


def _choose_features(
    sample: Sample, options: Options, id_column: str | None
) -> tuple[list[str], list[str]]:
    labels = {naming.find(n, sample.names, "--label-columns") for n in options.label_columns or ()}
    labels |= {name for name in sample.names if naming.is_label(name, sample.names)}
    labels |= set(sample.index)
    if selection := naming.SOURCE_ROW in sample.names:
        labels |= set(sample.names[sample.names.index(naming.SOURCE_ROW) :])
    features = [name for name in sample.numeric if name != id_column and name not in labels]
    for name in sample.text:
        if name != id_column and name not in labels and (cell := _decorated_number(sample, name)):
            raise InputError(
                f"column {name!r} holds {cell!r}, which is not a plain number. Write it like "
                "-1234.5, without units or grouping, or set the column aside with --label-columns."
            )
    if not features or (len(features) == 1 and sample.text and not sample.named):
        if options.like:
            raise InputError(f"it does not hold {kinds.describe_kind(options.like)}, as it must.")
        raise InputError(
            f"found neither structures nor features among the columns ({some_of(sample.names)}). "
            "Name them with --smiles-column, --fingerprint-column or --columns."
        )
    notes = []
    settled = selection or bool(options.label_columns)
    settled = settled or len(features) == (options.like or {}).get("n_features")
    for name, role in {} if settled else _apparent_roles(sample, features).items():
        if sample.named and role != "counter":
            notes.append(
                f"Column {name!r} is used as a feature, though it looks like an id or a label. "
                "If it is one, drop it or name it with --label-columns."
            )
        else:
            features.remove(name)
            notes.append(
                f"Column {name} looks like a label and is set aside; --columns overrides that."
            )
    return features, notes


def _decorated_number(sample: Sample, name: str) -> str | None:
    """Return an example, if a column of text holds what were meant as numbers."""
    if not sample.mostly(name, _DECORATED):
        return None
    cell = next(filter(_DECORATED.fullmatch, sample.cells(name)))
    code_or_date = re.fullmatch(r"\d+|\d+\.\d+\.\d{4}", cell)
    return None if code_or_date else cell


def _apparent_roles(sample: Sample, numeric: list[str]) -> dict[str, str]:
    """Say whether the first and last columns look like a "counter", an "id" or a "label".

    Whole numbers look so beside measured values, and beside bits if they are not bits themselves.
    """
    middle = [sample.whole_numbers(name) for name in numeric[1:-1][:: max(1, len(numeric) // 32)]]
    measured = 2 * sum(values is None for values in middle) > len(middle)
    bits = len(middle) >= 8 and all(values and set(values) <= {0, 1} for values in middle)

    def role(name: str) -> str | None:
        if not (values := sample.whole_numbers(name)) or (sample.named and not middle):
            return None
        distinct = set(values)
        if len(values) >= 5 and all(b - a == 1 for a, b in pairwise(values)):
            return "counter"
        if not (measured or (bits and not distinct <= {0, 1})):
            return None
        if len(distinct) == len(values) >= 20 and name == numeric[0]:
            return "id"
        return "label" if bits or len(distinct) <= len(values) // 2 else None

    ends = (numeric[0], numeric[-1]) if len(numeric) > 1 else ()
    roles = {name: found for name in ends if (found := role(name))}
    if [*roles.values()] == ["label", "label"]:
        # An image's corner is like the pixel beside it.
        for end, beside in ((numeric[-1], numeric[-2]), (numeric[0], numeric[1])):
            pairs = list(zip(sample.cells(end), sample.cells(beside), strict=False))
            if 4 * sum(a == b for a, b in pairs) > 3 * len(pairs):
                return {name: "label" for name in ends if name != end}
    return roles
