import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path
from support import clusters

import salsa_dr as sd
from salsa_dr.analysis.maps.map_rows import MapRows

X, LABELS = clusters(600)


@pytest.fixture(scope="module")
def atlas():
    return sd.Atlas(gtm=sd.GTM(grid_size=8, cooling=None)).fit(X)


def test_questions_about_nodes_are_answered_by_its_gtm(atlas):
    def answers(model):
        return [
            sd.landscape(model, X, X[:, 0]).to_frame(),
            sd.compare(model, X[:300], X[300:]).to_frame(),
            sd.describe_nodes(model, X),
            sd.select(model, X, nodes=[0, 9, 63])[["id", "node"]],
            sd.select(model, X, worst=5)[["id", "log_likelihood"]],
            sd.score({"map": model}, X, measures="log_likelihood"),
        ]

    for found, expected in zip(answers(atlas), answers(atlas.gtm_), strict=True):
        pd.testing.assert_frame_equal(found, expected)
    assert sd.LandscapeClassifier(atlas).fit(X, LABELS).score(X, LABELS) > 0.9


def test_it_is_drawn(atlas):
    assert sd.plot(atlas, color=LABELS).get_title() == "Atlas of 600 rows"
    assert sd.plot_landscape(atlas).get_title() == "Magnification"


def test_a_region_of_a_saved_one_is_found_without_a_scan(atlas, tmp_path, monkeypatch):
    atlas.save(tmp_path / "atlas.zarr")
    corners = [(-0.9, -0.8), (0.95, -0.7), (0.1, 1.2)]
    expected = np.flatnonzero(Path(corners).contains_points(atlas.embedding_))
    assert 0 < len(expected) < len(X)
    assert sd.select(atlas, region=corners).index.tolist() == expected.tolist()
    monkeypatch.delattr(MapRows, "map")
    assert sd.select(tmp_path / "atlas.zarr", region=corners).index.tolist() == expected.tolist()
    assert sd.select(tmp_path / "atlas.zarr", region=np.add(corners, 9)).empty
