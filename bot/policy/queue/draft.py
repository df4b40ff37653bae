"""Collects the candidates and runs that a decision wants. Any other run of the queue is cancelled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from bot.model.digests import digest
from bot.model.queue.decision import Candidate, Purpose, QueueRun, WantedRun
from bot.policy.queue.costs import Costs
from bot.policy.queue.evidence import Evidence, end_of, is_live
from bot.policy.queue.trial import Trial

RISKY = 0.15
"""From this failure rate on, a candidate's dear jobs wait for its cheap ones, which may fail first."""
DEAR = 2
"""A job is dear if it costs more than this many times the cheapest that takes chips."""
AFTER_CANCEL = timedelta(hours=1)
"""How long the base alone is left untested once the operator has cancelled its run."""


@dataclass
class PlanDraft:
    """The part of a plan that one decision has built so far."""

    evidence: Evidence
    costs: Costs
    candidates: dict[str, Candidate] = field(default_factory=dict)
    start: list[WantedRun] = field(default_factory=list)
    kept: set[str] = field(default_factory=set)
    wake_times: list[datetime] = field(default_factory=list)
    base_resumes_at: datetime | None = None

    def show(self, trial: Trial, purpose: Purpose) -> Candidate:
        self.candidates[trial.prefix.tree] = trial.candidate(purpose)
        return self.candidates[trial.prefix.tree]

    def keep(self, trial: Trial, purpose: Purpose, only_running: bool = False) -> None:
        """Let a candidate's unfinished runs go on."""
        self.show(trial, purpose)
        self.kept.update(run.id for run in trial.live.values() if run.state == "running" or not only_running)

    def first_stage(self, trial: Trial) -> list[str]:
        """Return the open jobs to run now. Where failures are common, the dear ones wait."""
        costs = self.costs
        with_chips = [job for job in trial.required if costs.chips(job)]
        if costs.failure_rate < RISKY or not with_chips:
            return trial.open
        limit = DEAR * min(map(costs.chip_hours, with_chips))
        cheap = [job for job in with_chips if job in trial.open and costs.chip_hours(job) <= limit]
        first = self.evidence.with_needs([*cheap, *(job for job in trial.open if not costs.chips(job))])
        return [job for job in trial.open if job in first] if cheap else trial.open

    def startable(self, trial: Trial, jobs: Iterable[str]) -> list[str]:
        """Return those of these jobs, and of what they need, that are not running and wait for nothing."""
        evidence = self.evidence
        return [
            job
            for job in evidence.with_needs(jobs)
            if job in trial.open
            and job not in trial.live
            and all(need in trial.passes for need in evidence.needs(job))
        ]

    def run(self, trial: Trial, purpose: Purpose, jobs: Iterable[str]) -> None:
        """Start these jobs on a candidate, as far as they can start, and keep its unfinished runs."""
        evidence, prefix = self.evidence, trial.prefix
        self.keep(trial, purpose)
        if evidence.snapshot.paused:
            return
        due = []
        for job in self.startable(trial, jobs):
            attempts = evidence.on(prefix.tree, job)
            if not prefix.members and self._is_put_off(attempts):
                continue
            retry_at = evidence.retry_at(
                run for run in attempts if all(run.created_at >= member.ready_at for member in prefix.members)
            )
            if retry_at and retry_at > evidence.snapshot.now:
                self.wake_times.append(retry_at)
            else:
                due.append(job)
        if due:
            candidate = self.candidates[prefix.tree] = replace(trial.candidate(purpose), state="testing")
            self.start += [self._wanted(trial, candidate, job) for job in due]

    def _is_put_off(self, attempts: Sequence[QueueRun]) -> bool:
        """Tell whether a job on the base alone waits because the operator cancelled it.

        A candidate's members leave then, but the base cannot. It is tested later, if anyone waits for it.
        """
        snapshot = self.evidence.snapshot
        if not (attempts and attempts[-1].stopped_by_operator) or self.evidence.is_verdict(attempts[-1]):
            return False
        # The wait counts from the run's end, which may be still to come.
        resumes_at = (end_of(attempts[-1]) if attempts[-1].result else snapshot.now) + AFTER_CANCEL
        if snapshot.members and resumes_at > snapshot.now:
            self.base_resumes_at = resumes_at
            self.wake_times.append(resumes_at)
        return not snapshot.members or resumes_at > snapshot.now

    def _wanted(self, trial: Trial, candidate: Candidate, job: str) -> WantedRun:
        evidence = self.evidence
        earlier = [run.id for run in evidence.on(candidate.tree, job)[-1:]]
        joined = [member.ready_at.isoformat() for member in trial.prefix.members]
        parts = (
            candidate.base,
            candidate.heads,
            candidate.trusted,
            joined,
            evidence.definitions[job],
            earlier,
        )
        needs = tuple((need, trial.passes[need].id) for need in evidence.needs(job))
        return WantedRun(digest(job, *parts), job, candidate, job not in evidence.rules, needs)

    def chips_asked_for(self) -> int:
        """Return the chips that the queue's runs want and do not have yet."""
        waiting = [run.job for run in self.evidence.runs if run.id in self.kept and run.state == "queued"]
        return sum(map(self.costs.chips, [*waiting, *(wanted.job for wanted in self.start)]))

    def cancelled(self) -> tuple[str, ...]:
        runs = self.evidence.snapshot.runs
        return tuple(run.id for run in runs if run.by_queue and is_live(run) and run.id not in self.kept)
