"""Decides which checks a pull request puts on its head, so that none is green unless a plan says so.

GitHub shows only the newest check run of each name on a commit, whichever pull request it was written for.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bot.config.rules.schema import Rules
from bot.model.digests import digest
from bot.model.plan import Check, Plan
from bot.model.pulls import ReportedCheck
from bot.model.snapshot import Snapshot
from bot.model.verdicts import StoredVerdicts, Verdict, Verdicts
from bot.policy import features
from bot.policy.conditions import PASSING
from bot.text import passes as text
from bot.text.gates import Words


@dataclass(frozen=True)
class CheckReport:
    """A check to show, and the check run that GitHub shows under its name."""

    check: Check
    shown: ReportedCheck | None
    over_unseen_pass: bool = False
    """Whether a green check of ours may be newer than `shown`. Only a new check run is sure to replace it."""


def is_green(check: Check | ReportedCheck | None) -> bool:
    return check is not None and check.conclusion in PASSING


def written_for(check: ReportedCheck | None) -> int | None:
    """Return the pull request for which a check run of ours was written, or None for a branch's checks."""
    number = check.external_id.partition(":")[0] if check and check.ours else ""
    return int(number) or None if number.isdecimal() else None


def shown_checks(reported: Iterable[ReportedCheck]) -> dict[str, ReportedCheck]:
    """Return, for each name, the newest check run that was written for any pull request."""
    return {one.name: one for one in sorted(reported, key=lambda one: one.id) if written_for(one)}


def waiting(name: str, words: Words, details_url: str | None = None) -> Check:
    """Build a check that waits. It stays queued, because `neutral` would count as a pass."""
    return Check(name, "queued", None, *words, details_url=details_url)


def cancelled(name: str, words: Words, details_url: str | None = None) -> Check:
    return Check(name, "completed", "cancelled", *words, details_url=details_url)


def _has_unseen_pass(verdict: Verdict | None, shown: ReportedCheck | None) -> bool:
    """Tell whether we began to write a green check that the read does not show. GitHub's reads can lag."""
    if verdict is None or verdict.passed_after is None or is_green(shown):
        return False
    return shown is None or shown.id <= verdict.passed_after


def possible_passes(reported: Iterable[ReportedCheck], stored: Mapping[str, Verdict]) -> list[str]:
    """Return the names of our checks that are green on a commit, or may be by now."""
    shown = shown_checks(reported)
    return [
        name
        for name in sorted({*shown, *stored})
        if is_green(shown.get(name)) or _has_unseen_pass(stored.get(name), shown.get(name))
    ]


def _dropped(
    snapshot: Snapshot, rules: Rules, plan: Plan, reported: Sequence[ReportedCheck], stored: StoredVerdicts
) -> Iterator[Check]:
    """Yield an ending for each green or unfinished check that the plan no longer has."""
    if snapshot.origin == "unchecked":
        # The plan is empty only until the mirror has said whose commit this is.
        return
    own, sharing = stored.own.checks if stored.own else {}, {other.pull for other in stored.others}
    green = possible_passes(reported, own)
    unfinished = [
        name
        for name, shown in shown_checks(reported).items()
        if shown.status != "completed" and written_for(shown) not in sharing
    ]
    for name in sorted({*green, *unfinished} - {check.name for check in plan.checks}):
        if features.of_check(rules, name) not in snapshot.dormant:
            yield cancelled(name, text.NOT_IN_RULES, snapshot.page)
        elif name in green and (stored.has_written or name in own):
            yield cancelled(name, text.NOT_LIVE, snapshot.page)


