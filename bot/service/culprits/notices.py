"""The notification of how each hunt has ended."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import Connection

from bot.model.notices import Notice
from bot.service.culprits import store
from bot.text import culprits as text

_NEWS_FOR = timedelta(days=1)


def of_hunts(connection: Connection, now: datetime) -> Iterator[Notice]:
    """Yield a notice for each hunt that has lately ended. Only private destinations get its `detail`."""
    for repo_id, hunt in store.ended_since(connection, now - _NEWS_FOR):
        finding = hunt.finding
        if finding.ending in ("mended", "stopped", "side_effects"):
            continue
        is_found = finding.ending == "found"
        detail = store.exported_from(connection, repo_id, hunt.branch, finding.fails) if is_found else ""
        subject = f"{hunt.job} on {hunt.branch} at {hunt.red_commit[:7]}"
        yield Notice("culprit", True, repo_id, subject, text.notice(finding), detail, f"/runs/{hunt.red_run}")
