"""Starting queued runs when their pool has room, and stopping cancelled ones."""

import asyncio
from collections import Counter
from dataclasses import dataclass

import structlog
from pydantic import ValidationError

from bot.config.jobs import JobRule
from bot.github.errors import GitHubError, Gone
from bot.jobs.dispatch import Runners, Unrunnable, Work
from bot.model.runs import Placement, Run, RunResult
from bot.policy.jobs import passed
from bot.service import metrics
from bot.service.context import Service, pause
from bot.service.workers import POLL_SECONDS
from bot.store import repos, runs
from bot.store.database import StoreError
from bot.store.queue import Key
from bot.store.repos import KnownRepo
from bot.text.phrases import joined

log = structlog.get_logger()
REAP_SECONDS = 600
RETRY_SECONDS = 5
_UNINSTALLED = RunResult("cancelled", "Pullwright is no longer installed on the repository.")


@dataclass(frozen=True)
class _Active:
    run: Run
    pool: str
    stop: asyncio.Event
    task: asyncio.Task[None]


def _job(run: Run) -> tuple[int, int | str, str]:
    """Runs that share this never overlap. Those of two landed commits may."""
    return run.repo_id, run.pull or run.request.commit, run.request.job


class RunLoop:
    """Holds one lease for as long as it lives, so that only one process starts runs."""

    def __init__(self, service: Service, runners: Runners) -> None:
        self._service = service
        self._runners = runners
        self._active: dict[str, _Active] = {}
        self._stirred = service.listen()

    async def __call__(self, _service: Service, _key: Key) -> None:
        reaping = asyncio.create_task(self._reap())
        try:
            while True:
                try:
                    await self._step()
                except StoreError as error:
                    # Giving up the loop would interrupt every job that is running.
                    log.warning("cannot read the runs", error=str(error))
                await pause(self._stirred, POLL_SECONDS)
        finally:
            tasks = [reaping, *(active.task for active in self._active.values())]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._active.clear()

    async def _reap(self) -> None:
        while True:
            try:
                await self._runners.reap([run.request.id for run in await self._service.db.run(runs.live)])
            except Exception:
                log.exception("cannot remove what old runs left behind")
            await asyncio.sleep(REAP_SECONDS)

    async def _step(self) -> None:
        self._active = {id: active for id, active in self._active.items() if not active.task.done()}
        # Runs that were going before a restart come first, as they already hold their machines.
        live = sorted(await self._service.db.run(runs.live), key=lambda run: run.state != "running")
        live_ids = {run.request.id for run in live}
        for run in live:
            if active := self._active.get(run.request.id):
                if run.cancelled:
                    active.stop.set()
            elif run.cancelled and run.state == "queued":
                await self._finish(run, RunResult("cancelled", run.cancelled))
            elif any(id in live_ids for _, id in run.request.needs):
                continue
            elif failed := await self._failed_needs(run):
                await self._finish(run, RunResult("cancelled", f"It needs {joined(failed)} to pass."))
            elif not any(_job(active.run) == _job(run) for active in self._active.values()):
                await self._start_if_room(run)

    async def _failed_needs(self, run: Run) -> list[str]:
        """A pull request's run is asked for once its needs have passed; a branch's, together with them."""
        if run.pull is not None or not run.request.needs:
            return []
        needed = await self._service.db.run(runs.by_id, [id for _, id in run.request.needs])
        return [name for name, id in run.request.needs if not passed(needed.get(id))]

    async def _start_if_room(self, run: Run) -> None:
        if (known := await self._service.db.run(repos.find, run.repo_id)) is None:
            return await self._finish(run, _UNINSTALLED)
        try:
            placement = self._runners.placement(
                known.name, JobRule.model_validate_json(run.request.definition)
            )
        except Unrunnable as refusal:
            return await self._finish(run, RunResult("failure", str(refusal)))
        except ValidationError:
            return await self._finish(
                run, RunResult("failure", "The job's stored definition cannot be read.")
            )
        taken = Counter(active.pool for active in self._active.values())[placement.pool]
        if run.state == "running" or taken < self._runners.slots(placement.pool):
            stop = asyncio.Event()
            if run.cancelled:
                stop.set()
            task = asyncio.create_task(self._carry_out(run, known, placement, stop))
            task.add_done_callback(lambda _: self._stirred.set())
            self._active[run.request.id] = _Active(run, placement.pool, stop, task)
        return None

    async def _finish(self, run: Run, result: RunResult) -> None:
        await self._service.db.run(runs.finish, run, result, self._service.now())
        metrics.RUNS.labels(result.conclusion).inc()
        log.info("run ended", run=run.request.id, job=run.request.job, conclusion=result.conclusion)
        self._service.stir()

    async def _execute(
        self, run: Run, known: KnownRepo, placement: Placement, stop: asyncio.Event
    ) -> RunResult:
        service = self._service

        async def started() -> None:
            await service.db.run(runs.start, run, placement, service.now())
            service.stir()

        try:
            visit = await service.visit(known)
            repo = await visit.reader.repo()
            work = Work(run.request, repo.id, repo.name, repo.url, run.pull, await visit.remote(repo))
        except Gone:
            return _UNINSTALLED
        return await self._runners.execute(work, stop, started) if repo.id == known.id else _UNINSTALLED

    async def _carry_out(self, run: Run, known: KnownRepo, placement: Placement, stop: asyncio.Event) -> None:
        structlog.contextvars.bind_contextvars(repo_id=run.repo_id, pull=run.pull)
        result = None
        while True:
            try:
                result = result or await self._execute(run, known, placement, stop)
                return await self._finish(run, result)
            except (GitHubError, StoreError) as error:
                log.warning("cannot go on with a run yet", run=run.request.id, error=str(error))
                await asyncio.sleep(getattr(error, "seconds", RETRY_SECONDS))
            except Exception:
                log.exception("a runner failed", run=run.request.id)
                result = RunResult("failure", "Pullwright failed while running the job.", infrastructure=True)
