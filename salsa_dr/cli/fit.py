"""`salsa-dr fit METHOD`. A method's options come from its estimator's parameters."""

from typing import TYPE_CHECKING, Any

import click

from salsa_dr.cli import options, results
from salsa_dr.cli.reading import Reading, byte_order, input_files, reading_options, take_given
from salsa_dr.cli.running import command_executor, computing
from salsa_dr.methods.base.registry import METHODS, method_class

if TYPE_CHECKING:
    from salsa_dr.parameters import Parameter

# The option that gives `y`, for each kind of target.
_TARGETS = {
    "labels": options.value(
        "--label y",
        "COLUMN|FILE",
        "The column of the classes, or a .npy or text file with one for each row. Rows without "
        "one are placed, but not fitted.",
        required=True,
    ),
    "view": options.value(
        "--view y",
        "FILE|A,B,...",
        "The second view: a dataset or file of the same rows, or columns of INPUT.",
        required=True,
    ),
}


def parameter_option(name: str, parameter: "Parameter") -> options.Decorator:
    """Return the option of an estimator's parameter. Its value is None unless it is given."""
    flag, help = options.flag_of(name), parameter.help.replace("`", "")
    if parameter.is_flag:
        opposite = "" if parameter.default is False else f"/--no-{flag[2:]}"
        return options.switch(flag + opposite, help, default=None)
    if parameter.is_path:
        return options.path(flag, "PATH", help)
    if parameter.default is not None:
        help += f"  [default: {parameter.default}]"
    kind = options.parsed(parameter.parse, f"it must be {parameter.expected}")
    return options.value(flag, parameter.metavar, help, type=kind)


def _method_command(name: str) -> click.Command:
    method = method_class(name)
    own = [_TARGETS[method._target]] if method._target else []
    own += [parameter_option(*item) for item in method._parameters.items()]
    own += [options.path(f"--{key}", "FILE", help) for key, help in method._matrices.items()]
    if "metric" in method._parameters:
        own.append(byte_order)

    @click.command(name, help=f"{METHODS[name].help}\n\n{command.help}")
    @options.files
    @options.output("MAP.zarr", "The map to write.")
    @options.together(*own)
    @options.overwrite
    @options.as_json
    @reading_options
    @computing
    def fit(
        files: tuple[str, ...],
        output: str,
        overwrite: bool,
        as_json: bool,
        reading: Reading,
        **rest: Any,
    ) -> None:
        from salsa_dr.methods.base.files import fit_to_store

        given = {key: rest.pop(key) for key in method._parameters}
        estimator = method(**{key: one for key, one in given.items() if options.was_given(key)})
        estimator._check_parameters()
        matrices = take_given(rest, list(method._matrices))
        inputs = input_files(files, reading, matrices=matrices, **rest)
        fit_to_store(estimator, inputs, output, overwrite, command_executor())
        results.echo_store(output, as_json)

    return fit


class _Methods(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(METHODS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command:
        known = name.lower().replace("_", "-")
        if known not in METHODS:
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
