"""What is stored when GitHub refuses an errand for good."""

from datetime import datetime

from sqlalchemy import Connection

from bot.github.errors import GitHubError, Refused
from bot.github.people import NamesRefused
from bot.model.decisions import PersonRefused
from bot.model.records import OutboxItem
from bot.service.pulls import records
from bot.store import decisions, queue
from bot.text import replies


def _explanation(errand: OutboxItem, refusal: GitHubError) -> str | None:
    if errand.kind not in replies.REFUSALS_TO_TELL or not isinstance(refusal, Refused):
        return None
    if isinstance(refusal, NamesRefused):
        return replies.github_refused(errand.kind, refusal.reasons)
    if refusal.status == 403:
        return replies.app_refused(errand.kind, errand.names, refusal.message)
    return replies.github_refused(errand.kind, dict.fromkeys(errand.names, refusal.message))


def record(
    connection: Connection, repo_id: int, pull: int, errand: OutboxItem, refusal: GitHubError, now: datetime
) -> None:
    """Queue a comment that says why, and note who was refused, so that a rule can choose someone else."""
    if words := _explanation(errand, refusal):
        note = OutboxItem(f"{errand.id}-refused", "comment", words, feature=errand.feature)
        records.add_errands(connection, repo_id, pull, [note])
    if isinstance(refusal, NamesRefused) and errand.kind in ("assign", "cc"):
        for name in refusal.reasons:
            decisions.add(connection, repo_id, pull, PersonRefused(errand.kind, name).record(None, now))
    # The plan took the errand for done, so it must be made again.
    queue.make_due(connection, queue.Key("pull", repo_id, pull))
