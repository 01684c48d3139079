import numpy as np
import pyarrow as pa
import zarr
from hypothesis import given
from hypothesis import strategies as st

from salsa_dr.execution.executor import Executor
from salsa_dr.methods.atlas.ordering import write_spatial_order
from salsa_dr.methods.atlas.tiling import Box, cut, tile_numbers, z_order
from salsa_dr.storage import stores
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.records import MemoryColumn
from salsa_dr.storage.spatial_order import SpatialOrder


@given(st.integers(0, 99), st.integers(1, 3), st.integers(1, 100))
def test_tiles_are_small_boxes_that_do_not_overlap(seed, n_axes, most):
    points = np.random.default_rng(seed).normal(0, 0.3, (300, n_axes)).clip(-1, 1).round(2)
    keys = z_order(points)
    starts = cut(np.sort(keys), np.ones(300), most)
    tiles = tile_numbers(starts, points)
    for tile in range(len(starts)):
        own = tiles == tile
        assert own.sum() <= most or len(np.unique(points[own], axis=0)) == 1
        assert np.array_equal(Box.around(points[own]).gaps(points) <= 1e-7, own)


def test_a_region_lies_in_few_chunks_of_the_spatial_order(tmp_path):
    points = np.random.default_rng(0).uniform(-1, 1, (200_000, 2)).astype(np.float32)
    points[:70_000] = 0.9  # more equal rows than one task writes
    stores.write_array(f"{tmp_path}/embedding", points)
    ids = MemoryColumn(pa.array([f"é{n}" for n in range(len(points))]))
    write_spatial_order(str(tmp_path), {"ids": ids}, Executor(2), Checkpoint())

    order = SpatialOrder.of(str(tmp_path))
    rows = zarr.open(tmp_path / "order")["row"][:]
    assert np.array_equal(np.sort(rows), np.arange(len(points)))
    assert list(order.ids) == [f"é{n}" for n in rows]
    low, high = np.array([-0.5, -0.5]), np.array([-0.4, -0.3])
    spans = order.spans(low, high)
    assert len(spans) <= 3
    numbers, places = map(np.concatenate, zip(*(order.read(*span) for span in spans), strict=True))
    assert np.array_equal(places, points[numbers])
    assert set(np.flatnonzero(((points >= low) & (points <= high)).all(axis=1))) <= set(numbers)
