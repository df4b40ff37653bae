"""Submits a run to a cluster, follows it, and submits it again if its machines are taken away."""

import asyncio
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import structlog

from bot.config.pools import Pool
from bot.jobs import verdict
from bot.jobs.files import RESULT, digest, run_key
from bot.jobs.inputs import Job
from bot.jobs.kubernetes.cluster import Cluster, PodView, Unreachable, connect
from bot.jobs.kubernetes.manifests import Submission, manifests
from bot.jobs.kubernetes.outcome import Broken, Outcome, Preempted, Referee
from bot.jobs.transfer import STATE, Attempt, Transfer
from bot.jobs.work import Patience, Started, Stopped, Unavailable, once, unless_stopped
from bot.model.runs import RunResult

log = structlog.get_logger()


def _owner(bot_url: str) -> str:
    return digest(bot_url)


class _Watch:
    """One attempt, from its submission or adoption to its outcome."""

    def __init__(self, cluster: Cluster, transfer: Transfer, bot_url: str, patience: Patience) -> None:
        self._cluster, self._transfer, self._bot_url, self._patience = cluster, transfer, bot_url, patience
        self._pods: dict[str, PodView] = {}
        self._pods_are_current = False

    async def _watch_pods(self) -> None:
        """A preempted pod is soon deleted, so polling could miss the condition that says why."""
        while True:
            try:
                async for complete, pods in self._cluster.pods(self._transfer.attempt.name):
                    if complete:
                        self._pods = {
                            uid: replace(pod, ended=True, deleted=True) for uid, pod in self._pods.items()
                        }
                    self._pods |= pods
                    self._pods_are_current = True
                    self._transfer.changed.set()
            except Unreachable:
                self._pods_are_current = False
                await asyncio.sleep(self._patience.poll)

    async def _submit(self) -> None:
        job, attempt = self._transfer.job, self._transfer.attempt
        request = job.work.request
        title = f"{job.work.full_name}: {request.job}"
        submission = Submission(
            attempt.name, request.id, title, _owner(self._bot_url), self._bot_url, attempt.token
        )
        await self._cluster.submit(manifests(job.assignment, submission))
        attempt.created = True
        await self._transfer.save()

    async def outcome(self, started: Started) -> Outcome:
        transfer, attempt = self._transfer, self._transfer.attempt
        referee, answered, announced = Referee(transfer, self._patience), time.monotonic(), False
        # A job that has begun needs nothing of the API server, so an outage may last as long as it does.
        longest_outage = self._patience.startup + transfer.job.assignment.rule.timeout.total_seconds()
        watching = asyncio.create_task(self._watch_pods())
        try:
            while not watching.done():
                transfer.changed.clear()
                if attempt.started_at and not announced:
                    announced = True
                    await started()
                try:
                    if not attempt.created:
                        await self._submit()
                    job = await self._cluster.job(attempt.name)
                    if self._pods_are_current:
                        answered = time.monotonic()
                        if (announced or not attempt.started_at) and (
                            outcome := referee.decide(job, self._pods.values(), time.time())
                        ):
                            return outcome
                except Unreachable as error:
                    log.warning("the cluster did not answer", job=attempt.name, cause=str(error))
                if time.monotonic() - answered > (
                    longest_outage if attempt.created else self._patience.startup
                ):
                    return Broken("The bot could not reach the cluster.")
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._patience.poll):
                        await transfer.changed.wait()
            watching.result()
            raise AssertionError("the watch ends only with an error")
        finally:
            watching.cancel()
            await asyncio.gather(watching, return_exceptions=True)


async def _remove(cluster: Cluster, name: str) -> None:
    try:
        await cluster.delete(name)
    except (Unreachable, Unavailable) as error:
        log.warning("a Job is left for the next sweep", job=name, cause=str(error.__cause__))


def _start_over(job: Job, attempt: Attempt) -> None:
    shutil.rmtree(job.folder.artifacts, ignore_errors=True)
    shutil.rmtree(job.folder.scratch / "caches", ignore_errors=True)
    job.folder.note("The machines were taken away, so the job starts again.")
    job.folder.save(STATE, attempt)


