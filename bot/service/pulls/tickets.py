"""Keeps a pull request's place in the merge queue true to its latest plan."""

from dataclasses import replace

from sqlalchemy import Connection

from bot.model.controls import AuditEntry
from bot.model.decisions.queue import MovedToFront
from bot.model.records import DecisionRecord
from bot.service.pulls import landings
from bot.service.pulls.snapshot import Evaluation
from bot.store import audit
from bot.text.queue.members import MERGED_BY_HAND


def _audit_move(connection: Connection, repo_id: int, pull: int, record: DecisionRecord) -> None:
    actor, reason = MovedToFront("").read(record)
    entry = AuditEntry(
        record.at, "prioritise", actor.login, repo_id, pull, "", "merge queue", reason, actor.id
    )
    audit.add(connection, entry, f"prioritise:{repo_id}:{pull}:{record.id}")


def follow(connection: Connection, seen: Evaluation) -> None:
    """Renew the head's ticket if it has changed, and take any other commit of the pull request out."""
    snapshot, plan, pull = seen.snapshot, seen.plan, seen.snapshot.pull
    key = (snapshot.repo.id, pull.number)
    for record in MovedToFront.among(plan.entries.rulings):
        _audit_move(connection, *key, record)
    for landing in (
        one for one in snapshot.records.landings if one.state in ("wanted", "started", "waiting")
    ):
        if pull.state == "open" and (landing.commit, landing.base) == (pull.head, pull.base):
            if plan.ready and plan.ticket != landing.ticket:
                landings.set_ticket(connection, *key, replace(landing, ticket=plan.ticket))
        elif landing.ticket and landing.state == "wanted":
            is_merged = pull.state == "merged" and (landing.commit, landing.base) == (pull.head, pull.base)
            if is_merged and (landing.ticket.cleared_at or snapshot.is_bot(pull.merged_by)):
                # GitHub's auto-merge was quicker, or the answer to the bot's own merge was lost.
                # The queue records that, and goes on with its batch.
                continue
            left = replace(landing, state="withdrawn", at=snapshot.now)
            landings.request(connection, *key, replace(left, reason=MERGED_BY_HAND if is_merged else ""))
