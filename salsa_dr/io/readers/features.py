"""Which columns of a table are features.

Every column with numbers is one, unless it is plainly an id or a label. Where that rests on the
values in the first rows it is a guess, which `require_guesses` checks against all the others.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.errors import InputError, some_of
from salsa_dr.io.readers import names as naming
from salsa_dr.io.readers.batches import Guess
from salsa_dr.io.readers.numbers import as_numbers
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.readers.sample import TableSample
from salsa_dr.storage import feature_specs
from salsa_dr.storage.cells import NUMBER
from salsa_dr.storage.feature_specs import FeatureSpec

_LARGEST_LABEL = 64
# Numbers with units, currency, grouped digits or an unusual minus sign.
_DECORATED = re.compile(r"[-\u2212(<>]?[$€£]?\s?\d[\d.,'\s]*(\)|-|\s?[%€]|\s[^\W\d]{1,4})?")
_CODE_OR_DATE = re.compile(r"\d+|\d+\.\d+\.\d{4}")


class ReadAgain(InputError):
    """Later rows change which columns are features. Start again with these `verdicts`."""

    def __init__(self, verdicts: dict[str, bool]) -> None:
        super().__init__(verdicts)
        self.verdicts = verdicts


@dataclass
class FeatureColumns:
    """The feature columns, the guesses on which others were set aside, and what to tell users."""

    names: list[str]
    guesses: dict[str, Guess] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def choose_features(sample: TableSample, options: ReadOptions) -> FeatureColumns:
    """Take the columns that the options or an earlier table name; else vectors; else numbers."""
    chosen = (
        _named_columns(sample, options)
        or _vector_column(sample, options)
        or _guessed_columns(sample, options)
    )
    dropped = [name for name, is_feature in options.verdicts.items() if not is_feature]
    if dropped:
        chosen.names = [name for name in chosen.names if options.verdicts.get(name, True)]
        chosen.notes.append(f"Left out {len(dropped):,} column(s) with gaps: {some_of(dropped)}.")
    if not chosen.names:
        raise InputError("every feature column has gaps. Give --drop-missing rows instead.")
    return chosen


def spec_of(features: list[str], sample: TableSample, options: ReadOptions) -> FeatureSpec:
    """Describe the features so that another table can be read by the same columns."""
    if any(name in sample.vectors for name in features):
        width = sum(sample.vectors.get(name, 1) for name in features)
        return feature_specs.numeric_features(width) | {"vectors": features}
    if not sample.named:
        spec = feature_specs.numeric_features(len(features))
        return spec | {"positions": features, "table_width": len(sample.names)}
    as_before = not options.columns and (options.like or {}).get("columns")
    return feature_specs.numeric_features(len(features), as_before or features)


def require_guesses(guesses: Mapping[str, Guess], columns: Mapping[str, pa.Array]) -> None:
    """Raise `ReadAgain` if these cells show that a column which was set aside is a feature."""
    wrong = [
        name
        for name, guess in guesses.items()
        if (cells := columns.get(name)) is not None
        and not _fits(guess, as_numbers(pc.unique(cells) if guess in ("text", "label") else cells))
    ]
    if wrong:
        raise ReadAgain(dict.fromkeys(wrong, True))


def _fits(guess: Guess, values: np.ndarray) -> bool:
    """Tell whether a column's numbers are such as `guess` says. NaN stands for any other cell."""
    numbers = values[~np.isnan(values)]
    if guess == "text" or (numbers != np.floor(numbers)).any():
        return not len(numbers)
    if guess == "serial":
        return bool(np.diff(np.sort(numbers)).all())
    return guess == "id" or bool((abs(numbers) <= _LARGEST_LABEL).all())


def _named_columns(sample: TableSample, options: ReadOptions) -> FeatureColumns | None:
    """Take the columns that the user names, or that a map or an earlier table was read by."""
    like = options.like or {}
    wanted = options.columns or (sample.named and (like.get("columns") or like.get("vectors")))
    if not wanted:
        same_width = not sample.named and like.get("table_width") == len(sample.names)
        return FeatureColumns(list(like["positions"])) if same_width else None
    option = "--columns" if options.columns else "a feature"
    names = [naming.find(name, sample.columns, option) for name in wanted]
    ((name, count),) = Counter(names).most_common(1)
    if count > 1:
        raise InputError(f"column {name!r} would stand for two features. Give each its own.")
    return FeatureColumns(names)


def _given_aside(sample: TableSample, options: ReadOptions) -> set[str]:
    """Return the columns that the user, a frame's index or a selection keeps from the features."""
    aside = {naming.find(n, sample.columns, "--label-columns") for n in options.label_columns or ()}
    if options.id_column:
        aside.add(naming.find(options.id_column, sample.columns, "--id-column"))
    if naming.SOURCE_ROW in sample.columns:
        aside.update(sample.names[sample.names.index(naming.SOURCE_ROW) :])
        aside.update({"id"} & set(sample.names))
    return aside | set(sample.index)


def free_vectors(sample: TableSample, options: ReadOptions) -> list[str]:
    """Return the columns of vectors that could be the features."""
    names = [name for name, length in sample.vectors.items() if length > 1]
    return names and [name for name in names if name not in _given_aside(sample, options)]


def _vector_column(sample: TableSample, options: ReadOptions) -> FeatureColumns | None:
    name = naming.only(free_vectors(sample, options), "the column of vectors", "--columns")
    if name is None:
        return None
    others = [other for other in sample.names if other != name and other not in sample.index]
    note = f"The features are the vectors in column {name!r}; --columns chooses others."
    return FeatureColumns([name], notes=[note] if others else [])


