"""Stores which repository each mirror belongs to, how far its branches were read, and their status."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, select

from bot.model.mirror_status import MirrorStatus
from bot.store import statements
from bot.store.repos import KnownRepo
from bot.store.tables import mirror_branches, mirror_owners, mirror_status, repos


def owner(connection: Connection, name: str, file: str) -> int | None:
    """The id of the repository that uses this mirror file under this name, if any does."""
    row = (mirror_owners.c.name == name.lower(), mirror_owners.c.file == file)
    found: int | None = connection.scalar(select(mirror_owners.c.repo_id).where(*row))
    return found


def claim(connection: Connection, name: str, file: str, repo_id: int) -> int | None:
    """Tie a mirror file and name to a repository, unless another came first. Returns the owner's id."""
    statements.add_new(connection, mirror_owners, [{"name": name.lower(), "file": file, "repo_id": repo_id}])
    return owner(connection, name, file)


def names_of(connection: Connection, repo_id: int) -> dict[str, str]:
    """The names under which a repository has been mirrored, by mirror file."""
    rows = connection.execute(select(mirror_owners).where(mirror_owners.c.repo_id == repo_id))
    return {row.file: row.name for row in rows}


def read_up_to(connection: Connection, repo: KnownRepo, branch: str) -> str | None:
    """The last public commit that was read. None if none has been since the bot last went live."""
    row = connection.execute(
        select(mirror_branches).where(
            mirror_branches.c.repo_id == repo.id, mirror_branches.c.branch == branch
        )
    ).first()
    return row.tip if row and row.live_since == repo.live_since else None


def set_read_up_to(connection: Connection, repo: KnownRepo, branch: str, tip: str) -> None:
    key, values = {"repo_id": repo.id, "branch": branch}, {"tip": tip, "live_since": repo.live_since}
    statements.put(connection, mirror_branches, {**key, **values})


def all_statuses(connection: Connection) -> list[MirrorStatus]:
    """The status of each mirrored branch, in the repositories on which the App is installed."""
    query = select(mirror_status.c.status).join(repos, repos.c.id == mirror_status.c.repo_id)
    return list(
        connection.scalars(query.where(repos.c.active).order_by(repos.c.name, mirror_status.c.branch))
    )


def statuses_of(connection: Connection, repo_id: int) -> list[MirrorStatus]:
    query = select(mirror_status.c.status).where(mirror_status.c.repo_id == repo_id)
    return list(connection.scalars(query.order_by(mirror_status.c.branch)))


def put_status(connection: Connection, status: MirrorStatus) -> None:
    key = {"repo_id": status.repo_id, "branch": status.branch}
    statements.put(connection, mirror_status, {**key, "status": status})


def keep_only_statuses(connection: Connection, repo_id: int, branches: Collection[str]) -> None:
    gone = (mirror_status.c.repo_id == repo_id, mirror_status.c.branch.not_in(branches))
    connection.execute(delete(mirror_status).where(*gone))
