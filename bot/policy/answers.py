"""Tells whether the author has answered something that was asked of them."""

from dataclasses import replace

from bot.model.modes import Feature
from bot.model.plan import Label
from bot.model.pulls import Event
from bot.model.turns import Cause
from bot.policy.findings import Findings, gate
from bot.policy.ledger import Ledger
from bot.text import gates


def _is_reply(event: Event) -> bool:
    """Tell whether an entry says something to a person.

    A reply on the diff shows as a review, and of a comment without commands no text is kept.
    """
    lines = [line.strip() for line in event.text.splitlines() if line.strip()]
    only_commands = bool(lines) and all(line[0] == "/" for line in lines)
    return event.kind == "review" or (event.kind == "comment" and not only_commands)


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


def owes_an_answer(ledger: Ledger) -> bool:
    """Tell whether another person had the last word, and it was not an approval."""
    others = (
        event
        for event in reversed(ledger.pull.timeline)
        if event.actor and not (event.actor.is_app or ledger.is_author(event.actor)) and _is_reply(event)
    )
    last = next(others, None)
    return last is not None and last.verdict != "approved" and not author_answered(ledger, last)


def _labelled(ledger: Ledger, name: str) -> Event | None:
    """Find the event that put this label on. There is none yet for one that the bot is about to add."""
    if name.lower() not in map(str.lower, ledger.snapshot.pull.labels):
        return None
    events = reversed(ledger.pull.timeline)
    return next((one for one in events if one.kind == "labeled" and one.text.lower() == name.lower()), None)


def awaited(ledger: Ledger) -> Findings:
    """Make it the author's turn while a label awaits their answer, and take it off once they have answered.

    The gate is optional, since a label that the author can clear with any remark should guard nothing.
    """
    rules, found, present = ledger.rules, Findings(), {name.lower() for name in ledger.pull.labels}
    for name, rule in rules.labels.items():
        if not (rule.awaits_author and name.lower() in present):
            continue
        asked, place = _labelled(ledger, name), rules.place("labels", name)
        if asked and author_answered(ledger, asked):
            found.labels.append(Label(name, False, "the author has answered", place))
        elif not found.gates and (ledger.has("labels") or ledger.has("stale")):
            words, since = gates.awaits_response(name), asked.at if asked else None
            waiting = gate("response", Cause.AWAITING_RESPONSE, words, place, since)
            feature: Feature = "labels" if ledger.has("labels") else "stale"
            found.gates.append(replace(waiting, required=False, feature=feature))
    return found
