"""The decorator that makes an estimator's annotated attributes its parameters."""

from dataclasses import dataclass, fields
from typing import Annotated, Literal, TypeAlias, TypeVar, dataclass_transform

from salsa_dr.parameters import Parameter, Range, documented

_Class = TypeVar("_Class", bound=type)

# The types of the parameters that many methods have.
Standardize: TypeAlias = bool | Literal["auto"]
CoolingRate: TypeAlias = Annotated[float, Range(0, 1, exclusive=True)] | None
LandmarkCount: TypeAlias = Annotated[int, Range(2)] | Literal["all"] | None
Proximity: TypeAlias = Literal["auto", "dissimilarity", "similarity"]
AxisScale: TypeAlias = Literal["auto", "linear", "asinh"]
Dimensions: TypeAlias = Annotated[int, Range(1, 1000)]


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
        for field in fields(cls)
        if field.name != "checkpoint"
    }
    cls._parameters = parameters  # type: ignore[attr-defined]
    return cls
