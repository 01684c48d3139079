"""The options that say how to read input files, and the input that they describe."""

import tempfile
from collections.abc import Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from salsa_dr.cli import options
from salsa_dr.cli.options import Body, choice, count, switch, value
from salsa_dr.errors import InputError, some_of
from salsa_dr.storage.feature_specs import ALIASES, COMPUTED, READY_MADE, describe_features

if TYPE_CHECKING:
    from salsa_dr.io.reading import InputFiles
    from salsa_dr.io.types import RowsLike
    from salsa_dr.storage.dataset import Summary
    from salsa_dr.storage.paths import PathLike

# The reading options that were given, by their keywords in `ingest`.
Reading: TypeAlias = dict[str, Any]

_add_options = options.together(
    value(
        "--fingerprint",
        None,
        "What to make from structures; pubchem and bits read the file's own CACTVS keys or 0/1 "
        "strings.  [default: morgan]",
        type=click.Choice([*COMPUTED, *ALIASES, *READY_MADE], case_sensitive=False),
    ),
    value("--morgan-radius", "N", "Morgan's radius.  [default: 2]", type=int),
    switch("--chirality", "Let Morgan fingerprints tell stereoisomers apart.", None),
    count("--n-bits", "The fingerprint's size, or the bits in a packed row.  [default: 2048]"),
    choice(
        "--structures", "parent as-is", "Strip salts and neutralise, or not.  [default: parent]"
    ),
    switch(
        "--merge-duplicates",
        "Give each structure one row, with the median, spread and count of its measurements.",
        None,
    ),
    value("--smiles-column", "NAME", "Without a header, its number from 1."),
    value("--id-column", "NAME", "The column or SDF tag of the ids."),
    value("--fingerprint-column", "NAME", "A column of ready-made fingerprints."),
    value("--columns", "A,B,...", "The numeric columns to use as features."),
    value("--label-columns", "A,B,...", "Numeric columns that are not features."),
    choice(
        "--drop-missing",
        "rows columns",
        "Leave out those in which a feature is missing, infinite or not a number.",
    ),
    value("--delimiter", "CHAR", "One character, 'tab' or 'space'."),
    choice("--decimal", ". ,", "The decimal mark."),
    switch("--header/--no-header", "Whether the table's first row names its columns.", None),
    count("--skip-rows", "Rows above the table.", low=0),
    value("--encoding", "NAME", "Of text files.  [default: utf-8]"),
    value("--sheet", "NAME", "The sheet of a workbook."),
    value("--array", "NAME", "The array in an .npz, .mat, HDF5 or Zarr file."),
    switch("--transpose", "The array has a column for each sample.", None),
    value(
        "--molecule-timeout",
        "SECONDS",
        "Reject a molecule that takes longer.  [default: 20]",
        type=float,
    ),
)
_KEYWORDS = [str(one.name) for one in click.command()(_add_options(lambda: None)).params]

byte_order = choice(
    "--byte-order", "big little", "Of damds matrices (.bin).  [default: told from the values]"
)


def reading_options(body: Body) -> Body:
    """Add the reading options to a command, which gets those that are given as `reading`."""

    @wraps(body)
    def command(**arguments: object) -> None:
        body(reading=take_given(arguments, _KEYWORDS), **arguments)

    return _add_options(command)


def take_given(arguments: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Take some options out of a command's arguments, and return those that were given."""
    taken = {name: arguments.pop(name) for name in names}
    return {name: given for name, given in taken.items() if given is not None}


def input_files(files: Sequence[str], reading: Reading, **more: Any) -> "InputFiles":
    """Return files with their reading options. What is read from them is described on stderr."""
    from salsa_dr.io.reading import InputFiles

    paths: list[PathLike] = [file if "://" in file else Path(file) for file in files]
    return InputFiles(paths, reading, lambda read: click.echo(describe(read), err=True), **more)


def rows_of(files: Sequence[str], reading: Reading, map_path: str | None) -> "RowsLike | None":
    """Return `files` as input for analysis on a map, or None. With options, they are read here."""
    from salsa_dr.storage import maps, stores

    if not files:
        if reading:
            flag = options.flag_of(next(iter(reading)))
            raise InputError(f"{flag} says how to read input files, and none is given.")
        return None
    given = input_files(files, reading)
    if not reading or (stores.store_kind(files[0]) and "merge_duplicates" not in reading):
        return files[0] if len(files) == 1 else given.files
    like = None
    if map_path and stores.store_kind(map_path) in (maps.MAP, maps.PLACEMENT):
        like = maps.MapStore(map_path).about["features"]
    return given.rows(f"{temporary_folder()}/data.zarr", like)[0]


def temporary_folder() -> str:
    """Return a new folder, which is removed when the command ends."""
    folder = tempfile.TemporaryDirectory(prefix="salsa-dr-")
    return click.get_current_context().with_resource(folder)


def describe(summary: "Summary") -> str:
    """Put a dataset's summary into words."""
    files, features = len(summary["files"]), summary["features"]
    reasons = [*summary.get("reasons", {}).items()][:5]
    merged = f" + {summary['merged']:,} merged into them" if "merged" in summary else ""
    lines = [
        f"Read {summary['read']:,} records{f' from {files:,} files' if files > 1 else ''} = "
        f"{summary['kept']:,} kept{merged} + {summary['rejected']:,} rejected.",
        *(f"  {number:,} rejected: {why}" for why, number in reasons),
        f"Features: {describe_features(features)}.",
    ]
    if positions := features.get("positions"):
        lines.append(f"Feature columns, by number: {some_of(positions)}.")
    if features.get("structures") == "parent":
        lines.append(
            f"Structures changed by reducing them to their parents: {summary['changed']:,}."
        )
    if repeats := summary.get("repeats"):
        lines.append(_describe_repeats(repeats, summary["repeats_estimated"]))
        if repeats.get("smiles") and "merged" not in summary:
            lines.append("  --merge-duplicates gives each structure one row.")
    roles = {
        "ids": summary.get("id_column"),
        "SMILES": summary.get("smiles_column"),
        "fingerprints": summary.get("fingerprint_column"),
        "features": summary.get("array"),
    }
    sources = [f"{role} from {name!r}" for role, name in roles.items() if name]
    if sources:
        lines.append(f"Taken: {', '.join(sources)}.")
    if summary.get("kept_columns"):
        lines.append(f"Kept, but not as features: {some_of(summary['kept_columns'])}.")
    if measurements := summary.get("measurements"):
        lines.append(f"Medians, each with its spread and its count n: {some_of(measurements)}.")
    if release := summary.get("release"):
        counts = ", ".join(f"{number:,} {name}" for name, number in release.items())
        lines.append(f"Against the earlier release: {counts}.")
    return "\n".join([*lines, *summary.get("notes", ())])


def _describe_repeats(repeats: dict[str, int], estimated: bool) -> str:
    names = {"smiles": "SMILES string", "id": "id", "fingerprint": "fingerprint"}
    counts = ", ".join(f"{number:,} by {names[kind]}" for kind, number in repeats.items())
    return f"Repeats of an earlier row{' (estimated)' if estimated else ''}: {counts}."
