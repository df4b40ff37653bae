"""The one door to the runners: find a job's pool, run it there, and tidy up."""

import asyncio
import os
from collections.abc import Awaitable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import structlog
from pydantic import ValidationError

from bot.config.jobs import JobRule
from bot.config.mirror import load_mirror
from bot.config.server import ServerConfig
from bot.git import GitError
from bot.jobs import source, trials
from bot.jobs.assignment import Assignment, assign, assign_rehearsal
from bot.jobs.external import ACTIONS_POOL, ENDPOINT_POOL, ExternalRunner
from bot.jobs.files import RESULT, JobFiles, RunFolder, rehearsal_id
from bot.jobs.inputs import FETCHERS, Job
from bot.jobs.local import LocalRunner
from bot.jobs.outside import Actions
from bot.jobs.tickets import Capacity
from bot.jobs.transfer import STATE, Attempt, Busy, Transfer
from bot.jobs.work import Patience, Started, Stopped, Unavailable, Unrunnable, Work, once
from bot.model.problems import InvalidFile
from bot.model.runs import Placement, Rehearsal, RunResult
from bot.model.scheduling import Trial

if TYPE_CHECKING:
    from bot.jobs.kubernetes.runner import KubernetesRunner

__all__ = ["Actions", "Runners", "Unrunnable", "Work"]

log = structlog.get_logger()


def _private_paths(config: ServerConfig) -> list[Path]:
    named = (os.environ.get(f"PULLWRIGHT_{name}") for name in ("PRIVATE_KEY_FILE", "CONFIG"))
    files = [secret.file for secret in config.secrets.values()]
    files += [endpoint.token.file for endpoint in config.endpoints.values() if endpoint.token]
    files += [pool.kubeconfig for pool in config.pools.values()]
    for path in config.mirrors.values():
        with suppress(InvalidFile):
            mirror = load_mirror(path)
            for side in (mirror.public, mirror.internal):
                files += [side.ssh_key, side.known_hosts, side.token.file if side.token else None]
            files += [mirror.hook_secret.file if mirror.hook_secret else None, Path(mirror.internal.url)]
    database = os.environ.get("PULLWRIGHT_DATABASE_URL", "").partition("sqlite:///")[2]
    others = [database + ending for ending in ("", "-wal") if database]
    others += os.environ.get("KUBECONFIG", "").split(os.pathsep)
    return [Path(path) for path in (*named, *files, *others, *config.mirrors.values()) if path]


def _rule(work: Work) -> JobRule:
    try:
        return JobRule.model_validate_json(work.request.definition)
    except ValidationError:
        raise Unrunnable("This version of Pullwright cannot read the job's definition.") from None


def _as_rehearsal(result: RunResult) -> RunResult:
    """One that never reached its verdict, for want of a pool say, has not passed either."""
    return replace(result, rehearsal=replace(result.rehearsal or Rehearsal(False), seconds=result.seconds))


