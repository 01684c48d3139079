"""`salsa-dr ingest`."""

import click

from salsa_dr.cli import options, results
from salsa_dr.cli.reading import Reading, describe, input_files, reading_options
from salsa_dr.cli.running import computing


@click.command("ingest")
@options.argument("files", nargs=-1, required=True, metavar="FILE...")
@options.output("DATA.zarr", "The dataset to write.")
@options.path("--reuse", "OLD.zarr", "An earlier release: fingerprint only what is new or changed.")
@options.overwrite
@options.as_json
@reading_options
@computing
def command(
    files: tuple[str, ...],
    output: str,
    reuse: str | None,
    overwrite: bool,
    as_json: bool,
    reading: Reading,
) -> None:
    """Read molecules, fingerprints or numbers into a dataset.

    FILE is .smi, CID-SMILES, CSV, TSV, Excel, Parquet, SDF, .fps, .npy, .npz, .mat, HDF5 or Zarr,
    plain or compressed; or a folder, pattern or URL of such files. Run it again to resume.
    """
    from salsa_dr.io.ingest import write_dataset

    paths = input_files(files, reading).files
    summary = write_dataset(paths, output, reuse=reuse, overwrite=overwrite, **reading).summary
    click.echo(results.to_json(summary) if as_json else describe(summary))
