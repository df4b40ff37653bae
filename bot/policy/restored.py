"""Keeps the bot from repeating work after a restore from a backup.

The timeline and the checks outlive the database, so a finished check of ours stands in for its run. An act
with no record may have been obeyed, refused or never seen. It may therefore take a permission away, but never
give one.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from bot.config.rules.schema import IMPORT_CHECK, Rules
from bot.model.decisions.acts import ActJudged, Judgement
from bot.model.decisions.people import CommentPosted
from bot.model.decisions.picks import PickHandled
from bot.model.decisions.restores import RestoreCompared
from bot.model.decisions.runs import RunCancelled
from bot.model.digests import digest
from bot.model.people import Account
from bot.model.plan import Check, Plan
from bot.model.pulls import Event, ReportedCheck
from bot.model.records import Hold, Landing
from bot.model.restores import STAND_IN, Restore, result_of
from bot.model.runs import Run, RunResult
from bot.model.snapshot import Snapshot
from bot.model.subjects import PullHead
from bot.policy.difference import check_writes
from bot.policy.ledger import Ledger
from bot.policy.runs import jobs
from bot.text import restores as text

Decide = Callable[[Snapshot, Rules], Plan]


def _pending(snapshot: Snapshot) -> Restore | None:
    """Return the last restore, unless this pull request has been compared with GitHub since then."""
    restore = snapshot.records.restore
    if restore is None or snapshot.pull.created_at > restore.restored_at:
        return None
    compared = RestoreCompared(restore).id
    return None if any(one.id == compared for one in snapshot.records.rulings) else restore


def finished(reported: Iterable[ReportedCheck], number: int, name: str) -> ReportedCheck | None:
    ours = [one for one in reported if one.ours and one.external_id.startswith(f"{number}:")]
    last = max((one for one in ours if one.name == name), key=lambda one: one.id, default=None)
    return last if last and last.status == "completed" else None


def shows_any(reported: ReportedCheck, checks: Sequence[Check], number: int) -> bool:
    """Tell whether GitHub's check is word for word one of these, and so is no newer than the backup."""
    return any(not list(check_writes([check], number, "", [reported])) for check in checks)


def _base_in_doubt(ledger: Ledger, restore: Restore) -> bool:
    change = ledger.base_change
    return change is not None and change.at >= restore.taken_at.replace(microsecond=0)


def _result_from_check(
    ledger: Ledger, restore: Restore, name: str, needs: tuple[tuple[str, str], ...]
) -> RunResult | None:
    """Return the result that the job's check shows, if the records lack that run."""
    snapshot, pull = ledger.snapshot, ledger.pull
    check = finished(pull.checks, pull.number, name)
    if not check or ledger.override(name) or not (result := result_of(check.conclusion, text.FROM_CHECK)):
        return None
    ended = [run for run in snapshot.records.runs if run.request.job == name and run.result]
    if shows_any(check, [jobs.run_check(run, snapshot.public_url) for run in ended], pull.number):
        return None
    if _base_in_doubt(ledger, restore):
        result = RunResult("cancelled", text.BASE_IN_DOUBT, infrastructure=True)
    last = next(reversed(ledger.head_runs(name)), None)
    known = (
        last and last.result and (last.result.conclusion, last.request.needs) == (result.conclusion, needs)
    )
    return None if known else result


def _stand_ins(ledger: Ledger, restore: Restore) -> list[Run]:
    snapshot, pull, found = ledger.snapshot, ledger.pull, []
    newest: dict[str, str] = {}
    for name, rule in jobs.askable_jobs(ledger.rules).items():
        earlier = ledger.head_runs(name)
        newest[name] = earlier[-1].request.id if earlier else ""
        needs = tuple((need, newest[need]) for need in rule.needs)
        if result := _result_from_check(ledger, restore, name, needs):
            # Give it an id of its own, so that later runs do not pick up files of the forgotten ones.
            cause = (RestoreCompared(restore).id, newest[name])
            newest[name] = STAND_IN + digest(snapshot.repo.id, pull.number, name, pull.head, pull.base, cause)
            request = rule.run_request(
                newest[name],
                name,
                PullHead(pull.number),
                commit=pull.head,
                base=pull.base,
                base_commit=pull.base_commit,
                trusted=False,
                needs=needs,
                author=pull.author,
            )
            found.append(Run(request, snapshot.repo.id, pull.number, "done", snapshot.now, result=result))
    return found


def _landing(ledger: Ledger, restore: Restore) -> Landing | None:
    """Rebuild the record of an import from its check.

    An import that failed, or whose review was dropped, leaves no trailer, so the check is its only trace.
    """
    pull, record = ledger.pull, ledger.head_landing()
    check = finished(pull.checks, pull.number, IMPORT_CHECK)
    if pull.state != "open" or not check or _base_in_doubt(ledger, restore):
        return None
    before = record.state if record else "withdrawn"
    if check.conclusion == "success" and before in ("withdrawn", "failed"):
        return Landing(pull.head, pull.base, "imported", ledger.snapshot.now)
    if check.conclusion == "failure" and before == "withdrawn":
        return Landing(pull.head, pull.base, "failed", ledger.snapshot.now, text.IMPORT_FAILED)
    return None