class Runners:
    def __init__(
        self,
        config: ServerConfig,
        data_dir: Path,
        public_url: str | None,
        *,
        actions: Actions | None = None,
        private: Iterable[Path] = (),
        patience: Patience | None = None,
    ) -> None:
        """`private` names more files that no local job may see, even if they lie under /usr."""
        patience = patience or Patience()
        self._config = config
        self._running: set[str] = set()
        self._transfers: dict[str, Transfer] = {}
        self._files = JobFiles(data_dir)
        self._local = LocalRunner([data_dir, *private, *_private_paths(config)])
        self._external = ExternalRunner(config, self._files, actions, patience.outside_poll)
        self._kubernetes: KubernetesRunner | None = None
        if any(pool.runner == "kubernetes" for pool in config.pools.values()):
            # Its client's models are large, so a server with no cluster does without them.
            from bot.jobs.kubernetes import runner

            self._kubernetes = runner.KubernetesRunner(public_url, self._transfers, patience)

    def placement(self, repo_full_name: str, rule: JobRule) -> Placement:
        """Where the job would run, for `Run.placement`. Raises Unrunnable."""
        if rule.is_external:
            return Placement(self._external.pool_for(repo_full_name, rule))
        return assign(self._config, repo_full_name, rule, trusted=True).placement

    def rehearsal_placement(self, repo_full_name: str, rule: JobRule) -> Placement | None:
        """Where the job's rehearsal would run, or None if it has none. Raises Unrunnable."""
        if not rule.rehearse:
            return None
        real = assign(self._config, repo_full_name, rule, trusted=True)
        return assign_rehearsal(self._config, repo_full_name, real).placement

    def pool_for(self, repo_full_name: str, rule: JobRule) -> str:
        return self.placement(repo_full_name, rule).pool

    def slots(self, pool: str) -> int:
        """A pool that is no longer defined has one, so that its queued runs still get their verdicts."""
        if settings := self._config.pools.get(pool):
            in_cluster = max(16, settings.chips or 0)
            return settings.slots or (2 if settings.runner == "local" else in_cluster)
        if endpoint := self._config.endpoints.get(pool.removeprefix(ENDPOINT_POOL)):
            return endpoint.slots
        return 16 if pool == ACTIONS_POOL else 1

    def capacity(self, pool: str) -> Capacity:
        settings = self._config.pools.get(pool)
        return Capacity(self.slots(pool), settings.chips if settings else None)

    def chips(self, repo_full_name: str, rule: JobRule) -> int:
        """An outside system's hardware is its own affair. Raises Unrunnable."""
        return 0 if rule.is_external else assign(self._config, repo_full_name, rule, trusted=True).chips

    def may_reuse(self, repo_full_name: str, rule: JobRule) -> bool:
        """Whether a pass of this job could ever stand in for a run. Raises Unrunnable."""
        if rule.is_external or not self._config.reuse_for:
            return False
        return trials.is_repeatable(assign(self._config, repo_full_name, rule, trusted=True))

    def _trial(self, work: Work) -> Trial | None:
        if (rule := _rule(work)).is_external:
            return None
        assignment = assign(self._config, work.full_name, rule, work.request.trusted)
        tree = source.tested_tree(work, self._files.source(work.repo_id))
        inputs = trials.input_digests(work.request, self._files) if trials.is_repeatable(assignment) else None
        return trials.trial_of(work.request, assignment, tree, inputs)

    async def trial(self, work: Work) -> Trial | None:
        """What the run would test. None if that cannot be told; `execute` then reports any fault."""
        try:
            return await asyncio.get_running_loop().run_in_executor(FETCHERS, self._trial, work)
        except (Unrunnable, GitError, OSError):
            return None

    async def inherit(self, source_id: str, run_id: str) -> bool:
        """Give a run the artifacts of the pass that it reuses. False if that cannot be done."""
        note = f"Nothing ran: the pass of run {source_id} is reused, with its artifacts."
        try:
            return await asyncio.to_thread(
                trials.inherit_files, self._files.run(source_id), self._files.run(run_id), note
            )
        except OSError as error:
            log.warning("cannot pass on a run's artifacts", run=source_id, error=str(error))
            return False

    def folder(self, run_id: str) -> RunFolder:
        """The run's log and artifacts, or its rehearsal's until it starts. First honour the rule's `logs`."""
        own, rehearsal = self._files.run(run_id), self._files.run(rehearsal_id(run_id))
        return rehearsal if rehearsal.path.exists() and not own.log.exists() else own

    async def read_log(self, run_id: str, offset: int = 0) -> bytes:
        """Up to 1 MiB of the masked log, live or not. The caller must first honour the rule's `logs`."""
        return await asyncio.to_thread(self.folder(run_id).read_log, offset)

    async def transfer(self, key: str, token: str) -> Transfer | None:
        """The live attempt that a pod's token is for. Raises Busy for one that is yet to be adopted."""
        if transfer := self._transfers.get(key):
            return transfer if transfer.accepts(token) else None
        stored = await asyncio.to_thread(self._files.run(key).load, STATE, Attempt)
        if stored and stored.has_token(token):
            raise Busy
        return None

    async def _stored(self, run_id: str) -> RunResult | None:
        return await asyncio.to_thread(self._files.run(run_id).load, RESULT, RunResult)

    async def _run(
        self, work: Work, assignment: Assignment, stop: asyncio.Event, started: Started
    ) -> RunResult:
        job = await asyncio.to_thread(Job.with_secrets, work, assignment, self._files)
        runner = self._local if assignment.pool.runner == "local" else self._kubernetes
        assert runner is not None
        return await runner.run(job, stop, started)

    async def rehearsed(self, run_id: str) -> RunResult | None:
        """What `rehearse` returned for this run, if it has ended. It outlives a restart."""
        stored = await self._stored(rehearsal_id(run_id))
        return stored and _as_rehearsal(stored)

    async def rehearse(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        """Run the rehearsal in the pool that `rehearsal_placement` names, on the same terms as `execute`.

        Unless the conclusion is `success`, it is the run's result. It is stored for `execute` to find.
        """
        if stored := await self.rehearsed(work.request.id):
            return stored
        own = replace(work, request=replace(work.request, id=rehearsal_id(work.request.id)))

        async def attempt() -> RunResult:
            real = assign(self._config, work.full_name, _rule(work), work.request.trusted)
            result = await self._run(own, assign_rehearsal(self._config, work.full_name, real), stop, started)
            if result.conclusion != "cancelled":
                await asyncio.to_thread(self._files.run(own.request.id).save, RESULT, result)
            return result

        return _as_rehearsal(await self._to_the_end(own.request.id, attempt()))

    async def _execute(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        rule = _rule(work)
        rehearsal = await self.rehearse(work, stop, started) if rule.rehearse else None
        if rehearsal and rehearsal.conclusion != "success":
            return rehearsal
        result = await self._stored(work.request.id)
        if rule.is_external:
            return result or await self._external.run(work, rule, stop, started)
        if result is None:
            assignment = assign(self._config, work.full_name, rule, work.request.trusted)
            result = await self._run(work, assignment, stop, started)
        return replace(result, rehearsal=rehearsal.rehearsal) if rehearsal else result

    async def execute(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        """Run a job to its end. After a restart call it again with the same work: `started` is called again.

        Setting `stop` cancels the run. Cancelling the task means that the server is going down.
        A rehearsal that is still to be done comes first, and then `started` is called when that starts.
        """
        return await self._to_the_end(work.request.id, self._execute(work, stop, once(started)))

    async def _to_the_end(self, run_id: str, running: Awaitable[RunResult]) -> RunResult:
        self._running.add(run_id)
        try:
            result = await running
        except Stopped:
            result = RunResult("cancelled", "The run was stopped.")
        except Unrunnable as error:
            result = RunResult("failure", str(error))
        except (Unavailable, OSError) as error:
            said = (
                str(error) if isinstance(error, Unavailable) else "The bot could not store or start the run."
            )
            log.error(
                "run could not be carried out", run=run_id, why=said, cause=str(error.__cause__ or error)
            )
            result = RunResult("failure", said, infrastructure=True)
        finally:
            self._running.discard(run_id)
        await asyncio.to_thread(self._files.run(run_id).tidy)
        return result

    async def reap(self, live_run_ids: Collection[str]) -> None:
        """Remove what runs that are no longer wanted have left behind, and logs that are past keeping.

        `live_run_ids` must hold every run that is not done, including those that wait to be adopted.
        """

        def live() -> set[str]:
            return {id for run_id in (*live_run_ids, *self._running) for id in (run_id, rehearsal_id(run_id))}

        for pool in self._config.pools.values():
            if self._kubernetes and pool.runner == "kubernetes":
                await self._kubernetes.reap(pool, live)
        await self._external.reap(live)
        await asyncio.to_thread(self._files.prune, live(), self._config.keep_runs)
