"""`salsa-dr submit`."""

from pathlib import Path

import click

from salsa_dr.cli import options
from salsa_dr.cli.running import check_outputs, inputs_of
from salsa_dr.errors import InputError

_ENGINE_OPTIONS = ("backend", "scheduler", "workers", "memory")


@click.command("submit")
@click.argument("config", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("line", metavar="-- COMMAND...", nargs=-1, required=True)
@options.value("--time", "TIME", "The time limit, such as 04:00:00 or 4h.")
@options.count("--nodes", "Nodes (MPI), or worker jobs (Dask).")
@options.value("--after", "JOB", "Start once this job has succeeded.", multiple=True)
@options.switch("--wait", "Follow the job's log, and exit with its status.")
@options.switch("--dry-run", "Check and print the job's script; queue nothing.")
@click.pass_context
def command(
    context: click.Context,
    config: Path,
    line: tuple[str, ...],
    time: str | None,
    nodes: int | None,
    after: tuple[str, ...],
    wait: bool,
    dry_run: bool,
) -> None:
    """Run a command as a job on a cluster.

    CONFIG describes the cluster; --time and --nodes override it. The job's id goes to standard
    output, ready for --after. For example:

    \b
      salsa-dr submit slurm.yaml -- fit gtm data.zarr -o map.zarr
    """
    from salsa_dr.execution.jobs.config import read_config
    from salsa_dr.execution.jobs.following import follow
    from salsa_dr.execution.jobs.job import Command, Job

    settings = read_config(config, time=time, nodes=nodes)
    words, arguments, parsed = _parse(context.find_root(), list(line))
    engine = {name: _given(parsed, name) for name in _ENGINE_OPTIONS if name in parsed.params}
    job = Job(settings, Command(words, arguments, engine), after)
    _check_paths(parsed, chained=bool(after))
    if dry_run:
        click.echo(job.describe(), nl=False)
        return

    job_id = job.submit()
    log = job.system.log(job.request, job_id)
    cancel = f"{job.system.cancel_command} {job_id}"
    click.echo(job_id)
    _say(f"Submitted job {job_id}.\n  Log:    {log}\n  Cancel: {cancel}")
    if wait:
        try:
            context.exit(follow(job.system, job_id, log, _say))
        except KeyboardInterrupt:
            _say(f"No longer following job {job_id}, which goes on. To cancel it: {cancel}")
            context.exit(130)


def _parse(root: click.Context, arguments: list[str]) -> tuple[list[str], list[str], click.Context]:
    """Check a command line without running it. Return its command's words, the rest, and values."""
    if arguments[0] == "salsa-dr":
        arguments = arguments[1:]
    words: list[str] = []
    context = root
    while isinstance(group := context.command, click.Group):
        if not arguments or arguments[0].startswith("-"):
            context.fail(f"Missing command: one of {', '.join(group.list_commands(context))}.")
        word, chosen, arguments = group.resolve_command(context, arguments)
        assert word is not None
        assert chosen is not None
        if chosen is command:
            raise InputError("A job cannot run `submit`. Chain jobs with --after.")
        words.append(word)
        if isinstance(chosen, click.Group):
            context = click.Context(chosen, context, word)
        else:
            context = chosen.make_context(word, list(arguments), context)
    return words, arguments, context


def _given(context: click.Context, name: str) -> object:
    return context.params[name] if options.was_given(name, context) else None


def _check_paths(context: click.Context, chained: bool) -> None:
    """Refuse now what the job would refuse only after its wait in the queue."""
    from salsa_dr.storage import listing, stores

    for path in inputs_of(context):
        try:
            listing.expand(path)
        except InputError as error:
            if not chained:
                advice = "If another job will write it, name that job with --after."
                raise InputError(f"{error} {advice}") from None
            _say(f"{path} is not there yet: an earlier job must write it.")
    check_outputs(context)
    output = context.params.get("output")
    if output and not context.params["overwrite"] and stores.store_kind(output):
        raise InputError(f"{output} exists. Add --overwrite to the command to replace it.")


def _say(message: str) -> None:
    click.echo(message, err=True)
