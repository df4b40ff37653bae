"""The internal system's test reports: the last one for each commit of a pull request."""

from sqlalchemy import Connection, select

from bot.model.records import Feedback
from bot.store import landings, pulls, queue
from bot.store.database import insert
from bot.store.tables import feedback


def find(connection: Connection, repo_id: int, pull: int, commit: str) -> Feedback | None:
    found: Feedback | None = connection.scalar(
        select(feedback.c.report).where(pulls.of_pull(feedback, repo_id, pull), feedback.c.id == commit)
    )
    return found


def put(connection: Connection, repo_id: int, pull: int, report: Feedback) -> bool:
    """False, and nothing is stored, unless the commit is the pull request's head or was cleared to land."""
    seen = pulls.find(connection, repo_id, pull)
    cleared = [landing.commit for landing in landings.for_pull(connection, repo_id, pull)]
    if seen is None or report.commit not in (seen.head, *cleared):
        return False
    key = {"repo_id": repo_id, "pull": pull, "id": report.commit}
    new = insert(connection, feedback).values(**key, report=report)
    connection.execute(new.on_conflict_do_update(index_elements=list(key), set_={"report": report}))
    queue.make_due(connection, queue.Key("pull", repo_id, pull))
    return True
