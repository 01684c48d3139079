"""`salsa-dr fit METHOD`. A method's options come from its estimator's parameters."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from salsa_dr.cli.ingest import READING_OPTIONS, describe, reading_options
from salsa_dr.cli.paths import InputPath
from salsa_dr.cli.running import computing
from salsa_dr.methods.base.registry import METHODS, method_class

if TYPE_CHECKING:
    from salsa_dr.io.reading import InputFiles
    from salsa_dr.old_parameters import Parameter


BYTE_ORDER = click.Option(
    ["--byte-order"],
    type=click.Choice(["big", "little"]),
    help="Of damds matrices (.bin).  [default: told from the values]",
)
_TARGETS = {
    "labels": click.Option(
        ["--label", "y"],
        required=True,
        metavar="COLUMN|FILE",
        help="The column of the classes, or a .npy or text file with one for each row. Rows "
        "without one are placed, but not fitted.",
    ),
    "view": click.Option(
        ["--view", "y"],
        required=True,
        metavar="FILE|A,B,...",
        help="The second view: a dataset or file of the same rows, or columns of INPUT.",
    ),
}


def reading_of(
    files: tuple[str, ...], arguments: dict[str, Any], matrices: Iterable[str] = ()
) -> "InputFiles":
    """Take the reading options, and the files of `matrices`, out of a command's arguments."""
    from salsa_dr.io.reading import InputFiles

    given = {name: arguments.pop(name) for name in READING_OPTIONS}
    return InputFiles(
        [file if "://" in file else Path(file) for file in files],
        {name: value for name, value in given.items() if value is not None},
        lambda summary: click.echo(describe(summary), err=True),
        {name: path for name in matrices if (path := arguments.pop(name))},
        arguments.pop("byte_order", None),
        arguments.pop("y", None),
    )


def _option(name: str, parameter: "Parameter", default: Any) -> click.Option:
    flag, parse = f"--{name.replace('_', '-')}", parameter.parse
    if getattr(parameter, "is_flag", False):
        parse = None
    if parse is None and default == "auto":
        return click.Option(
            [f"{flag}/--no-{flag[2:]}"],
            default=None,
            callback=lambda ctx, option, given: default if given is None else given,
            help=parameter.help,
        )
    if parse is None:
        return click.Option([flag], is_flag=True, help=parameter.help)

    def convert(ctx: click.Context, option: click.Parameter, text: str | None) -> Any:
        try:
            parameter.check(name, value := default if text is None else parse(text))
        except ValueError:
            raise click.BadParameter(f"it must be {parameter.expected}, not {text!r}.") from None
        return value

    shown = "" if default is None else f"  [default: {default}]"
    return click.Option(
        [flag],
        callback=convert,
        metavar=parameter.metavar,
        help=parameter.help.replace("`", "") + shown,
    )


def _method_command(name: str) -> click.Command:
    method = method_class(name)

    @click.command(name, help=f"{METHODS[name].help}\n\n{command.help}")
    @click.argument("files", nargs=-1, required=True, type=InputPath(), metavar="INPUT...")
    @click.option("-o", "--output", required=True, metavar="MAP.zarr", help="The map to write.")
    @click.option(
        "--overwrite", is_flag=True, help="Replace the output, once the new one is whole."
    )
    @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
    @reading_options
    @computing
    def fit(
        files: tuple[str, ...], output: str, overwrite: bool, as_json: bool, **rest: Any
    ) -> None:
        from salsa_dr.analysis.summary import in_words, summarise
        from salsa_dr.execution.selection import current_executor
        from salsa_dr.methods.base.files import fit_to_store

        reading = reading_of(files, rest, method._matrices)
        estimator = method(**rest)
        estimator._check_parameters()
        with current_executor() as executor:
            fit_to_store(estimator, reading, output, overwrite, executor)
        summary = summarise(output)
        click.echo(json.dumps(summary, indent=1) if as_json else in_words(summary, brief=True))

    defaults = method().get_params()
    options = [_option(key, one, defaults[key]) for key, one in method._parameters.items()]
    for key, line in method._matrices.items():
        options.append(click.Option([f"--{key}"], type=InputPath(), metavar="FILE", help=line))
    target = [_TARGETS[method._target]] if method._target else []
    fit.params[2:2] = target + options + [BYTE_ORDER] * ("metric" in method._parameters)
    return fit


class _Methods(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(METHODS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command:
        if (known := name.lower().replace("_", "-")) not in METHODS:
            ctx.fail(
                f"{name!r} is not a method. Write 'fit METHOD INPUT', with: {', '.join(METHODS)}."
            )
        return _method_command(known)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Methods"):  # without importing any
            formatter.write_dl([(name, entry.help) for name, entry in METHODS.items()])


@click.group(
    "fit",
    cls=_Methods,
    subcommand_metavar="METHOD INPUT... -o MAP.zarr",
    short_help="Fit a map to a dataset or a file.",
)
def command() -> None:
    """INPUT is a dataset, or any file that ingest reads. Run the command again to resume."""
