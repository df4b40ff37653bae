"""`decide`: what should be true of a pull request. No I/O, no clock, no randomness."""

from dataclasses import dataclass
from datetime import datetime

from bot.config.rules import Rules
from bot.model.plan import Check, Label, Plan, Size
from bot.model.snapshot import Snapshot
from bot.policy import (
    acts,
    cla,
    exports,
    feedback,
    jobs,
    labels,
    landing,
    people,
    restored,
    review,
    rule_file,
    stale,
    trust,
)
from bot.policy.conditions import OUTSIDE_CHECK_POLL, Facts
from bot.policy.findings import Findings, gate
from bot.policy.ledger import Ledger
from bot.policy.size import measure, size_labels
from bot.text import gates, status


@dataclass(frozen=True)
class _Round:
    """One evaluation of the rules, for one set of labels."""

    facts: Facts
    findings: Findings
    jobs: jobs.Jobs
    readiness: landing.Readiness


def _round(facts: Facts, fixed: Findings, may_start: bool) -> _Round:
    human = Findings()
    human.extend(fixed)
    human.extend(landing.people_gates(facts))
    tests = jobs.judge(facts, may_start)
    machine = Findings(landing.outside_gates(facts.ledger), labels=labels.rule_labels(facts))
    machine.labels += stale.stale_label(facts)
    machine.extend(tests.findings)
    readiness = landing.judge(facts.ledger, human.gates, machine.gates)
    human.extend(machine)
    human.extend(readiness.findings)
    return _Round(facts, human, tests, readiness)


def _settle_labels(ledger: Ledger, size: Size | None, fixed: Findings, may_start: bool) -> _Round:
    """Conditions see the labels that the plan itself sets. Rules have no cycles, so this comes to rest."""
    start = labels.after(frozenset(name.lower() for name in ledger.pull.labels), fixed.labels)
    current = start
    for _ in range(len(ledger.rules.labels) + 5):
        result = _round(Facts(ledger, size.lines if size else None, current), fixed, may_start)
        current = labels.after(start, result.findings.labels)
        if current == result.facts.labels:
            break
    return result


def _has_status(snapshot: Snapshot) -> bool:
    comments = (event for event in snapshot.pull.timeline if snapshot.is_bot(event.actor))
    return any(event.text.startswith(status.STATUS_MARK) for event in comments)


def _column(rules: Rules, state: str) -> str | None:
    return dict[str, str](rules.board.columns.items()).get(state) if rules.board.project else None


def _wake_at(result: _Round) -> datetime | None:
    ledger = result.facts.ledger
    now = ledger.snapshot.now
    times = [at for at in result.facts.wake_times if at > now]
    waiting = {gate.name for gate in result.findings.gates if gate.required and gate.state != "passed"}
    outside_cla = {ledger.rules.cla.check} if ledger.rules.cla.outside else set()
    if waiting & outside_cla or (waiting and waiting <= {check.name for check in ledger.rules.land.checks}):
        times.append(now + OUTSIDE_CHECK_POLL)
    return min(times, default=None)


def _take_acts_and_grants(ledger: Ledger) -> tuple[Ledger, bool]:
    """The ledger with its grants brought up to date, and whether nothing was left unjudged."""
    trust.grant_trusted_author(ledger)
    trust.carry_over_rebase(ledger)
    ledger, judged = acts.take_acts(ledger)
    ledger.foresee_errands()
    review.withdraw_dismissed(ledger)
    return ledger, judged and (not ledger.snapshot.final or trust.confirm_rights(ledger))


