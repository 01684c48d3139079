"""`salsa-dr search`."""

from dataclasses import asdict
from typing import Any

import click

from salsa_dr.cli import options, results
from salsa_dr.cli.reading import Reading, input_files, reading_options, take_given, temporary_folder
from salsa_dr.cli.running import computing
from salsa_dr.errors import InputError
from salsa_dr.io.endings import STRUCTURE_FILES, TABLES


@click.command("search")
@options.argument("source", metavar="INPUT|INDEX.zarr")
@options.argument("queries", nargs=-1, metavar="[QUERIES]...")
@options.value("--smiles", "SMILES", "A query. May be repeated.", multiple=True)
@options.count("-k --n-neighbors", "Find the nearest rows.  [default: 10]")
@options.value("--radius", "X", "Find all rows within this distance.", type=click.FloatRange(0))
@options.value(
    "--similarity",
    "X",
    "Find all rows with at least this Tanimoto similarity.",
    type=click.FloatRange(0, 1),
)
@options.output(
    "FILE",
    "Write the hits to a .csv, .tsv (or .gz), .parquet, .sdf or .xlsx.",
    *TABLES,
    *STRUCTURE_FILES,
    required=False,
)
@options.value("--save", "INDEX.zarr", "Keep the index, to search it again.")
@options.metric(f"The distance between rows.  {options.USUAL_METRIC}", default=None)
@options.value(
    "--sketch",
    "NAME",
    "pca, dft, dct, haar, paa, fastmap, local-pca or none.  [default: chosen for the data]",
    type=str.lower,
)
@options.count("--n-components", "The sketch's width.")
@options.choice(
    "--structure",
    "auto scan kdtree rtree grid vptree",
    "How the sketches are searched.  [default: auto]",
)
@options.count(
    "--window", "Find patterns of this length inside long series: INPUT's rows, or its one column."
)
@options.switch("--normalize", "Match shapes, whatever their level and scale.", default=None)
@options.path("--data", "DATA.zarr", "The index's dataset, if it has moved.")
@options.overwrite
@options.as_json
@reading_options
@computing
def command(
    source: str,
    queries: tuple[str, ...],
    smiles: tuple[str, ...],
    output: str | None,
    save: str | None,
    data: str | None,
    overwrite: bool,
    as_json: bool,
    reading: Reading,
    **rest: Any,
) -> None:
    """Find the rows most like some queries, exactly.

    INPUT and QUERIES are datasets, or any files that ingest reads; the reading options apply to
    those that are files. The hits go to stdout, or to -o, with their SMILES and columns.

    \b
      salsa-dr search molecules.smi --smiles 'CC(=O)Oc1ccccc1C(=O)O'
      salsa-dr search series.npy --save index.zarr
      salsa-dr search index.zarr queries.npy -k 5 -o hits.csv
    """
    from salsa_dr.search import index_files

    limits = rest.pop("n_neighbors"), rest.pop("radius"), rest.pop("similarity")
    if sum(one is not None for one in limits) > 1:
        raise InputError("Give only one of -k, --radius and --similarity.")
    if queries and smiles:
        raise InputError("Give the queries either in files or with --smiles.")
    if not (queries or smiles) and (output or not save):
        raise InputError("Give QUERIES or --smiles to search for, or only --save an index.")
    rows, asked = index_files.readings(input_files((source, *queries), reading))
    parameters, folder = take_given(rest, list(rest)), temporary_folder()
    index = index_files.open_index(rows, parameters, save, data, overwrite, folder)
    if save and not (queries or smiles):
        results.echo_store(save, as_json)
        return
    hits = index_files.hits(index, smiles or asked, *limits, folder)
    click.echo(index.pruning_, err=True)
    if output:
        results.write_frame(hits, output, overwrite)
    if as_json:
        listed = {"output": output} if output else {"hits": results.records(hits)}
        pruning = asdict(index.pruning_) | {"pruned": index.pruning_.pruned}
        click.echo(results.to_json({"n_hits": len(hits), **listed, "pruning": pruning}))
    elif output:
        click.echo(f"Wrote {len(hits):,} hits of {index.pruning_.queries:,} queries to {output}.")
    elif len(hits):
        results.echo_frame(hits)
    else:
        click.echo("No row is that near.")
