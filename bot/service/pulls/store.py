"""Stores what was last seen of each pull request, for sweeps, the write cap, reviewer load and previews."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from datetime import datetime, timedelta
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from bot.model.pulls import Pull
from bot.model.snapshot import Snapshot
from bot.store import prebuilt, statements
from bot.store.statements import naming, of_named_pull, of_pull
from bot.store.tables import people, pulls

WRITE_WINDOW = timedelta(hours=1)
# `people` finds open pull requests by a name. For this part, the name is that of the base branch.
_BASED_ON = "based on"


@dataclass(frozen=True)
class Seen:
    """What we last stored about a pull request."""

    open: bool
    head: str
    head_seen_at: datetime
    settled_at: datetime | None
    """GitHub's update time as of the last reconcile, if that cannot have missed anything earlier."""
    board_column: str | None
    writes_since: datetime | None
    writes: int | None
    conflicting: bool | None

    def recent_writes(self, now: datetime) -> int:
        return (self.writes or 0) if self.writes_since and now - self.writes_since < WRITE_WINDOW else 0


_COLUMNS = [pulls.c[field.name] for field in fields(Seen)]


_FIND = select(*_COLUMNS).where(of_named_pull(pulls))
_CHANGE = update(pulls).where(of_named_pull(pulls))
_ADD_PEOPLE, _DROP_PEOPLE = people.insert(), delete(people).where(of_named_pull(people))


def find(connection: Connection, repo_id: int, pull: int) -> Seen | None:
    row = prebuilt.first(connection, _FIND, naming(repo_id, pull))
    return Seen(*row) if row else None


def held_open(connection: Connection, repo_id: int) -> dict[int, Seen]:
    """Return the pull requests that are open in our records, by number."""
    rows = connection.execute(select(pulls.c.pull, *_COLUMNS).where(pulls.c.repo_id == repo_id, pulls.c.open))
    return {row[0]: Seen(*row[1:]) for row in rows}


def count_open(connection: Connection, repo_id: int) -> int:
    return connection.scalar(select(func.count()).where(pulls.c.repo_id == repo_id, pulls.c.open)) or 0


def with_head(connection: Connection, repo_id: int, head: str) -> list[int]:
    query = select(pulls.c.pull).where(pulls.c.repo_id == repo_id, pulls.c.head == head, pulls.c.open)
    return list(connection.scalars(query))


def based_on(connection: Connection, repo_id: int, branch: str) -> list[int]:
    """Return the open pull requests whose base is this branch, unless it is the default branch."""
    which = (people.c.part == _BASED_ON, people.c.person == branch, people.c.repo_id == repo_id)
    return list(connection.scalars(select(people.c.pull).where(*which).order_by(people.c.pull)))


def change(connection: Connection, repo_id: int, pull: int, /, **values: Any) -> None:
    prebuilt.write(connection, _CHANGE, naming(repo_id, pull) | values)


def with_writes(seen: Seen | None, writes: int, now: datetime) -> dict[str, Any]:
    """Return the values for `change` that count `writes` more against the hourly cap."""
    if seen and (recent := seen.recent_writes(now)):
        return {"writes": recent + writes, "writes_since": seen.writes_since}
    return {"writes": writes, "writes_since": now}


