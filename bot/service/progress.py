"""What a pass leaves for the dashboard."""

from sqlalchemy import Connection

from bot.model.plan import Plan
from bot.model.snapshot import Snapshot
from bot.policy.progress import reasons, sum_up
from bot.store import private_signs, progress


def note(connection: Connection, snapshot: Snapshot, plan: Plan, shadow: bool = False) -> None:
    """`shadow` says that nothing of the plan was carried out, so that none of it is public."""
    if snapshot.repo.private:
        # In the same transaction, so that nothing written in private is shown on older news.
        private_signs.add(connection, snapshot.repo.id)
    if snapshot.origin == "unchecked" and snapshot.pull.state == "open":
        return
    stored = progress.find(connection, snapshot.repo.id, snapshot.pull.number)
    line, why = stored if stored and stored[0].shadow == shadow else (None, None)
    now = sum_up(snapshot, plan, line, shadow)
    if (new := (now, reasons(snapshot, plan, now, why))) != stored:
        progress.save(connection, *new)
