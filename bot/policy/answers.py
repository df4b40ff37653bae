"""Tells whether the author has answered something that was asked of them."""

from bot.model.pulls import Event
from bot.policy.ledger import Ledger


def _is_reply(event: Event) -> bool:
    """Tell whether an entry says something to a person. A reply on the diff shows as a review."""
    lines = [line.strip() for line in event.text.splitlines() if line.strip()]
    return event.kind == "review" or (event.kind == "comment" and any(line[0] != "/" for line in lines))


def author_answered(ledger: Ledger, asked: Event) -> bool:
    """Tell whether the author has pushed or replied since `asked`. A bare command is no reply."""
    snapshot, timeline = ledger.snapshot, ledger.pull.timeline
    if snapshot.head_moved_at > asked.at and asked.commit != ledger.pull.head:
        # The first sight of a backlog's head is no push.
        first_sight = not asked.commit and asked.at < snapshot.records.live_since
        pushed = ledger.pull.last("force_pushed")
        if not first_sight or (pushed and pushed.at > asked.at):
            return True
    later = timeline[timeline.index(asked) + 1 :]
    return any(event.actor and ledger.is_author(event.actor) and _is_reply(event) for event in later)
