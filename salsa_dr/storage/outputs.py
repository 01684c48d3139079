"""The one rule for what may be written where. It holds for every output and side file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from salsa_dr.errors import InputError, StoreError
from salsa_dr.storage import listing, paths, stores
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.records import Records

FILE, PICTURE = "file", "picture"  # the kinds of output, beside those of stores
SIGNATURE = "Drawn by salsa-dr"  # a picture that holds this may be drawn again unasked
REJECTED = ".rejected.csv"  # the side file of records that gave no row
_MOST_QUERIES = 1000  # a longer list holds either paths or data, never both


def work_folder(output: str) -> str:
    """Return the folder in which an output is built."""
    return f"{output}.partial"


def require_writable(
    path: PathLike,
    overwrite: bool,
    kind: str = FILE,
    *,
    inputs: object = (),
    side_files: Iterable[str] = (),
) -> None:
    """Refuse an output that would destroy an input, or replace something unasked.

    Parameters
    ----------
    kind : str
        The kind of store that will be written, `FILE` or `PICTURE`. Only its like is replaced.
    inputs : object
        What is read, in any form and nesting: paths, patterns and datasets.
    side_files : list of str
        What is added to the output's name to name the files that are written beside it.
    """
    output = paths.canonical(path)
    beside = [output + ending for ending in side_files]
    require_apart([output, *beside], inputs)
    if paths.exists(f"{work_folder(output)}/ready"):  # an earlier run must first finish its swap
        return
    _require_replaceable(output, kind, overwrite)
    for file in beside:
        _require_replaceable(file, FILE, overwrite)


def require_apart(outputs: Iterable[PathLike], inputs: object) -> None:
    """Refuse outputs that would replace, or lie inside, an input or each other."""
    taken = dict.fromkeys(map(paths.canonical, _files_behind(inputs)), "input")
    for output in map(paths.canonical, outputs):
        for path, role in taken.items():
            if _overlap(output, path) or _holds(work_folder(output), path):
                raise StoreError(f"The output {output} overlaps the {role} {path}. Choose another.")
        taken[output] = "output"


def _holds(folder: str, path: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _overlap(first: str, second: str) -> bool:
    with suppress(OSError):  # two names for one file, as where letter case does not count
        if os.path.samefile(first, second):
            return True
    return _holds(first, second) or _holds(second, first)


def _files_behind(given: object) -> Iterator[str]:
    """Yield the files and stores that something stands for, with the dataset of a map."""
    if isinstance(given, list | tuple):
        is_data = len(given) > _MOST_QUERIES and not any(_files_behind(given[0]))
        for one in () if is_data else given:
            yield from _files_behind(one)
    elif isinstance(given, str | os.PathLike):
        with suppress(InputError, OSError, ValueError):  # text that names no file, such as SMILES
            for file in listing.expand(given):
                yield file
                yield from _linked_dataset(file)
    elif isinstance(given, Records):
        yield from _files_behind(given.path)


def _linked_dataset(path: str) -> list[str]:
    if stores.store_kind(path) is None:
        return []
    link = stores.open_store(path).get("dataset")
    return [paths.resolve(link["path"], path)] if link else []


def _require_replaceable(output: str, kind: str, overwrite: bool) -> None:
    if not paths.exists(output):
        return
    found = FILE if paths.is_file(output) else stores.store_kind(output)
    if found is None and not paths.list_files(output):
        return
    if (found, kind) == (FILE, PICTURE):
        overwrite = overwrite or SIGNATURE.encode() in paths.read_bytes(output)
    elif found != kind:
        raise StoreError(
            f"{output} exists and is {f'a {found}' if found else 'a folder of other files'}, so "
            f"a {kind} will not replace it. Choose another output."
        )
    if not overwrite:
        raise StoreError(f"{output} exists. Add --overwrite (overwrite=True) to replace it.")
