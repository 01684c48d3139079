"""Estimators whose annotated attributes are their parameters, and the types of common ones."""

from dataclasses import dataclass, fields
from typing import Annotated, ClassVar, Literal, Self, TypeAlias, TypeVar, dataclass_transform

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.parameters import Parameter, Range, as_json, documented
from salsa_dr.sklearn_bases import BaseEstimator
from salsa_dr.storage.serialization import plain
from salsa_dr.storage.types import FeatureSpec

_Class = TypeVar("_Class", bound=type)

# The types of the parameters that many methods have.
Standardize: TypeAlias = bool | Literal["auto"]
CoolingRate: TypeAlias = Annotated[float, Range(0, 1, exclusive=True)] | None
LandmarkCount: TypeAlias = Annotated[int, Range(2)] | Literal["all"] | None
AxisScale: TypeAlias = Literal["auto", "linear", "asinh"]
Dimensions: TypeAlias = Annotated[int, Range(1, 1000)]


class DeclaredEstimator(BaseEstimator):
    """The base of an `@estimator` class: it checks its parameters, and knows its features."""

    _parameters: ClassVar[dict[str, Parameter]]
    features_: FeatureSpec | None
    n_features_in_: int

    def _check_parameters(self) -> None:
        """Refuse parameter values that no data could make right."""
        for name, parameter in self._parameters.items():
            parameter.check(name, getattr(self, name))

    def _parameter_values(self) -> dict[str, object]:
        """Return the parameters as JSON."""
        return {name: as_json(getattr(self, name)) for name in self._parameters}

    def _copy(self) -> Self:
        """Return an unfitted copy, with Python's numbers for NumPy's."""
        parameters = self.get_params(deep=False)
        return type(self)(**{name: plain(value) for name, value in parameters.items()})

    def _note_features(self, count: int, features: FeatureSpec | None) -> None:
        """Set the fitted attributes that describe the input's columns."""
        self.n_features_in_ = count
        self.features_ = features
        self.__dict__.pop("feature_names_in_", None)
        if names := (features or {}).get("columns"):
            self.feature_names_in_ = np.array(names, object)

    def _require_width(self, count: int) -> None:
        if count != self.n_features_in_:
            raise InputError(
                f"X has {count} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Give the columns it was fitted on."
            )


@dataclass_transform(eq_default=False)
def estimator(cls: _Class) -> _Class:
    """Write `__init__`, which only stores its arguments, and describe each in `_parameters`.

    Parameters after `_: KW_ONLY` are given by keyword. `checkpoint` does not shape the result, so
    it is neither stored nor an option of the command.
    """
    dataclass(cls, eq=False, repr=False)
    entries = documented(cls)
    parameters = {
        field.name: Parameter(field.type, entries.get(field.name, ("", ""))[1], field.default)
        for field in sorted(fields(cls), key=lambda field: bool(field.kw_only))
        if field.name != "checkpoint"
    }
    cls._parameters = parameters  # type: ignore[attr-defined]
    return cls
