"""Decides the remaining gates, the ready label, and whether to land."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.config.rules.queue import OutsideCheck
from bot.config.rules.schema import IMPORT_CHECK
from bot.model.decisions.landing import PartialLandingAnnounced
from bot.model.plan import Check, Gate, Label
from bot.model.pulls import Pull
from bot.model.queue.records import Ticket
from bot.model.records import ON_THE_BRANCH, Landing
from bot.model.turns import Cause
from bot.policy import trust
from bot.policy.conditions import NOT_RUN, PASSING, Facts, describe, outside_checks
from bot.policy.findings import Findings, all_passed, check_of, gate
from bot.policy.landing.landing_causes import cause_of
from bot.policy.ledger import Ledger
from bot.policy.queue import queueing
from bot.policy.runs import jobs
from bot.text import gates, mirror, status


@dataclass(frozen=True)
class Readiness:
    findings: Findings
    labelled: bool
    """Whether the ready label is due: nothing is left to wait for but tests and outside checks."""
    ready: bool
    landing: Landing | None
    """The record to store, if it changes."""
    ticket: Ticket | None = None


def outside_gates(ledger: Ledger) -> list[Gate]:
    def one(index: int, wanted: OutsideCheck) -> Gate:
        place = ledger.rules.place("land", "checks", index)
        if override := ledger.override(wanted.name):
            return gate(wanted.name, "passed", gates.overridden(override), place)
        reports = outside_checks(ledger.pull, wanted.name, wanted.app)
        bad = [report.conclusion for report in reports if report.conclusion not in PASSING]
        if reports and not bad:
            return gate(wanted.name, "passed", ("Passed", ""), place)
        conclusion = next(filter(None, bad), None)
        cause = Cause.CHECK_FAILED if conclusion else Cause.CHECK_UNDER_WAY
        if conclusion in NOT_RUN:
            cause = Cause.CHECK_NOT_RUN
        words = gates.outside_check(cause, conclusion, bool(reports))
        return gate(wanted.name, cause, words, place, ledger.snapshot.head_moved_at)

    return [one(index, wanted) for index, wanted in enumerate(ledger.rules.land.checks)]


def _go_ahead_gate(ledger: Ledger) -> list[Gate]:
    """Build the gate that waits for a go-ahead.

    Nothing lands without a stored grant, even where the rules ask for no approvals.
    """
    rules, land = ledger.rules, ledger.rules.land
    if not rules.wants_landing or (land.auto and rules.review.approvals):
        return []
    place = rules.place("land", "auto")
    if grants := ledger.granted("land") + (ledger.granted("approve") if land.auto else []):
        return [gate("go-ahead", "passed", gates.go_ahead(grants[0]), place)]
    summary, step = gates.needs_go_ahead(rules.who_may("merge"), land.label, ledger.pull.head, land.auto)
    lapses = trust.lapses(ledger, "land") + (trust.lapses(ledger, "approve") if land.auto else [])
    words = (". ".join([summary, *lapses]), step)
    return [gate("go-ahead", Cause.NEEDS_GO_AHEAD, words, place, ledger.snapshot.head_moved_at)]


def draft_gate(ledger: Ledger) -> Findings:
    waits = ledger.pull.draft and ledger.rules.wants_landing
    return Findings([gate("draft", Cause.DRAFT, gates.DRAFT, None)] if waits else [])


def hold_gate(ledger: Ledger) -> Findings:
    rules, found = ledger.rules, Findings()
    if holds := list(ledger.holds.values()):
        words = gates.held(holds, rules.who_may("unhold"))
        others = tuple(hold.account.login for hold in holds if not ledger.is_author(hold.account))
        cause = Cause.HELD if others else Cause.HELD_BY_AUTHOR
        held = gate("hold", cause, words, None, min(hold.at for hold in holds))
        found.gates.append(replace(held, people=others))
    if name := rules.review.hold_label:
        reason = "it is on hold" if holds else "there is no hold"
        place = rules.place("review", "hold_label")
        found.labels.append(Label(name, bool(holds), reason, place, "e11d21", "Must not land yet"))
    return found


def people_gates(facts: Facts) -> Findings:
    """Build the other gates that only a person can clear."""
    ledger, rules, pull, found = facts.ledger, facts.ledger.rules, facts.ledger.pull, Findings()
    land = rules.land
    if land.one_commit:
        waived = land.one_commit_unless is not None and land.one_commit_unless.lower() in facts.labels
        fine = pull.commit_count == 1 or waived
        words = gates.ONE_COMMIT if fine else gates.many_commits(pull.commit_count, land.one_commit_unless)
        found.gates.append(
            gate(
                "commits", "passed" if fine else Cause.MANY_COMMITS, words, rules.place("land", "one_commit")
            )
        )
    if land.when:
        is_met = facts.evaluate(land.when)
        outcomes = {True: gates.CONDITION_MET, False: gates.condition_fails(describe(land.when))}
        words = gates.FACTS_UNKNOWN if is_met is None else outcomes[is_met]
        cause = Cause.FACTS_UNKNOWN if is_met is None else Cause.CONDITION_UNMET
        found.gates.append(
            gate("condition", "passed" if is_met else cause, words, rules.place("land", "when"))
        )
    found.gates += _go_ahead_gate(ledger)
    return found


def landing_findings(ledger: Ledger, record: Landing) -> Findings:
    rules = ledger.rules
    cause = cause_of(record)
    words = gates.landing(record, cause, rules.land.via == "mirror", rules.who_may("sync"))
    found = gate("landing", cause or "passed", words, rules.place("land", "via"), record.at)
    in_queue = queueing.queue_gate(ledger, record)
    if rules.land.via != "mirror":
        return Findings([in_queue or found])
    if in_queue:
        return Findings([in_queue], [check_of(in_queue, IMPORT_CHECK)])
    # The check is about the import, which has succeeded once the change is on the internal branch.
    imported = replace(found, state="passed") if record.state in ON_THE_BRANCH else found
    return Findings([found], [check_of(imported, IMPORT_CHECK)])


def closed_findings(ledger: Ledger) -> Findings:
    """Return what is left to report about a landing once its pull request is closed or merged."""
    record, merged = ledger.head_landing(), ledger.pull.state == "merged"
    if record is None or record.state in ("wanted", "waiting", "withdrawn", "failed"):
        return Findings()
    if record.state == "enqueued" and not merged:
        return Findings()
    if merged and record.state not in ("landed", "partly_landed"):
        # GitHub can announce the merge before the row is written.
        record = replace(record, state="landed", reason="", landed_as=ledger.pull.merge_commit)
    if record.state in ("started", "in_review"):
        return Findings(notes=[mirror.CLOSED_IN_REVIEW] if record.state == "in_review" else [])
    if record.state == "imported":
        return Findings(checks=landing_findings(ledger, record).checks, notes=[mirror.CLOSED_AFTER_IMPORT])
    found = landing_findings(ledger, record)
    found.checks += queueing.passed_in_queue(ledger, record)
    return found


def passed_at_landing(ledger: Ledger, name: str) -> Check | None:
    """Return the result to restore if this check was withdrawn while the bot was landing the head.

    Landing begins only once every gate has passed, and a failed read can withdraw the checks after that.
    """
    record, rules = ledger.head_landing(), ledger.rules
    if (
        ledger.pull.state != "merged"
        or not record
        or record.state not in ("started", "enqueued", *ON_THE_BRANCH)
    ):
        return None
    if (runs := ledger.head_runs(name)) and jobs.passed(runs[-1]):
        return jobs.run_check(runs[-1], ledger.snapshot.public_url)
    is_gate = name == rules.land.check or (rules.cla.agreement and name == rules.cla.check)
    return Check(name, "completed", "success", *gates.PASSED_AT_LANDING) if is_gate else None


def tell_what_landed(ledger: Ledger) -> None:
    """Comment, once, if a landing left work behind. An edit of the status comment would notify nobody."""
    pull = ledger.pull
    for record in ledger.snapshot.records.landings if ledger.has("landing") else ():
        moved = record.state == "landed" and record.commit != pull.head and ledger.rules.land.via == "mirror"
        told = PartialLandingAnnounced(record.commit)
        if (moved or record.state == "partly_landed") and not ledger.is_decided(told):
            listed = [commit.id for commit in pull.commits or ()]
            left = listed[listed.index(record.commit) + 1 :] if record.commit in listed else listed
            ledger.mark(told)
            ledger.send(told.id, "comment", mirror.what_landed(record, pull.head, left), feature="landing")


def overall_check(pull: Pull, name: str, all_gates: Sequence[Gate]) -> Check:
    ready, title = all_passed(all_gates), status.headline(pull, all_gates)
    table = status.gate_table(all_gates)
    return (
        Check(name, "completed", "success", title, table)
        if ready
        else Check(name, "queued", None, title, table)
    )


def judge(ledger: Ledger, human: list[Gate], machine: list[Gate]) -> Readiness:
    rules, pull, found = ledger.rules, ledger.pull, Findings()
    if not ledger.has("landing"):
        return Readiness(found, False, False, None)
    record, change = ledger.head_landing(), ledger.put_out
    ticket = queueing.ticket(ledger, [one for one in machine if one.feature == "jobs"])
    is_out = record and queueing.removal(ledger) and queueing.queue_gate(ledger, record)
    machine = [*machine, is_out] if is_out else machine
    ready = rules.wants_landing and all_passed([*human, *machine])
    labelled = all_passed(human) and not any(gate.state == "failed" and gate.required for gate in machine)
    if name := rules.land.label:
        reason = (
            "only tests can still hold it back" if labelled else "a gate has failed, or waits for a person"
        )
        found.labels.append(
            Label(name, labelled, reason, rules.place("land", "label"), "0e8a16", "Cleared to land")
        )
    is_back = record is not None and record.removal is not None and not is_out
    if ready and rules.land.via != "none":
        if (
            record is None
            or is_back
            or record.state == "withdrawn"
            or (record.state in ("failed", "waiting") and ledger.retry_landing)
        ):
            record = change = Landing(pull.head, pull.base, "wanted", ledger.snapshot.now, ticket=ticket)
    elif record and (is_back or record.state in ("wanted", "waiting")):
        record = change = Landing(
            pull.head, pull.base, "withdrawn", ledger.snapshot.now, ticket=ticket or record.ticket
        )
    if rules.land.check:
        in_line = queueing.turn_to_come(ledger, record and replace(record, ticket=ticket)) if ready else []
        found.checks.append(overall_check(pull, rules.land.check, [*human, *machine, *in_line]))
    if record and record.state != "withdrawn":
        shown = landing_findings(ledger, record)
        # The gate of the job that failed in the queue says all that the queue's own would.
        is_said = record.removal and any(one.name == record.removal.job and one.required for one in machine)
        found.extend(replace(shown, gates=[]) if is_said else shown)
    earlier = [one for one in ledger.snapshot.records.landings if one.commit != pull.head]
    under_way = ("in_review", *ON_THE_BRANCH)
    found.notes += [gates.earlier_landing(one) for one in earlier if one.state in under_way][-1:]
    if record and record.state in ("in_review", "imported") and not all_passed(human):
        found.notes.append(mirror.PAST_RECALL if record.state == "in_review" else mirror.PAST_STOPPING)
    return Readiness(found, labelled and rules.wants_landing, ready, change, ticket)
