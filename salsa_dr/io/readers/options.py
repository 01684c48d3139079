"""The choices that a user can make about how input is read."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from salsa_dr.errors import InputError
from salsa_dr.parameters import Positive, require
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
    chirality: bool | None = None
    structures: str | None = None
    smiles_column: str | None = None
    id_column: str | None = None
    fingerprint_column: str | None = None
    columns: tuple[str, ...] | None = None
    label_columns: tuple[str, ...] | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    skip_rows: int | None = None
    encoding: str | None = None
    sheet: str | None = None
    array: str | None = None
    transpose: bool | None = None
    molecule_timeout: Positive | None = None
    drop_missing: Literal["rows", "columns"] | None = None
    merge_duplicates: bool | None = None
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
        elif self.chirality:
            object.__setattr__(self, "fingerprint", "morgan")
        for name in ("chirality", "decimal", "drop_missing", "molecule_timeout"):
            if (value := getattr(self, name)) is not None:
                require(name, value, self.__annotations__[name])
        if self.columns and (self.fingerprint or self.fingerprint_column):
            raise InputError("Features are numeric columns or a fingerprint. Ask for only one.")
        if self.chirality or self.fingerprint not in (None, *feature_specs.READY_MADE):
            self.fingerprint_spec()

    @classmethod
    def given(cls, options: Mapping[str, Any], like: FeatureSpec | None = None) -> "ReadOptions":
        """Return the options that a user gave by name, refusing unknown names."""
        internal = ("cells_only", "verdicts", "like")
        known = [one.name for one in fields(cls) if one.name not in internal]
        if unknown := sorted(set(options) - set(known)):
            raise InputError(f"There is no reading option {unknown[0]!r}: {', '.join(known)}.")
        return cls(**options, like=like or None)

    def fingerprint_spec(self) -> FeatureSpec:
        """Return the fingerprint to make from structures."""
        return feature_specs.computed_features(
            self.fingerprint,
            self.morgan_radius,
            self.n_bits,
            self.structures,
            chirality=self.chirality,
            like=self.like,
        )

    @property
    def wants_ready_made(self) -> bool:
        return self.fingerprint in feature_specs.READY_MADE or self.fingerprint_column is not None

    def following(self, like: FeatureSpec | None) -> "ReadOptions":
        """Fill in what was left open so as to make features like those described."""
        if not like or like["kind"] == "numbers":
            return replace(self, like=like)
        name = like["fingerprint"]
        radius = feature_specs.ALIASES.get(self.fingerprint or "")
        is_alias = radius is not None and radius == like.get("radius")
        if self.fingerprint not in (None, name) and not is_alias:
            return replace(self, like=like)  # it is refused once it is described
        return replace(
            self,
            like=like,
            fingerprint=self.fingerprint or ("bits" if name == "fps" else name),
            n_bits=self.n_bits or like["n_features"],
            morgan_radius=like.get("radius") if self.morgan_radius is None else self.morgan_radius,
            chirality=like.get("chirality") if self.chirality is None else self.chirality,
            structures=self.structures or like.get("structures"),
        )
