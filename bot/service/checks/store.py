"""Stores what each open pull request's plan says of its checks, and when people's rights were last read."""

from datetime import datetime

from sqlalchemy import Connection, and_, bindparam, delete, null, or_, select, union_all, update

from bot.model.verdicts import Verdicts
from bot.store import prebuilt, statements, work_queue
from bot.store.database import advisory_lock
from bot.store.statements import naming, of_named_pull, of_pull
from bot.store.tables import check_verdicts, pulls, repos

_OWN = check_verdicts.c
_WITH_PULLS = pulls.outerjoin(
    check_verdicts, and_(_OWN.repo_id == pulls.c.repo_id, _OWN.pull == pulls.c.pull)
)
_FIND = select(_OWN.verdicts).where(of_named_pull(check_verdicts))
_ON_COMMIT = union_all(
    select(_OWN.pull, _OWN.verdicts).where(
        _OWN.repo_id == bindparam("repo_id"), _OWN.commit == bindparam("commit")
    ),
    select(pulls.c.pull, null())
    .select_from(_WITH_PULLS)
    .where(pulls.c.repo_id == bindparam("repo_id"), pulls.c.head == bindparam("commit"))
    .where(pulls.c.open, _OWN.pull.is_(None)),
)
_EXPIRED = datetime.fromisoformat("1970-01-02T00:00:00Z")


def find(connection: Connection, repo_id: int, pull: int) -> Verdicts | None:
    found: Verdicts | None = prebuilt.scalar(connection, _FIND, naming(repo_id, pull))
    return found


def on_commit(connection: Connection, repo_id: int, commit: str) -> list[Verdicts]:
    """Return the verdicts of every open pull request with this head, and lock them for the transaction."""
    advisory_lock(connection, f"checks of {repo_id} {commit}")
    rows = prebuilt.rows(connection, _ON_COMMIT, {"repo_id": repo_id, "commit": commit})
    found = [stored or Verdicts(pull, commit, state="undecided") for pull, stored in rows]
    return sorted(found, key=lambda one: one.pull)


def put(connection: Connection, repo_id: int, verdicts: Verdicts, **more: datetime | None) -> None:
    row = {"repo_id": repo_id, "pull": verdicts.pull, "commit": verdicts.commit, "verdicts": verdicts}
    statements.put(connection, check_verdicts, row | more)


def wake_others(connection: Connection, repo_id: int, pull: int, commit: str) -> None:
    """Make the other open pull requests on a commit due, since their checks may have waited for this one."""
    for other, _ in connection.execute(_ON_COMMIT, {"repo_id": repo_id, "commit": commit}).all():
        if other != pull:
            work_queue.make_due(connection, work_queue.Key("pull", repo_id, other))


def forget(connection: Connection, repo_id: int, pull: int) -> None:
    """Delete the verdicts of a pull request that is over, or that GitHub no longer shows."""
    if (stored := find(connection, repo_id, pull)) and stored.commit:
        wake_others(connection, repo_id, pull, stored.commit)
    connection.execute(delete(check_verdicts).where(of_pull(check_verdicts, repo_id, pull)))


def that_may_show_a_pass(connection: Connection, repo_id: int, pull: int | None = None) -> list[int]:
    """List the open pull requests on which a check of ours may be green. `pull` limits it to that one."""
    query = select(pulls.c.pull, _OWN.verdicts).select_from(_WITH_PULLS)
    query = query.where(pulls.c.repo_id == repo_id, pulls.c.open)
    query = query.where(or_(_OWN.pull.is_not(None), pulls.c.writes_since.is_not(None)))
    rows = connection.execute(query if pull is None else query.where(pulls.c.pull == pull))
    return [number for number, stored in rows if stored is None or stored.may_show_a_pass]


def rights_read(connection: Connection, repo_id: int) -> dict[int, datetime]:
    """Return when rights were last read, for each pull request whose green checks depend on them."""
    query = select(_OWN.pull, _OWN.rights_read_at).where(
        _OWN.repo_id == repo_id, _OWN.rights_read_at.is_not(None)
    )
    return {row.pull: row.rights_read_at for row in connection.execute(query)}


def expire_rights(connection: Connection, installation: int, repo_id: int | None) -> list[int]:
    """Mark the rights as due to be read again, in one repository or all. Return the ids affected."""
    installed = select(repos.c.id).where(repos.c.installation == installation)
    chosen = (
        _OWN.repo_id.in_(installed if repo_id is None else installed.where(repos.c.id == repo_id)),
        _OWN.rights_read_at.is_not(None),
    )
    connection.execute(update(check_verdicts).where(*chosen).values(rights_read_at=_EXPIRED))
    return list(connection.scalars(select(_OWN.repo_id).where(*chosen).distinct()))
