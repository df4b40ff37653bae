"""Decides the review gate from approvals, requests for changes and code owners."""

from dataclasses import dataclass, replace

from bot.config.rules.codeowners import owners_of
from bot.config.rules.features import OWNERS_GATE
from bot.model.decisions.acts import ActJudged, ActOutcome
from bot.model.people import Account
from bot.model.plan import Gate, Label
from bot.model.pulls import Event
from bot.model.turns import Cause
from bot.policy import trust
from bot.policy.answers import author_answered
from bot.policy.findings import Findings, all_passed, gate
from bot.policy.inquiry import any_of
from bot.policy.ledger import Ledger
from bot.text import gates


@dataclass(frozen=True)
class ReviewState:
    findings: Findings
    objected: bool
    approved: bool
    """Someone has approved, and no more approvals are needed."""


def withdraw_dismissed(ledger: Ledger) -> None:
    """Withdraw the approvals that a dismissed review's writer had given by then.

    Dismissing a review rewrites its state on GitHub.
    """
    dismissed = {
        event.actor.id: event.at
        for event in ledger.pull.timeline
        if event.verdict == "dismissed" and event.actor
    }
    ledger.revoke(
        lambda grant: (
            grant.kind == "approve"
            and grant.account.id in dismissed
            and grant.at <= dismissed[grant.account.id]
        )
    )


def owners(ledger: Ledger) -> dict[str, tuple[str, ...]]:
    text = ledger.snapshot.codeowners
    names = (name for file in ledger.pull.files or () for name in file.names)
    return {name: owners_of(text or "", name) for name in names}


def _writer_id(ledger: Ledger, review: Event) -> int | str:
    """Return the id of a review's writer.

    If the writer is unknown, the review's own id is used, so that only a dismissal ends its objection.
    """
    if review.actor:
        return review.actor.id
    judged = ledger.recall(ActJudged(review.id))
    return review.id if judged is None or judged.reviewer is None else judged.reviewer


def _outcome(ledger: Ledger, review: Event) -> ActOutcome | None:
    judged = ledger.recall(ActJudged(review.id))
    return judged.outcome if judged else None


def _is_objection(ledger: Ledger, event: Event) -> bool:
    return event.verdict == "changes_requested" and _outcome(ledger, event) == "objection"


def _objections(ledger: Ledger) -> list[Event]:
    """Return the requests for changes that are still in force.

    They outlast pushes, and the loss of their writer's rights or account.
    """
    verdicts = {
        _writer_id(ledger, event): event
        for event in ledger.pull.timeline
        if event.verdict in ("approved", "dismissed") or _is_objection(ledger, event)
    }
    approvals = [grant for grant in ledger.grants.values() if grant.kind == "approve"]
    return [
        event
        for id, event in verdicts.items()
        if event.verdict == "changes_requested"
        if not any(grant.account.id == id and grant.at >= event.at for grant in approvals)
    ]


def _too_early(ledger: Ledger) -> list[str]:
    """Find the approvals that GitHub shows, but that were given when they could not count."""
    counted = {grant.account.id for grant in ledger.grants.values() if grant.kind == "approve"}
    early = {
        event.actor
        for event in ledger.pull.timeline
        if event.verdict == "approved" and event.actor and event.actor.id not in counted
        if _outcome(ledger, event) == "nothing"
    }
    return [gates.approved_too_early(sorted(early, key=lambda account: account.id))] if early else []


def _is_owner(ledger: Ledger, account: Account, owner: str, fresh: bool) -> bool | None:
    """Tell whether the account is this code owner. An e-mail address matches nobody, as it proves nothing."""
    name = owner.removeprefix("@").lower()
    if "/" in name and owner.startswith("@"):
        return not account.is_app and ledger.ask.in_team(account, name, fresh)
    return owner.startswith("@") and name == account.login.lower()


