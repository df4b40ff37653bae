"""Decides which jobs run on the head, which runs stop, and what their checks say."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from bot.config.rules.job_checks import check_names
from bot.config.rules.jobs import JobRule, with_needs
from bot.config.rules.schema import Rules
from bot.model.decisions.queue import RetestOwed
from bot.model.decisions.runs import FreshRunAsked, RunCancelled
from bot.model.digests import digest
from bot.model.plan import Check, Gate, Label
from bot.model.problems import Place, Problem
from bot.model.pulls import CheckStatus
from bot.model.records import Grant
from bot.model.runs import Run, RunRequest, RunResult
from bot.model.subjects import PullHead
from bot.model.turns import Cause
from bot.policy import trust
from bot.policy.branches import manual
from bot.policy.conditions import Facts
from bot.policy.findings import Findings, check_of, gate
from bot.policy.ledger import Ledger
from bot.policy.queue import queueing
from bot.policy.runs.job_gates import behind_needs, run_gate
from bot.text import gates
from bot.text.runs import describe


@dataclass
class Jobs:
    findings: Findings = field(default_factory=Findings)
    needed: list[str] = field(default_factory=list)
    start: list[RunRequest] = field(default_factory=list)
    current: dict[str, Run] = field(default_factory=dict)
    """For each job, the run whose result counts."""
    trials: list[Run] = field(default_factory=list)
    """The runs of `/try` that may go on."""


def pull_request_jobs(rules: Rules) -> dict[str, JobRule]:
    """Return the jobs that can run for a pull request, each after the jobs that it needs."""
    checks = rules.all_jobs
    names = with_needs(checks, [name for name, rule in checks.items() if rule.runs_for_pulls])
    return {name: checks[name] for name in names}


def askable_jobs(rules: Rules) -> dict[str, JobRule]:
    """Like `pull_request_jobs`, with the guests: `manual` jobs and their needs, which run only by name."""
    checks = rules.all_jobs
    by_hand = with_needs(checks, [name for name, rule in checks.items() if rule.runs_on("manual")])
    return pull_request_jobs(rules) | {name: checks[name] for name in by_hand}


def _invitations(ledger: Ledger) -> dict[str, Grant]:
    """Map each guest that has been asked for on this very commit to the newest grant that covers it."""
    grants = [grant for grant in ledger.granted("test") if grant.subject and grant.source == "act"]
    if not grants:
        return {}
    askable, usual = askable_jobs(ledger.rules), pull_request_jobs(ledger.rules)
    return {
        name: grant
        for grant in sorted(grants, key=lambda grant: grant.at)
        if grant.subject in askable
        for name in with_needs(askable, [grant.subject])
        if name not in usual
    }


def _jobs_in_play(ledger: Ledger, invited: Iterable[str]) -> dict[str, JobRule]:
    """Return the pull request's jobs, and those guests that are asked for or have a check to keep current."""
    checks, askable = pull_request_jobs(ledger.rules), askable_jobs(ledger.rules)
    present = [name for name in askable if name not in checks and ledger.head_runs(name)]
    return checks | {name: askable[name] for name in with_needs(askable, [*invited, *present])}


def passed(run: Run | None) -> bool:
    return run is not None and run.result is not None and run.result.conclusion == "success"


def failed(ledger: Ledger) -> list[str]:
    latest = {name: runs[-1] for name in askable_jobs(ledger.rules) if (runs := ledger.head_runs(name))}
    return [name for name, run in latest.items() if not passed(run) and (run.result or run.cancelled)]


def _annotations(result: RunResult) -> tuple[Problem, ...]:
    """Return a result's annotations.

    A members-only log gives none, as a check is as public as its repository.
    """
    return tuple(
        Problem(Place(test.path, max(1, test.line or 1)), f"{test.name}\n{test.message}".strip())
        for test in result.failed_tests
        if test.path and not result.log_is_private
    )


def run_check(run: Run, public_url: str | None = None) -> Check:
    (title, summary), name, result = describe(run), run.check_name, run.result
    page = f"{public_url}/runs/{run.request.id}" if public_url else None
    if result is None:
        # A check that has been in progress for a rehearsal does not go back.
        status: CheckStatus = "queued" if run.state == "queued" and not run.placement else "in_progress"
        return Check(name, status, None, title, summary, details_url=page)
    link = result.details_url or page
    is_to_come = run.request.rehearsal_only and passed(run)
    conclusion = "skipped" if result.skipped else "neutral" if is_to_come else result.conclusion
    return Check(name, "completed", conclusion, title, summary, _annotations(result), link)


def _place(rules: Rules, check: str) -> Place | None:
    return rules.place(
        "jobs", next(name for name, rule in rules.jobs.items() if check in check_names(name, rule))
    )


