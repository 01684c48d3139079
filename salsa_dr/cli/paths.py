"""The type of command-line parameters that name inputs."""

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
