"""Print docs/reference.md, from the docstrings and the commands' own help."""

import inspect

import click

import salsa_dr as sd
from salsa_dr.cli.main import cli
from salsa_dr.methods.base.registry import METHODS, method_class

HEAD = """# Reference

`scripts/reference.py` writes this page. `help(sd.NAME)` and `salsa-dr COMMAND --help` say more.
"""


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def table(title: str, headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
    print(f"{title}\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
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
        title = f"### {name}\n\n`salsa-dr {name} {usage}`. {command.get_short_help_str(200)}"
        rows = [row for row in listed[name].items() if row not in shared.items()]
        if rows:
            table(title, ("Option", "Meaning"), rows)
        else:
            print(title, end="\n\n")


def main() -> None:
    print(HEAD)
    estimators = {entry.class_name: name for name, entry in METHODS.items()}
    rows = [(f"`{name}`", call(cls)) for cls, name in estimators.items()]
    title = (
        "## Estimators\n\nEach has `fit`, `transform`, `save` and `embedding_`. "
        "A parameter such as `grid_size` is the option `--grid-size` of `salsa-dr fit`."
    )
    table(title, ("`salsa-dr fit`", "Python"), rows)
    others = sorted(set(sd.__all__) - set(estimators), key=lambda name: (name.lower(), name))
    table("## Functions and classes", ("Name", "Does"), [(call(n), summary(n)) for n in others])
    print_commands()


if __name__ == "__main__":
    main()
