"""`pullwright notify`."""

import asyncio
import uuid
from collections.abc import Mapping
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

import click

from bot.cli.output import BadInput, json_flag, print_json
from bot.cli.settings import (
    app_settings,
    database_exists,
    existing_database,
    operator_settings,
    reporting_store_errors,
    server_config,
)
from bot.config.loader.validation import did_you_mean
from bot.config.server.notifications import Destination
from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.model.notices import Message
from bot.service.app.lifecycle import open_service
from bot.service.notifications import store as notice_store
from bot.service.notifications.senders import NotSent, send
from bot.service.runtime.logs import configure_logs

_NONE = "The server file has no `notifications`. PULLWRIGHT_CONFIG says which file is read."


@click.group()
def command() -> None:
    """List and test the destinations of notifications."""


@command.command("list")
@json_flag
def list_destinations(as_json: bool) -> None:
    """Show what each destination knows to be failing, and what waits to reach it."""
    rows: list[dict[str, Any]] = []
    with existing_database() as database:
        for name, destination in server_config(operator_settings(with_key=False)).notifications.items():
            unsent, failing = (
                database.call(notice_store.unsent, name),
                database.call(notice_store.known_to, name),
            )
            rows.append(
                {
                    "name": name,
                    "to": destination.issue or destination.format or "slack",
                    "private": destination.private,
                    "failing": len(failing),
                    "waiting": database.call(notice_store.waiting, name),
                    "error": (unsent and unsent.error) or None,
                }
            )
    if as_json:
        print_json(rows)
        return
    for row in rows:
        counts = f"{row['failing']} failing, {row['waiting']} waiting to be sent"
        place = f"{row['to']}, {'private' if row['private'] else 'public'}"
        click.echo(f"{row['name']} ({place}): {counts}" + (f"; {row['error']}" if row["error"] else ""))
    if not rows:
        click.echo(_NONE, err=True)


async def _try(
    settings: Settings, config: ServerConfig, chosen: Mapping[str, Destination]
) -> list[dict[str, Any]]:
    rows = []
    async with open_service(settings, config) as service:
        for name, destination in chosen.items():
            try:
                private = await send(
                    service.db,
                    service.settings,
                    service.app,
                    service.contexts,
                    service.mode_control,
                    destination,
                    Message(str(uuid.uuid4()), (), service.now()),
                )
                rows.append({"name": name, "sent": True, "private": private, "error": None})
            except NotSent as error:
                rows.append({"name": name, "sent": False, "private": None, "error": str(error)})
    return rows


@command.command("test")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@json_flag
def send_test(names: tuple[str, ...], as_json: bool) -> None:
    """Send a test message to these destinations, or to all. Exits 1 if one was not reached."""
    settings = operator_settings(with_key=False)
    config = server_config(settings)
    if not (destinations := config.notifications):
        raise BadInput(_NONE)
    for name in set(names) - set(destinations):
        raise BadInput(f"There is no destination `{name}`; {did_you_mean(name, destinations)}")
    chosen = {name: destinations[name] for name in names or destinations}
    if any(destination.issue for destination in chosen.values()):
        settings, config = app_settings(for_webhooks=False)
    configure_logs()
    with reporting_store_errors(), TemporaryDirectory() as scratch:
        if not database_exists(settings):
            # Create no database here: a later `pause` would write to it, and no server would see that.
            settings = replace(settings, database_url=f"sqlite:///{scratch}/empty.db")
        rows = asyncio.run(_try(settings, config, chosen))
    for row in rows:
        outcome = f"sent; it counts as {'private' if row['private'] else 'public'}"
        if row["sent"] and chosen[row["name"]].private and not row["private"]:
            outcome += ", since the issue's repository is"
        click.echo(f"{row['name']}: {row['error'] or outcome}", err=as_json)
    if as_json:
        print_json(rows)
    if not all(row["sent"] for row in rows):
        raise click.exceptions.Exit(1)
