"""Print docs/reference.md, from the docstrings and the commands' own help."""

import inspect

import click

import salsa_dr as sd
from salsa_dr.cli.main import cli
from salsa_dr.methods.base.registry import METHODS, method_class
from salsa_dr.parameters import documented

HEAD = """# Reference

`scripts/reference.py` writes this page. `help(sd.NAME)` and `salsa-dr COMMAND --help` say more.
"""


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def table(title: str, headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
    print(title, end="\n\n")
    if rows:
        print(f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
        print(*(f"| {' | '.join(map(cell, row))} |" for row in rows), sep="\n", end="\n\n")


def call(name: str) -> str:
    """Return how a public name is called, without the type annotations."""
    thing = getattr(sd, name)
    if isinstance(thing, type) and issubclass(thing, BaseException):
        return f"`{name}`"
    bare = [
        one.replace(annotation=one.empty) for one in inspect.signature(thing).parameters.values()
    ]
    return f"`{name}{inspect.Signature(bare)}`"


def summary(name: str) -> str:
    return inspect.getdoc(getattr(sd, name)).split("\n\n")[0]


def options(command: click.Command) -> dict[str, str]:
    found = {}
    for one in command.params:
        if isinstance(one, click.Option) and not one.hidden:
            value = one.metavar or "|".join(getattr(one.type, "choices", ()))
            flags = f"{', '.join([*one.opts, *one.secondary_opts])} {value}".strip()
            found[f"`{flags}`"] = one.help or ""
    return found


def print_commands() -> None:
    context = click.Context(cli)
    commands = {name: cli.get_command(context, name) for name in cli.list_commands(context)}
    fit = commands["fit"].get_command(context, "gtm")
    own = {f"--{name.replace('_', '-')}" for name in method_class("gtm")._parameters}
    fit.params = [one for one in fit.params if not own & set(one.opts)]
    listed = {name: options(fit if name == "fit" else one) for name, one in commands.items()}

    engine = {k: v for k, v in listed["ingest"].items() if listed["geodesics"].get(k) == v}
    shared = {k: v for k, v in listed["ingest"].items() if listed["fit"].get(k) == v} | engine
    title = "## Commands\n\nThese options mean the same in every command that has them."
    table(title, ("Option", "Meaning"), list(shared.items()))
    for name, command in commands.items():
        arguments = (one for one in command.params if isinstance(one, click.Argument))
        usage = " ".join(one.human_readable_name for one in arguments) or "METHOD INPUT..."
        title = (
            f"### salsa-dr {name}\n\n`salsa-dr {name} {usage}`. {command.get_short_help_str(200)}"
        )
        rows = [row for row in listed[name].items() if row not in shared.items()]
        table(title, ("Option", "Meaning"), rows)


def describe(name: str, command: str = "") -> None:
    """Print a section for a public name, with the meaning of each of its parameters."""
    title = f"### {name}\n\n{call(name)}{command}\n\n{' '.join(summary(name).split())}"
    entries = documented(getattr(sd, name)).items()
    rows = [(f"`{key}`", kind, meaning) for key, (kind, meaning) in entries]
    table(title, ("Parameter", "Takes", "Meaning"), rows)


def main() -> None:
    print(HEAD)
    print(
        "## Estimators\n\nEach has `fit`, `transform`, `save` and `embedding_`. "
        "A parameter such as `grid_size` is the option `--grid-size` of `salsa-dr fit`.\n"
    )
    estimators = {entry.class_name: name for name, entry in METHODS.items()}
    for class_name, name in estimators.items():
        describe(class_name, f", or `salsa-dr fit {name}`")
    print("## Functions and classes\n")
    for name in sorted(set(sd.__all__) - set(estimators), key=lambda name: (name.lower(), name)):
        describe(name)
    print_commands()


if __name__ == "__main__":
    main()
