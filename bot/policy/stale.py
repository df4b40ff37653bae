"""Posts a reminder on a pull request whose author lets their turn pass, and later closes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.model.decisions.stale import AuthorsTurnBegan, AuthorsTurnEnded, StaleClosed, StaleReminded
from bot.model.plan import Gate, Label
from bot.model.turns import Cause
from bot.policy.answers import owes_an_answer
from bot.policy.conditions import Facts
from bot.policy.ledger import Ledger
from bot.policy.turns import whose_turn
from bot.text import stale as text
from bot.text.phrases import moment


@dataclass(frozen=True)
class _Clock:
    """The author's present turn, or their next. It starts again whenever a person does something."""

    began: AuthorsTurnBegan
    since: datetime
    reminded: StaleReminded


def _last_activity(ledger: Ledger) -> datetime:
    """Return the time of the last push or person's act.

    The bot's first sight of it and going live count too, so that a backlog is not stale on the first day.
    """
    acts = (event.at for event in ledger.pull.timeline if event.actor and not event.actor.is_app)
    moved_at = ledger.snapshot.head_moved_at
    return max([moved_at, ledger.snapshot.went_live.get("stale", moved_at), *acts])


def _clock(ledger: Ledger) -> _Clock:
    """Read the clock. A turn can begin with nobody's act, as when the base gains a conflicting change."""
    active, turns = _last_activity(ledger), 0
    while ledger.is_decided(AuthorsTurnEnded(began := AuthorsTurnBegan(active, turns))):
        turns += 1
    since = ledger.decided_at(began) or ledger.snapshot.now
    return _Clock(began, since, StaleReminded(since if turns else active))


def _is_running(facts: Facts, gates: Sequence[Gate]) -> bool | None:
    """Tell whether the clock runs, or return None if that is not known."""
    ledger, rules = facts.ledger, facts.ledger.rules
    # Where `review` is not live, the hold label is another tool's, and no hold is recorded for it.
    labelled = not ledger.has("review") and (rules.review.hold_label or "").lower() in facts.labels
    if ledger.holds or labelled:
        return False
    if whose_turn(ledger.pull, gates).owner == "author":
        return facts.evaluate(rules.stale.when)
    if any(gate.cause is Cause.FACTS_UNKNOWN for gate in gates):
        return None
    # Where no gate follows the review, only the conversation tells whose turn it is.
    follows_review = ledger.has("review") and (rules.wants_review or rules.wants_landing)
    return not follows_review and owes_an_answer(ledger) and facts.evaluate(rules.stale.when)


def _is_stale(facts: Facts, clock: _Clock) -> bool:
    ledger = facts.ledger
    assert ledger.rules.stale.after is not None
    facts.wake_times.append(due := clock.since + ledger.rules.stale.after)
    return ledger.is_decided(clock.reminded) or ledger.snapshot.now >= due


def _is_on(ledger: Ledger) -> bool:
    return ledger.rules.stale.after is not None and ledger.has("stale")


def stale_label(facts: Facts, gates: Sequence[Gate]) -> list[Label]:
    ledger, rules = facts.ledger, facts.ledger.rules
    if not _is_on(ledger):
        return []
    clock, running = _clock(ledger), _is_running(facts, gates)
    if running is None and ledger.is_decided(clock.reminded):
        return []
    reason = f"the author's turn since {moment(clock.since)}" if running else "its clock is not running"
    stale = bool(running) and _is_stale(facts, clock)
    about = "Nothing has happened for long"
    return [Label(rules.stale.label, stale, reason, rules.place("stale"), "795548", about)]


def _author_can_reopen(ledger: Ledger) -> bool:
    return ledger.has("commands") and not {"author", "anyone"}.isdisjoint(ledger.rules.who_may("reopen"))


def remind_and_close(facts: Facts, gates: Sequence[Gate]) -> None:
    ledger, rule = facts.ledger, facts.ledger.rules.stale
    if not _is_on(ledger) or (running := _is_running(facts, gates)) is None:
        return
    clock = _clock(ledger)
    if not running:
        if ledger.is_decided(clock.began) or ledger.is_decided(clock.reminded):
            ledger.mark(AuthorsTurnEnded(clock.began))
        return
    ledger.mark(clock.began)
    if not _is_stale(facts, clock):
        return
    if not ledger.is_decided(clock.reminded):
        assert rule.after is not None
        turn = whose_turn(ledger.pull, gates)
        reminder = text.reminder(rule.text, ledger.pull.author, turn, rule.after, rule.close_after)
        ledger.send(clock.reminded.id, "comment", reminder, feature="stale")
    reminded_at, closed = ledger.mark(clock.reminded), StaleClosed(clock.reminded)
    if rule.close_after is not None and not ledger.is_decided(closed):
        facts.wake_times.append(due := reminded_at + rule.close_after)
        if ledger.snapshot.now >= due:
            ledger.mark(closed)
            ledger.send(
                closed.id,
                "comment",
                text.closing(rule.close_after, _author_can_reopen(ledger)),
                feature="stale",
            )
            ledger.send(closed.id, "close", feature="stale")
