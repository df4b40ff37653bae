"""Stores the repositories on which the App is installed, and the signs that one has become private."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from datetime import datetime

from sqlalchemy import Connection, bindparam, case, func, select, update

from bot.model.modes import EffectiveModes
from bot.store import prebuilt, work_queue
from bot.store.database import insert
from bot.store.tables import private_signs, repos, standings
from bot.store.work_queue import Key


@dataclass(frozen=True)
class KnownRepo:
    id: int
    name: str
    installation: int
    live_since: datetime
    swept_rules: str | None = None
    """The digest of the rules under which every open pull request was last made due."""
    good_rules: str | None = None
    """The last rule files that were valid."""


_ACTIVE = select(*(repos.c[field.name] for field in fields(KnownRepo))).where(repos.c.active)
_ONE = _ACTIVE.where(repos.c.id == bindparam("id"))
_WITH_MODES = _ONE.add_columns(standings.c.standing).outerjoin_from(
    repos, standings, standings.c.repo_id == repos.c.id
)
_NAMING = select(repos.c.name, repos.c.installation, repos.c.active).where(repos.c.id == bindparam("id"))


def remember(
    connection: Connection, id: int, name: str, installation: int, now: datetime, listed: bool = False
) -> None:
    """Store a repository on which the App is installed.

    The bot goes live on it when it first learns of it, and anew after being uninstalled. A webhook can be
    older than what is stored, so a change that was not `listed` by GitHub gets checked.
    """
    values = {"name": name, "installation": installation, "active": True}
    before = prebuilt.first(connection, _NAMING, {"id": id})
    if before and before._asdict() == values:
        return
    new = insert(connection, repos).values(id=id, live_since=now.replace(microsecond=0), **values)
    live_since = case((repos.c.active, repos.c.live_since), else_=new.excluded.live_since)
    connection.execute(
        new.on_conflict_do_update(index_elements=["id"], set_=values | {"live_since": live_since})
    )
    if before and not listed:
        work_queue.make_due(connection, Key("installations"))


def retire_others(
    connection: Connection, installed: Collection[int], listed_at: datetime, unlisted: Collection[int] = ()
) -> None:
    """Retire the repositories that are no longer installed.

    Those of the `unlisted` installations stay, since nothing is known of them.
    """
    for repo in active(connection):
        if repo.installation in unlisted:
            continue
        if repo.id not in installed and repo.live_since < listed_at.replace(microsecond=0):
            connection.execute(update(repos).where(repos.c.id == repo.id).values(active=False))


def active(connection: Connection) -> list[KnownRepo]:
    return [KnownRepo(*row) for row in connection.execute(_ACTIVE)]


def find(connection: Connection, id: int) -> KnownRepo | None:
    row = prebuilt.first(connection, _ONE, {"id": id})
    return KnownRepo(*row) if row else None


def named(connection: Connection, name: str) -> KnownRepo | None:
    """Find an active repository by name, without its rule files.

    The newest wins, since a deleted repository can linger under a name that another has taken.
    """
    if not name.isprintable():
        return None
    query = select(repos.c.id, repos.c.name, repos.c.installation, repos.c.live_since)
    query = query.where(repos.c.active, func.lower(repos.c.name) == name.lower())
    row = connection.execute(query.order_by(repos.c.id.desc())).first()
    return KnownRepo(*row) if row else None


def names(connection: Connection) -> dict[int, str]:
    """Map every repository's id to its name, including those from which the App was uninstalled."""
    return {row.id: row.name for row in connection.execute(select(repos.c.id, repos.c.name))}


def find_with_modes(connection: Connection, id: int) -> tuple[KnownRepo, EffectiveModes] | None:
    """Return an active repository and its stored modes in one statement, as every write reads them."""
    row = prebuilt.first(connection, _WITH_MODES, {"id": id})
    return (KnownRepo(*row[:-1]), row.standing or EffectiveModes()) if row else None


def set_good_rules(connection: Connection, id: int, files: str) -> None:
    connection.execute(update(repos).where(repos.c.id == id).values(good_rules=files))


def set_swept_rules(connection: Connection, id: int, digest: str) -> None:
    connection.execute(update(repos).where(repos.c.id == id).values(swept_rules=digest))


def raise_visibility_version(connection: Connection, repo_id: int) -> None:
    new = insert(connection, private_signs).values(repo_id=repo_id, serial=1)
    more = {"serial": private_signs.c.serial + 1}
    connection.execute(new.on_conflict_do_update(index_elements=["repo_id"], set_=more))


def visibility_versions(connection: Connection) -> dict[int, int]:
    return {row.repo_id: row.serial for row in connection.execute(select(private_signs))}