def _decide_open(ledger: Ledger) -> Plan:
    snapshot, rules = ledger.snapshot, ledger.rules
    fixed, frozen, judged = rule_file.judge(snapshot), rule_file.is_frozen(snapshot), False
    if not frozen:
        ledger, judged = _take_acts_and_grants(ledger)
        if not judged:
            fixed.gates.append(gate("commands", "waiting", gates.ACTS_PENDING, None))
    pull = ledger.pull
    if pull.files is None and rules.wants_landing:
        fixed.gates.append(gate("files", "waiting", gates.FILES_UNKNOWN, None))
    size, owners = measure(pull, rules), review.owners(ledger)
    reviewed = review.judge(ledger, owners)
    fixed.labels += size_labels(size, pull, rules)
    fixed.extend(cla.judge(ledger))
    fixed.extend(reviewed.findings)
    fixed.extend(exports.judge(snapshot))
    fixed.checks += feedback.checks(snapshot)

    result = _settle_labels(ledger, size, fixed, judged)
    commanded = len(ledger.errands)
    landing.tell_what_landed(ledger)
    if judged:
        people.choose_people(result.facts, owners)
        people.post_comments(result.facts)
        stale.remind_and_close(result.facts)
        restored.drop_repeats(ledger, commanded)
        if ledger.foresee_errands():
            return _decide(ledger)
    found = result.findings
    ledger.runs, ledger.landing = result.jobs.start, result.readiness.landing
    jobs.stop_others(ledger, result.jobs.current.values())

    fought = [label for label in found.labels if labels.is_fought_over(ledger, label)]
    wanted = tuple(labels.styled(label, rules) for label in found.labels if label not in fought)
    notes = found.notes + restored.notes(ledger) + [gates.label_fight(label.name) for label in fought]
    for act in ledger.why_asked:
        ledger.send(act, "comment", status.why(pull, found.gates, wanted))
    labels.drop_overruled_errands(ledger, wanted)
    states = {
        "draft": pull.draft,
        "changes": reviewed.objected,
        "ready": result.readiness.labelled,
        "approved": reviewed.approved,
        "review": True,
    }
    speaks = bool(found.gates or notes) or _has_status(snapshot)
    return Plan(
        size=size,
        labels=wanted,
        jobs=tuple(result.jobs.needed),
        owners=owners,
        gates=tuple(found.gates),
        ready=result.readiness.ready,
        checks=tuple(found.checks),
        status=status.status_comment(pull, found.gates, notes) if speaks else None,
        column=_column(rules, next(state for state, holds in states.items() if holds)),
        entries=ledger.entries(),
        questions=tuple(ledger.ask.open),
        wake_at=_wake_at(result),
    )


def _decide_closed(ledger: Ledger) -> Plan:
    """Nothing is left running, pending or waiting on a pull request that is over."""
    snapshot, rules, pull = ledger.snapshot, ledger.rules, ledger.pull
    jobs.stop_others(ledger, ())
    found = landing.closed_findings(ledger)
    found.extend(exports.judge(snapshot))
    found.checks += feedback.checks(snapshot)
    reported = {check.name for check in found.checks}
    for check in pull.checks:
        if check.ours and check.status != "completed" and check.name not in reported:
            found.checks.append(
                Check(check.name, "completed", "cancelled", gates.NOT_LANDED, gates.PULL_CLOSED)
            )
    over = [rules.review.awaiting_label, rules.trust.needs_grant_label]
    over += [rules.land.label] if pull.state == "closed" else []
    return Plan(
        labels=tuple(Label(name, False, f"the pull request is {pull.state}") for name in over if name),
        gates=tuple(found.gates),
        checks=tuple(found.checks),
        status=status.status_comment(pull, found.gates, found.notes) if _has_status(snapshot) else None,
        column=_column(rules, pull.state),
        entries=ledger.entries(),
    )


def _decide(ledger: Ledger) -> Plan:
    return _decide_open(ledger) if ledger.pull.state == "open" else _decide_closed(ledger)


@restored.with_stand_ins
def decide(snapshot: Snapshot, rules: Rules) -> Plan:
    ledger = Ledger(snapshot, exports.rules_for(snapshot, rules))
    if snapshot.origin == "unchecked" and snapshot.pull.state == "open":
        # The mirror is asked whose commit this is, and its answer makes the pull request due again.
        jobs.stop_others(ledger, ())
        return Plan(entries=ledger.entries())
    ledger.foresee_errands()
    return exports.with_required_checks(snapshot, rules, _decide(ledger))
