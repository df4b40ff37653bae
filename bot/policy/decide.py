"""Decides what should be true of a pull request. `decide` uses no I/O, no clock and no randomness."""

from dataclasses import dataclass, replace
from datetime import datetime

from bot.config.rules.schema import Rules
from bot.model.modes import FEATURES
from bot.model.plan import Check, Label, Plan, Size
from bot.model.records import ON_THE_BRANCH
from bot.model.snapshot import Question, Snapshot
from bot.model.turns import Cause
from bot.policy import answers, cla, features, labels, people, restored, review, rule_file, stale, trust
from bot.policy.checks import rights
from bot.policy.commands import acts, closed_acts
from bot.policy.conditions import OUTSIDE_CHECK_POLL, Facts
from bot.policy.features import part
from bot.policy.findings import Findings, gate
from bot.policy.landing import conflicts, landed_open, landing, merge_groups, stacks
from bot.policy.ledger import Ledger
from bot.policy.picks import pick_heads, picks
from bot.policy.queue import in_line
from bot.policy.runs import jobs, quarantines, try_jobs
from bot.policy.size import measure, size_labels
from bot.policy.sync import exports, feedback
from bot.policy.turns import whose_turn
from bot.text import gates, status


@dataclass(frozen=True)
class _Evaluation:
    """One evaluation of the rules, for one set of labels."""

    facts: Facts
    findings: Findings
    jobs: jobs.Jobs
    readiness: landing.Readiness


def _evaluate(facts: Facts, fixed: Findings, may_start: bool) -> _Evaluation:
    ledger, human = facts.ledger, Findings()
    human.extend(fixed)
    human.extend(part(ledger, "review", conflicts.judge(facts)))
    human.extend(part(ledger, "landing", landing.draft_gate(ledger)))
    human.extend(part(ledger, "review", landing.hold_gate(ledger)))
    human.extend(part(ledger, "landing", landing.people_gates(facts)))
    human.extend(part(ledger, "landing", stacks.parent_gate(facts)))
    tests = jobs.judge(facts, may_start)
    try_jobs.add_to(tests, ledger, may_start)
    machine = part(ledger, "landing", Findings(landing.outside_gates(ledger)))
    machine.labels += labels.rule_labels(facts)
    machine.extend(part(ledger, "jobs", tests.findings))
    readiness = landing.judge(ledger, human.gates, machine.gates)
    human.extend(machine)
    human.extend(part(ledger, "landing", readiness.findings))
    human.labels += stale.stale_label(facts, human.gates)
    return _Evaluation(facts, human, tests, readiness)


def _settle_labels(ledger: Ledger, size: Size | None, fixed: Findings, may_start: bool) -> _Evaluation:
    """Evaluate the rules again and again until the labels stop changing.

    Conditions see the labels that the plan itself sets. Rules have no cycles, so this ends. They also see the
    labels that a dormant size, labels or CLA feature would set, so its rules still stop a job.
    """
    start = labels.after(frozenset(name.lower() for name in ledger.pull.labels), fixed.labels)
    current = start
    for _ in range(len(ledger.rules.labels) + 5):
        result = _evaluate(Facts(ledger, size.lines if size else None, current), fixed, may_start)
        current = labels.after(start, result.findings.labels)
        if current == result.facts.labels:
            break
    return result


def _has_status(snapshot: Snapshot) -> bool:
    comments = (event for event in snapshot.pull.timeline if snapshot.is_bot(event.actor))
    return any(event.text.startswith(status.STATUS_MARK) for event in comments)


def _with_status(plan: Plan, ledger: Ledger, notes: list[str]) -> Plan:
    pull, found = ledger.pull, plan.gates
    # Where the rules set no gates, GitHub's own page shows a conflict or a label well enough.
    has_gates = ledger.rules.wants_landing or bool(ledger.rules.jobs)
    told = [one for one in found if has_gates or one.cause not in (Cause.CONFLICT, Cause.AWAITING_RESPONSE)]
    speaks = _has_status(ledger.snapshot) or (pull.state == "open" and (told or notes))
    if not (speaks and ledger.has("status")):
        return plan
    content = (found, notes, ledger.has("commands"), ledger.snapshot.page)
    plain = status.plain_status(pull, *content)
    if pull.state != "open":
        return replace(plan, status=plain)
    comment = status.status_comment(pull, whose_turn(pull, found), *content)
    return replace(plan, status=comment, status_as_released=plain)


def _column(ledger: Ledger, state: str) -> str | None:
    board = ledger.rules.board
    return dict[str, str](board.columns.items()).get(state) if board.project and ledger.has("board") else None


def _cla(ledger: Ledger) -> Findings:
    if ledger.has("cla"):
        return part(ledger, "cla", cla.judge(ledger))
    # Use a copy of the ledger, so that the agreement is not recorded as shown.
    return Findings(labels=cla.judge(ledger.draft()).labels)


