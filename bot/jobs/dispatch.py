"""The one door to the runners: find a job's pool, run it there, and tidy up."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from bot.config.rules.jobs import JobRule
from bot.config.server.schema import ServerConfig
from bot.git import GitError, Remote
from bot.git.fetcher import Fetcher
from bot.git.waits import waiting_for
from bot.jobs import source
from bot.jobs.artifacts.folders import MOST_READ, JobFiles, RunFolder, rehearsal_id, run_key
from bot.jobs.artifacts.journal import DiskJournal, SharedJournal
from bot.jobs.artifacts.objects import FolderStorage, Storage
from bot.jobs.artifacts.shared_store import SharedArtifactStore
from bot.jobs.artifacts.store import ArtifactStore
from bot.jobs.inputs import fingerprint
from bot.jobs.inputs.job import FETCHERS, Job
from bot.jobs.inputs.placement import assign, assign_rehearsal, assignment_for, rule_of
from bot.jobs.kubernetes.pod_session import STATE, PodAttempt, PodSession
from bot.jobs.kubernetes.pod_sessions import PodSessions
from bot.jobs.kubernetes.sweep import Site, sweep
from bot.jobs.request import (
    STOPPED,
    InfrastructureDown,
    Outage,
    RunStopped,
    Started,
    Timeouts,
    Unrunnable,
    Work,
    once,
)
from bot.jobs.runners.external import ACTIONS_POOL, ENDPOINT_POOL, ExternalRunner
from bot.jobs.runners.external_systems import Actions
from bot.jobs.runners.local import LocalRunner
from bot.jobs.runners.sandbox import private_paths
from bot.model.runs import Placement, Rehearsal, RunResult
from bot.model.scheduling import Capacity, RunFingerprint

if TYPE_CHECKING:
    from bot.jobs.kubernetes.runner import KubernetesRunner

__all__ = ["Actions", "Runners", "Unrunnable", "Work"]

log = structlog.get_logger()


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
        patience: Timeouts | None = None,
        journal: SharedJournal | None = None,
        storage: Storage | None = None,
    ) -> None:
        """`private` names more files that no local job may see. `storage` needs a `journal`."""
        patience = patience or Timeouts()
        self._config, self._public_url = config, public_url
        self._running: set[str] = set()
        self._fetcher = Fetcher()
        self._files = files = JobFiles(data_dir)
        self.keeper = (
            SharedArtifactStore(files, journal, storage)
            if journal and storage
            else ArtifactStore(files, journal)
        )
        """Has runs' logs and artifacts. Whoever shows them must first honour the rule's `logs`."""
        self._transfers = PodSessions(config, self.keeper, patience.linger)
        private = [data_dir, *private, *private_paths(config)]
        private += [storage.root] if isinstance(storage, FolderStorage) else []
        self._local = LocalRunner(private, self.keeper)
        self._external = ExternalRunner(config, self.keeper, actions, patience.outside_poll)
        self._kubernetes: KubernetesRunner | None = None
        if any(pool.runner == "kubernetes" for pool in config.pools.values()):
            # Its client's models are large, so a server with no cluster does without them.
            from bot.jobs.kubernetes import runner

            self._kubernetes = runner.KubernetesRunner(
                public_url, self.keeper, self._transfers.followed, patience
            )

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
        return fingerprint.is_repeatable(assign(self._config, repo_full_name, rule, trusted=True))

    async def fetch(self, work: Work, *, patient: bool) -> None:
        """Bring the run's commits to this machine, as `Fetcher.fetch` does. Raises GitError or Unrunnable."""

        async def remote() -> Remote:
            return work.remote

        cache = self._files.source(work.repo_id)
        with waiting_for(work.web_url):
            await self._fetcher.fetch(cache, remote, source.commits_of(work), patient=patient)

    async def needs_source(self, work: Work) -> bool:
        """False for a job in an outside system, one that has ended, and one whose pods have their source."""
        keeper, run_id = self.keeper, work.request.id
        if rule_of(work).is_external or await keeper.result(run_id):
            return False
        attempt = await keeper.journal.load(STATE, run_id, PodAttempt)
        return attempt is None or await keeper.pack(attempt.source) is None

    async def close(self) -> None:
        await self._fetcher.close()

    async def trial(self, work: Work, *, patient: bool = True) -> RunFingerprint | None:
        """What the run would test. None if that cannot be told; `execute` then reports any fault."""
        try:
            if rule_of(work).is_external:
                return None
            assignment, cache = assignment_for(self._config, work), self._files.source(work.repo_id)
            await self.fetch(work, patient=patient)
            tree = await asyncio.get_running_loop().run_in_executor(FETCHERS, source.tested_tree, work, cache)
            inputs = (
                await self.keeper.input_digests(work.request)
                if fingerprint.is_repeatable(assignment)
                else None
            )
        except (Unrunnable, GitError, OSError, Outage):
            return None
        return fingerprint.fingerprint_of(work.request, assignment, tree, inputs)

    async def inherit(self, source_id: str, run_id: str) -> bool:
        """Give a run the artifacts of the pass that it reuses. False if that cannot be done."""
        note = f"Nothing ran: the pass of run {source_id} is reused, with its artifacts."
        try:
            return await self.keeper.inherit(source_id, run_id, note)
        except (OSError, Outage) as error:
            log.warning("cannot pass on a run's artifacts", run=source_id, error=str(error))
            return False

    def folder(self, run_id: str) -> RunFolder:
        """The run's folder on this machine, or its rehearsal's until it starts. See also `keeper`."""
        own, rehearsal = self._files.run(run_id), self._files.run(rehearsal_id(run_id))
        return rehearsal if rehearsal.path.exists() and not own.log.exists() else own

    async def read_log(self, run_id: str, offset: int = 0) -> bytes:
        """Up to 1 MiB of the masked log, live or not. The caller must first honour the rule's `logs`."""
        _, shown = await self.keeper.shown(run_id)
        return await shown.part(offset, offset + MOST_READ) if shown else b""

    async def transfer(self, key: str, token: str) -> PodSession | None:
        """The live attempt that a pod's token is for. Raises Busy if it cannot be served here yet."""
        return await self._transfers.find(key, token)

    async def _run(self, work: Work, rehearsal: bool, stop: asyncio.Event, started: Started) -> RunResult:
        if recorded := await self.keeper.result(work.request.id):
            # An outage may have come between the result and the end of its pods' token.
            await self.keeper.journal.forget(STATE, work.request.id)
            return recorded
        if (rule := rule_of(work)).is_external:
            return await self._external.run(work, rule, stop, started)
        assignment = assignment_for(self._config, work, rehearsal)
        job = await asyncio.to_thread(Job.with_secrets, work, assignment, self._files)
        job = replace(job, number=await self.keeper.journal.build_number(work))
        if assignment.pool.runner == "local":
            # If it began in a pool that has since left the server file, this ends its pods' token.
            await self.keeper.journal.forget(STATE, work.request.id)
            return await self._local.run(job, stop, started)
        assert self._kubernetes is not None
        return await self._kubernetes.run(job, stop, started)

    async def rehearsed(self, run_id: str) -> RunResult | None:
        """What `rehearse` returned for this run, if it has ended. It outlives a restart."""
        stored = await self.keeper.result(rehearsal_id(run_id))
        return stored and _as_rehearsal(stored)

    async def rehearse(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        """Run the rehearsal in the pool that `rehearsal_placement` names, on the same terms as `execute`.

        Unless the conclusion is `success`, it is the run's result. It is stored for `execute` to find.
        """
        own = replace(work, request=replace(work.request, id=rehearsal_id(work.request.id)))
        return _as_rehearsal(await self._to_the_end(own.request.id, self._run(own, True, stop, started)))

    async def _execute(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        rehearsal = await self.rehearse(work, stop, started) if rule_of(work).rehearse else None
        if rehearsal and rehearsal.conclusion != "success":
            return rehearsal
        result = await self._run(work, False, stop, started)
        return replace(result, rehearsal=rehearsal.rehearsal) if rehearsal else result

    async def execute(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        """Run a job to its end. After a restart call it again with the same work: `started` is called again.

        Setting `stop` cancels the run. Cancelling the task means that the server is going down.
        After an Outage, call it again too: a job that has ended is not run twice.
        A rehearsal that is still to be done comes first, and then `started` is called when that starts.
        """
        return await self._to_the_end(work.request.id, self._execute(work, stop, once(started)))

    async def _to_the_end(self, run_id: str, running: Awaitable[RunResult]) -> RunResult:
        self._running.add(run_id)
        try:
            result = await running
        except RunStopped:
            result = STOPPED
        except Unrunnable as error:
            result = RunResult("failure", str(error))
        except (InfrastructureDown, OSError) as error:
            said = (
                str(error)
                if isinstance(error, InfrastructureDown)
                else "The bot could not store or start the run."
            )
            log.error(
                "run could not be carried out", run=run_id, why=said, cause=str(error.__cause__ or error)
            )
            result = RunResult("failure", said, infrastructure=True)
        finally:
            self._running.discard(run_id)
        await self.keeper.seal(run_id)
        return result

    async def take_over(self) -> None:
        """Call it before anything else, so that runs which an older version began are adopted."""
        if not isinstance(self.keeper.journal, DiskJournal):
            await DiskJournal(self._files).copy_into(self.keeper.journal, and_forget=True)

    async def reap(self, live_run_ids: Collection[str] | Callable[[], Awaitable[Collection[str]]]) -> None:
        """Remove what runs that are no longer wanted have left behind, and logs that are past keeping.

        `live_run_ids` is every run that is not done, including those that wait to be adopted. Where another
        replica may start runs meanwhile, give a function that reads them afresh.
        """

        async def live() -> set[str]:
            ids = (*(await live_run_ids() if callable(live_run_ids) else live_run_ids), *self._running)
            return {run_key(id) for run_id in ids for id in (run_id, rehearsal_id(run_id))}

        sites = filter(None, (Site.of(pool, self._public_url) for pool in self._config.pools.values()))
        await sweep(sites, self.keeper.journal, live)
        await self._external.reap(live)
        for key in set(await self.keeper.unsealed()) - await live():
            await self.keeper.seal(key)
        await self.keeper.prune(await live(), self._config.keep_runs)
