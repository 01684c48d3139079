"""Print docs/reference.md, from the docstrings and the commands' own help."""

import inspect
import re

import click

import salsa_dr as sd
from salsa_dr.cli.main import cli
from salsa_dr.methods.base.registry import METHODS, method_class
from salsa_dr.parameters import documented

HEAD = """# Reference

This page gives the meaning of every parameter and option. It is generated from the same text as
`help(sd.Atlas)` and `salsa-dr fit atlas --help`, which also have examples.
"""
HEADINGS = {
    "Parameters": ("Parameter", "Takes", "Meaning"),
    "Attributes": ("Attribute", "Type", "Meaning"),
    "Returns": ("Returns", "Type", "Meaning"),
}


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def table(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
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
    print("## Commands\n\nThese options mean the same in every command that has them.\n")
    table(("Option", "Meaning"), list(shared.items()))
    for name, command in commands.items():
        arguments = (one for one in command.params if isinstance(one, click.Argument))
        usage = " ".join(one.human_readable_name for one in arguments) or "METHOD INPUT..."
        print(f"### salsa-dr {name}\n")
        print(f"`salsa-dr {name} {usage}`. {command.get_short_help_str(200)}\n")
        rows = [row for row in listed[name].items() if row not in shared.items()]
        table(("Option", "Meaning"), rows)


def prose(text: str) -> str:
    """Return a docstring's paragraphs as Markdown, without reStructuredText's citation marks."""
    text = re.sub(r" \[\d\]_", "", text)
    paragraphs = re.split(r"\n\n|^\.\. \[\d\] ", text, flags=re.MULTILINE)
    return "\n\n".join(" ".join(one.split()) for one in paragraphs if one.strip())


def describe(name: str, command: str = "") -> None:
    """Print a section for a public name: its description, parameters, results and sources."""
    thing = getattr(sd, name)
    description, *rest = re.split(r"\n\n(\w+)\n-{3,}\n", inspect.getdoc(thing))
    print(f"### {name}\n\n{call(name)}{command}\n\n{prose(description)}\n")
    for section, text in zip(rest[::2], rest[1::2], strict=True):
        if section in HEADINGS:
            entries = documented(thing, section).items()
            table(HEADINGS[section], [(f"`{key}`", *entry) for key, entry in entries])
        elif section == "References":
            print(*(f"- {source}" for source in prose(text).split("\n\n")), sep="\n", end="\n\n")
        elif section == "Notes":
            print(prose(text), end="\n\n")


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
