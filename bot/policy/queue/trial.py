"""Judges one candidate by the runs that count for it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from bot.model.queue.decision import Candidate, Purpose, QueueRun
from bot.policy.queue.base import Health, speaks_for_base
from bot.policy.queue.evidence import Evidence, is_live, passed, really_passed, trailing_failures
from bot.policy.queue.line import Prefix

MAX_COMPARISONS = 2
"""How many other trees a candidate is compared with, to find a pass that spares it a job."""


@dataclass
class Trial:
    """A candidate, and where each of its jobs stands."""

    prefix: Prefix
    required: list[str]
    """The jobs and outside checks that must pass. What they need runs only if they have to."""
    passes: dict[str, QueueRun] = field(default_factory=dict)
    """A pass may be from another tree, which differs in nothing that the job's `when.paths` names.

    The failure of a need is here too, if the job that needs it runs even so and gives the verdict.
    """
    failures: dict[str, list[QueueRun]] = field(default_factory=dict)
    """Each failing job's failures in a row."""
    live: dict[str, QueueRun] = field(default_factory=dict)
    open: list[str] = field(default_factory=list)
    """The jobs that have yet to pass, each after those that it needs."""
    begun_at: datetime | None = None
    """When the queue first asked for a run of it that was not called off."""

    @property
    def size(self) -> int:
        return len(self.prefix.members)

    @property
    def has_passed(self) -> bool:
        return not self.open

    def candidate(self, purpose: Purpose) -> Candidate:
        prefix = self.prefix
        latest = self.passes | {job: runs[-1] for job, runs in self.failures.items()} | self.live
        return Candidate(
            prefix.base.commit,
            prefix.heads,
            prefix.tree,
            prefix.trusted,
            purpose,
            "passed" if self.has_passed else "failed" if self.failures.keys() - self.live else "testing",
            tuple(run.id for run in latest.values()),
        )


def _pass_elsewhere(evidence: Evidence, prefix: Prefix, job: str) -> QueueRun | None:
    """Find a pass on a tree that is the same as the candidate's in every path that the job names."""
    if not evidence.has_paths(job):
        return None
    heads = set(prefix.heads)
    needing = {member.head for member in prefix.members if job in member.jobs}
    latest: dict[str, QueueRun] = {}
    for run in reversed(evidence.verdicts_with(min(needing), job) if needing else evidence.verdicts(job)):
        # Untrusted code can forge a pass, from any path. Such a pass counts only where that code lands too.
        if needing.issubset(run.heads) and (
            run.trusted or (not prefix.trusted and set(run.heads) - evidence.landed <= heads)
        ):
            latest.setdefault(run.tree, run)
    for run in [run for run in latest.values() if really_passed(run)][:MAX_COMPARISONS]:
        if not evidence.may_affect(job, evidence.diff(run.tree, prefix.tree)):
            return run
    return None


def _read_runs(evidence: Evidence, trial: Trial, job: str, since: datetime) -> None:
    """Fill in what the runs on the candidate's own tree say of a job. Forgive failures before `since`."""
    prefix = trial.prefix
    runs = [run for run in evidence.on(prefix.tree, job) if run.trusted or not prefix.trusted]
    verdicts = [run for run in runs if evidence.is_verdict(run)]
    if verdicts and passed(verdicts[-1]):
        trial.passes[job] = verdicts[-1]
    else:
        if failures := [run for run in trailing_failures(verdicts) if run.created_at >= since]:
            trial.failures[job] = failures
        if live := [run for run in runs if is_live(run)]:
            trial.live[job] = live[0]
    for run in runs:
        if run.by_queue and not run.cancelled and (run.created_at >= since or is_live(run)):
            trial.begun_at = min(run.created_at, trial.begun_at or run.created_at)


def judge(evidence: Evidence, health: Health, prefix: Prefix) -> Trial:
    """Judge a candidate.

    A job that fails on the base must pass on it, whether or not a member needs it. Only an override for every
    member waives that: the fix may be to the rule file, and then no candidate can pass.
    """
    failing = [job for job in health.failing if not all(job in one.overridden for one in prefix.members)]
    jobs = [job for member in prefix.members for job in member.jobs if job in evidence.rules]
    trial = Trial(prefix, list(dict.fromkeys([*jobs, *evidence.checks, *failing])))
    joined_at = max(member.ready_at for member in prefix.members)
    ordered, needed = evidence.with_needs(trial.required), set[str]()
    must_pass = evidence.must_pass(trial.required)
    for job in reversed(ordered):
        if job not in needed and job not in trial.required:
            continue
        _read_runs(evidence, trial, job, max(joined_at, health.recovered_at.get(job, joined_at)))
        # Each attempt at the job that gives the verdict gets a new run of such a need, to rule out chance.
        if (
            job not in must_pass
            and (failures := trial.failures.pop(job, None))
            and evidence.is_unread(failures[-1])
        ):
            trial.passes[job] = failures[-1]
        # A job that another needs must hand over artifacts built from this very tree.
        may_skip = not (job in needed or job in health.failing or evidence.verdicts_on(prefix.tree, job))
        if may_skip and (run := _pass_elsewhere(evidence, prefix, job)):
            trial.passes[job] = run
            trial.live.pop(job, None)
        if job not in trial.passes:
            trial.open.insert(0, job)
            needed.update(evidence.needs(job))
    return trial


def judge_base(evidence: Evidence, health: Health, jobs: Iterable[str]) -> Trial:
    """Describe a new run of these jobs on the base alone, whatever they said of it before."""
    base = health.base
    trial = Trial(Prefix(base, (), base.tree), list(jobs))
    must_pass = evidence.must_pass(trial.required)
    for job in evidence.with_needs(trial.required):
        runs = evidence.on(base.tree, job)
        # What untrusted code has built is not handed to a run of the base.
        usable = (run for run in evidence.verdicts_on(base.tree, job) if run.trusted or not run.heads)
        verdicts = list(filter(speaks_for_base, usable))
        will_do = passed if job in must_pass else evidence.is_unread
        if job not in trial.required and verdicts and will_do(verdicts[-1]):
            trial.passes[job] = verdicts[-1]
            continue
        trial.open.append(job)
        if job in health.red:
            trial.failures[job] = health.red[job]
        if live := [run for run in runs if is_live(run)]:
            trial.live[job] = live[0]
    return trial
