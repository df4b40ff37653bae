"""Turns the names that an operator gives into repositories and pools, and back."""

from collections.abc import Callable, Iterable
from datetime import datetime

from sqlalchemy import Connection

from bot.config.loader.validation import did_you_mean
from bot.model.controls import EVERY_REPO, Part, Pause, Target
from bot.model.people import Account
from bot.service.controls import pauses
from bot.store import repos


class UnknownName(Exception):
    """No repository or pool has this name. The message suggests one."""


def repo_id_of(connection: Connection, name: str) -> int:
    """Find a repository by name. If two have had the name, take the one on which the App is installed."""
    names = [*repos.names(connection).items(), *((one.id, one.name) for one in repos.active(connection))]
    ids = {known.lower(): id for id, known in names}
    if name.lower() not in ids:
        raise UnknownName(f"Pullwright has not seen a repository `{name}`; {did_you_mean(name, ids)}")
    return ids[name.lower()]


def named(
    connection: Connection, part: Part, name: str | None, configured_pools: Callable[[], Iterable[str]]
) -> Target:
    """Find what to pause or resume. With no name, that is every repository or every pool.

    `configured_pools` is called only for a pool that no server has announced yet.
    """
    if name is None:
        return Target(part)
    if part != "pool":
        return Target(part, repo_id_of(connection, name))
    known = {*pauses.pool_names(connection), *(one.target.pool for one in pauses.read(connection).all)} - {""}
    if name not in known:
        known.update(configured_pools())
    if name not in known:
        raise UnknownName(f"There is no pool `{name}`; {did_you_mean(name, known)}")
    return Target(part, pool=name)


def paused(connection: Connection) -> list[tuple[Pause, str | None]]:
    """List the pauses in force, each with the name of its repository if it has one."""
    names = repos.names(connection)
    return [(pause, names.get(pause.target.repo_id)) for pause in pauses.read(connection).all]


def pause_known(connection: Connection, target: Target, admin: Account, reason: str, now: datetime) -> bool:
    """Pause a target that came from a form. Raises BadPause if there is no such repository or pool."""
    if target.repo_id != EVERY_REPO and target.repo_id not in repos.names(connection):
        raise pauses.BadPause("there is no such repository")
    if target.pool and target.pool not in pauses.pool_names(connection):
        raise pauses.BadPause("there is no such pool")
    return pauses.switch(
        connection, target, paused=True, actor=admin.login, actor_id=admin.id, reason=reason, now=now
    )
