"""Posts a reminder on a pull request where nothing happens, and later closes it."""

from datetime import datetime

from bot.model.decisions import StaleClosed, StaleReminded
from bot.model.plan import Label
from bot.policy.conditions import Facts
from bot.policy.ledger import Ledger
from bot.text import replies
from bot.text.phrases import moment


def _last_activity(ledger: Ledger) -> datetime:
    """Return the time of the last push or person's act.

    The bot's first sight of it and going live count too, so that a backlog is not stale on the first day.
    """
    acts = (event.at for event in ledger.pull.timeline if event.actor and not event.actor.is_app)
    moved_at = ledger.snapshot.head_moved_at
    return max([moved_at, ledger.snapshot.went_live.get("stale", moved_at), *acts])


def _is_stale(facts: Facts) -> bool | None:
    ledger, rule = facts.ledger, facts.ledger.rules.stale
    # Where `review` is not live, the hold label is another tool's, and no hold is recorded for it.
    labelled = not ledger.has("review") and (ledger.rules.review.hold_label or "").lower() in facts.labels
    if rule.after is None or ledger.holds or labelled:
        return False
    if not (applies := facts.evaluate(rule.when)):
        return applies
    facts.wake_times.append(due := _last_activity(ledger) + rule.after)
    return ledger.snapshot.now >= due


def stale_label(facts: Facts) -> list[Label]:
    rules = facts.ledger.rules
    if rules.stale.after is None or not facts.ledger.has("stale") or (stale := _is_stale(facts)) is None:
        return []
    reason = f"last active {moment(_last_activity(facts.ledger))}"
    return [
        Label(
            rules.stale.label, stale, reason, rules.place("stale"), "795548", "Nothing has happened for long"
        )
    ]


def remind_and_close(facts: Facts) -> None:
    ledger, rule = facts.ledger, facts.ledger.rules.stale
    if rule.after is None or not ledger.has("stale") or not _is_stale(facts):
        return
    reminded = StaleReminded(_last_activity(ledger))
    closed = StaleClosed(reminded)
    if not ledger.is_decided(reminded):
        reminder = replies.stale_reminder(ledger.pull.author, rule.after, rule.close_after)
        ledger.send(reminded.id, "comment", reminder, feature="stale")
    reminded_at = ledger.mark(reminded)
    if rule.close_after is not None and not ledger.is_decided(closed):
        facts.wake_times.append(due := reminded_at + rule.close_after)
        if ledger.snapshot.now >= due:
            ledger.mark(closed)
            ledger.send(closed.id, "comment", replies.stale_closing(rule.close_after), feature="stale")
            ledger.send(closed.id, "close", feature="stale")
