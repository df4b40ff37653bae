"""What a pass leaves for the dashboard."""

from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from bot.model.plan import Plan
from bot.model.progress import Stage
from bot.model.pulls import Pull
from bot.model.snapshot import Snapshot
from bot.policy.progress import reasons, sum_up
from bot.store import private_signs, progress
from bot.text import limits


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


def note_refusal(connection: Connection, repo_id: int, pull: Pull, limit: str, now: datetime) -> None:
    """Replace the stage and the gates of a pull request that is past a limit, as they no longer hold."""
    if (stored := progress.find(connection, repo_id, pull.number)) is None:
        return
    line, why = stored
    stage: Stage = "author" if pull.state == "open" else pull.state
    line = replace(
        line,
        stage=stage,
        since=line.since if line.stage == stage else now,
        waits_for=(line.author,) if stage == "author" and line.author else (),
        reason=limits.in_short(limit) if stage == "author" else "",
    )
    if (new := (line, replace(why, gates=()))) != stored:
        progress.save(connection, *new)
