import itertools

import pytest

import salsa_dr as sd


@pytest.fixture
def ingest(tmp_path):
    """Ingest a path, or a file written from text or bytes under the given name."""
    numbers = itertools.count()

    def run(content, name=None, **options):
        if name:
            path = tmp_path / name
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            content = path
        return sd.ingest(content, tmp_path / f"out{next(numbers)}.zarr", **options)

    return run