class KubernetesRunner:
    def __init__(self, public_url: str | None, transfers: dict[str, Transfer], patience: Patience) -> None:
        self._public_url = public_url.rstrip("/") if public_url else None
        self._transfers = transfers
        self._patience = patience

    async def _follow(
        self, cluster: Cluster, transfer: Transfer, bot_url: str, stop: asyncio.Event, started: Started
    ) -> RunResult | None:
        """None if the attempt was preempted."""
        key = run_key(transfer.job.work.request.id)
        self._transfers[key] = transfer
        try:
            outcome = await unless_stopped(
                stop, _Watch(cluster, transfer, bot_url, self._patience).outcome(started)
            )
        except Stopped:
            return RunResult("cancelled", "The run was stopped.")
        except Unavailable as error:
            log.error("the cluster refused a job", job=transfer.attempt.name, cause=str(error.__cause__))
            outcome = Broken(str(error))
        finally:
            del self._transfers[key]
            await transfer.close()
        if isinstance(outcome, Broken):
            return RunResult("failure", outcome.reason, infrastructure=True)
        return None if isinstance(outcome, Preempted) else verdict.judge(transfer.job, outcome)

    async def _first_attempt(self, job: Job, stop: asyncio.Event) -> Attempt:
        if adopted := await asyncio.to_thread(job.folder.load, STATE, Attempt):
            return adopted
        await asyncio.to_thread(job.folder.create, afresh=True)
        attempt = Attempt.new(job.work.request.id, await unless_stopped(stop, job.prepare()), 0)
        await asyncio.to_thread(job.folder.save, STATE, attempt)
        return attempt

    async def run(self, job: Job, stop: asyncio.Event, started: Started) -> RunResult:
        pool = job.assignment.pool
        if not (bot_url := pool.bot_url or self._public_url):
            raise Unavailable("Pods cannot reach the bot. The operator must set the pool's `bot_url`.")
        async with connect(pool) as cluster:
            attempt, started = await self._first_attempt(job, stop), once(started)
            while True:
                transfer = Transfer(job, attempt, self._patience.linger)
                result = await self._follow(cluster, transfer, bot_url, stop, started)
                preemptions = attempt.preemptions + (result is None)
                if result or preemptions > pool.preemption_retries:
                    break
                # In this order, a crash between the two finds the Job gone and takes the same step again.
                await _remove(cluster, attempt.name)
                attempt = Attempt.new(job.work.request.id, attempt.source, preemptions)
                await asyncio.to_thread(_start_over, job, attempt)
            result = result or RunResult(
                "failure", "The job was preempted too often to finish.", infrastructure=True
            )
            seconds = time.time() - attempt.started_at if attempt.started_at else None
            result = await asyncio.to_thread(
                verdict.conclude, job, replace(result, preemptions=preemptions), seconds
            )
            await asyncio.to_thread(job.folder.save, RESULT, result)
            await asyncio.to_thread(job.folder.forget, STATE)
            await _remove(cluster, attempt.name)
        return result

    async def reap(self, pool: Pool, live_run_ids: Callable[[], set[str]]) -> None:
        """Delete this bot's Jobs that belong to no live run, or to an attempt that has been given up."""
        if not (bot_url := pool.bot_url or self._public_url):
            return
        try:
            async with connect(pool) as cluster:
                found = await cluster.jobs_of(_owner(bot_url))
                live = {digest(run_id) for run_id in live_run_ids()}
                current = {
                    digest(each.job.work.request.id): each.attempt.name for each in self._transfers.values()
                }
                for name, run in found.items():
                    if run not in live or current.get(run, name) != name:
                        await cluster.delete(name)
        except (Unreachable, Unavailable) as error:
            log.warning(
                "could not look for orphaned Jobs", namespace=pool.namespace, cause=str(error.__cause__)
            )
