"""Command-line parameters that name inputs and outputs."""

from collections.abc import Callable, Iterable
from typing import Any

import click
from click.shell_completion import CompletionItem

from salsa_dr.io.endings import PICTURES, TABLES

# The names of the parameters that say what to write, and of those that may name a file to read.
_OUTPUTS = ("output", "outputs", "predictions", "save")
_PERHAPS_FILES = ("y", "near")


class InputPath(click.ParamType):
    """A local path or fsspec URL that the command reads.

    Parsing does not look for it: `submit` finds a command's inputs by this type, and one that an
    earlier job will write need not exist yet.
    """

    name = "path"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return str(value)

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        return [CompletionItem(incomplete, type="file")]


def ending_in(*suffixes: str) -> Callable[[click.Context, click.Parameter, Any], Any]:
    """Return a callback that refuses an output of another format, before a job is queued."""

    def check(ctx: click.Context, param: click.Parameter, path: str | None) -> str | None:
        if path is not None and not path.lower().rstrip("/").endswith(suffixes):
            raise click.BadParameter(f"end its name in one of {', '.join(suffixes)}.")
        return path

    return check


def inputs_of(context: click.Context) -> list[str]:
    """Return the paths that a command was given to read."""
    named = [one.name for one in context.command.params if isinstance(one.type, InputPath)]
    return _values(context, named)


def check_outputs(context: click.Context) -> None:
    """Refuse a command's outputs before any work, if they are inputs or may not be replaced."""
    from salsa_dr.storage import outputs

    written = _values(context, _OUTPUTS)
    outputs.require_apart(written, [inputs_of(context), _values(context, _PERHAPS_FILES)])
    for path in written:
        if path.lower().endswith(PICTURES):
            outputs.require_writable(path, context.params["overwrite"], outputs.PICTURE)
        elif path.lower().endswith(TABLES):
            outputs.require_writable(path, context.params["overwrite"], outputs.FILE)


def _values(context: click.Context, names: Iterable[str | None]) -> list[str]:
    values = (context.params.get(name or "") or () for name in names)
    return [one for value in values for one in ([value] if isinstance(value, str) else value)]
