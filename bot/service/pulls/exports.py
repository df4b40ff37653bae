"""Stores the pull requests that the bot opened, one row for each branch, and internal test reports."""

from sqlalchemy import Connection, select

from bot.model.records import BotPull, Feedback, Purpose
from bot.service.pulls import landings
from bot.service.pulls import store as pull_store
from bot.store import statements, work_queue
from bot.store.database import insert
from bot.store.tables import export_pulls, feedback

_RECORDS = select(export_pulls.c.record)


def find(connection: Connection, repo_id: int, branch: str) -> BotPull | None:
    found: BotPull | None = connection.scalar(
        _RECORDS.where(export_pulls.c.repo_id == repo_id, export_pulls.c.branch == branch)
    )
    return found


def unfinished(connection: Connection, repo_id: int, base: str, purpose: Purpose) -> list[BotPull]:
    """The records with this base branch and purpose whose branch has not been removed yet."""
    found = connection.scalars(_RECORDS.where(export_pulls.c.repo_id == repo_id, ~export_pulls.c.finished))
    return [record for record in found if (record.base, record.purpose) == (base, purpose)]


def put(connection: Connection, repo_id: int, record: BotPull) -> None:
    """Store a record, and make its pull request due."""
    row = {"repo_id": repo_id, "branch": record.branch, "finished": record.finished, "record": record}
    statements.put(connection, export_pulls, row)
    if record.pull:
        work_queue.make_due(connection, work_queue.Key("pull", repo_id, record.pull))


def find_feedback(connection: Connection, repo_id: int, pull: int, commit: str) -> Feedback | None:
    found: Feedback | None = connection.scalar(
        select(feedback.c.report).where(statements.of_pull(feedback, repo_id, pull), feedback.c.id == commit)
    )
    return found


def put_feedback(connection: Connection, repo_id: int, pull: int, report: Feedback) -> bool:
    """Store a test report if its commit is the head or was cleared to land. Returns whether it was."""
    seen = pull_store.find(connection, repo_id, pull)
    cleared = [landing.commit for landing in landings.for_pull(connection, repo_id, pull)]
    if seen is None or report.commit not in (seen.head, *cleared):
        return False
    key = {"repo_id": repo_id, "pull": pull, "id": report.commit}
    # This table's primary key is a serial number, so `statements.put` would never find the earlier report.
    new = insert(connection, feedback).values(**key, report=report)
    connection.execute(new.on_conflict_do_update(index_elements=list(key), set_={"report": report}))
    work_queue.make_due(connection, work_queue.Key("pull", repo_id, pull))
    return True
