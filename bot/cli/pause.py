"""`pullwright pause`."""

import click

from bot.cli import pause_options
from bot.model.controls import Part


@click.command()
@pause_options.target_arguments
@click.option("--reason", help="Why. It is PUBLIC: the pull requests that wait show it.")
def command(part: Part | None, name: str | None, every: bool, reason: str | None, as_json: bool) -> None:
    """Stop part of the bot at once, on every replica. With no arguments, list what is paused.

    \b
    repo OWNER/NAME      all work on the repository
    landing OWNER/NAME   merging and importing its pull requests
    import OWNER/NAME    its mirror's writes to the internal repository
    export OWNER/NAME    its mirror's writes to the public repository
    pool NAME            starting runs; those under way finish

    Deliveries are still stored, and `resume` takes up all that waited. It needs only the database.
    The `mirror` commands keep to it only where they have the server's settings.
    """
    if part is None and not every and reason is None:
        pause_options.show(as_json)
    else:
        pause_options.change(part, name, every, reason or "", as_json, paused=True)
