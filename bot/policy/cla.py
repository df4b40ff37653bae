"""Checks the contributor agreement: the opener, every author and every co-author must be covered by it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Literal

from bot.config.rules.cla import OutsideVerdict
from bot.model.cla import Agreement, Listing, mail_domain
from bot.model.decisions.cla import AgreementCheckPlanned, AgreementCheckWritten, AgreementShown
from bot.model.people import Account
from bot.model.plan import Check, GateState, Label, Plan
from bot.model.pulls import Identity
from bot.model.records import DecisionRecord
from bot.model.snapshot import Snapshot
from bot.model.turns import Cause
from bot.policy.checks.passes import written_for
from bot.policy.conditions import outside_checks
from bot.policy.difference import check_writes
from bot.policy.findings import Findings, check_of, gate
from bot.policy.inquiry import any_of
from bot.policy.ledger import Ledger
from bot.policy.picks import pick_heads
from bot.text import cla as text
from bot.text import gates

# For this long after someone asks for a new check, teams are read afresh.
_JUST_ASKED = timedelta(minutes=1)


@dataclass(frozen=True)
class _Verdict:
    outcome: Cause | Literal["passed"]
    words: gates.Words
    title: str = ""
    details: str = ""


@dataclass
class _People:
    """Everyone who is not exempt, each with their commits."""

    accounts: dict[Account, list[str]] = field(default_factory=dict)
    unlinked: dict[Identity, list[str]] = field(default_factory=dict)
    domains: set[tuple[int, str | None]] = field(default_factory=set)
    """Each account's id, with the domain of each commit address that GitHub links to it."""


def agreement(ledger: Ledger) -> Agreement | None:
    return next((one for one in ledger.snapshot.agreements if one.id == ledger.rules.cla.agreement), None)


def shown_by(ledger: Ledger, agreement: Agreement, at: datetime) -> bool:
    """Tell whether this very text had been shown here by then, so that nobody signs it unseen."""
    shown = AgreementShown(agreement)
    if (shown_at := ledger.decided_at(shown)) is None or shown_at.replace(microsecond=0) > at:
        return False
    # That is stored before its check is written, and the write may have failed.
    pull, name = ledger.pull, ledger.rules.cla.check
    written = [one.external_id for one in pull.checks if one.name == name and written_for(one) == pull.number]
    if not written:
        written_at = ledger.decided_at(AgreementCheckWritten(shown.id))
        return written_at is not None and written_at.replace(microsecond=0) <= at
    return any(ledger.is_decided(AgreementCheckPlanned(shown.id, external_id)) for external_id in written)


def _note_shown(ledger: Ledger, agreement: Agreement, check: Check) -> None:
    shown = AgreementShown(agreement)
    ledger.remember(shown, ledger.pull.head)
    [write] = check_writes([check], ledger.pull.number, ledger.pull.head, ())
    ledger.mark(AgreementCheckPlanned(shown.id, write.external_id))


def receipts(snapshot: Snapshot, plan: Plan, written: Collection[str]) -> list[DecisionRecord]:
    """Return the records to store once GitHub has checks with these external ids.

    They prove that the agreement was shown, even after the head that has the checks is replaced.
    """
    external_ids = {*written, *(one.external_id for one in snapshot.pull.checks if one.ours)}
    missing = AgreementCheckWritten.missing(external_ids, (*snapshot.records.rulings, *plan.entries.rulings))
    return [receipt.record(None, snapshot.now) for receipt in missing]


def page_only(ledger: Ledger, agreement: Agreement) -> str:
    return text.page_only(agreement, ledger.snapshot.public_url)


def _people(ledger: Ledger) -> _People:
    exempt = {entry.lower().removeprefix("@") for entry in ledger.rules.cla.exempt}
    found, by_id = _People(), dict[int, Account]()

    def require(account: Account, *commits: str) -> None:
        # An App's address may pair any id with an exempt name. That must not make the id exempt.
        if account.login.lower() not in exempt:
            found.accounts.setdefault(by_id.setdefault(account.id, account), []).extend(commits)

    if (opener := ledger.pull.author) and ledger.snapshot.origin != "pick":
        require(opener)
    landed_before = pick_heads.landed_before(ledger)
    for commit in (one for one in ledger.pull.commits or () if one.id not in landed_before):
        for identity in dict.fromkeys(commit.authors):
            if "@" in identity.email and identity.email.isascii() and identity.email.lower() in exempt:
                continue
            if identity.account:
                require(identity.account, commit.id)
                found.domains.add((identity.account.id, mail_domain(identity.email)))
            else:
                found.unlinked.setdefault(identity, []).append(commit.id)
    return found


def _just_asked(ledger: Ledger) -> bool:
    snapshot = ledger.snapshot
    return any(
        snapshot.now - event.at < _JUST_ASKED and not snapshot.is_bot(event.actor)
        for event in ledger.pull.timeline
        if event.kind == "rerun" or "/cla" in event.text.lower() or "/check-cla" in event.text.lower()
    )


def _versions_signed(ledger: Ledger, agreement: Agreement, account: Account) -> list[str]:
    held = (*ledger.snapshot.records.signatures, *ledger.signatures)
    return [one.version for one in held if (one.agreement, one.account.id) == (agreement.id, account.id)]


def _names(listing: Listing, account: Account, people: _People) -> bool:
    if listing.kind == "domain":
        return (account.id, listing.name) in people.domains
    return listing.kind == "account" and listing.github_id == account.id


