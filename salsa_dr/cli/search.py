"""`salsa-dr search`."""

import tempfile
from dataclasses import asdict
from typing import Any

import click

from salsa_dr.cli import options, results
from salsa_dr.cli.fit import reading_of
from salsa_dr.cli.ingest import reading_options
from salsa_dr.cli.paths import InputPath, ending_in
from salsa_dr.cli.running import computing
from salsa_dr.errors import InputError
from salsa_dr.io.endings import TABLES

_BUILDING = ("metric", "sketch", "n_components", "structure", "window", "normalize")
_COUNT: dict[str, Any] = {"type": click.IntRange(min=1), "metavar": "N"}


@click.command("search")
@click.argument("source", type=InputPath(), metavar="INPUT|INDEX.zarr")
@click.argument("queries", nargs=-1, type=InputPath(), metavar="[QUERIES]...")
@click.option("--smiles", multiple=True, metavar="SMILES", help="A query. May be repeated.")
@click.option("-k", "--n-neighbors", **_COUNT, help="Find the nearest rows.  [default: 10]")
@click.option(
    "--radius",
    type=click.FloatRange(min=0),
    metavar="X",
    help="Find all rows within this distance.",
)
@click.option(
    "--similarity",
    type=click.FloatRange(0, 1),
    metavar="X",
    help="Find all rows with at least this Tanimoto similarity.",
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    callback=ending_in(*TABLES),
    help="Write the hits to a .csv, .tsv (or .gz) or .parquet.",
)
@click.option("--save", metavar="INDEX.zarr", help="Keep the index, to search it again.")
@click.option(
    "--metric",
    type=str.lower,
    metavar="NAME",
    help="As for fit mds.  [default: Tanimoto for fingerprints, else Euclidean]",
)
@click.option(
    "--sketch",
    type=str.lower,
    metavar="NAME",
    help="pca, dft, dct, haar, paa, fastmap, local-pca or none.  [default: chosen for the data]",
)
@click.option("--n-components", **_COUNT, help="The sketch's width.")
@click.option(
    "--structure",
    type=click.Choice(["auto", "scan", "kdtree", "rtree", "grid", "vptree"]),
    help="How the sketches are searched.  [default: auto]",
)
@click.option(
    "--window",
    **_COUNT,
    help="Find patterns of this length inside long series: INPUT's rows, or its one column.",
)
@click.option(
    "--normalize", is_flag=True, default=None, help="Match shapes, whatever their level and scale."
)
@click.option(
    "--data", type=InputPath(), metavar="DATA.zarr", help="The index's dataset, if it has moved."
)
@click.option("--overwrite", is_flag=True, help="Replace the outputs, once the new ones are whole.")
@options.as_json_option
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
    **rest: Any,
) -> None:
    """Find the rows most like some queries, exactly.

    INPUT and QUERIES are datasets, or any files that ingest reads; the reading options apply to
    those that are files. The hits go to stdout, or to -o.

    \b
      salsa-dr search molecules.smi --smiles 'CC(=O)Oc1ccccc1C(=O)O'
      salsa-dr search series.npy --save index.zarr
      salsa-dr search index.zarr queries.npy -k 5 -o hits.csv
    """
    from salsa_dr.analysis.summary import in_words, summarise
    from salsa_dr.search import index_files

    ask = rest.pop("n_neighbors"), rest.pop("radius"), rest.pop("similarity")
    if sum(one is not None for one in ask) > 1:
        raise InputError("Give only one of -k, --radius and --similarity.")
    if queries and smiles:
        raise InputError("Give the queries either in files or with --smiles.")
    if not (queries or smiles) and (output or not save):
        raise InputError("Give QUERIES or --smiles to search for, or only --save an index.")
    building = {name: value for name in _BUILDING if (value := rest.pop(name)) is not None}
    rows, asked = index_files.readings(reading_of((source, *queries), rest))
    with tempfile.TemporaryDirectory(prefix="salsa-dr-") as folder:
        index = index_files.open_index(rows, building, save, data, overwrite, folder)
        if not (queries or smiles):
            summary = summarise(save or "")
            return results.echo_json(summary) if as_json else click.echo(in_words(summary, True))
        hits = index_files.hits(index, smiles or asked, *ask, folder)
    click.echo(index.pruning_, err=True)
    if output:
        results.write_frame(hits, output, overwrite)
    if as_json:
        listed = {"output": output} if output else {"hits": results.records(hits)}
        pruning = asdict(index.pruning_) | {"pruned": index.pruning_.pruned}
        return results.echo_json({"n_hits": len(hits), **listed, "pruning": pruning})
    if output:
        return click.echo(
            f"Wrote {len(hits):,} hits of {index.pruning_.queries:,} queries to {output}."
        )
    return results.echo_frame(hits) if len(hits) else click.echo("No row is that near.")
