"""What `salsa-dr series` and `salsa-dr cliffs` share: their input, their output and some words."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from salsa_dr.cli import options, results
from salsa_dr.cli.reading import Reading, input_files, reading_options, rows_of, temporary_folder
from salsa_dr.cli.running import computing
from salsa_dr.io.endings import STRUCTURE_FILES, TABLES, ending_of

if TYPE_CHECKING:
    import pandas as pd

    from salsa_dr.analysis.maps.map_rows import MapRows
    from salsa_dr.metrics.choice import MetricLike
    from salsa_dr.storage.staging import Stage

FORMATS = (*TABLES, *STRUCTURE_FILES)

shared_options = options.together(
    options.value("--radius", "D", "The greatest distance, in place of --similarity.", type=float),
    options.metric(f"The distance between rows, or precomputed.  {options.USUAL_METRIC}"),
    options.count("--top", "Lines to print.", low=0, default=10),
    options.overwrite,
    options.as_json,
    options.annotating,
    reading_options,
    computing,
)


@dataclass(frozen=True)
class AnalogRun:
    """A command's rows, and its `output` with the `stage` of that, if it has one."""

    rows: "MapRows"
    output: str | None
    stage: "Stage | None"

    @property
    def checkpoint(self) -> str | None:
        return self.stage.scratch if self.stage else None

    def write(self, frame: "pd.DataFrame") -> None:
        from salsa_dr.analysis.selection.files import stage_tables

        if self.output and self.stage:
            table = results.as_table(frame, self.output)
            stage_tables([table], self.stage, ending_of(self.output, *FORMATS))


@contextmanager
def analog_run(
    files: tuple[str, ...],
    reading: Reading,
    column: str | None,
    metric: "MetricLike",
    output: str | None,
    overwrite: bool,
) -> Iterator[AnalogRun]:
    """Open the input. Unfinished work is kept beside the output, from where a cut run resumes."""
    from salsa_dr.analysis.maps.opening import holds_coordinates, open_map_rows, rows_without_map
    from salsa_dr.analysis.series.analog_rows import read_rows
    from salsa_dr.io.ingest import input_identity
    from salsa_dr.io.reading import write_rejections
    from salsa_dr.storage.dataset import Dataset
    from salsa_dr.storage.outputs import FILE, REJECTED
    from salsa_dr.storage.staging import staged

    with ExitStack() as stack:
        is_map, stage = holds_coordinates(files[0]), None
        given = input_files(files[1:] if is_map else files, reading)
        if output:
            identity = None if is_map else [input_identity(given.files, **reading), column]
            staging = staged(output, identity, overwrite, FILE, side_files=[REJECTED])
            stage = stack.enter_context(staging)
        if is_map:
            placed = open_map_rows(files[0], rows_of(files[1:], reading, files[0]))
            yield AnalogRun(placed, output, stage)
            return
        folder = stage.scratch if stage else temporary_folder()
        rows, origin = read_rows(partial(given.rows, f"{folder}/rows.zarr"), column, metric)
        if stage and origin.owned and isinstance(rows, Dataset):
            write_rejections(rows, stage, REJECTED)
        yield AnalogRun(rows_without_map(rows, rows), output, stage)


def threshold_in_words(summary: dict[str, Any]) -> str:
    if "similarity" in summary:
        return f"a {summary['metric'].capitalize()} similarity of {summary['similarity']:g} or more"
    return f"a distance ({summary['metric']}) of {summary['radius']:g} or less"


def echo_values(frame: "pd.DataFrame") -> None:
    """Print a table in which each bound has its sign, in place of a column of relations."""
    shown = frame.copy()
    for relation in frame.filter(like="relation"):
        value = relation.removesuffix("_relation").replace("relation", "value")
        numbers = frame[value].map("{:.4g}".format, na_action="ignore")
        shown[value] = shown.pop(relation) + numbers.astype(object).fillna("")
    if len(shown):
        results.echo_frame(shown)
