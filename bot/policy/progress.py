"""Sums up a plan: which stage the pull request is at, whom it waits for, and since when."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from bot.model.plan import Gate, Plan, Turn
from bot.model.progress import Happening, Progress, Reasons, Stage
from bot.model.snapshot import Snapshot
from bot.policy.ledger import after_outbox
from bot.policy.turns import whose_turn
from bot.text.escape import one_line
from bot.text.turns import state_of

MAX_HAPPENINGS, MAX_PEOPLE = 100, 30


def _first_seen_since(stage: Stage, gates: Iterable[Gate], snapshot: Snapshot) -> datetime:
    """Estimate when a pull request that the bot sees for the first time entered its stage.

    A backlog is older than our first sight of its heads, so GitHub's own times are used.
    """
    pull = snapshot.pull
    if stage in ("merged", "closed"):
        return pull.updated_at
    last = pull.last("force_pushed", "review_requested", "review", "ready", "reopened")
    known = [gate.since for gate in gates if gate.since and gate.since != snapshot.records.head_seen_at]
    return max([*known, last.at if last else pull.created_at])


def _since(turn: Turn, snapshot: Snapshot, before: Progress | None) -> datetime:
    """Return when the turn began. It begins anew when someone is added, who has not had it for longer."""
    if before is None:
        return _first_seen_since(turn.stage, turn.gates, snapshot)
    added = set(map(str.lower, turn.people[:MAX_PEOPLE])) - set(map(str.lower, before.waits_for))
    return before.since if before.stage == turn.stage and not added else snapshot.now


def sum_up(snapshot: Snapshot, plan: Plan, before: Progress | None, shadow: bool) -> Progress:
    pull = replace(after_outbox(snapshot, plan.entries.errands), state=snapshot.pull.state)
    turn = whose_turn(pull, plan.gates) if pull.state == "open" else Turn("nobody", pull.state)
    return Progress(
        snapshot.repo.id,
        pull.number,
        one_line(pull.title, 300),
        pull.author.login if pull.author else "",
        turn.stage,
        _since(turn, replace(snapshot, pull=pull), before),
        turn.people[:MAX_PEOPLE],
        state_of(turn.gates[0]) if turn.gates else "",
        shadow,
    )


def _events(snapshot: Snapshot) -> Iterable[Happening]:
    """Return the timeline's entries for the dashboard.

    Of a comment only the command is kept, so that what its writer deletes is gone here too.
    """
    for event in snapshot.pull.timeline:
        subject = event.verdict or event.text
        if event.kind == "comment":
            subject = "".join(event.text.split(maxsplit=1)[:1])
            if not subject.startswith("/") or snapshot.is_bot(event.actor):
                continue
        elif event.kind == "review" and not event.verdict:
            continue
        merged = snapshot.pull.state == "merged" and event is snapshot.pull.last("closed")
        yield Happening(
            "merged" if merged else event.kind,
            event.at,
            event.actor.login if event.actor else "",
            subject[:100],
        )


def reasons(snapshot: Snapshot, plan: Plan, now: Progress, before: Reasons | None) -> Reasons:
    """Build the reasons that the dashboard shows. A closed pull request keeps its last gates and labels."""
    pull, changes = snapshot.pull, list(before.changes if before else ())
    if before and before.head != pull.head:
        changes.append(Happening("head", snapshot.head_moved_at, subject=pull.head))
    if now.stage != next((one.subject for one in reversed(changes) if one.kind == "stage"), None):
        changes.append(Happening("stage", snapshot.now if before else now.since, subject=now.stage))
    gates, labels = plan.gates, plan.labels
    if before and pull.state != "open":
        gates = (*(gate for gate in before.gates if gate.name not in ("landing", "export")), *gates)
        labels = tuple({label.name: label for label in (*before.labels, *labels)}.values())
    events = tuple(_events(snapshot))[-MAX_HAPPENINGS:]
    kept = tuple(changes[-MAX_HAPPENINGS:])
    return Reasons(pull.head, pull.base, pull.created_at, gates, labels, events, kept)
