"""Earlier spellings of `io.inputs.open_input`."""

from collections.abc import Sequence
from typing import Any

from salsa_dr.io.inputs import open_input, origin_of
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.sources import inputs_of, only_rows
from salsa_dr.storage.dataset import TemporaryDataset, TemporaryFolder
from salsa_dr.storage.maps import Origin
from salsa_dr.storage.rows import RowSource


def setting_aside(names: Sequence[str], files: Any, options: dict[str, Any]) -> dict[str, Any]:
    if not names or only_rows(inputs_of(files, given := ReadOptions(**options))) is not None:
        return options
    return options | {"label_columns": (*(given.label_columns or ()), *names)}


def open_for_fit(
    X: Any, matrix: bool, aside: Sequence[str] = (), **options: Any
) -> tuple[RowSource, Origin]:
    source, origin = open_input(X, matrix=matrix, aside=aside, **options)
    if origin.owned and origin.held is not None:
        folder = TemporaryFolder()
        origin.held.write(folder.name)
        origin = origin_of(TemporaryDataset(f"{folder.name}/data", folder), owned=True)
    return source, origin
