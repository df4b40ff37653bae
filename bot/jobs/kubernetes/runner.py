"""Submits a run to a cluster, follows it, and submits it again if its machines are taken away."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

import structlog

from bot.config.server.schema import ServerConfig
from bot.jobs.artifacts.folders import run_key
from bot.jobs.artifacts.store import ArtifactStore
from bot.jobs.inputs.job import Job
from bot.jobs.inputs.stream import needed_files
from bot.jobs.kubernetes.cluster import Cluster, PodView, Unreachable, connect
from bot.jobs.kubernetes.manifests import Submission, manifests
from bot.jobs.kubernetes.outcome import Broken, Outcome, OutcomeTracker, Preempted
from bot.jobs.kubernetes.pod_session import STATE, PodAttempt, PodSession, StoredWork
from bot.jobs.kubernetes.sweep import Site
from bot.jobs.request import (
    STOPPED,
    InfrastructureDown,
    Runner,
    RunStopped,
    Started,
    Timeouts,
    Work,
    once,
    unless_stopped,
)
from bot.jobs.results import verdict
from bot.jobs.source import Source
from bot.model.runs import RunResult

log = structlog.get_logger()
_STARTS_AGAIN = b"[pullwright] The machines were taken away, so the job starts again.\n"


class _Watch:
    """One attempt, from its submission or adoption to its outcome."""

    def __init__(self, cluster: Cluster, session: PodSession, site: Site, timeouts: Timeouts) -> None:
        self._cluster, self._session, self._site, self._timeouts = cluster, session, site, timeouts
        self._pods: dict[str, PodView] = {}
        self._pods_are_current = False

    async def _watch_pods(self) -> None:
        """Keep `_pods` current. A preempted pod is soon deleted, so polling could miss why it went."""
        while True:
            try:
                async for complete, pods in self._cluster.pods(self._session.attempt.name):
                    if complete:
                        self._pods = {
                            uid: replace(pod, ended=True, deleted=True) for uid, pod in self._pods.items()
                        }
                    self._pods |= pods
                    self._pods_are_current = True
                    self._session.changed.set()
            except Unreachable:
                self._pods_are_current = False
                await asyncio.sleep(self._timeouts.poll)

    def crashes(self) -> list[str]:
        """Describe the services that have crashed, for the run's log."""
        mask = self._session.job.masker.mask_text
        return [
            f"The service {crash.service} exited with status {crash.status} ({crash.reason}) "
            f"on VM {pod.worker}, and was restarted.\n{mask(crash.output)}".strip()
            for pod in self._pods.values()
            for crash in pod.crashes
        ]

    async def _submit(self) -> None:
        job, attempt = self._session.job, self._session.attempt
        request = job.work.request
        title = f"{job.work.full_name}: {request.job}"
        submission = Submission(
            attempt.name, request.id, title, self._site.owner, self._site.bot_url, attempt.token
        )
        if attempt.replaces:
            await self._cluster.delete(attempt.replaces)
        self._session.store.journal.ensure_held()
        await self._cluster.submit(manifests(job.assignment, submission))
        await self._session.mark_created()

    async def outcome(self, started: Started) -> Outcome:
        session = self._session
        tracker, answered, announced = OutcomeTracker(session, self._timeouts), time.monotonic(), False
        # A job that has begun needs nothing of the API server, so an outage may last as long as it does.
        longest_outage = self._timeouts.startup + session.job.assignment.rule.timeout.total_seconds()
        watching = asyncio.create_task(self._watch_pods())
        try:
            while not watching.done():
                session.changed.clear()
                attempt = session.attempt
                if attempt.started_at and not announced:
                    announced = True
                    await started()
                try:
                    if not attempt.created:
                        await self._submit()
                    job = await self._cluster.job(attempt.name)
                    if job and job.held:
                        await session.note_wait(f"Kueue has not admitted the job yet: {job.held.reason}")
                    if on_hold := session.job.work.on_hold:
                        await on_hold(job.held.reason if job and job.held else "")
                    pods, are_current = list(self._pods.values()), self._pods_are_current
                    # After the pods: one that has ended has by then told some replica how.
                    await session.refresh()
                    answered = time.monotonic() if are_current else answered
                    if session.attempt.started_at and not announced:
                        continue
                    if are_current and (outcome := tracker.decide(job, pods, time.time())):
                        return outcome
                except Unreachable as error:
                    log.warning("the cluster did not answer", job=attempt.name, cause=str(error))
                if time.monotonic() - answered > (
                    longest_outage if attempt.created else self._timeouts.startup
                ):
                    return Broken("The bot could not reach the cluster.")
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._timeouts.poll):
                        await session.changed.wait()
            watching.result()
            raise AssertionError("the watch ends only with an error")
        finally:
            watching.cancel()
            await asyncio.gather(watching, return_exceptions=True)


async def _remove(cluster: Cluster, name: str) -> None:
    try:
        await cluster.delete(name)
    except (Unreachable, InfrastructureDown) as error:
        log.warning("a Job is left for the next sweep", job=name, cause=str(error.__cause__))


