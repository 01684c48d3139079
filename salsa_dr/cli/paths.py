"""Command-line parameters that name inputs and outputs."""

from collections.abc import Callable
from typing import Any

import click
from click.shell_completion import CompletionItem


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