def _owners_gate(
    ledger: Ledger, owned: dict[str, tuple[str, ...]], approvers: list[Account], fresh: bool
) -> Gate:
    place, since = ledger.rules.place("review", "code_owners"), ledger.snapshot.head_moved_at
    if override := ledger.override(OWNERS_GATE):
        return gate(OWNERS_GATE, "passed", gates.overridden(override), place)
    if ledger.pull.files is None or ledger.snapshot.codeowners is None:
        return gate(OWNERS_GATE, Cause.FACTS_UNKNOWN, gates.FILES_UNKNOWN, place)
    groups: dict[tuple[str, ...], list[str]] = {}
    for path, names in owned.items():
        if names:
            groups.setdefault(names, []).append(path)
    missing = {
        names: paths
        for names, paths in groups.items()
        if not any_of(_is_owner(ledger, account, owner, fresh) for owner in names for account in approvers)
    }
    if missing:
        author = ledger.pull.author
        able = [gates.able_owners(names, author) for names in missing]
        cause = Cause.NEEDS_CODE_OWNER if any(able) else Cause.NO_CODE_OWNER
        found = gate(OWNERS_GATE, cause, gates.owners_missing(missing, author), place, since)
        named = sorted({owner[1:] for names in able for owner in names})
        return replace(found, people=(*ledger.pull.reviewers, *named) if named else ())
    return gate(OWNERS_GATE, "passed", gates.OWNERS_APPROVED, place)


def _is_answered(ledger: Ledger, objection: Event) -> bool:
    """Tell whether the author has answered this request for changes, or a review was asked for since."""
    asked = ledger.pull.last("review_requested")
    return (asked is not None and asked.at > objection.at) or author_answered(ledger, objection)


def _review_gate(ledger: Ledger, approvers: list[Account], objections: list[Event]) -> Gate:
    rules, pull, since = ledger.rules, ledger.pull, ledger.snapshot.head_moved_at
    place, summary = rules.place("review", "approvals"), gates.approvals(approvers, rules.review.approvals)
    if objections:
        unanswered = [event for event in objections if not _is_answered(ledger, event)]
        writers = [event.actor or Account(0, "ghost") for event in objections]
        cause = Cause.CHANGES_REQUESTED if unanswered else Cause.CHANGES_ANSWERED
        said, step = gates.changes_requested(writers) if unanswered else gates.changes_answered(writers)
        found = gate("review", cause, (f"{summary}; {said}", step), place, objections[0].at)
        return replace(found, people=(*pull.reviewers, *(one.login for one in writers if one.id)))
    if len(approvers) >= rules.review.approvals:
        return gate("review", "passed", (summary, ""), place, since)
    summary = ". ".join([summary, *trust.lapses(ledger, "approve"), *_too_early(ledger)])
    step = gates.ask_for_approval(rules.who_may("approve"), pull.reviewers)
    return replace(gate("review", Cause.NEEDS_APPROVAL, (summary, step), place, since), people=pull.reviewers)


def judge(ledger: Ledger, owned: dict[str, tuple[str, ...]], fresh: bool) -> ReviewState:
    """Decide the state of the review.

    With `fresh`, an owner's membership of a team is read again, and not taken from a few minutes ago.
    """
    rules, pull = ledger.rules, ledger.pull
    approvers = list({grant.account.id: grant.account for grant in ledger.granted("approve")}.values())
    objections = _objections(ledger) if rules.wants_review or rules.wants_landing else []
    needed, found = rules.review.approvals, Findings()
    if needed or objections:
        found.gates.append(_review_gate(ledger, approvers, objections))
    if rules.review.code_owners:
        found.gates.append(_owners_gate(ledger, owned, approvers, fresh))
    approved = bool(approvers) and all_passed(found.gates)
    if name := rules.review.awaiting_label:
        asked = pull.last("review_requested")
        waits = not all_passed(found.gates) if rules.wants_review else not approved
        requested = bool(pull.reviewers or objections or (asked and pull.last("review")))
        answered = all(_is_answered(ledger, event) for event in objections)
        awaiting = waits and requested and not pull.draft and answered
        reason = "a requested review is missing" if awaiting else "no reviewer is being waited for"
        place = rules.place("review", "awaiting_label")
        found.labels.append(Label(name, awaiting, reason, place, "fbca04", "Waits for a reviewer"))
    return ReviewState(found, bool(objections), approved)
