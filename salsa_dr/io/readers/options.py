"""The choices that a user can make about how input is read."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from salsa_dr.errors import InputError
from salsa_dr.storage import feature_specs
from salsa_dr.storage.feature_specs import FeatureSpec
from salsa_dr.storage.serialization import plain


def flag(name: str) -> str:
    """Return how the command line spells an option."""
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True)
class ReadOptions:
    """See `salsa_dr.ingest` for the meanings. None leaves the choice to the reader."""

    fingerprint: str | None = None
    morgan_radius: int | None = None
    n_bits: int | None = None
    structures: str | None = None
    smiles_column: str | None = None
    id_column: str | None = None
    fingerprint_column: str | None = None
    columns: tuple[str, ...] | None = None
    label_columns: tuple[str, ...] | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    encoding: str | None = None
    sheet: str | None = None
    array: str | None = None
    transpose: bool | None = None
    molecule_timeout: float | None = None
    drop_missing: str | None = None
    usual_id_column: str | None = None  # gives the ids if the table has it and none is named
    cells_only: bool | None = None  # read a table for its text alone: no column gets a role
    # Whether a column is a feature, where the whole table has shown what its first rows did not.
    verdicts: dict[str, bool] = field(default_factory=dict, hash=False)
    like: FeatureSpec | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, plain(value))
        for name in ("columns", "label_columns"):
            if (names := getattr(self, name)) is not None:
                names = names.split(",") if isinstance(names, str) else names
                object.__setattr__(self, name, tuple(str(one).strip() for one in names))
        for name in ("smiles_column", "id_column", "fingerprint_column", "sheet"):
            if isinstance(number := getattr(self, name), int):
                object.__setattr__(self, name, str(number))
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"There is no encoding {self.encoding!r}. Give one such as cp1252 or utf-16."
            ) from None
        if self.fingerprint is not None:
            object.__setattr__(self, "fingerprint", self.fingerprint.lower())
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.drop_missing not in (None, "rows", "columns"):
            raise InputError(f"drop_missing is 'rows' or 'columns', not {self.drop_missing!r}.")
        if self.molecule_timeout is not None and self.molecule_timeout <= 0:
            raise InputError("The time allowed for a molecule must be above 0 seconds.")
        if self.columns and (self.fingerprint or self.fingerprint_column):
            raise InputError("Features are numeric columns or a fingerprint. Ask for only one.")
        if self.fingerprint not in (None, *feature_specs.READY_MADE):
            self.computed_kind()

    @classmethod
    def given(cls, options: Mapping[str, Any], like: FeatureSpec | None = None) -> "ReadOptions":
        """Return the options that a user gave by name, refusing unknown names."""
        internal = ("cells_only", "verdicts", "like")
        known = [one.name for one in fields(cls) if one.name not in internal]
        if unknown := sorted(set(options) - set(known)):
            raise InputError(f"There is no reading option {unknown[0]!r}: {', '.join(known)}.")
        return cls(**options, like=like or None)

    def computed_kind(self) -> FeatureSpec:
        """Return the fingerprint to make from structures."""
        return feature_specs.computed_features(
            self.fingerprint, self.morgan_radius, self.n_bits, self.structures, like=self.like
        )

    @property
    def wants_ready_made(self) -> bool:
        return self.fingerprint in feature_specs.READY_MADE or self.fingerprint_column is not None

    def following(self, like: FeatureSpec | None) -> "ReadOptions":
        """Fill in what was left open so as to make features like those described."""
        if not like or like["kind"] == "numbers":
            return replace(self, like=like)
        name = like["fingerprint"]
        implied = {"fingerprint": "bits" if name == "fps" else name, "n_bits": like["n_features"]}
        implied |= {"morgan_radius": like.get("radius"), "structures": like.get("structures")}
        if self.fingerprint and feature_specs.ALIASES.get(self.fingerprint) != like.get(
            "radius", -1
        ):
            implied = implied if self.fingerprint == name else {}  # refused once it is described
        still_open = {key: value for key, value in implied.items() if getattr(self, key) is None}
        return replace(self, like=like, **still_open)