def save(connection: Connection, snapshot: Snapshot, asked: Iterable[str]) -> None:
    """Store the pull request's head, snapshot and people.

    `asked` are the logins that this reconcile is about to assign, or to ask for a review.
    """
    pull = snapshot.pull
    key, is_open = {"repo_id": snapshot.repo.id, "pull": pull.number}, pull.state == "open"
    # The agreements' texts are the same for every pull request, and no preview shows them.
    kept = replace(snapshot, agreements=tuple(replace(one, text="") for one in snapshot.agreements))
    values = {
        "head": pull.head,
        "head_seen_at": snapshot.records.head_seen_at,
        "settled_at": None,
        "over_limit": None,
        "conflicting": pull.conflicting,
        "snapshot": zlib.compress(msgspec.json.encode(kept), 1) if is_open else None,
    }
    # It stays open in our table until a reconcile has tidied up after it.
    statements.put(connection, pulls, {**key, **values, "open": True})
    prebuilt.write(connection, _DROP_PEOPLE, naming(snapshot.repo.id, pull.number))
    parts = {("signer", str(account.id)) for account in pull.people()}
    parts |= {("on hand", login.lower()) for login in (*pull.assignees, *pull.reviewers, *asked)}
    if pull.base != snapshot.repo.default_branch:
        parts.add((_BASED_ON, pull.base))
    if is_open and parts:
        prebuilt.write(connection, _ADD_PEOPLE, *(key | {"part": part, "person": who} for part, who in parts))


def told_limit(connection: Connection, repo_id: int, pull: int) -> str | None:
    """The limit that the pull request was told it had passed, unless a reconcile has succeeded since."""
    told: str | None = connection.scalar(select(pulls.c.over_limit).where(of_pull(pulls, repo_id, pull)))
    return told


def save_over_limit(
    connection: Connection, repo_id: int, pull: Pull, told: str | None, now: datetime
) -> None:
    """Note a pull request that is past a limit, so that the sweep leaves it alone until it changes."""
    seen = find(connection, repo_id, pull.number)
    row = {
        "repo_id": repo_id,
        "pull": pull.number,
        "open": pull.state == "open",
        "head": pull.head,
        "head_seen_at": seen.head_seen_at if seen and seen.head == pull.head else now,
        "settled_at": pull.updated_at,
        "snapshot": None,
        "over_limit": told,
        "conflicting": pull.conflicting,
    }
    statements.put(connection, pulls, row)
    prebuilt.write(connection, _DROP_PEOPLE, naming(repo_id, pull.number))


def load_of(connection: Connection, login: str) -> int:
    """Count the open pull requests, in all repositories, that a person is assigned to or asked to review."""
    query = select(func.count()).where(people.c.part == "on hand", people.c.person == login.lower())
    return connection.scalar(query) or 0


def last_snapshots(
    connection: Connection, repo_id: int, except_pull: int, limit: int
) -> tuple[list[Snapshot], int]:
    """Return the stored snapshots of the newest open pull requests, and how many there are in all."""
    others = (pulls.c.repo_id == repo_id, pulls.c.pull != except_pull, pulls.c.snapshot.is_not(None))
    total = connection.scalar(select(func.count()).select_from(pulls).where(*others)) or 0
    return _snapshots(connection, others, limit), total


def snapshots_involving(connection: Connection, account_id: int, limit: int) -> list[Snapshot]:
    """Return the stored snapshots of some open pull requests that an account opened or has commits in."""
    theirs = (people.c.part == "signer", people.c.person == str(account_id), pulls.c.snapshot.is_not(None))
    return _snapshots(
        connection, (*theirs, people.c.repo_id == pulls.c.repo_id, people.c.pull == pulls.c.pull), limit
    )


def _snapshots(connection: Connection, which: Iterable[ColumnElement[bool]], limit: int) -> list[Snapshot]:
    found = []
    for blob in connection.scalars(
        select(pulls.c.snapshot).where(*which).order_by(pulls.c.pull.desc()).limit(limit)
    ):
        try:
            found.append(msgspec.json.decode(zlib.decompress(blob), type=Snapshot))
        except msgspec.ValidationError:
            continue  # Another version wrote it; the next reconcile writes it again.
    return found


def forget(connection: Connection, repo_id: int, pull: int) -> None:
    """Mark a pull request that can no longer be read as closed. Its grants and runs stay on record."""
    change(connection, repo_id, pull, open=False, snapshot=None)
    prebuilt.write(connection, _DROP_PEOPLE, naming(repo_id, pull))