def _guessed_columns(sample: TableSample, options: ReadOptions) -> FeatureColumns:
    """Take every column with numbers, but those that there is a reason to set aside."""
    given = _given_aside(sample, options)
    free = [name for name in sample.names if name not in given]
    _refuse_near_misses(sample, given)
    numeric = [name for name in free if name in sample.numeric]
    wanted = (options.like or {}).get("n_features")

    reasons = {name: _reason_from_name(sample, name) for name in free if name in sample.values}
    if _is_frame_of_numbers(sample) and wanted in (None, len(numeric)):
        aside = {}  # it is used whole, as scikit-learn uses it
    else:
        aside = {name: reason for name, reason in reasons.items() if reason}
    rest = [name for name in numeric if name not in aside]
    if not options.label_columns and naming.SOURCE_ROW not in given and len(rest) != wanted:
        ends = _reasons_from_place(sample, rest)
        reasons |= ends
        if not sample.named:  # with a header, the column's own name would say so
            aside |= ends
    aside = {name: reason for name, reason in aside.items() if name not in options.verdicts}

    names = [name for name in reasons if name not in aside]
    if not names or (len(names) == 1 and len(numeric) < len(free) and not sample.named):
        if options.like:
            raise InputError(
                f"it does not hold {feature_specs.describe_features(options.like)}, as it must."
            )
        raise InputError(
            f"found neither structures nor features among the columns ({some_of(sample.names)}). "
            "Name them with --smiles-column, --fingerprint-column or --columns."
        )
    unused = [name for name in free if name in aside or name not in reasons]
    if not sample.from_frame:  # nobody expects a file's columns of words to be features
        unused = [name for name in unused if not _holds_words(sample, name)]
    doubtful = [name for name in names if reasons[name] and name not in options.verdicts]
    guesses: dict[str, Guess] = {
        name: reason for name, reason in aside.items() if reason != "named"
    }
    return FeatureColumns(names, guesses, _notes(unused, doubtful))


def _holds_words(sample: TableSample, name: str) -> bool:
    return (
        name not in sample.numeric and bool(sample.cells(name)) and not sample.mostly(name, NUMBER)
    )


def _notes(unused: list[str], doubtful: list[str]) -> list[str]:
    notes = [
        f"Column {name!r} is used as a feature, though it looks like an id or a label. "
        "If it is one, drop it or name it with --label-columns."
        for name in doubtful
    ]
    if unused:
        notes.append(
            f"These columns are not used as features: {some_of(unused)}. They look like ids or "
            "labels, or are empty; --columns overrides that."
        )
    return notes


def _is_frame_of_numbers(sample: TableSample) -> bool:
    columns = sample.columns.keys() - sample.index
    return sample.from_frame and columns <= sample.numeric.keys()


def _refuse_near_misses(sample: TableSample, given: set[str]) -> None:
    """Refuse a table that would be mapped by the wrong columns, as the right are unreadable."""
    for name in sample.text:
        if name in given or naming.is_id(name) or naming.is_plainly_no_feature(name):
            continue
        if name.endswith("[idcode]"):
            raise InputError(naming.DATAWARRIOR)
        if name not in sample.numeric and sample.mostly(name, _DECORATED):
            cell = next(filter(_DECORATED.fullmatch, sample.cells(name)))
            if not _CODE_OR_DATE.fullmatch(cell):
                raise InputError(
                    f"column {name!r} holds {cell!r}, which is not a plain number. Write it like "
                    "-1234.5, without units or grouping, or set it aside with --label-columns."
                )


def _is_label(values: np.ndarray) -> bool:
    return _fits("label", values) and len(np.unique(values)) <= max(2, len(values) // 2)


def _reason_from_name(sample: TableSample, name: str) -> Guess | None:
    """Say why a column is no feature, if its name and its values agree on that."""
    values = sample.values[name]
    if naming.is_plainly_no_feature(name):
        return "named"
    if sample.named and naming.is_row_name(name) and _fits("id", values):
        return "id"
    if sample.named and naming.is_label(name, sample.columns) and _is_label(values):
        return "label"
    return None if name in sample.numeric else "text"


def _reasons_from_place(sample: TableSample, numeric: list[str]) -> dict[str, Guess]:
    """Find ids in the first column, and labels in the first or last, that are unlike the others."""
    if len(numeric) < (3 if sample.named else 2):
        return {}
    first, last = sample.values[numeric[0]], sample.values[numeric[-1]]
    inner = numeric[1:-1] or numeric
    middle = [sample.values[name] for name in inner[:: max(1, len(inner) // 32)]]
    measured = 2 * sum(not _fits("id", values) for values in middle) >= len(middle)
    bits = len(middle) >= 8 and np.isin(middle, (0, 1)).all()
    found: dict[str, Guess] = {
        name: "label"
        for name, values in ((numeric[0], first), (numeric[-1], last))
        if _is_label(values) and len(numeric) > 2 and len(values) > 3
        if measured or (bits and values.max() > 1)
    }
    if len(found) == 2:  # an image's corner is like the pixel beside it
        for end, beside in ((numeric[-1], numeric[-2]), (numeric[0], numeric[1])):
            if np.mean(sample.values[end] == sample.values[beside]) > 0.75 and len(found) == 2:
                del found[end]
    counts = len(first) >= 5 and np.ptp(first) == len(first) - 1
    stands_out = len(first) >= 20 and (measured or all(map(_is_label, middle)))
    if _fits("serial", first) and (counts or stands_out):
        found[numeric[0]] = "serial"
    return found
