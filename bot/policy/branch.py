"""Builds the default branch's run requests for `decide_branch`, and the checks that report those runs.

A job is requested together with every job that it needs. The runs themselves then carry the order, and a
later change of the rules leaves them as they are.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from bot.config.rules.jobs import JobRule, with_needs
from bot.model.digests import Plain, digest
from bot.model.plan import Check
from bot.model.pulls import Repo
from bot.model.runs import Run, RunRequest
from bot.model.subjects import BranchTip
from bot.model.turns import Cause
from bot.policy.findings import check_of, gate
from bot.policy.jobs import passed, run_check
from bot.text import gates

Jobs = Mapping[str, JobRule]
_LANDED, _SCHEDULED = BranchTip("landed"), BranchTip("schedule")


@dataclass(frozen=True)
class Timetable:
    """The scheduled runs that are due now, each schedule's new mark, and when the next one is due."""

    requests: list[RunRequest]
    marks: dict[str, datetime]
    next_slot: datetime | None


def _latest(runs: Iterable[Run]) -> dict[str, Run]:
    return {run.check_name: run for run in runs}


def _requests(
    repo: Repo, jobs: Jobs, names: Iterable[str], subject: BranchTip, cause: Plain, earlier: Mapping[str, str]
) -> list[RunRequest]:
    """Request these jobs and their needs on the tip, except those that have a run's id in `earlier`."""
    ids, requests, tip = dict(earlier), [], repo.default_commit
    for name in with_needs(jobs, names):
        if name not in ids:
            rule, ids[name] = jobs[name], digest(repo.id, subject.trigger, name, cause)
            request = rule.run_request(
                ids[name],
                name,
                subject,
                commit=tip,
                base=repo.default_branch,
                base_commit=tip,
                trusted=True,
                needs=tuple((need, ids[need]) for need in rule.needs),
                reusable=subject == _LANDED,
            )
            requests.append(request)
    return requests


def after_landing(repo: Repo, jobs: Jobs, on_tip: Sequence[Run]) -> list[RunRequest]:
    """Request the `landed` jobs that have no run on the tip yet."""
    earlier = {run.request.job: run.request.id for run in on_tip if run.subject == _LANDED}
    names = [name for name, rule in jobs.items() if rule.runs_on("landed")]
    return _requests(repo, jobs, names, _LANDED, repo.default_commit, earlier)


def on_schedule(
    repo: Repo, jobs: Jobs, marks: Mapping[str, datetime], unfinished: Sequence[Run], now: datetime
) -> Timetable:
    """Request the jobs whose schedule is due.

    A schedule starts when it is first seen, and any number of slots since its mark make one run.
    """
    busy = {run.request.job for run in unfinished if run.subject == _SCHEDULED}
    due, new_marks, coming = [], {}, []
    for name, rule in jobs.items():
        if rule.schedule:
            id = f"schedule:{digest(name, rule.schedule)}"
            mark = marks.get(id, now)
            if (slot := rule.next_scheduled(mark)) and slot <= now:
                mark, slot = now, rule.next_scheduled(now)
                due += [] if name in busy else [name]
            new_marks[id] = mark
            coming += [slot] if slot else []
    requests = _requests(repo, jobs, due, _SCHEDULED, now.timestamp(), {})
    return Timetable(requests, new_marks, min(coming, default=None))


def again(on_commit: Sequence[Run], check: str | None, cause: str) -> list[RunRequest]:
    """Request a check's run again, with the failed runs that it needs and the runs that need it.

    If `check` is None, every check on the commit is repeated.
    """
    latest, by_id = _latest(on_commit), {run.request.id: run for run in on_commit}
    newest = {id: latest[run.check_name] for id, run in by_id.items()}

    def needs(run: Run) -> list[Run]:
        return [newest[id] for _, id in run.request.needs if id in newest]

    ended = [run for run in latest.values() if run.state == "done"]
    chosen = [run for run in ended if check in (None, run.check_name)]
    ids = {run.request.id for run in chosen}
    for run in chosen:
        related = [need for need in needs(run) if need.state == "done" and not passed(need)]
        related += [other for other in ended if any(need is run for need in needs(other))]
        for other in related:
            if other.request.id not in ids:
                ids.add(other.request.id)
                chosen.append(other)

    def successor(id: str) -> str:
        id = newest[id].request.id if id in newest else id
        return digest("again", id, cause) if id in ids else id

    return [
        replace(
            request,
            id=successor(request.id),
            needs=tuple((n, successor(id)) for n, id in request.needs),
            reusable=False,
        )
        for request in (run.request for run in on_commit)
        if request.id in ids
    ]


def checks(on_commit: Sequence[Run], names: Collection[str], public_url: str | None) -> list[Check]:
    """Build the checks with these names, each from its newest run."""
    live, found = {run.request.id for run in on_commit if run.state != "done"}, []
    for name, run in _latest(on_commit).items():
        if name in names:
            check = run_check(run, public_url)
            waits_for = [need for need, id in run.request.needs if id in live]
            if waits_for and run.state == "queued":
                waiting = check_of(gate(name, Cause.JOB_NEEDS_JOBS, gates.needs_jobs(waits_for), None))
                check = replace(waiting, details_url=check.details_url)
            found.append(check)
    return found