def _is_meant_to_land(ledger: Ledger) -> bool:
    record = ledger.head_landing()
    return bool(ledger.granted("approve")) or (record is not None and record.state == "wanted")


def _cause_for_new_run(
    ledger: Ledger, name: str, needs: tuple[tuple[str, str], ...], in_full: bool, is_guest: bool
) -> str | None:
    runs = ledger.head_runs(name)
    if not runs:
        return "first"
    last = runs[-1]
    id = last.request.id
    stopped = (last.cancelled is not None and not passed(last)) or id in ledger.cancels
    # The bot stops a run when the head moves or the pull request closes. If that is undone, the job must run
    # again.
    owed = stopped and not ledger.is_decided(RunCancelled(id))
    asked = name in ledger.reruns and (stopped or last.state == "done")
    owed |= ledger.is_decided(RetestOwed(id)) or (in_full and last.request.rehearsal_only)
    owed |= last.request.is_guest and not is_guest
    # One change of quarantine can touch every open pull request. Only those about to land are worth chips.
    owed |= last.quarantine_since is not None and _is_meant_to_land(ledger)
    return f"after {id}" if owed or asked or last.request.needs != needs else None


def _request(
    ledger: Ledger,
    name: str,
    rule: JobRule,
    needs: tuple[tuple[str, str], ...],
    cause: str,
    invitation: Grant | None,
) -> Run:
    """Build a job's run. A guest is never trusted: its secrets may be meant for releases."""
    snapshot, pull = ledger.snapshot, ledger.pull
    if invitation:
        rule = rule.with_inputs(manual.parsed_inputs(shlex.split(invitation.reason)))
    request = rule.run_request(
        digest(snapshot.repo.id, pull.number, name, pull.head, pull.base, cause),
        name,
        PullHead(pull.number),
        commit=pull.head,
        base=pull.base,
        base_commit=pull.base_commit,
        trusted=not invitation and trust.author_trusted(ledger),
        needs=needs,
        author=pull.author,
        reusable=cause == "first" and not ledger.is_decided(FreshRunAsked(pull.head, name)),
    )
    if invitation:
        request = replace(request, is_guest=True, is_foreign=not trust.author_trusted(ledger))
    return Run(request, snapshot.repo.id, pull.number, "queued", snapshot.now)


def _waiting_for_grant(ledger: Ledger) -> gates.Words:
    rules, pull = ledger.rules, ledger.pull
    summary, step = gates.needs_test_grant(
        rules.who_may("test"), rules.trust.force_run_label, pull.head, pull.draft
    )
    return ". ".join([summary, *trust.lapses(ledger, "test")[:1]]), step


def _button_labels(rules: Rules, waiting: bool, may_start: bool) -> list[Label]:
    buttons = {"force_run_label": rules.trust.force_run_label, "run_label": rules.trust.run_label}
    reason = "a button: it is taken off once it has been acted on"
    labels = [
        Label(name, False, reason, rules.place("trust", key)) for key, name in buttons.items() if may_start
    ]
    if name := rules.trust.needs_grant_label:
        reason = "jobs wait for permission to test this commit" if waiting else "no job waits for permission"
        place = rules.place("trust", "needs_grant_label")
        labels.append(
            Label(name, waiting, reason, place, "b60205", "A maintainer must let this commit be tested")
        )
    return labels


def _last_run(ledger: Ledger, name: str, is_granted: bool, is_deferred: bool) -> Run | None:
    """Return a job's newest run, unless it has lost its grant, or is a rehearsal where more is needed."""
    run = next(reversed(ledger.head_runs(name)), None)
    if run is None or (run.request.rehearsal_only and not is_deferred):
        return None
    if run.request.is_guest and name in pull_request_jobs(ledger.rules):
        # The rules have changed since. A person's inputs may have left that run's tests out.
        return None
    return run if run.result or is_granted else None


def _queue_findings(
    ledger: Ledger, name: str, run: Run | None, is_left_to_queue: bool, place: Place | None
) -> tuple[Gate, Check] | None:
    """Build the gate and the check of a job that has failed in the merge queue, or now waits for it."""
    if (removal := queueing.removal(ledger)) and removal.job == name:
        return queueing.failed_findings(ledger, removal, place)
    if run and run.request.rehearsal_only and passed(run):
        return queueing.deferred_findings(ledger, name, run_check(run, ledger.snapshot.public_url), place)
    return queueing.deferred_findings(ledger, name, None, place) if is_left_to_queue and not run else None


