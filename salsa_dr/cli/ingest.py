"""`salsa-dr ingest`, and the reading options that other commands share."""

import json
from collections.abc import Callable
from typing import Any

import click

from salsa_dr.cli.paths import InputPath
from salsa_dr.cli.running import computing
from salsa_dr.errors import some_of
from salsa_dr.storage.feature_specs import ALIASES, COMPUTED, READY_MADE, describe_features

_OPTIONS: dict[str, dict[str, Any]] = {
    "--fingerprint": {
        "type": click.Choice([*COMPUTED, *ALIASES, *READY_MADE], case_sensitive=False),
        "help": "What to make from structures; pubchem and bits read the file's own CACTVS keys "
        "or 0/1 strings.  [default: morgan]",
    },
    "--morgan-radius": {"type": int, "metavar": "N", "help": "Morgan's radius.  [default: 2]"},
    "--n-bits": {
        "type": click.IntRange(min=1),
        "metavar": "N",
        "help": "The fingerprint's size, or the bits in a row of a packed array.  [default: 2048]",
    },
    "--structures": {
        "type": click.Choice(["parent", "as-is"]),
        "help": "Strip salts and neutralise, or not.  [default: parent]",
    },
    "--smiles-column": {"metavar": "NAME", "help": "Without a header, its number from 1."},
    "--id-column": {"metavar": "NAME", "help": "The column or SDF tag of the ids."},
    "--fingerprint-column": {"metavar": "NAME", "help": "A column of ready-made fingerprints."},
    "--columns": {"metavar": "A,B,...", "help": "The numeric columns to use as features."},
    "--label-columns": {"metavar": "A,B,...", "help": "Numeric columns that are not features."},
    "--drop-missing": {
        "type": click.Choice(["rows", "columns"]),
        "help": "Leave out those in which a feature is missing, infinite or not a number.",
    },
    "--delimiter": {"metavar": "CHAR", "help": "One character, 'tab' or 'space'."},
    "--decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark."},
    "--header/--no-header": {"help": "Whether the table's first row names its columns."},
    "--skip-rows": {"type": click.IntRange(min=0), "metavar": "N", "help": "Rows above the table."},
    "--encoding": {"metavar": "NAME", "help": "Of text files.  [default: utf-8]"},
    "--sheet": {"metavar": "NAME", "help": "The sheet of a workbook."},
    "--array": {"metavar": "NAME", "help": "The array in an .npz, .mat, HDF5 or Zarr file."},
    "--transpose": {"is_flag": True, "help": "The array has a column for each sample."},
    "--molecule-timeout": {
        "type": float,
        "metavar": "SECONDS",
        "help": "Reject a molecule that takes longer.  [default: 20]",
    },
}
READING_OPTIONS = tuple(flag[2:].split("/")[0].replace("-", "_") for flag in _OPTIONS)


def reading_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options that say how to read input. Each is None unless it is given."""
    for flag, settings in reversed(_OPTIONS.items()):
        function = click.option(flag, default=None, **settings)(function)
    return function


def describe(summary: dict[str, Any]) -> str:
    """Put a dataset's summary into words."""
    files = len(summary["files"])
    lines = [
        f"Read {summary['read']:,} records{f' from {files:,} files' if files > 1 else ''} = "
        f"{summary['kept']:,} kept + {summary['rejected']:,} rejected.",
        *(
            f"  {count:,} rejected: {why}"
            for why, count in [*summary.get("reasons", {}).items()][:5]
        ),
        f"Features: {describe_features(summary['features'])}.",
    ]
    if positions := summary["features"].get("positions"):
        lines.append(f"Feature columns, by number: {some_of(positions)}.")
    if summary["features"].get("structures") == "parent":
        lines.append(
            f"Structures changed by reducing them to their parents: {summary['changed']:,}."
        )
    roles = {"ids": "id_column", "SMILES": "smiles_column", "fingerprints": "fingerprint_column"}
    sources = [f"{role} from {summary[key]!r}" for role, key in roles.items() if summary.get(key)]
    sources += [f"features from {summary['array']!r}"] if summary.get("array") else []
    if sources:
        lines.append(f"Taken: {', '.join(sources)}.")
    if summary.get("kept_columns"):
        lines.append(f"Kept, but not as features: {some_of(summary['kept_columns'])}.")
    if release := summary.get("release"):
        counts = ", ".join(f"{count:,} {name}" for name, count in release.items())
        lines.append(f"Against the earlier release: {counts}.")
    return "\n".join([*lines, *summary.get("notes", ())])


@click.command("ingest")
@click.argument("files", nargs=-1, required=True, type=InputPath(), metavar="FILE...")
@click.option("-o", "--output", required=True, metavar="DATA.zarr", help="The dataset to write.")
@reading_options
@click.option(
    "--reuse",
    type=InputPath(),
    metavar="OLD.zarr",
    help="An earlier release: fingerprint only what is new or changed.",
)
@click.option("--overwrite", is_flag=True, help="Replace the output, once the new one is whole.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@computing
def command(files: tuple[str, ...], output: str, as_json: bool, **options: Any) -> None:
    """Read molecules, fingerprints or numbers into a dataset.

    FILE is .smi, CID-SMILES, CSV, TSV, Excel, Parquet, SDF, .fps, .npy, .npz, .mat, HDF5 or Zarr,
    plain or compressed; or a folder, pattern or URL of such files. Run it again to resume.
    """
    from pathlib import Path

    from salsa_dr.io.ingest import write_dataset

    dataset = write_dataset(
        [Path(file) if "://" not in file else file for file in files], output, **options
    )
    click.echo(json.dumps(dataset.summary, indent=1) if as_json else describe(dataset.summary))
