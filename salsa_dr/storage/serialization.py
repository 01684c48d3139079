"""Solvers' states as JSON and arrays. Nothing is pickled, so opening a file runs no code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from salsa_dr.storage.rows import Bits

_Class = TypeVar("_Class", bound=type)


@dataclass(frozen=True)
class StoredClass:
    """How a dataclass is written: under a `tag`, and each of its fields under a key."""

    cls: type
    tag: str
    keys: dict[str, str]


BY_TAG: dict[str, StoredClass] = {}
_BY_CLASS: dict[type, StoredClass] = {}


def storable(tag: str, **stored_as: str | None) -> Callable[[_Class], _Class]:
    """Allow a dataclass in stores and checkpoints, under a tag that never changes.

    The class may be renamed or moved freely. A field is stored under its name; when it is renamed,
    give the key that it has in stores, as in `storable("Sheet", noise_variance="variance")`.
    A new field needs a default, which older stores get. A field whose key is None is not stored,
    and takes its default on loading.
    """

    def register(cls: _Class) -> _Class:
        if tag in BY_TAG and BY_TAG[tag].cls.__module__ != cls.__module__:
            raise TypeError(f"The tag {tag!r} belongs to {BY_TAG[tag].cls}. Choose another.")
        keys = {field.name: stored_as.get(field.name, field.name) for field in fields(cls)}
        stored = {name: key for name, key in keys.items() if key is not None}
        BY_TAG[tag] = _BY_CLASS[cls] = StoredClass(cls, tag, stored)
        return cls

    return register


storable("Bits")(Bits)


def plain(value: object) -> Any:
    """Return a NumPy scalar as Python's own, which neither overflows nor troubles JSON."""
    if type(value) is tuple or type(value) is list:
        return type(value)(map(plain, value))
    return value.item() if isinstance(value, np.generic) else value


def pack(value: object, arrays: dict[str, np.ndarray], name: str = "") -> object:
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
        stored = _BY_CLASS[type(value)]
        members = {key: getattr(value, field) for field, key in stored.keys.items()}
        return {"class": stored.tag, "members": _pack_members(members, arrays, name)}
    if isinstance(value, dict):
        return {"members": _pack_members(value, arrays, name)}
    if isinstance(value, tuple | list):
        return [pack(one, arrays, f"{name}.{n}") for n, one in enumerate(value)]
    return plain(value)


def _pack_members(members: dict[str, object], arrays: dict[str, np.ndarray], name: str) -> object:
    return {key: pack(member, arrays, f"{name}.{key}") for key, member in members.items()}


def unpack(packed: object, arrays: Mapping[str, np.ndarray]) -> Any:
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
    if "class" not in packed:
        return members
    stored = BY_TAG[packed["class"]]
    field_names = {key: field for field, key in stored.keys.items()}
    return stored.cls(**{field_names[key]: member for key, member in members.items()})
