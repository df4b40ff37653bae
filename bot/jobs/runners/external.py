"""Hands a run to an outside system, follows it there, and cancels it when it is no longer wanted."""

import asyncio
import time
from dataclasses import replace
from datetime import timedelta
from functools import partial

import structlog

from bot.config.rules.jobs import JobRule
from bot.config.server.schema import ServerConfig
from bot.jobs.artifacts.journal import Journal, Name
from bot.jobs.artifacts.store import ArtifactStore
from bot.jobs.inputs.placement import provided, rule_of
from bot.jobs.request import (
    STOPPED,
    InfrastructureDown,
    LiveKeys,
    Runner,
    RunStopped,
    Started,
    Unrunnable,
    Work,
    unless_stopped,
)
from bot.jobs.runners.external_systems import (
    Actions,
    EndpointSystem,
    ExternalRun,
    ExternalStatus,
    System,
    WorkflowSystem,
)
from bot.model.runs import RunResult

log = structlog.get_logger()

ACTIONS_POOL = "github:actions"
ENDPOINT_POOL = "endpoint:"
_STATE: Name = "ticket"
_LONGEST_QUEUE = timedelta(hours=6)
# In polls. A system that fails for so long has lost the run, or we have lost it.
_MAX_SILENCE = 60
_SECONDS_TO_KEEP_CANCELLING = 86400


def _ended(status: ExternalStatus, rule: JobRule) -> RunResult | None:
    if status.state == "queued" or status.state == "running":
        return None
    said = status.summary if status.summary and rule.logs == "public" else None
    reason = said or f"The outside system reported {status.state}."
    return RunResult(status.state, "" if status.state == "success" else reason[:500])


class _Follower:
    def __init__(
        self, system: System, record: ExternalRun, journal: Journal, queue: timedelta, poll: float
    ) -> None:
        self._system, self._record, self._queue, self._poll = system, record, queue, poll
        self._journal = journal
        self._save = partial(journal.save, _STATE, record.run_id)
        self.url: str | None = None
        self.has_ended = False

    async def _ask(self, work: Work, rule: JobRule) -> ExternalStatus | None:
        before = replace(self._record)
        if not before.accepted and not before.may_yet_appear:
            # So that after a crash in mid-call the run is looked for before it is asked for again.
            await self._save(replace(before, asked_at=time.time()))
        self._journal.ensure_held()
        try:
            return await self._system.advance(self._record, work, rule)
        except (Unrunnable, InfrastructureDown):
            raise
        except Exception as error:
            log.warning("an outside system did not answer", run=work.request.id, cause=repr(error))
            return None
        finally:
            if self._record != before:
                await self._save(self._record)

    async def result(self, work: Work, rule: JobRule, started: Started) -> RunResult:
        record, silence, announced = self._record, 0, False
        while True:
            status = await self._ask(work, rule)
            silence = 0 if status else silence + 1
            self.url = (status and status.url) or self.url
            if status and status.state != "queued" and not announced:
                record.started_at, announced = record.started_at or time.time(), True
                await self._save(record)
                await started()
            if status and (result := _ended(status, rule)):
                self.has_ended = True
                return result
            if silence > _MAX_SILENCE:
                raise InfrastructureDown("The outside system stopped answering.")
            if (
                status
                and record.started_at
                and time.time() - record.started_at > rule.timeout.total_seconds()
            ):
                return RunResult("timed_out", "The job ran past its timeout.")
            if not record.started_at and time.time() - record.opened_at > self._queue.total_seconds():
                raise InfrastructureDown("The outside system never started the job.")
            await asyncio.sleep(self._poll)


class ExternalRunner(Runner):
    def __init__(
        self, config: ServerConfig, store: ArtifactStore, actions: Actions | None, poll: float
    ) -> None:
        self._config, self._store, self._actions, self._poll = config, store, actions, poll
        self._journal = store.journal

    def _system(self, repo: str, endpoint: str | None) -> System:
        if endpoint:
            return EndpointSystem(provided("endpoint", self._config.endpoints, endpoint, repo))
        if self._actions is None:
            raise Unrunnable("This server cannot dispatch workflows.")
        return WorkflowSystem(self._actions)

    def pool_for(self, repo: str, rule: JobRule) -> str:
        self._system(repo, rule.endpoint)
        return ENDPOINT_POOL + rule.endpoint if rule.endpoint else ACTIONS_POOL

    async def _cancel(self, record: ExternalRun) -> None:
        """Cancel the outside run. If that fails its record stays, and the next sweep tries again."""
        try:
            async with asyncio.timeout(15):
                await self._system(record.repo, record.endpoint).cancel(record)
        except Exception as error:
            log.warning("an outside run could not be cancelled", run=record.run_id, cause=repr(error))
            if time.time() - (record.started_at or record.opened_at) < _SECONDS_TO_KEEP_CANCELLING:
                return
        await self._journal.forget(_STATE, record.run_id)

    async def run(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        rule = rule_of(work)
        system = self._system(work.full_name, rule.endpoint)
        record = await self._journal.load(_STATE, work.request.id, ExternalRun) or ExternalRun(
            work.request.id, work.repo_id, work.full_name, rule.workflow, rule.endpoint, time.time()
        )
        queue = self._config.endpoints[rule.endpoint].capacity_timeout if rule.endpoint else _LONGEST_QUEUE
        follower = _Follower(system, record, self._journal, queue, self._poll)
        try:
            result = await unless_stopped(stop, follower.result(work, rule, started))
        except RunStopped:
            result = STOPPED
        except (Unrunnable, InfrastructureDown) as error:
            log.warning(
                "an outside run failed", run=record.run_id, why=str(error), cause=str(error.__cause__)
            )
            down = RunResult("failure", str(error), infrastructure=True)
            result = error.result if isinstance(error, Unrunnable) else down
        public = rule.logs == "public" and (follower.url or "").startswith(("https://", "http://"))
        result = replace(
            result, details_url=follower.url if public and len(follower.url or "") < 2000 else None,
            seconds=round(time.time() - record.started_at, 1) if record.started_at else 0,
            log_is_private=rule.logs != "public",
        )  # fmt: skip
        await self._store.record(record.run_id, result)
        if follower.has_ended:
            await self._journal.forget(_STATE, record.run_id)
        else:
            await self._cancel(record)
        return result

    async def reap(self, live_keys: LiveKeys) -> None:
        """Cancel outside runs that are no longer wanted. Records are read first, so no new run is hit."""
        records = await self._journal.every(_STATE, ExternalRun)
        for key in set(records) - await live_keys():
            await self._cancel(records[key])
