"""Answers in one comment all of a person's acts that were refused for the same doubt about the commit.

A quick review is often an approval, a label and a command within a minute. The first gets a comment, and
each later one rewrites it, so that it offers every command that is left to send.
"""

from datetime import timedelta

from bot.model.decisions.acts import ActsDoubted, Doubt
from bot.model.digests import digest
from bot.model.people import Account
from bot.model.records import OutboxItem
from bot.policy.ledger import Ledger
from bot.text import replies
from bot.text.status import outbox_mark

# After this long the earlier answer is out of sight, and an edit of it would be missed.
TOGETHER = timedelta(minutes=5)


def _answer(ledger: Ledger, actor: Account, reason: str, new: list[Doubt]) -> None:
    snapshot, pull = ledger.snapshot, ledger.pull
    earlier: list[ActsDoubted] = []
    while ledger.is_decided(decision := ActsDoubted(actor.id, pull.head, reason, len(earlier))):
        earlier.append(decision)
    ids = {one.id: digest(snapshot.repo.id, pull.number, one.id) for one in (*earlier, decision)}
    marks = tuple(outbox_mark(ids[one.id]) for one in earlier)
    ours = (event for event in reversed(pull.timeline) if snapshot.is_bot(event.actor))
    shown = next((event for event in ours if event.text.startswith(marks)), None)
    if shown and snapshot.now - shown.at > TOGETHER:
        shown = None
    doubts = [*filter(None, [ledger.recall(earlier[-1]) if shown else None]), *new]
    merged = Doubt(
        tuple(dict.fromkeys(act for one in doubts for act in one.acts)),
        tuple(dict.fromkeys(command for one in doubts for command in one.commands)),
    )
    ledger.remember(decision, merged)
    words = replies.doubted(actor, merged.acts, reason, merged.commands, pull.head)
    if shown:
        body = f"{shown.text.splitlines()[0]}\n{words}"
        ledger.outbox.append(OutboxItem(ids[decision.id], "edit", body, (str(shown.comment_id),), "commands"))
    else:
        ledger.outbox.append(OutboxItem(ids[decision.id], "comment", words, feature="commands"))


def answer(ledger: Ledger) -> None:
    """Answer the acts in `ledger.doubts`."""
    groups: dict[tuple[Account, str], list[Doubt]] = {}
    for actor, reason, doubt in ledger.doubts:
        groups.setdefault((actor, reason), []).append(doubt)
    ledger.doubts = []
    for (actor, reason), doubts in groups.items():
        _answer(ledger, actor, reason, doubts)
