"""Solvers' states as JSON and arrays. Nothing is pickled, so opening a file runs no code."""

from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from salsa_dr.storage.rows import Bits

_Class = TypeVar("_Class", bound=type)
_CLASSES: dict[str, type] = {"Bits": Bits}


def storable(cls: _Class) -> _Class:
    """Allow a dataclass in what is packed. Its name and its fields are part of the store format."""
    if (known := _CLASSES.get(cls.__name__, cls)).__module__ != cls.__module__:
        raise TypeError(f"{known.__module__} has a storable {cls.__name__} too. Rename this one.")
    _CLASSES[cls.__name__] = cls
    return cls


def plain(value: Any) -> Any:
    """Return a NumPy scalar as Python's own, which neither overflows nor troubles JSON."""
    if type(value) in (tuple, list):
        return type(value)(map(plain, value))
    return value.item() if isinstance(value, np.generic) else value


def pack(value: Any, arrays: dict[str, np.ndarray], name: str = "") -> Any:
    """Return `value` as JSON, with its arrays moved into `arrays` under their dotted names.

    Lists come back as tuples.
    """
    if isinstance(value, np.ndarray):
        name = next((known for known, array in arrays.items() if array is value), name.lstrip("."))
        arrays[name] = value
        return {"array": name}
    if isinstance(value, sparse.csr_array):
        parts = (value.data, value.indices, value.indptr), value.shape
        return {"sparse": pack(parts, arrays, name)}
    if is_dataclass(value):
        members = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"class": type(value).__name__, **pack(members, arrays, name)}
    if isinstance(value, dict):
        return {"members": {key: pack(one, arrays, f"{name}.{key}") for key, one in value.items()}}
    if isinstance(value, tuple | list):
        return [pack(one, arrays, f"{name}.{n}") for n, one in enumerate(value)]
    return plain(value)


def unpack(packed: Any, arrays: Any) -> Any:
    """Undo `pack`."""
    if isinstance(packed, list):
        return tuple(unpack(member, arrays) for member in packed)
    if not isinstance(packed, dict):
        return packed
    if "array" in packed:
        return arrays[packed["array"]]
    if "sparse" in packed:
        return sparse.csr_array(*unpack(packed["sparse"], arrays))
    members = {key: unpack(member, arrays) for key, member in packed["members"].items()}
    return _CLASSES[packed["class"]](**members) if "class" in packed else members
