"""What `pause` and `resume` share: naming what to stop, and showing what is stopped."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

import click
from sqlalchemy import Connection

from bot.cli.operator import actor, repo_id_of
from bot.cli.output import BadInput, json_flag, print_json
from bot.cli.settings import database_exists, existing_database, operator_settings
from bot.config.loader.validation import did_you_mean
from bot.config.server.schema import load_server
from bot.model.controls import Part, Pause, Target
from bot.model.problems import InvalidFile
from bot.service.controls import pauses
from bot.service.controls.pauses import BadPause, switch
from bot.service.runs import store as run_store

Command = TypeVar("Command", bound=Callable[..., Any])
PARTS: tuple[Part, ...] = ("repo", "landing", "import", "export", "pool")
LISTED = ", ".join(PARTS)
_NO_DATABASE = "There is no database here. PULLWRIGHT_DATA_DIR or _DATABASE_URL says where to look."


def naming(command: Command) -> Command:
    command = json_flag(command)
    command = click.option("--all", "every", is_flag=True, help="Every repository, or every pool.")(command)
    command = click.argument("name", required=False)(command)
    return click.argument("part", type=click.Choice(PARTS), required=False)(command)


def _pool(connection: Connection, name: str) -> str:
    known = {
        *pauses.pool_names(connection),
        *(pause.target.pool for pause in pauses.read(connection).all),
    } - {""}
    if name not in known:
        # It may be new to the server file. That a broken file has no say keeps the button working.
        with suppress(InvalidFile):
            known |= set(load_server(operator_settings(with_key=False).config).pools)
    if name not in known:
        raise BadInput(f"There is no pool `{name}`; {did_you_mean(name, known)}")
    return name


def _target(connection: Connection, part: Part, name: str | None) -> Target:
    if name is None:
        return Target(part)
    return (
        Target(part, pool=_pool(connection, name))
        if part == "pool"
        else Target(part, repo_id_of(connection, name))
    )


def _row(pause: Pause, names: Mapping[int, str]) -> dict[str, Any]:
    target = pause.target
    return {
        "part": target.part,
        "repo": names.get(target.repo_id),
        "pool": target.pool or None,
        "reason": pause.reason,
        "by": pause.actor,
        "since": pause.since.isoformat(),
    }


def _rows(connection: Connection) -> list[dict[str, Any]]:
    names = run_store.repo_names(connection)
    return [_row(pause, names) for pause in pauses.read(connection).all]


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
        rows = database.call(_rows)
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
        target = database.call(_target, part, name)
        try:
            changed = database.call(
                switch, target, paused=paused, actor=actor(), now=datetime.now(UTC), reason=reason
            )
        except BadPause as error:
            raise click.BadParameter(str(error), param_hint="--reason") from None
        rows = database.call(_rows)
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