def judge(facts: Facts, may_start: bool) -> Jobs:
    """Decide which jobs run, and build their gates and checks.

    `may_start` is False while the rules are broken or an act is unjudged. No new run is requested then.
    """
    ledger, rules, jobs = facts.ledger, facts.ledger.rules, Jobs()
    invited = _invitations(ledger)
    if not ledger.has("jobs") or not (checks := _jobs_in_play(ledger, invited)):
        return jobs
    for name in ledger.reruns:
        # Stored, as a job that waits for its needs is asked for only in a later reconcile.
        ledger.mark(FreshRunAsked(ledger.pull.head, name))
    applies = {name: rule.runs_for_pulls and facts.evaluate(rule.when) for name, rule in checks.items()}
    jobs.needed = with_needs(checks, [name for name in checks if applies[name]])
    unknown = with_needs(checks, [name for name in checks if applies[name] is None])
    grants = ledger.granted("test")
    usual = pull_request_jobs(rules)
    named = with_needs(checks, [*(grant.subject for grant in grants if grant.subject in usual), *invited])
    general = [grant for grant in grants if not grant.subject]
    startable = any(grant.source == "act" or not ledger.pull.draft for grant in general)
    deferred = queueing.deferred(ledger, checks, [name for name in checks if applies[name] or name in named])
    ungranted = False
    # The jobs that have ended, and those that never start because a need has failed.
    settled: set[str] = set()
    for name, rule in checks.items():
        place, since = _place(rules, name), ledger.snapshot.head_moved_at
        wanted = name in jobs.needed or name in named
        override = ledger.override(name)
        blocked = [
            need
            for need in rule.needs
            if not (need in settled if rule.runs_after_failure else passed(jobs.current.get(need)))
        ]
        counts = (wanted or name in unknown) and not blocked
        run = _last_run(ledger, name, bool(general) or name in named, name in deferred) if counts else None
        may_run = wanted and (startable or name in named) and not override
        # Only a rehearsal comes before the queue, and only if it can have what the job needs.
        is_left_to_queue = name in deferred and not (rule.rehearse and deferred.isdisjoint(rule.needs))
        if may_run and not blocked and not is_left_to_queue:
            needs = tuple(
                (need, jobs.current[need].request.id if need in jobs.current else "") for need in rule.needs
            )
            cause = _cause_for_new_run(ledger, name, needs, name not in deferred, name not in usual)
            if may_start and cause:
                run = _request(ledger, name, rule, needs, cause, invited.get(name))
                run = replace(run, request=replace(run.request, rehearsal_only=name in deferred))
                jobs.start.append(run.request)
        check = None
        if run:
            jobs.current[name] = run
        if (run and run.result) or (blocked and settled.issuperset(rule.needs)):
            settled.add(name)
        if override:
            found = gate(name, "passed", gates.overridden(override), place)
        elif of_queue := _queue_findings(ledger, name, run, may_run and is_left_to_queue, place):
            found, check = of_queue
        elif run:
            found = run_gate(ledger, run, check := run_check(run, ledger.snapshot.public_url), place)
        elif not wanted and name not in unknown:
            skipped = check_of(gate(name, "passed", gates.NOT_NEEDED, place))
            jobs.findings.checks.append(replace(skipped, conclusion="skipped"))
            continue
        else:
            why = Cause.JOB_NEEDS_JOBS if blocked else Cause.FACTS_UNKNOWN
            words = gates.needs_jobs(blocked) if blocked else gates.FACTS_UNKNOWN
            if wanted and not (startable or name in named):
                why = Cause.JOB_OF_DRAFT if ledger.pull.draft else Cause.JOB_NEEDS_GRANT
                words, ungranted = _waiting_for_grant(ledger), True
            found = gate(name, why, words, place, since)
            if why is Cause.JOB_NEEDS_JOBS:
                unmet = [one for one in jobs.findings.gates if one.name in blocked]
                unmet = [one for one in unmet if one.cause or ledger.override(one.name)]
                found, check = behind_needs(found, unmet), check_of(found)
        required = rule.required and (name in jobs.needed or name in unknown)
        jobs.findings.gates.append(replace(found, required=required))
        jobs.findings.checks.append(check or check_of(found))
    jobs.findings.labels = _button_labels(rules, ungranted and not general, may_start)
    return jobs


def stop_others(ledger: Ledger, current: Iterable[Run]) -> None:
    """Cancel every live run whose result would no longer count."""
    pull, keep = ledger.pull, {run.request.id for run in current}
    for run in ledger.snapshot.records.runs:
        if run.state != "done" and run.cancelled is None and run.request.id not in keep:
            moved = (run.request.commit, run.request.base) != (pull.head, pull.base)
            reason = gates.superseded(pull.head) if moved else gates.RUN_NOT_WANTED
            ledger.cancels.setdefault(run.request.id, reason if pull.state == "open" else gates.PULL_CLOSED)
