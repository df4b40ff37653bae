"""Records that GitHub has refused an outbox item."""

from datetime import datetime

from sqlalchemy import Connection

from bot.github.errors import GitHubError, Refused
from bot.github.people import NamesRefused
from bot.model.decisions.people import PersonRefused
from bot.model.records import OutboxItem
from bot.service.pulls import records
from bot.store import decisions, work_queue
from bot.text import replies


def lacks_permission(refusal: GitHubError) -> bool:
    """Whether the write would work once the App is given a permission, unlike one to a locked thread."""
    return isinstance(refusal, Refused) and "not accessible by integration" in refusal.message


def _explanation(item: OutboxItem, refusal: GitHubError) -> str | None:
    if item.kind not in replies.REFUSALS_TO_TELL or not isinstance(refusal, Refused):
        return None
    if isinstance(refusal, NamesRefused):
        return replies.github_refused(item.kind, refusal.reasons)
    if refusal.status == 403:
        return replies.app_refused(item.kind, item.names, refusal.message)
    return replies.github_refused(item.kind, dict.fromkeys(item.names, refusal.message))


def record(
    connection: Connection, repo_id: int, pull: int, item: OutboxItem, refusal: GitHubError, now: datetime
) -> None:
    """Queue a comment that says why, and note who was refused, so that a rule can choose someone else."""
    if words := _explanation(item, refusal):
        note = OutboxItem(f"{item.id}-refused", "comment", words, feature=item.feature)
        records.add_to_outbox(connection, repo_id, pull, [note])
    if isinstance(refusal, NamesRefused) and item.kind in ("assign", "cc"):
        for name in refusal.reasons:
            decisions.add(connection, repo_id, pull, PersonRefused(item.kind, name).record(None, now))
    # The plan assumed that the write would succeed, so it must be made again.
    work_queue.make_due(connection, work_queue.Key("pull", repo_id, pull))
