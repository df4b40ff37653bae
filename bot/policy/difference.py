"""The writes that would make GitHub show a plan, and no others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bot.config.rules import Rules
from bot.model.plan import Check, Label, Plan
from bot.model.pulls import ReportedCheck
from bot.model.records import Errand
from bot.model.restores import is_stand_in
from bot.model.snapshot import Snapshot
from bot.model.writes import AddLabels, DeleteComment, MoveCard, PutCheck, PutComment, RemoveLabel, Write
from bot.policy.conditions import PASSING
from bot.policy.labels import styled
from bot.policy.ledger import digest
from bot.text.escape import fit, one_line
from bot.text.status import MARK_START, STATUS_MARK, carried_to_queue, errand_mark


def check_writes(
    checks: Sequence[Check], number: int, commit: str, reported: Sequence[ReportedCheck]
) -> Iterator[PutCheck]:
    """A check run's external id holds its pull request and a digest of its text, so nothing is read back."""
    mine = [one for one in reported if one.ours and one.external_id.startswith(f"{number}:")]
    latest = {one.name: one for one in sorted(mine, key=lambda one: one.id)}
    for check in checks:
        check = replace(check, title=one_line(check.title), summary=fit(check.summary))
        external_id, current = f"{number}:{digest(check)}", latest.get(check.name)
        if current is None or current.external_id != external_id:
            # A completed run cannot be reopened. Only a completed one has annotations, so none is doubled.
            reusable = current is not None and current.status != "completed"
            withdraws = (
                current is not None and current.conclusion in PASSING and check.conclusion not in PASSING
            )
            yield PutCheck(
                check, commit, external_id, current.id if current and reusable else None, withdraws
            )


def _queue_writes(snapshot: Snapshot, plan: Plan) -> Iterator[PutCheck]:
    if entry := snapshot.queue_entry:
        note = carried_to_queue(snapshot.pull.head)
        carried = [
            replace(check, summary=f"{note}\n\n{check.summary}", annotations=()) for check in plan.checks
        ]
        yield from check_writes(carried, snapshot.pull.number, entry.commit, entry.checks)


def _comment_writes(snapshot: Snapshot, plan: Plan) -> Iterator[Write]:
    timeline = snapshot.pull.timeline
    ours = [
        e
        for e in timeline
        if e.kind == "comment" and snapshot.is_bot(e.actor) and e.text.startswith(STATUS_MARK)
    ]
    if plan.status and (not ours or ours[0].text.split() != plan.status.split()):
        yield PutComment(plan.status, ours[0].comment_id if ours else None)
    yield from (DeleteComment(duplicate.comment_id) for duplicate in ours[1:])


def _doubled_replies(snapshot: Snapshot) -> Iterator[DeleteComment]:
    """GitHub can take a write after it has answered with an error, and after we have looked again."""
    marks = set[str]()
    for event in snapshot.pull.timeline:
        mark = event.text.partition("\n")[0]
        if event.kind == "comment" and snapshot.is_bot(event.actor) and mark.startswith(MARK_START):
            if mark in marks and not mark.startswith(STATUS_MARK):
                yield DeleteComment(event.comment_id)
            marks.add(mark)


def is_done(snapshot: Snapshot, errand: Errand) -> bool:
    """Whether a comment is there although the reply to posting it was lost."""
    ours = (event.text for event in snapshot.pull.timeline if snapshot.is_bot(event.actor))
    return errand.kind == "comment" and any(text.startswith(errand_mark(errand.id)) for text in ours)


def errand_write(errand: Errand, rules: Rules) -> Write:
    if errand.kind == "comment":
        return PutComment(fit(f"{errand_mark(errand.id)}\n{errand.text}"))
    if errand.kind == "label":
        return AddLabels(tuple(styled(Label(name, True, ""), rules) for name in errand.names))
    return errand


def _news(snapshot: Snapshot, plan: Plan) -> list[Check]:
    """The check that a stand-in was made from says more than the stand-in could, so it stays."""
    pull, runs = snapshot.pull, (*snapshot.records.runs, *plan.entries.stand_ins)
    newest = {run.request.job: run for run in runs if run.request.commit == pull.head}
    kept = {
        (one.name, one.conclusion)
        for one in pull.checks
        if one.ours and one.conclusion and one.external_id.startswith(f"{pull.number}:")
        if one.name in newest and is_stand_in(newest[one.name])
    }
    return [check for check in plan.checks if (check.name, check.conclusion) not in kept]


def state_writes(snapshot: Snapshot, rules: Rules, plan: Plan) -> list[Write]:
    """A pass is withdrawn first, as it could let a merge through. Labels never change as a set."""
    pull = snapshot.pull
    checks = [
        *check_writes(_news(snapshot, plan), pull.number, pull.head, pull.checks),
        *_queue_writes(snapshot, plan),
    ]
    writes: list[Write] = [write for write in checks if write.withdraws_pass]
    present = {name.lower(): name for name in pull.labels}
    if added := tuple(label for label in plan.labels if label.present and label.name.lower() not in present):
        writes.append(AddLabels(added))
    writes += [write for write in checks if not write.withdraws_pass]
    unwanted = [label.name.lower() for label in plan.labels if not label.present]
    writes += [RemoveLabel(present[name]) for name in unwanted if name in present]
    if "status" not in snapshot.dormant:
        writes += [*_comment_writes(snapshot, plan), *_doubled_replies(snapshot)]
    if rules.board.project and plan.column and plan.column != snapshot.records.column:
        writes.append(MoveCard(rules.board.project, rules.board.field, plan.column))
    return writes
