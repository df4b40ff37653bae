"""`pullwright deliveries`."""

import click

from bot.cli.output import json_flag, print_json
from bot.cli.settings import existing_database
from bot.store import deliveries
from bot.text.escape import one_line


@click.command()
@click.option(
    "--limit", type=click.IntRange(0, 2**31), default=50, show_default=True, help="The most to list."
)
@json_flag
def command(limit: int, as_json: bool) -> None:
    """List stored webhook deliveries, newest first. The server need not be running."""
    with existing_database() as database:
        found = database.call(deliveries.newest, limit)
    if as_json:
        shown = ("id", "event", "action", "repo", "pull", "sender")
        print_json(
            [
                {**{key: getattr(one, key) for key in shown}, "received_at": one.received_at.isoformat()}
                for one in found
            ]
        )
        return
    for one in found:
        event = ".".join(filter(None, (one.event, one.action)))
        where = (one.repo or "") + (f"#{one.pull}" if one.pull else "")
        click.echo(f"{one.received_at:%F %T}Z  {one.id}  {one_line(event):32}  {one_line(where)}".rstrip())
    if not found:
        click.echo(
            "No deliveries are stored. PULLWRIGHT_DATA_DIR or _DATABASE_URL says where to look.", err=True
        )
