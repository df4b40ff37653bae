"""Works out the writes that would make GitHub show a plan, and no others."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bot.config.rules.schema import Rules
from bot.model.digests import digest
from bot.model.plan import Check, Label, Plan
from bot.model.pulls import ReportedCheck
from bot.model.records import OutboxItem
from bot.model.restores import is_stand_in
from bot.model.snapshot import Snapshot
from bot.model.verdicts import StoredVerdicts
from bot.model.wording import as_first_worded
from bot.model.writes import AddLabels, DeleteComment, MoveCard, PutCheck, PutComment, RemoveLabel, Write
from bot.policy.checks import passes
from bot.policy.checks.passes import CheckReport, is_green
from bot.policy.labels import styled
from bot.text.escape import fit, one_line
from bot.text.status import MARK_START, STATUS_MARK, carried_to_queue, outbox_mark


def put_check(report: CheckReport, number: int, commit: str) -> PutCheck:
    """Build the write for one check.

    Its external id has the pull request's number and a digest of the text, so the text is never read back.
    """
    check, shown = report.check, report.shown
    check = replace(check, title=one_line(check.title), summary=fit(check.summary))
    # A completed run cannot be reopened. Only a completed one has annotations, so none is doubled.
    reused = shown.id if shown and shown.status != "completed" and not report.over_unseen_pass else None
    withdraws = report.over_unseen_pass or (is_green(shown) and not is_green(check))
    return PutCheck(check, commit, f"{number}:{digest(check.for_digest)}", reused, withdraws)


def _differing(reports: Iterable[CheckReport], number: int, commit: str) -> Iterator[PutCheck]:
    for report in reports:
        write, shown = put_check(report, number, commit), report.shown
        # An update that arrives after a run was completed changes its external id, but leaves it green.
        if write.withdraws_pass or shown is None or shown.external_id != write.external_id:
            yield write


def check_writes(
    checks: Sequence[Check], number: int, commit: str, reported: Sequence[ReportedCheck]
) -> Iterator[PutCheck]:
    """Yield the writes that make this pull request's checks on a commit match `checks`.

    Checks that others have put on the commit make no difference.
    """
    mine = [one for one in reported if one.ours and one.external_id.startswith(f"{number}:")]
    latest = {one.name: one for one in sorted(mine, key=lambda one: one.id)}
    return _differing((CheckReport(check, latest.get(check.name)) for check in checks), number, commit)


def _queue_writes(snapshot: Snapshot, rules: Rules, plan: Plan, stored: StoredVerdicts) -> Iterator[PutCheck]:
    if entry := snapshot.queue_entry:
        note = carried_to_queue(snapshot.pull.head)
        own = {check.name: check for check in plan.group_checks}
        carried = [
            own.get(check.name) or replace(check, summary=f"{note}\n\n{check.summary}", annotations=())
            for check in plan.checks
        ]
        carried += passes.dropped_from_queue(snapshot, rules, plan, stored)
        yield from check_writes(carried, snapshot.pull.number, entry.commit, entry.checks)


def _says_the_same(shown: str, wanted: str) -> bool:
    return as_first_worded(shown).split() == as_first_worded(wanted).split()


def _comment_writes(snapshot: Snapshot, plan: Plan) -> Iterator[Write]:
    timeline = snapshot.pull.timeline
    ours = [
        e
        for e in timeline
        if e.kind == "comment" and snapshot.is_bot(e.actor) and e.text.startswith(STATUS_MARK)
    ]
    wordings = (plan.status or "", plan.status_as_released)
    if plan.status and not (ours and any(_says_the_same(ours[0].text, one) for one in wordings)):
        yield PutComment(plan.status, ours[0].comment_id if ours else None)
    yield from (DeleteComment(duplicate.comment_id) for duplicate in ours[1:])


def _doubled_replies(snapshot: Snapshot) -> Iterator[DeleteComment]:
    """Yield a deletion for each reply that was posted twice.

    GitHub can apply a write after it has answered with an error, and even after we have read again.
    """
    marks = set[str]()
    for event in snapshot.pull.timeline:
        mark = event.text.partition("\n")[0]
        if event.kind == "comment" and snapshot.is_bot(event.actor) and mark.startswith(MARK_START):
            if mark in marks and not mark.startswith(STATUS_MARK):
                yield DeleteComment(event.comment_id)
            marks.add(mark)


def is_done(snapshot: Snapshot, item: OutboxItem) -> bool:
    """Tell whether an outbox comment is already on GitHub, although the response to posting it was lost."""
    ours = (event.text for event in snapshot.pull.timeline if snapshot.is_bot(event.actor))
    return item.kind == "comment" and any(text.startswith(outbox_mark(item.id)) for text in ours)


def outbox_write(item: OutboxItem, rules: Rules) -> Write:
    if item.kind == "comment":
        return PutComment(fit(f"{outbox_mark(item.id)}\n{item.text}"))
    if item.kind == "edit":
        return PutComment(fit(item.text), int(item.names[0]))
    if item.kind == "label":
        return AddLabels(tuple(styled(Label(name, True, ""), rules) for name in item.names))
    return item


def _without_stand_in_results(
    snapshot: Snapshot, plan: Plan, reports: Iterable[CheckReport]
) -> list[CheckReport]:
    """Leave out reports that repeat a stand-in run's result, since its original check says more."""
    pull, runs = snapshot.pull, (*snapshot.records.runs, *plan.entries.stand_ins)
    newest = {run.request.job: run for run in runs if run.request.commit == pull.head}
    kept = {
        (one.name, one.conclusion)
        for one in pull.checks
        if one.ours and one.conclusion and one.external_id.startswith(f"{pull.number}:")
        if one.name in newest and is_stand_in(newest[one.name])
    }
    return [one for one in reports if (one.check.name, one.check.conclusion) not in kept]


def state_writes(
    snapshot: Snapshot, rules: Rules, plan: Plan, stored: StoredVerdicts | None = None
) -> list[Write]:
    """Return the writes that make GitHub show the plan, in the order in which to send them.

    A stale green check is withdrawn first, as it could let a merge through. Labels are added and removed by
    name, never replaced as a set.
    """
    pull, stored = snapshot.pull, stored or StoredVerdicts()
    reports = _without_stand_in_results(snapshot, plan, passes.head_reports(snapshot, rules, plan, stored))
    checks = [*_differing(reports, pull.number, pull.head), *_queue_writes(snapshot, rules, plan, stored)]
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
