"""Sums up a plan: which stage the pull request is at, whom it waits for, and since when."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from bot.config.rules.features import OWNERS_GATE
from bot.model.decisions import ActJudged
from bot.model.plan import Gate, Plan
from bot.model.progress import Happening, Progress, Reasons, Stage
from bot.model.snapshot import Snapshot
from bot.policy.ledger import after_outbox
from bot.text.escape import code, one_line

MAX_HAPPENINGS, MAX_PEOPLE = 100, 30
_BY_NAME: dict[str, Stage] = {
    "draft": "draft",
    "hold": "held",
    "landing": "landing",
    "go-ahead": "maintainer",
    "condition": "maintainer",
    "export": "maintainer",
}
# With several gates open, the first of these stages is the one that the pull request is at.
_FIRST: tuple[Stage, ...] = ("landing", "draft", "held", "author", "review", "maintainer", "testing")


def _stage_of(gate: Gate, snapshot: Snapshot) -> Stage:
    failed = gate.state == "failed"
    if (gate.name == "landing" and failed) or (gate.name == "rules" and snapshot.rule_problems):
        return "maintainer"
    if gate.name in _BY_NAME:
        return _BY_NAME[gate.name]
    if gate.name in ("review", OWNERS_GATE):
        asked = snapshot.pull.last("review_requested")
        turn = max(snapshot.head_moved_at, asked.at) if asked else snapshot.head_moved_at
        return "author" if failed and any(at >= turn for at in _objectors(snapshot).values()) else "review"
    if failed:
        return "author"
    return "maintainer" if code(f"/test {snapshot.pull.head}") in gate.next_step else "testing"


def _objectors(snapshot: Snapshot) -> dict[str, datetime]:
    records = snapshot.records.rulings
    harmless = {record.id for record in records} - set(ActJudged.ids_with("objection", records))
    last = {
        event.actor.login: event
        for event in snapshot.pull.timeline
        if event.actor and event.verdict in ("approved", "changes_requested", "dismissed")
    }
    return {
        login: event.at
        for login, event in last.items()
        if event.verdict == "changes_requested" and event.id not in harmless
    }


def _people(stage: Stage, gates: list[Gate], snapshot: Snapshot, plan: Plan) -> Iterable[str]:
    pull = snapshot.pull
    author = pull.author.login if pull.author else ""
    if stage in ("author", "draft"):
        return [author]
    if stage == "held":
        holds = (*snapshot.records.holds, *plan.entries.holds)
        return [hold.account.login for hold in holds if hold.act not in plan.entries.lifted]
    names = list(pull.assignees) if stage in ("review", "maintainer") else []
    if stage == "review":
        steps = " ".join(gate.next_step for gate in gates if gate.name == OWNERS_GATE)
        owners = [owner[1:] for group in set(plan.owners.values()) for owner in group if code(owner) in steps]
        names = [*pull.reviewers, *_objectors(snapshot), *sorted(owners)] or names
    return [name for name in names if name.lower() != author.lower()]


def _first_seen_since(stage: Stage, gates: list[Gate], snapshot: Snapshot) -> datetime:
    """Estimate when a pull request that the bot sees for the first time entered its stage.

    A backlog is older than our first sight of its heads, so GitHub's own times are used.
    """
    pull = snapshot.pull
    if stage in ("merged", "closed"):
        return pull.updated_at
    last = pull.last("force_pushed", "review_requested", "review", "ready", "reopened")
    known = [gate.since for gate in gates if gate.since and gate.since != snapshot.records.head_seen_at]
    return max([*known, last.at if last else pull.created_at])


def _why(gate: Gate) -> str:
    speaks_for_itself = gate.name in (*_BY_NAME, "review", OWNERS_GATE)
    return gate.summary if speaks_for_itself else f"{code(gate.name)}: {gate.summary}"


def sum_up(snapshot: Snapshot, plan: Plan, before: Progress | None, shadow: bool) -> Progress:
    pull = replace(after_outbox(snapshot, plan.entries.errands), state=snapshot.pull.state)
    snapshot = replace(snapshot, pull=pull)
    by_stage: dict[Stage, list[Gate]] = {}
    for gate in plan.gates:
        if gate.required and gate.state != "passed" and pull.state == "open":
            by_stage.setdefault(_stage_of(gate, snapshot), []).append(gate)
    unbarred: Stage = "draft" if pull.draft else "review" if pull.reviewers and not plan.gates else "clear"
    stage = next((one for one in _FIRST if one in by_stage), unbarred) if pull.state == "open" else pull.state
    gates = by_stage.get(stage, [])
    if before is None:
        since = _first_seen_since(stage, gates, snapshot)
    else:
        since = before.since if before.stage == stage else snapshot.now
    people = {name.lower(): name for name in _people(stage, gates, snapshot, plan) if name}
    return Progress(
        snapshot.repo.id,
        pull.number,
        one_line(pull.title, 300),
        pull.author.login if pull.author else "",
        stage,
        since,
        tuple(people.values())[:MAX_PEOPLE],
        _why(gates[0]) if gates else "",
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
