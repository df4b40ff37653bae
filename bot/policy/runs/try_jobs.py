"""`/try`: runs a pull request's own definition of a job, under a name of its own, so that it opens no gate.

The definition is untrusted. It keeps only the access that the default branch's job of that name has.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from bot.config.rules.job_checks import check_names
from bot.config.rules.jobs import JobRule, with_needs
from bot.config.rules.schema import Rules
from bot.model.digests import digest
from bot.model.records import Grant
from bot.model.runs import TRIAL, Run
from bot.model.snapshot import ProposedJob
from bot.model.subjects import PullHead
from bot.policy import trust
from bot.policy.commands.call import CommandCall, CommandRefused
from bot.policy.ledger import Ledger
from bot.policy.runs import jobs
from bot.text import replies
from bot.text import try_jobs as text

# These decide whether a job runs, and a trial would show nothing of them.
_ABOUT_WHEN = {"when", "required", "triggers", "schedule", "branches", "tags"}


def proposed_jobs(proposed: Rules, *others: Rules) -> tuple[ProposedJob, ...]:
    """Describe each check of a pull request's rules, and say which differ from those of all the `others`."""

    def content(rule: JobRule | None) -> object:
        return rule and rule.model_dump(exclude=_ABOUT_WHEN)

    return tuple(
        ProposedJob(
            check,
            job,
            (rule := proposed.all_jobs[check]).definition,
            differs=all(content(rule) != content(rules.all_jobs.get(check)) for rules in others),
        )
        for job, whole in proposed.jobs.items()
        for check in check_names(job, whole)
    )


def _own_jobs(ledger: Ledger) -> Sequence[ProposedJob]:
    proposal = ledger.snapshot.proposal
    return proposal.jobs if proposal else proposed_jobs(ledger.rules, ledger.rules)


def _with_needs(own: Sequence[ProposedJob], name: str) -> dict[str, JobRule]:
    """Return the checks that a job's or a check's name stands for, each after those that it needs."""
    rules = {one.check: JobRule.model_validate_json(one.definition) for one in own}
    chosen = [one.check for one in own if name in (one.check, one.job)]
    return {check: rules[check] for check in with_needs(rules, chosen)}


def _confined(rule: JobRule, in_force: JobRule | None, is_private: bool) -> JobRule:
    """Take from a proposed rule whatever the default branch's job does not have."""
    update = {
        "secrets": tuple(name for name in rule.secrets if in_force and name in in_force.secrets),
        "identity": rule.identity if in_force and rule.identity == in_force.identity else None,
        "network": rule.network if in_force and rule.network == in_force.network else None,
        "logs": "members" if is_private else rule.logs,
    }
    return rule.model_copy(update=update)


def _objection(ledger: Ledger, checks: Mapping[str, JobRule]) -> str | None:
    """Say why these proposed checks cannot be tried, if they cannot."""
    for_pulls = jobs.pull_request_jobs(ledger.rules)
    for name, rule in checks.items():
        if name + TRIAL in ledger.rules.all_jobs:
            return text.name_is_taken(name + TRIAL)
        # An outside system has secrets of its own, and decides by its inputs what to do with them.
        in_force = for_pulls.get(name)
        asks_the_same = in_force and all(
            getattr(rule, key) == getattr(in_force, key) for key in ("workflow", "endpoint", "input_values")
        )
        if rule.is_external and not asks_the_same:
            return text.runs_elsewhere(name)
    return None


def on_head(ledger: Ledger) -> list[Run]:
    pull, runs = ledger.pull, ledger.snapshot.records.runs
    return [
        one
        for one in runs
        if one.request.trial and (one.request.commit, one.request.base) == (pull.head, pull.base)
    ]


def live(ledger: Ledger) -> dict[str, list[str]]:
    """Map each name that `/cancel` takes for a trial to the ids of its unfinished runs."""
    found: dict[str, list[str]] = {}
    unfinished = [run.request for run in on_head(ledger) if not (run.result or run.cancelled)]
    for request in unfinished:
        tried = ledger.grants[request.start].subject if request.start in ledger.grants else request.job
        for name in {tried, request.job, request.job.removesuffix(TRIAL)}:
            found.setdefault(name, []).append(request.id)
    return found


