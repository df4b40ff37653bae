"""What `pause` and `resume` share: naming what to stop, and showing what is stopped."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any, TypeVar

import click

from bot.cli.operator import actor, reporting_unknown_names
from bot.cli.output import BadInput, json_flag, print_json
from bot.cli.settings import database_exists, existing_database, operator_settings
from bot.config.server.schema import load_server
from bot.model.controls import Part, Pause
from bot.model.problems import InvalidFile
from bot.service.controls import targets
from bot.service.controls.pauses import BadPause, switch
from bot.store.database import Database

Command = TypeVar("Command", bound=Callable[..., Any])
PARTS: tuple[Part, ...] = ("repo", "landing", "import", "export", "pool")
LISTED = ", ".join(PARTS)
_NO_DATABASE = "There is no database here. PULLWRIGHT_DATA_DIR or _DATABASE_URL says where to look."


def target_arguments(command: Command) -> Command:
    """Add the arguments that say what to pause or resume."""
    command = json_flag(command)
    command = click.option("--all", "every", is_flag=True, help="Every repository, or every pool.")(command)
    command = click.argument("name", required=False)(command)
    return click.argument("part", type=click.Choice(PARTS), required=False)(command)


def _configured_pools() -> Iterable[str]:
    """Read the server file's pools. A broken file gives none, so that pausing keeps working."""
    try:
        return load_server(operator_settings(with_key=False).config).pools
    except InvalidFile:
        return ()


def _row(pause: Pause, repo: str | None) -> dict[str, Any]:
    target = pause.target
    return {
        "part": target.part,
        "repo": repo,
        "pool": target.pool or None,
        "reason": pause.reason,
        "by": pause.actor,
        "since": pause.since.isoformat(),
    }


def _rows(database: Database) -> list[dict[str, Any]]:
    return [_row(pause, repo) for pause, repo in database.call(targets.paused)]


def _print(rows: list[dict[str, Any]]) -> None:
    for row in rows:
        what = f"{row['part']} {row['repo'] or row['pool'] or '--all'}"
        click.echo(f"{row['since'][:19].replace('T', ' ')}Z  {what:32}  {row['by']}: {row['reason']}")
    if not rows:
        click.echo("Nothing is paused.")


def show(as_json: bool) -> None:
    if not database_exists(operator_settings(with_key=False)):
        click.echo(_NO_DATABASE, err=True)
    with existing_database() as database:
        rows = _rows(database)
    if as_json:
        print_json({"changed": False, "paused": rows})
    else:
        _print(rows)


def change(
    part: Part | None, name: str | None, every: bool, reason: str, as_json: bool, *, paused: bool
) -> None:
    if part is None or every == (name is not None):
        what = "a pool's name" if part == "pool" else "OWNER/NAME"
        raise click.UsageError(f"Give {'' if part else f'one of {LISTED}, and '}either {what} or --all.")
    if not database_exists(operator_settings(with_key=False)):
        raise BadInput(_NO_DATABASE)
    with existing_database() as database:
        with reporting_unknown_names():
            target = database.call(targets.named, part, name, _configured_pools)
        try:
            changed = database.call(
                switch, target, paused=paused, actor=actor(), now=datetime.now(UTC), reason=reason
            )
        except BadPause as error:
            raise click.BadParameter(str(error), param_hint="--reason") from None
        rows = _rows(database)
    what = f"{part} {name or '--all'}"
    if changed:
        click.echo(f"{'Paused' if paused else 'Resumed'} {what}.", err=as_json)
    else:
        click.echo(
            f"Nothing changed: {what} was {'paused already' if paused else 'not paused'}.", err=as_json
        )
    if as_json:
        print_json({"changed": changed, "paused": rows})
    elif rows:
        click.echo("Paused now:" if paused else "Still paused:")
        _print(rows)
