"""`pullwright resume`."""

import click

from bot.cli import pause_options
from bot.model.controls import Part


@click.command()
@pause_options.target_arguments
@click.option("--reason", default="", help="A note for the audit trail.")
def command(part: Part | None, name: str | None, every: bool, reason: str, as_json: bool) -> None:
    """End one pause, named as it was for `pause`. All that waited for it goes on by itself.

    With --all it ends the pause that was made with --all. Any other pause stays, and is listed.
    """
    pause_options.change(part, name, every, reason, as_json, paused=False)
