"""The pull requests that the bot opened for pending internal changes, one row for each branch."""

from sqlalchemy import Connection, select

from bot.model.records import ExportPull
from bot.store import queue
from bot.store.database import insert
from bot.store.tables import export_pulls

_RECORDS = select(export_pulls.c.record)


def find(connection: Connection, repo_id: int, branch: str) -> ExportPull | None:
    found: ExportPull | None = connection.scalar(
        _RECORDS.where(export_pulls.c.repo_id == repo_id, export_pulls.c.branch == branch)
    )
    return found


def unfinished(connection: Connection, repo_id: int, base: str) -> list[ExportPull]:
    found = connection.scalars(_RECORDS.where(export_pulls.c.repo_id == repo_id, ~export_pulls.c.finished))
    return [record for record in found if record.base == base]


def put(connection: Connection, repo_id: int, record: ExportPull) -> None:
    """Store a record, and make its pull request due."""
    key, values = (
        {"repo_id": repo_id, "branch": record.branch},
        {"finished": record.finished, "record": record},
    )
    new = insert(connection, export_pulls).values(**key, **values)
    connection.execute(new.on_conflict_do_update(index_elements=list(key), set_=values))
    if record.pull:
        queue.make_due(connection, queue.Key("pull", repo_id, record.pull))