def _is_covered(ledger: Ledger, agreement: Agreement, account: Account, people: _People) -> bool | None:
    """Tell whether an agreement covers an account, or return None if that is not known yet.

    Teams are tried last, as only they cost a call to GitHub.
    """
    records = ledger.snapshot.records
    if any(map(agreement.accepts, _versions_signed(ledger, agreement, account))):
        return True
    listings = list(filter(agreement.honours, records.listings))
    if any(_names(one, account, people) for one in listings):
        return True
    if (agreement.id, account.login.lower()) in records.unbound:
        return None
    teams = (one for one in listings if one.kind == "team")
    return any_of(ledger.ask.in_listed_team(account, team, _just_asked(ledger)) for team in teams)


def _why_uncovered(
    ledger: Ledger, agreement: Agreement, account: Account, people: _People
) -> text.WhyUncovered:
    """Tell why an account that is not covered once was, if it was."""
    records = ledger.snapshot.records
    listed = (one for one in records.listings if one.agreement == agreement.id)
    lapsed = [one for one in listed if one.company not in agreement.companies]
    in_teams = (ledger.ask.in_listed_team(account, one, False) for one in lapsed if one.kind == "team")
    if any(_names(one, account, people) for one in lapsed) or any(in_teams):
        return "company lapsed"
    if _versions_signed(ledger, agreement, account):
        return "outdated"
    return "revoked" if (agreement.id, account.id) in records.revoked else "unsigned"


def _cause_of_missing(
    agreement: Agreement, missing: Mapping[Account, text.WhyUncovered], people: _People
) -> Cause:
    if people.unlinked:
        return Cause.CLA_UNSIGNED
    reasons = {reason for account, reason in missing.items() if not account.is_app}
    if not reasons:
        return Cause.CLA_NEEDS_EXEMPTION
    if reasons == {"company lapsed"}:
        return Cause.CLA_COMPANY_LAPSED
    return Cause.CLA_UNSIGNED if agreement.on_page or agreement.by_comment else Cause.CLA_NOT_SET_UP


def _own_verdict(ledger: Ledger, name: str) -> _Verdict:
    pull, url, check = ledger.pull, ledger.snapshot.public_url, ledger.rules.cla.check
    if (current := agreement(ledger)) is None:
        return _Verdict(Cause.CLA_NOT_SET_UP, text.undefined(name))
    if not text.can_show(current, url):
        return _Verdict(Cause.CLA_NOT_SET_UP, text.too_long(current))
    people = _people(ledger)
    covered = {account: _is_covered(ledger, current, account, people) for account in people.accounts}
    unsigned = {account: commits for account, commits in people.accounts.items() if covered[account] is False}
    missing = {account: _why_uncovered(ledger, current, account, people) for account in unsigned}
    table = text.details(unsigned, people.unlinked, missing, pull.author, current, url)
    details = "\n\n".join(filter(None, (table, text.agreement_section(current, url))))
    if unsigned or people.unlinked:
        words = text.missing(missing, list(people.unlinked), current, check, url)
        cause = _cause_of_missing(current, missing, people)
        return _Verdict(cause, words, text.title(len(unsigned) + len(people.unlinked)), details)
    if unknown := [account for account, answer in covered.items() if answer is None]:
        return _Verdict(Cause.FACTS_UNKNOWN, text.looking_up(unknown, current, check, url), details=details)
    if pull.commits is None:
        return _Verdict(Cause.FACTS_UNKNOWN, text.unreadable(pull.commit_count), details=details)
    if pull.author is None:
        return _Verdict(Cause.CLA_NEEDS_EXEMPTION, text.DELETED_OPENER, details=details)
    return _Verdict("passed", text.SIGNED, details=details)


def _outside_verdict(ledger: Ledger, outside: OutsideVerdict) -> _Verdict:
    pull, people = ledger.pull, _people(ledger)
    if pull.author and pull.commits is not None and not (people.accounts or people.unlinked):
        return _Verdict("passed", text.EXEMPT)
    said = [report.conclusion for report in outside_checks(pull, outside.name, outside.app)]
    if refusal := next((one for one in said if one not in (None, "success")), None):
        return _Verdict(Cause.CLA_UNSIGNED, text.outside_refused(outside.name, outside.app, refusal))
    if not said or None in said:
        return _Verdict(Cause.CHECK_UNDER_WAY, text.outside_pending(outside.name, outside.app, bool(said)))
    return _Verdict("passed", text.outside_passed(outside.name, outside.app))


def _labels(ledger: Ledger, state: GateState) -> list[Label]:
    """Return the wanted state of the CLA labels. While the verdict is not known, neither label is on."""
    rules, reason = ledger.rules.cla, text.LABEL_REASONS[state]
    wanted = (
        (rules.signed_label, "signed_label", "passed", "0e8a16"),
        (rules.unsigned_label, "unsigned_label", "failed", "b60205"),
    )
    return [
        Label(name, state == when, reason, ledger.rules.place("cla", key), color)
        for name, key, when, color in wanted
        if name
    ]


def judge(ledger: Ledger) -> Findings:
    rules = ledger.rules.cla
    if not rules.is_on:
        return Findings()
    if override := ledger.override(rules.check):
        verdict = _Verdict("passed", gates.overridden(override))
    elif rules.outside:
        verdict = _outside_verdict(ledger, rules.outside)
    else:
        verdict = _own_verdict(ledger, rules.agreement or "")
    place = ledger.rules.place("cla", "outside" if rules.outside else "agreement")
    found = gate(rules.check, verdict.outcome, verdict.words, place, ledger.snapshot.head_moved_at)
    check = replace(
        check_of(found, title=verdict.title, details=verdict.details), details_url=ledger.snapshot.page
    )
    # Only a verdict that offers the agreement has details.
    if verdict.details and (offered := agreement(ledger)):
        _note_shown(ledger, offered, check)
    return Findings([found], [check], _labels(ledger, found.state))
