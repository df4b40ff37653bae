"""Which runs the default branch is owed, and what their checks say. No I/O, and no clock.

A job is asked for together with all that it needs, so the runs themselves hold the order, and a later
change of the rules leaves them as they are.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from bot.config.rules.jobs import JobRule, with_needs
from bot.model.digests import Plain, digest
from bot.model.plan import Check
from bot.model.pulls import Repo
from bot.model.runs import Run, RunRequest, Trigger
from bot.policy.findings import check_of, gate
from bot.policy.jobs import passed, run_check
from bot.text import gates

Jobs = Mapping[str, JobRule]


@dataclass(frozen=True)
class Timetable:
    requests: list[RunRequest]
    marks: dict[str, datetime]
    next_slot: datetime | None


def _latest(runs: Iterable[Run]) -> dict[str, Run]:
    return {run.check_name: run for run in runs}


def _requests(
    repo: Repo, jobs: Jobs, names: Iterable[str], trigger: Trigger, cause: Plain, earlier: Mapping[str, str]
) -> list[RunRequest]:
    """Runs on the tip for these jobs and their needs, less those that `earlier` has a run's id for."""
    ids, requests, tip = dict(earlier), [], repo.default_commit
    for name in with_needs(jobs, names):
        if name not in ids:
            rule, ids[name] = jobs[name], digest(repo.id, trigger, name, cause)
            request = RunRequest(
                id=ids[name],
                job=name,
                accelerator=rule.accelerator,
                commit=tip,
                base=repo.default_branch,
                base_commit=tip,
                definition=rule.model_dump_json(by_alias=True, exclude_defaults=True),
                trusted=True,
                trigger=trigger,
                needs=tuple((need, ids[need]) for need in rule.needs),
                reusable=trigger == "landed",
            )
            requests.append(request)
    return requests


def after_landing(repo: Repo, jobs: Jobs, on_tip: Sequence[Run]) -> list[RunRequest]:
    earlier = {run.request.job: run.request.id for run in on_tip if run.request.trigger == "landed"}
    names = [name for name, rule in jobs.items() if rule.runs_on("landed")]
    return _requests(repo, jobs, names, "landed", repo.default_commit, earlier)


def on_schedule(
    repo: Repo, jobs: Jobs, marks: Mapping[str, datetime], unfinished: Sequence[Run], now: datetime
) -> Timetable:
    """A schedule starts when it is first seen. Any number of slots since its mark make one run."""
    busy = {run.request.job for run in unfinished if run.request.trigger == "schedule"}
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
    requests = _requests(repo, jobs, due, "schedule", now.timestamp(), {})
    return Timetable(requests, new_marks, min(coming, default=None))


def again(on_commit: Sequence[Run], check: str | None, cause: str) -> list[RunRequest]:
    """Repeat a check's run, or with None every check's; also its needs that failed, and what needs it."""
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
    """What these checks say: each follows its newest run."""
    live, found = {run.request.id for run in on_commit if run.state != "done"}, []
    for name, run in _latest(on_commit).items():
        if name in names:
            check = replace(run_check(run, public_url), name=name)
            waits_for = [need for need, id in run.request.needs if id in live]
            if waits_for and run.state == "queued":
                waiting = check_of(gate(name, "waiting", gates.needs_jobs(waits_for), None))
                check = replace(waiting, details_url=check.details_url)
            found.append(check)
    return found