def _wake_at(result: _Evaluation) -> datetime | None:
    ledger = result.facts.ledger
    now = ledger.snapshot.now
    runs = ((name, run.result) for name, run in result.jobs.current.items())
    due = (*result.facts.wake_times, quarantines.first_expiry(ledger.rules, runs))
    times = [at for at in due if at and at > now]
    waiting = {gate.name for gate in result.findings.gates if gate.required and gate.state != "passed"}
    outside_cla = {ledger.rules.cla.check} if ledger.rules.cla.outside else set()
    if waiting & outside_cla or (waiting and waiting <= {check.name for check in ledger.rules.land.checks}):
        times.append(now + OUTSIDE_CHECK_POLL)
    return min(times, default=None)


def _take_acts_and_grants(ledger: Ledger) -> tuple[Ledger, bool]:
    """Judge new acts and bring the grants up to date. Return the ledger, and whether every act was judged."""
    picks.grant_request(ledger)
    trust.grant_trusted_author(ledger)
    trust.carry_over_rebase(ledger)
    trust.keep_approvals(ledger)
    pick_heads.bar_authors(ledger)
    ledger, judged = acts.take_acts(ledger)
    ledger.anticipate_outbox()
    review.withdraw_dismissed(ledger)
    features.void_grants_across_a_break(ledger)
    return ledger, judged and (not ledger.snapshot.final or trust.confirm_rights(ledger))


def _decide_open(ledger: Ledger, confirming: bool = False) -> Plan:
    """Make the plan for an open pull request.

    With `confirming`, the rights of everyone who gave a grant are read again. That costs calls to GitHub, so
    it is done only for a green check.
    """
    snapshot, rules = ledger.snapshot, ledger.rules
    fixed, frozen, judged = rule_file.judge(snapshot), rule_file.is_frozen(snapshot), False
    if not frozen:
        ledger, judged = _take_acts_and_grants(ledger)
        if ledger.pull.state != "open":
            return _decide_closed(ledger)
        if not judged:
            pending = gate("commands", Cause.FACTS_UNKNOWN, gates.ACTS_PENDING, None)
            fixed.extend(part(ledger, "commands", Findings([pending])))
    confirmed = not confirming or trust.confirm_rights(ledger)
    pull = ledger.pull
    if pull.files is None and rules.wants_landing:
        fixed.extend(
            part(ledger, "landing", Findings([gate("files", Cause.FACTS_UNKNOWN, gates.FILES_UNKNOWN, None)]))
        )
    size, owners = measure(pull, rules), review.owners(ledger)
    reviewed = (
        review.judge(ledger, owners, confirming)
        if ledger.has("review")
        else review.ReviewState(Findings(), False, False)
    )
    fixed.labels += size_labels(size, pull, rules)
    fixed.extend(_cla(ledger))
    fixed.extend(part(ledger, "review", reviewed.findings))
    fixed.extend(answers.awaited(ledger))
    fixed.extend(exports.judge(snapshot))
    fixed.checks += feedback.checks(snapshot)

    result = _settle_labels(ledger, size, fixed, judged)
    on_grants = rights.checks_on_grants(ledger, result.findings.checks)
    if on_grants and not confirming:
        return _decide_open(ledger, confirming=True)
    pick_notes = picks.notes(ledger) + picks.follow_requests(ledger)
    commanded = len(ledger.outbox)
    landing.tell_what_landed(ledger)
    if judged:
        people.choose_people(result.facts, owners)
        people.post_comments(result.facts)
        stacks.follow_parent(ledger)
        stale.remind_and_close(result.facts, result.findings.gates)
        landed_open.close_if_left_open(result.facts)
        restored.drop_repeats(ledger, commanded)
        if ledger.anticipate_outbox():
            return _decide(ledger)
    found = replace(result.findings, labels=features.shown(ledger, result.findings.labels))
    group = merge_groups.judge(ledger, result.jobs.findings.gates, found.checks, judged)
    ledger.runs, ledger.landing = [*result.jobs.start, *group.start], result.readiness.landing
    jobs.stop_others(ledger, [*[*result.jobs.current.values(), *group.current.values()], *result.jobs.trials])

    fought = [label for label in found.labels if labels.is_fought_over(ledger, label)]
    wanted = tuple(labels.styled(label, rules) for label in found.labels if label not in fought)
    # Once the base has the head, git finds no diff, though GitHub may still show the pull request as open.
    if pull.files == () and (done := ledger.head_landing()) and done.state in ON_THE_BRANCH:
        wanted = ()
    notes = found.notes + pick_notes + restored.notes(ledger) + in_line.status_notes(ledger, found.gates)
    notes += [gates.label_fight(label.name) for label in fought]
    for act in ledger.why_asked:
        ledger.send(act, "comment", in_line.why(snapshot, found.gates, wanted))
    labels.drop_overruled_changes(ledger, wanted)
    states = {
        "draft": pull.draft,
        "changes": reviewed.objected,
        "ready": result.readiness.labelled,
        "approved": reviewed.approved,
        "review": True,
    }
    plan = Plan(
        size=size,
        labels=wanted,
        jobs=tuple(result.jobs.needed),
        owners=owners,
        gates=tuple(in_line.as_shown(snapshot, found.gates)),
        ready=result.readiness.ready,
        group_member=group.member,
        group_checks=tuple(one for one in group.checks if confirmed or one.name not in on_grants),
        ticket=result.readiness.ticket,
        checks=tuple(found.checks if confirmed else rights.unconfirmed(found.checks, on_grants)),
        column=_column(ledger, next(state for state, holds in states.items() if holds)),
        entries=ledger.entries(),
        questions=tuple(ledger.ask.open),
        wake_at=min(filter(None, (_wake_at(result), group.wake_at)), default=None),
        givers=rights.givers(ledger) if on_grants else (),
    )
    return _with_status(plan, ledger, notes)