def try_job(call: CommandCall) -> None:
    ledger, proposal = call.ledger, call.ledger.snapshot.proposal
    if not call.may("test"):
        raise CommandRefused(replies.not_allowed(ledger.rules.who_may("test")))
    named = call.take_commit()
    call.require_head(named)
    if ledger.pull.files is None or (proposal and proposal.problems):
        raise CommandRefused(text.RULES_INVALID if proposal else text.FILES_UNKNOWN)
    if not (own := _own_jobs(ledger)):
        raise CommandRefused(replies.NO_JOBS)
    if not call.args:
        raise CommandRefused(text.needs_commit("JOB", ledger.pull.head))
    name = call.take_name("job", {name for one in own for name in (one.job, one.check)})
    call.refuse_arguments()
    if named is None:
        raise CommandRefused(text.needs_commit(name, ledger.pull.head))
    checks = _with_needs(own, name)
    if objection := _objection(ledger, checks):
        raise CommandRefused(objection)
    if any(id not in ledger.cancels for id in live(ledger).get(name, ())):
        raise CommandRefused(replies.still_running(name))
    call.args = (name,)
    call.grant("try", named, subject=name)
    for check, rule in checks.items():
        kept = _confined(rule, ledger.rules.all_jobs.get(check), False)
        lost = [*sorted({*rule.secrets} - {*kept.secrets})]
        lost += [
            name for key in ("identity", "network") if (name := getattr(rule, key)) != getattr(kept, key)
        ]
        call.answers += [text.goes_without(check, lost)] if lost else []


def _new_runs(ledger: Ledger, grant: Grant) -> Iterator[Run]:
    snapshot, pull, in_force = ledger.snapshot, ledger.pull, ledger.rules.all_jobs
    own, for_pulls = _own_jobs(ledger), jobs.pull_request_jobs(ledger.rules)
    checks = _with_needs(own, grant.subject)
    if _objection(ledger, checks):
        return
    # Artifacts pass from one to the next, so one private log makes them all private.
    is_private = any(in_force[name].logs == "members" for name in checks if name in in_force)
    ids = {name: digest(snapshot.repo.id, pull.number, grant.id, name) for name in checks}
    groups = {one.check: one.job for one in own}
    for name, rule in checks.items():
        request = _confined(rule, in_force.get(name), is_private).run_request(
            ids[name],
            name + TRIAL,
            PullHead(pull.number),
            commit=pull.head,
            base=pull.base,
            base_commit=pull.base_commit,
            trusted=name in for_pulls and trust.author_trusted(ledger),
            needs=tuple((need, ids[need]) for need in rule.needs),
            author=pull.author,
        )
        request = replace(
            request,
            trial=True,
            start=grant.id,
            is_guest=name not in for_pulls,
            is_foreign=name not in for_pulls and not trust.author_trusted(ledger),
            fails_with=groups[name] + TRIAL if rule.fail_fast and groups[name] != name else "",
        )
        yield Run(request, snapshot.repo.id, pull.number, "queued", snapshot.now)


def _notes(ledger: Ledger) -> list[str]:
    proposal, rules = ledger.snapshot.proposal, ledger.rules
    changed = list(dict.fromkeys(one.job for one in proposal.jobs if one.differs)) if proposal else []
    for_pulls = jobs.pull_request_jobs(rules)
    old = [
        job for job in changed if job in rules.jobs and for_pulls.keys() & check_names(job, rules.jobs[job])
    ]
    return [text.changed(changed, old, rules.who_may("try"), ledger.pull.head)] if changed else []


def add_to(tests: jobs.Jobs, ledger: Ledger, may_start: bool) -> None:
    """Add the trials' runs and checks to the jobs' own, and a note where there is something to try."""
    if not ledger.has("jobs"):
        return
    runs, grants = on_head(ledger), {grant.id: grant for grant in ledger.granted("try")}
    started = {run.request.start for run in runs}
    for id, grant in grants.items():
        if may_start and id not in started:
            runs += (new := list(_new_runs(ledger, grant)))
            tests.start += [run.request for run in new]
    tests.trials = [run for run in runs if run.request.start in grants]
    newest = {run.check_name: run for run in runs if run.check_name not in ledger.rules.all_jobs}
    tests.findings.checks += [jobs.run_check(run, ledger.snapshot.public_url) for run in newest.values()]
    tests.findings.notes += _notes(ledger)
