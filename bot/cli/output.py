"""What every subcommand shares: the `--json` flag and the exit statuses."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import click

from bot.model.problems import InvalidFile

json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON value on standard output.")


class CommandFailed(click.ClickException):
    """The command was understood, but failed or was refused."""

    exit_code = 1


class BadInput(click.ClickException):
    """A bad file or setting. Printed bare, so that editors can follow FILE:LINE:COLUMN."""

    exit_code = 2

    def show(self, file: IO[Any] | None = None) -> None:
        click.echo(self.message, err=True)


@contextmanager
def reporting_bad_files() -> Iterator[None]:
    try:
        yield
    except InvalidFile as error:
        raise BadInput(str(error)) from None


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def _copies(_ctx: click.Context, _param: click.Parameter, values: tuple[str, ...]) -> dict[str, Path]:
    pairs = [value.partition("=") for value in values]
    if not all(reference and file for reference, _, file in pairs):
        raise click.BadParameter("write it as owner/repo:path=FILE")
    return {reference: Path(file) for reference, _, file in pairs}


extends_option = click.option(
    "--extends",
    "extended",
    multiple=True,
    metavar="OWNER/REPO:PATH=FILE",
    callback=_copies,
    help="A local copy of a file in another repository that the rules extend.",
)
