"""Builds the run requests of branches and tags for `decide_branch`, and the checks that report those runs.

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
from bot.model.refs import ManualStart, Ref
from bot.model.runs import Run, RunRequest
from bot.model.subjects import BranchTip
from bot.model.turns import Cause
from bot.policy.branches import refs
from bot.policy.findings import check_of, gate
from bot.policy.runs.jobs import passed, run_check
from bot.text import gates

Jobs = Mapping[str, JobRule]
_LANDED, _SCHEDULED = BranchTip("landed"), BranchTip("schedule")
_TAGGED, _MANUAL = BranchTip("tag"), BranchTip("manual")


@dataclass(frozen=True)
class Timetable:
    """The scheduled runs that are due now, each schedule's new mark, and when the next one is due."""

    requests: list[RunRequest]
    marks: dict[str, datetime]
    next_slot: datetime | None


def _latest(runs: Iterable[Run]) -> dict[str, Run]:
    return {run.check_name: run for run in runs}


def _series(run: Run) -> tuple[str, str, str]:
    """What a run shares with its repeats. One check can serve two branches, or two starts by hand."""
    return run.check_name, run.request.ref, run.request.start


def requests(
    repo: Repo,
    jobs: Jobs,
    names: Iterable[str],
    subject: BranchTip,
    ref: Ref,
    cause: Plain,
    *,
    trusted: bool = True,
    earlier: Mapping[str, str] | None = None,
) -> list[RunRequest]:
    """Request these jobs and their needs on a ref, except those that have a run's id in `earlier`."""
    ids, found = dict(earlier or {}), []
    is_default = ref.branch == repo.default_branch and subject != _MANUAL
    for name in with_needs(jobs, names):
        if name not in ids:
            rule = jobs[name]
            ids[name] = digest(repo.id, subject.trigger, name, cause if is_default else (ref.name, cause))
            request = rule.run_request(
                ids[name],
                name,
                subject,
                commit=ref.commit,
                base=ref.branch,
                base_commit=ref.commit,
                trusted=trusted,
                needs=tuple((need, ids[need]) for need in rule.needs),
                reusable=subject == _LANDED,
            )
            found.append(request if is_default else replace(request, ref=ref.name))
    return found


def _due_on(repo: Repo, jobs: Jobs, subject: BranchTip, ref: Ref) -> list[str]:
    return [
        name for name, rule in jobs.items() if rule.runs_on(subject.trigger) and refs.covers(rule, repo, ref)
    ]


def after_landing(repo: Repo, jobs: Jobs, on_tip: Sequence[Run]) -> list[RunRequest]:
    """Request the `landed` jobs that have no run on the default branch's tip yet."""
    tip = refs.default_tip(repo)
    earlier = {
        run.request.job: run.request.id for run in on_tip if run.subject == _LANDED and not run.request.ref
    }
    return requests(repo, jobs, _due_on(repo, jobs, _LANDED, tip), _LANDED, tip, tip.commit, earlier=earlier)


def after_push(repo: Repo, jobs: Jobs, ref: Ref) -> list[RunRequest]:
    """Request the jobs for a tag, or for a branch besides the default one, that is new or has moved."""
    subject = _TAGGED if ref.tag else _LANDED
    names, found = _due_on(repo, jobs, subject, ref), list[RunRequest]()
    trusted = [name for name in names if refs.is_trusted(jobs[name], ref)]
    # The trusted ones come first, so that none of them is handed an untrusted run's artifacts.
    for chosen, is_trusted in ((trusted, True), (names, False)):
        earlier = {request.job: request.id for request in found}
        found += requests(repo, jobs, chosen, subject, ref, ref.commit, trusted=is_trusted, earlier=earlier)
    return found


def by_hand(repo: Repo, jobs: Jobs, names: Sequence[str], ref: Ref, start: ManualStart) -> list[RunRequest]:
    """Request these checks and their needs with a person's inputs, and at that person's expense."""
    trusted = all(refs.is_trusted(jobs[name], ref) for name in names)
    jobs = {name: rule.with_inputs(start.inputs) for name, rule in jobs.items()}
    # Only someone with write access can push a branch or a tag. A bare commit may be from anybody's fork.
    may_be_anybodys = not (trusted or ref.branch or ref.tag)
    for_pulls = with_needs(jobs, [name for name, rule in jobs.items() if rule.runs_for_pulls])
    return [
        replace(
            request,
            start=start.id,
            author=start.account,
            is_foreign=may_be_anybodys and request.job not in for_pulls,
        )
        for request in requests(repo, jobs, names, _MANUAL, ref, start.id, trusted=trusted)
    ]


def on_schedule(
    repo: Repo,
    jobs: Jobs,
    marks: Mapping[str, datetime],
    unfinished: Sequence[Run],
    now: datetime,
    other_branches: Sequence[Ref] = (),
) -> Timetable:
    """Request the jobs whose schedule is due, on each of their branches.

    A schedule starts when it is first seen, and any number of slots since its mark make one run.
    """
    busy = {(run.request.job, run.request.base) for run in unfinished if run.subject == _SCHEDULED}
    due, new_marks, coming, found = {}, {}, [], []
    for name, rule in jobs.items():
        if rule.schedule:
            id = f"schedule:{digest(name, rule.schedule)}"
            mark = marks.get(id, now)
            if (slot := rule.next_scheduled(mark)) and slot <= now:
                mark, slot, due[name] = now, rule.next_scheduled(now), rule
            new_marks[id] = mark
            coming += [slot] if slot else []
    for ref in (refs.default_tip(repo), *other_branches):
        names = [name for name in _due_on(repo, due, _SCHEDULED, ref) if (name, ref.branch) not in busy]
        found += requests(repo, jobs, names, _SCHEDULED, ref, now.timestamp(), trusted=not ref.is_open)
    return Timetable(found, new_marks, min(coming, default=None))


def again(on_commit: Sequence[Run], check: str | None, cause: str) -> list[RunRequest]:
    """Request a check's run again, with the failed runs that it needs and the runs that need it.

    If `check` is None, every check on the commit is repeated.
    """
    latest = {_series(run): run for run in on_commit}
    newest = {run.request.id: latest[_series(run)] for run in on_commit}

    def needs(run: Run) -> list[Run]:
        return [newest[id] for _, id in run.request.needs if id in newest]

    ended = [run for run in latest.values() if run.state == "done"]
    chosen = [
        run for name, run in _latest(on_commit).items() if run.state == "done" and check in (None, name)
    ]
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