def _on_shared_commit(
    number: int, check: Check, shown: ReportedCheck | None, stored: StoredVerdicts
) -> Check | None:
    """Return the check to report on a commit that pull requests share, or None to leave what is shown.

    Each pull request leaves another's check run alone where that gives the right result, so that they do not
    keep overwriting each other.
    """
    name = check.name
    writer = next((other for other in stored.others if other.pull == written_for(shown)), None)
    blocked_already = writer is not None and not writer.passes(name) and not is_green(shown)
    if not is_green(check):
        # Each new text is shown once: a contributor can sign only an agreement that their check has shown.
        before = stored.own.checks.get(name) if stored.own else None
        return None if blocked_already and before and before.reported == digest(check.for_digest) else check
    against = [one.pull for one in stored.others if one.state != "undecided" and not one.passes(name)]
    if against:
        words = text.waits_for_others(number, sorted(against))
        return None if blocked_already else waiting(name, words, check.details_url)
    undecided = any(other.state == "undecided" for other in stored.others)
    return None if undecided or (writer and is_green(shown)) else check


def head_reports(snapshot: Snapshot, rules: Rules, plan: Plan, stored: StoredVerdicts) -> list[CheckReport]:
    """Return the checks that the pull request should show on its head."""
    pull = snapshot.pull
    shown, own = shown_checks(pull.checks), stored.own.checks if stored.own else {}
    if pull.state != "open":
        # The commit's checks now belong to the pull requests that are still open on it.
        return [] if stored.others else [CheckReport(check, shown.get(check.name)) for check in plan.checks]
    reports = []
    for check in (*plan.checks, *_dropped(snapshot, rules, plan, pull.checks, stored)):
        current = shown.get(check.name)
        if not is_green(check) and _has_unseen_pass(own.get(check.name), current):
            reports.append(CheckReport(check, current, over_unseen_pass=True))
        elif wanted := _on_shared_commit(pull.number, check, current, stored):
            reports.append(CheckReport(wanted, current))
    return reports


def dropped_from_queue(snapshot: Snapshot, rules: Rules, plan: Plan, stored: StoredVerdicts) -> list[Check]:
    """Return the endings of dropped checks for the merge queue's commit.

    That commit belongs to one pull request, and loses the same checks as its head.
    """
    reported = snapshot.queue_entry.checks if snapshot.queue_entry else ()
    return list(_dropped(snapshot, rules, plan, reported, StoredVerdicts(has_written=stored.has_written)))


def verdicts_of(snapshot: Snapshot, plan: Plan, stored: StoredVerdicts) -> Verdicts:
    """Return the verdicts to store before the plan's checks are written."""
    pull = snapshot.pull
    if pull.state != "open":
        return Verdicts(pull.number, "")
    shown, own = shown_checks(pull.checks), stored.own.checks if stored.own else {}
    planned, green = {check.name: check for check in plan.checks}, possible_passes(pull.checks, own)
    checks = {}
    for name in (*planned, *(name for name in green if stored.has_written or name in own)):
        before, passes = own.get(name, Verdict(False)), is_green(planned.get(name))
        newest = max(before.passed_after or 0, shown[name].id if name in shown else 0)
        checks[name] = Verdict(passes, newest if passes or name in green else None, before.reported)
    statuses = {check.status for check in plan.checks} | {check.status for check in shown.values()}
    return Verdicts(
        pull.number,
        pull.head,
        checks,
        waiting=bool(statuses - {"completed"} or stored.others),
        queue_commit=snapshot.queue_entry.commit if snapshot.queue_entry else None,
        givers=plan.givers,
    )


def without_new_passes(verdicts: Verdicts, stored: StoredVerdicts) -> Verdicts:
    """Return the verdicts without any new pass, for a read that lacks some announced change.

    That change may be a hold, so other pull requests on the commit must not rely on such a pass.
    """
    checks = {
        name: one if stored.own and stored.own.passes(name) else replace(one, passes=False)
        for name, one in verdicts.checks.items()
    }
    return replace(verdicts, checks=checks)


def after_reporting(verdicts: Verdicts, plan: Plan) -> Verdicts:
    """Return the verdicts to store once all of the plan's checks have been written."""
    texts = {check.name: digest(check.for_digest) for check in plan.checks}
    checks = {name: replace(one, reported=texts.get(name, "")) for name, one in verdicts.checks.items()}
    return replace(verdicts, checks=checks)