class KubernetesRunner(Runner):
    def __init__(
        self,
        config: ServerConfig,
        public_url: str | None,
        store: ArtifactStore,
        sessions: dict[str, PodSession],
        timeouts: Timeouts,
    ) -> None:
        self._public_url, self._sessions, self._timeouts = public_url, sessions, timeouts
        self._config, self._store, self._journal = config, store, store.journal

    async def _follow(
        self, watch: _Watch, session: PodSession, stop: asyncio.Event, started: Started
    ) -> RunResult | None:
        """Follow one attempt to its result. None if it was preempted."""
        key = run_key(session.job.work.request.id)
        self._sessions[key] = session
        try:
            outcome = await unless_stopped(stop, watch.outcome(started))
        except RunStopped:
            return STOPPED
        except InfrastructureDown as error:
            log.error("the cluster refused a job", job=session.attempt.name, cause=str(error.__cause__))
            outcome = Broken(str(error))
        finally:
            del self._sessions[key]
            await session.close()
        if isinstance(outcome, Broken):
            return RunResult("failure", outcome.reason, infrastructure=True)
        return None if isinstance(outcome, Preempted) else verdict.judge(session.job, outcome)

    async def _source(self, job: Job, stop: asyncio.Event) -> Source:
        source = await self._store.share_source(
            job.work.request.id, await unless_stopped(stop, job.prepare())
        )
        await self._store.logs.publish(job.work.request.id)
        return source

    async def _adopt(self, job: Job, adopted: PodAttempt, stop: asyncio.Event) -> PodAttempt:
        source = adopted.source
        if not stop.is_set() and await self._store.pack(source) is None:
            # The pack is not in this store, so make it again. The same commits give the same merge.
            await asyncio.to_thread(job.folder.create, afresh=False)
            source = await self._source(job, stop)

        def complete(stored: PodAttempt) -> bool:
            stored.source, stored.subject = source, StoredWork.of(job)
            return True

        return await self._journal.change(STATE, job.work.request.id, PodAttempt, complete) or adopted

    async def _first_attempt(self, job: Job, stop: asyncio.Event) -> PodAttempt:
        run_id = job.work.request.id
        if adopted := await self._journal.load(STATE, run_id, PodAttempt):
            return await self._adopt(job, adopted, stop)
        await needed_files(job, self._store)
        await self._store.begin(run_id)
        attempt = PodAttempt.new(run_id, await self._source(job, stop), 0)
        attempt.subject, attempt.logged = StoredWork.of(job), await asyncio.to_thread(job.folder.log_size)
        await self._journal.save(STATE, run_id, attempt)
        return attempt

    async def _next_attempt(self, job: Job, last: PodAttempt) -> PodAttempt:
        """Store a new attempt. The old Job is deleted afterwards, so never by a replica with no lease."""
        run_id, so_far = job.work.request.id, await self._store.logs.read(job.work.request.id)
        attempt = PodAttempt.new(run_id, last.source, last.preemptions + 1)
        attempt = replace(attempt, subject=last.subject, logged=last.logged, replaces=last.name)
        gap = b"\n" if so_far and await so_far.part(so_far.size - 1) not in (b"", b"\n") else b""

        def succeed(stored: PodAttempt) -> bool:
            vars(stored).update(vars(attempt))
            return True

        await self._store.start_over(run_id)
        await self._store.logs.append(run_id, gap + _STARTS_AGAIN, PodAttempt, succeed)
        return attempt

    async def _conclude(
        self, job: Job, attempt: PodAttempt, result: RunResult, notes: list[str]
    ) -> RunResult:
        run_id, uploads = job.work.request.id, [attempt.handed[worker] for worker in sorted(attempt.handed)]
        seconds = time.time() - attempt.started_at if attempt.started_at else None
        await self._store.gather(run_id, uploads)
        for note in notes:
            await asyncio.to_thread(job.folder.note, note)
        result = await asyncio.to_thread(verdict.conclude, job, result, seconds)
        await self._store.record(run_id, result)
        await self._journal.forget(STATE, run_id)
        if result.conclusion == "success" and not job.assignment.rehearsing:
            await self._store.save_caches(job.work, uploads)
        return result

    async def run(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        job = await Job.load(self._config, work, self._store)
        pool = job.assignment.pool
        if (site := Site.of(pool, self._public_url)) is None:
            raise InfrastructureDown("Pods cannot reach the bot. The operator must set the pool's `bot_url`.")
        async with connect(pool) as cluster:
            await self._journal.save("cluster", site.key, site)
            attempt, started = await self._first_attempt(job, stop), once(started)
            while True:
                session = PodSession(job, attempt, self._timeouts.linger, self._store)
                watch = _Watch(cluster, session, site, self._timeouts)
                result, attempt = await self._follow(watch, session, stop, started), session.attempt
                preemptions = attempt.preemptions + (result is None)
                if result or preemptions > pool.preemption_retries:
                    break
                attempt = await self._next_attempt(job, attempt)
            result = result or RunResult(
                "failure", "The job was preempted too often to finish.", infrastructure=True
            )
            result = await self._conclude(
                job, attempt, replace(result, preemptions=preemptions), watch.crashes()
            )
            for name in filter(None, (attempt.name, None if attempt.created else attempt.replaces)):
                await _remove(cluster, name)
        return result