def _decide_closed(ledger: Ledger) -> Plan:
    """Make the plan for a closed or merged pull request, which leaves nothing running, pending or waiting."""
    snapshot, rules, pull = ledger.snapshot, ledger.rules, ledger.pull
    ledger = closed_acts.take(ledger)
    picks.follow_requests(ledger)
    picks.remove_branch(ledger)
    stacks.tell_if_closed_with_base(ledger)
    jobs.stop_others(ledger, ())
    acts.answer_stops_after_merge(ledger)
    found = part(ledger, "landing", landing.closed_findings(ledger))
    found.extend(exports.judge(snapshot))
    found.checks += feedback.checks(snapshot)
    reported = {check.name for check in found.checks}
    for check in pull.checks:
        if check.ours and check.status != "completed" and check.name not in reported:
            cancelled = Check(check.name, "completed", "cancelled", gates.NOT_LANDED, gates.PULL_CLOSED)
            found.checks.append(landing.passed_at_landing(ledger, check.name) or cancelled)
    over = [rules.review.awaiting_label, rules.review.conflict_label, rules.trust.needs_grant_label]
    over += [rules.land.label] if pull.state == "closed" else []
    removed = (Label(name, False, f"the pull request is {pull.state}") for name in over if name)
    plan = Plan(
        labels=tuple(features.shown(ledger, removed)),
        gates=tuple(found.gates),
        checks=tuple(found.checks),
        column=_column(ledger, pull.state),
        entries=ledger.entries(),
        questions=tuple(ledger.ask.open),
    )
    return _with_status(plan, ledger, found.notes)


def _decide(ledger: Ledger) -> Plan:
    return _decide_open(ledger) if ledger.pull.state == "open" else _decide_closed(ledger)


def first_questions(snapshot: Snapshot, rules: Rules) -> tuple[Question, ...]:
    """Return the questions that `decide` is sure to ask about a new head.

    Reading their answers first saves deciding twice.
    """
    if snapshot.pull.state != "open" or snapshot.origin != "contributor" or rule_file.is_frozen(snapshot):
        return ()
    trust.grant_trusted_author(ledger := Ledger(snapshot, rules))
    return tuple(ledger.ask.open)


def _under_todays_quarantines(snapshot: Snapshot, rules: Rules) -> Snapshot:
    """Return the snapshot with its runs as they count now. What has landed is not judged again."""
    pull, records = snapshot.pull, snapshot.records
    if pull.state != "open" or any(
        one.commit == pull.head and one.state in ("in_review", *ON_THE_BRANCH) for one in records.landings
    ):
        return snapshot
    runs = tuple(quarantines.as_of(run, rules, snapshot.now) for run in records.runs)
    return replace(snapshot, records=replace(records, runs=runs))


@restored.with_stand_ins
def decide(snapshot: Snapshot, rules: Rules) -> Plan:
    ledger = Ledger(_under_todays_quarantines(snapshot, rules), exports.rules_for(snapshot, rules))
    # For an unchecked head, the mirror is asked whose commit it is, and its answer brings another reconcile.
    unchecked = snapshot.origin == "unchecked" and snapshot.pull.state == "open"
    if unchecked or not any(map(ledger.has, FEATURES)):
        jobs.stop_others(ledger, ())
        return Plan(entries=ledger.entries())
    ledger.anticipate_outbox()
    plan = exports.with_required_checks(snapshot, rules, _decide(ledger))
    # The plan for a closed pull request also ends checks that the rules no longer name.
    owner = features.of_planned_check if snapshot.pull.state == "open" else features.of_check
    checks = tuple(
        replace(check, details_url=check.details_url or snapshot.page)
        for check in plan.checks
        if ledger.has(owner(rules, check.name))
    )
    return replace(plan, checks=checks)
