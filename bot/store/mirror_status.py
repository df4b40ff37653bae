"""How each mirrored branch stood at the end of its last pass."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, select

from bot.model.mirror_status import MirrorStatus
from bot.store.control_tables import mirror_status
from bot.store.database import insert
from bot.store.tables import repos


def every(connection: Connection) -> list[MirrorStatus]:
    """Of the repositories on which the App is installed."""
    query = select(mirror_status.c.status).join(repos, repos.c.id == mirror_status.c.repo_id)
    return list(
        connection.scalars(query.where(repos.c.active).order_by(repos.c.name, mirror_status.c.branch))
    )


def of_repo(connection: Connection, repo_id: int) -> list[MirrorStatus]:
    query = select(mirror_status.c.status).where(mirror_status.c.repo_id == repo_id)
    return list(connection.scalars(query.order_by(mirror_status.c.branch)))


def put(connection: Connection, status: MirrorStatus) -> None:
    key = {"repo_id": status.repo_id, "branch": status.branch}
    new = insert(connection, mirror_status).values(**key, status=status)
    connection.execute(new.on_conflict_do_update(index_elements=list(key), set_={"status": status}))


def keep_only(connection: Connection, repo_id: int, branches: Collection[str]) -> None:
    gone = (mirror_status.c.repo_id == repo_id, mirror_status.c.branch.not_in(branches))
    connection.execute(delete(mirror_status).where(*gone))
