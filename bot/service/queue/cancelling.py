"""Takes members out of their queue when a person cancels their run. Otherwise it would be started again."""

from datetime import datetime

from sqlalchemy import Connection

from bot.model.queue.decision import Removal
from bot.model.runs import Run
from bot.model.subjects import QueueCandidate
from bot.service.queue import effects, store
from bot.service.runs import admin as run_admin
from bot.text.queue import members as text


def cancel_runs(
    connection: Connection, typed: tuple[str, ...], reason: str, now: datetime, actor: str
) -> list[Run]:
    """Cancel runs for the operator, and put out the members of any candidates among them.

    Those who are also in a shorter candidate that has passed, or is still being tested, stay.
    """
    cancelled = run_admin.cancel(connection, typed, reason, now, actor)
    for run in (one for one in cancelled if one.subject == QueueCandidate()):
        asked, live = run.request, store.live_runs(connection, run.repo_id)
        record = store.of_repo(connection, run.repo_id).get(asked.base)
        others = [one.request.heads for one in live]
        others += [one.heads for one in record.candidates if one.state == "passed"] if record else []
        staying = {head for other in others if {*other} < {*asked.heads} for head in other}
        heads = [head for head in asked.heads if head not in staying]
        found = store.landings_of(connection, run.repo_id, asked.base, heads)
        for (number, commit), landing in zip(heads, found, strict=True):
            removal = Removal(number, commit, "cancelled", run_id=asked.id, why=run.cancelled or "")
            comment = text.removal_comment(removal, asked.base, (), None)
            effects.remove(connection, run.repo_id, landing, removal, comment, now)
    return cancelled
