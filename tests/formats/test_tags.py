"""Stored classes keep their tags and keys, whatever the code calls them."""

import json
import pkgutil
from dataclasses import MISSING, dataclass, fields
from importlib import import_module
from pathlib import Path

import numpy as np

import salsa_dr
from salsa_dr.storage.serialization import BY_TAG, pack, storable, unpack

RELEASED = json.loads(Path(__file__).with_name("released-tags.json").read_text())


def test_every_released_model_can_still_be_rebuilt():
    for module in pkgutil.walk_packages(salsa_dr.__path__, "salsa_dr."):
        if "@storable" in Path(module.module_finder.find_spec(module.name).origin).read_text():
            import_module(module.name)
    for tag, keys in RELEASED.items():
        stored = BY_TAG[tag]
        required = (one for one in fields(stored.cls) if one.default is MISSING)
        assert {stored.keys[one.name] for one in required} <= {*keys} <= {*stored.keys.values()}


def test_a_class_and_its_fields_may_be_renamed():
    @storable("test")
    @dataclass
    class Before:
        w: np.ndarray

    arrays = {}
    packed = pack(Before(np.arange(3)), arrays)

    @storable("test", weights="w")
    @dataclass
    class After:
        weights: np.ndarray

    assert unpack(packed, arrays).weights.tolist() == [0, 1, 2]
    assert pack(After(np.arange(3)), {}) == packed