def with_stand_ins(decide: Decide) -> Decide:
    """Wrap `decide` so that it works as if the records had the runs and the import that the checks show."""

    @functools.wraps(decide)
    def deciding(snapshot: Snapshot, rules: Rules) -> Plan:
        if (restore := _pending(snapshot)) is None:
            return decide(snapshot, rules)
        ledger, records = Ledger(snapshot, rules), snapshot.records
        runs, landing = tuple(_stand_ins(ledger, restore)), _landing(ledger, restore)
        records = replace(records, runs=(*records.runs, *runs))
        if landing:
            others = [one for one in records.landings if one is not ledger.head_landing()]
            records = replace(records, landings=(*others, landing))
        plan = decide(replace(snapshot, records=records), rules)
        return replace(plan, entries=replace(plan.entries, stand_ins=runs, found_landing=landing))

    return deciding


def is_forgotten(ledger: Ledger, act: Event) -> bool:
    """Tell whether an unjudged act falls in the time that a restored backup does not cover.

    The backup may not even know that the bot went live on the repository.
    """
    records = ledger.snapshot.records
    restore = records.restore
    return restore is not None and min(records.live_since, restore.taken_at) <= act.at <= restore.restored_at


def take_forgotten(ledger: Ledger, act: Event, judge: Callable[[Ledger, Event], None]) -> None:
    """Judge an act on a copy of the ledger, and keep only its holds and what it withdrew or stopped."""
    draft, records = ledger.draft(), ledger.snapshot.records
    draft.snapshot = replace(ledger.snapshot, records=replace(records, live_since=act.at))
    if records.restore and act.at >= records.restore.taken_at:
        # When a feature went live may be forgotten too, and a later time be stored in its place.
        draft.snapshot = replace(draft.snapshot, went_live={})
    # It may have been obeyed before it was edited.
    judge(draft, replace(act, edited=False))
    judged = draft.recall(ActJudged(act.id))
    assert judged
    outcome = judged.outcome
    gave = draft.grants.keys() - ledger.grants.keys() or draft.reruns or draft.signatures
    if outcome != "objection" and (gave or draft.retry_landing or outcome in ("approval", "refused")):
        outcome = "forgotten"
    ledger.holds = ledger.holds | draft.holds if act.edited else draft.holds
    ledger.revoke(lambda grant: grant.id not in draft.grants)
    # A cherry-pick that was called off stays so.
    ledger.decisions |= {id: one for id, one in draft.decisions.items() if one.outcome == PickHandled.outcome}
    for id, reason in draft.cancels.items():
        ledger.cancels[id] = reason
        ledger.mark(RunCancelled(id))
    ledger.remember(ActJudged(act.id), Judgement(outcome))


def _own_events(ledger: Ledger) -> list[Event]:
    return [event for event in ledger.pull.timeline if ledger.snapshot.is_bot(event.actor)]


def hold_by_own_label(ledger: Ledger, act: Event) -> None:
    """Record a hold for a hold label that the bot added: the comment behind it may have been deleted."""
    restore, label = _pending(ledger.snapshot), (ledger.rules.review.hold_label or "").lower()
    if not restore or ledger.holds or not ledger.snapshot.is_bot(act.actor) or act.kind != "labeled":
        return
    changes = [
        event
        for event in ledger.pull.timeline
        if event.kind in ("labeled", "unlabeled") and event.text.lower() == label
    ]
    since_backup = restore.taken_at.replace(microsecond=0) <= act.at
    if since_backup and changes and changes[-1] is act:
        ledger.holds[act.id] = Hold(act.id, act.actor or Account(0, "ghost"), act.at, text.HELD_BY_LABEL)


def drop_repeats(ledger: Ledger, commanded: int) -> None:
    """Drop the outbox items that may have been sent before the restore.

    Only those after the first `commanded` are considered: they come from rules that act once.
    """
    if (restore := _pending(ledger.snapshot)) is None:
        return
    since = [event for event in _own_events(ledger) if event.at >= restore.taken_at.replace(microsecond=0)]

    def said(words: str) -> bool:
        return any(event.kind == "comment" and event.text.endswith(words.strip()) for event in since)

    # People may have been taken off again since, and the timeline does not say who was chosen.
    ledger.outbox[commanded:] = [
        item
        for item in ledger.outbox[commanded:]
        if not (said(item.text) if item.kind == "comment" else since and item.kind in ("assign", "cc"))
    ]
    author = ledger.pull.author
    for name, rule in ledger.rules.comments.items():
        if said(rule.text.replace("{author}", f"@{author.login}" if author else "there")):
            ledger.mark(CommentPosted(name))
    ledger.mark(RestoreCompared(restore))


def notes(ledger: Ledger) -> list[str]:
    """Return the status notes on a restore. They last until a permission is given again or the head moves."""
    restore = ledger.snapshot.records.restore
    if restore is None or not ActJudged.ids_with("forgotten", ledger.decisions.values()):
        return []
    compared_at = ledger.decided_at(RestoreCompared(restore))
    renewed = any(one.source == "act" and one.at > restore.restored_at for one in ledger.grants.values())
    moved_on = compared_at is not None and ledger.snapshot.head_moved_at > compared_at
    return [] if renewed or moved_on else [text.not_obeyed_again(restore)]
