"""Reads an attempt's pods, its Job and what the pods sent, and says whether it is over. No I/O."""

from collections.abc import Collection
from dataclasses import dataclass

from bot.jobs.kubernetes.cluster import JobView, PodView
from bot.jobs.kubernetes.pod_session import PodSession
from bot.jobs.request import Timeouts
from bot.jobs.results.outputs import WorkerEnding

_OVER_A_LIMIT = {"OOMKilled": "memory", "Evicted": "disk", "DeadlineExceeded": "timeout"}
_NO_IMAGE = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName"}


@dataclass(frozen=True)
class Preempted:
    """The machines were taken away, so the job may be submitted again."""


@dataclass(frozen=True)
class Broken:
    """The cluster or the bot failed, so the job has no verdict."""

    reason: str


Outcome = list[WorkerEnding] | Preempted | Broken


class OutcomeTracker:
    """Decides when an attempt is over, and remembers for how long each problem has lasted."""

    def __init__(self, session: PodSession, timeouts: Timeouts) -> None:
        self._session, self._timeouts = session, timeouts
        self._since: dict[str, float] = {}

    def _lasted(self, what: str, is_true: bool, now: float) -> float:
        """For how many seconds a condition has been true, or -1 if it is not."""
        if not is_true:
            self._since.pop(what, None)
        return now - self._since.setdefault(what, now) if is_true else -1

    def decide(self, job: JobView | None, pods: Collection[PodView], now: float) -> Outcome | None:
        """The attempt's outcome, or None while it goes on."""
        attempt = self._session.attempt
        endings = list(attempt.endings.values())
        if len(endings) == self._session.workers and all(ending.passed for ending in endings):
            return endings
        if self._session.log_is_full:
            return [WorkerEnding(1, "log"), *endings]
        passed = {worker for worker, ending in attempt.endings.items() if ending.passed}
        unfinished = [pod for pod in pods if pod.worker not in passed]
        # The condition can be withdrawn, so it counts only on a pod that is really going.
        if any(pod.disrupted and (pod.ended or pod.deleted) for pod in unfinished):
            return Preempted()
        # Kueue takes a slice back by suspending its Job.
        if job is None or job.failure == "PodFailurePolicy" or (job.suspended and attempt.started_at):
            return Preempted()
        if (
            job.failure
            or len(passed) < len(endings)
            or any(pod.ended for pod in unfinished if not pod.deleted)
        ):
            return self._after_failure(pods, endings, now)
        if attempt.started_at is None:
            return self._before_start(job, [pod for pod in pods if not pod.deleted], now)
        # A pod that had to wait for its input gets its whole timeout afterwards.
        began = max(attempt.started_at, attempt.outage_at or 0)
        overdue = now > began + self._session.job.assignment.rule.timeout.total_seconds()
        late = self._lasted("overdue", overdue, now) > self._timeouts.overrun
        return [WorkerEnding(1, "timeout"), *endings] if late else None

    def _after_failure(
        self, pods: Collection[PodView], endings: list[WorkerEnding], now: float
    ) -> Outcome | None:
        """Find why a pod failed. It waits for every pod, as a crash may show before its cause does."""
        running = [pod for pod in pods if not pod.ended]
        if self._lasted("failing", True, now) <= self._timeouts.settle and running:
            return None
        if any(pod.deleted and pod.worker not in self._session.attempt.endings for pod in running):
            return Preempted()  # It was told to stop long ago, so its node is not answering.
        if self._session.attempt.outage_at and any("DeadlineExceeded" in pod.reasons for pod in pods):
            return Broken("The job ran out of time while the bot's storage was down.")
        for reason, problem in _OVER_A_LIMIT.items():
            if any(reason in pod.reasons for pod in pods):
                return [WorkerEnding(1, problem), *endings]
        if not all(ending.passed for ending in endings):
            return endings
        if all(pod.deleted or pod.worker in self._session.attempt.endings for pod in pods):
            return Preempted()  # Nothing failed by itself: someone deleted a pod.
        if self._session.attempt.started_at is None:
            return Broken("The pod ended before the job began. Its image needs Python 3.10 or newer.")
        return [WorkerEnding(1, "lost"), *endings]

    def _before_start(self, job: JobView, pods: list[PodView], now: float) -> Broken | None:
        reasons = {reason for pod in pods for reason in pod.reasons}
        placed = sum(pod.scheduled for pod in pods) == self._session.workers
        stuck = self._lasted("placed", placed, now) > self._timeouts.startup
        if "InvalidImageName" in reasons or (stuck and reasons & _NO_IMAGE):
            return Broken("The cluster could not pull the job's image.")
        if stuck:
            return Broken("The job's pods had machines, but did not reach the bot.")
        if self._lasted("podless", not pods and not job.suspended, now) > self._timeouts.startup:
            return Broken("The cluster made no pod for the job. A quota or a policy may forbid it.")
        misconfigured = bool(job.held and job.held.is_misconfigured)
        if job.held and self._lasted("misconfigured", misconfigured, now) > self._timeouts.startup:
            return Broken(f"Kueue cannot admit the job until the operator mends its queue: {job.held.reason}")
        assignment = self._session.job.assignment
        waited = now - self._session.attempt.submitted_at
        if not placed and waited > assignment.pool.capacity_timeout.total_seconds():
            if job.held:
                return Broken(f"Kueue did not admit the job in {waited / 60:.0f} min: {job.held.reason}")
            return Broken(
                f"No capacity for {assignment.accelerator.name} came free in {waited / 60:.0f} min."
            )
        return None
