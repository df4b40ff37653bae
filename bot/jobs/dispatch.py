"""The entry point of `bot.jobs`: finds a job's pool, hands it to that pool's runner, and cleans up."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

import structlog

from bot.config.rules.jobs import JobRule
from bot.config.server.schema import ServerConfig
from bot.git import GitError, Remote
from bot.git.fetcher import Fetcher
from bot.git.waits import waiting_for
from bot.jobs import source
from bot.jobs.artifacts.folders import JobFiles, RunFolder, rehearsal_id, run_key
from bot.jobs.artifacts.journal import SharedJournal
from bot.jobs.artifacts.objects import FolderStorage, Storage
from bot.jobs.artifacts.store import ArtifactStore
from bot.jobs.inputs import fingerprint
from bot.jobs.inputs.job import FETCHERS
from bot.jobs.inputs.placement import NOT_FOR_STRANGERS, assign, assign_rehearsal, assignment_for, rule_of
from bot.jobs.kubernetes.pod_session import STATE, PodAttempt, PodSession
from bot.jobs.kubernetes.pod_sessions import PodSessions
from bot.jobs.kubernetes.sweep import Site, sweep
from bot.jobs.request import (
    STOPPED,
    InfrastructureDown,
    Outage,
    Runner,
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
from bot.jobs.runners.private_paths import private_paths
from bot.model.runs import Placement, Rehearsal, RunResult
from bot.model.scheduling import Capacity, RunFingerprint

__all__ = ["Actions", "Runners", "Unrunnable", "Work"]

log = structlog.get_logger()


def _as_rehearsal(result: RunResult) -> RunResult:
    """Mark a result as a rehearsal's. A rehearsal that never reached a verdict counts as not passed."""
    return replace(result, rehearsal=replace(result.rehearsal or Rehearsal(False), seconds=result.seconds))


class Runners:
    """Runs jobs on any pool, and gives access to their logs and artifacts."""

    def __init__(
        self,
        config: ServerConfig,
        data_dir: Path,
        public_url: str | None,
        *,
        actions: Actions | None = None,
        private: Iterable[Path] = (),
        timeouts: Timeouts | None = None,
        journal: SharedJournal | None = None,
        storage: Storage | None = None,
    ) -> None:
        """`private` names more files that no local job may see. `storage` needs a `journal`."""
        timeouts = timeouts or Timeouts()
        self._config, self._public_url = config, public_url
        self._running: set[str] = set()
        self._fetcher = Fetcher()
        self._files = files = JobFiles(data_dir)
        self.store = ArtifactStore(files, journal, storage)
        """Runs' logs and artifacts. Check the rule's `logs` before showing them to anybody."""
        self._sessions = PodSessions(config, self.store, timeouts.linger)
        private = [data_dir, *private, *private_paths(config)]
        private += [storage.root] if isinstance(storage, FolderStorage) else []
        self._external = ExternalRunner(config, self.store, actions, timeouts.outside_poll)
        self._pool_runners: dict[str, Runner] = {"local": LocalRunner(config, private, self.store)}
        if any(pool.runner == "kubernetes" for pool in config.pools.values()):
            # Its client is slow to import, so a server with no cluster does without it.
            from bot.jobs.kubernetes.runner import KubernetesRunner

            self._pool_runners["kubernetes"] = KubernetesRunner(
                config, public_url, self.store, self._sessions.followed, timeouts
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

    def slots(self, pool: str) -> int:
        """How many runs a pool takes at once. A removed pool has one slot, so its queued runs still end."""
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
        """How many chips the job holds: none in an outside system. Raises Unrunnable."""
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
        """Whether to fetch the commits: not for an outside job, an ended one, or one whose pods have them."""
        store, run_id = self.store, work.request.id
        if rule_of(work).is_external or await store.result(run_id):
            return False
        attempt = await store.journal.load(STATE, run_id, PodAttempt)
        return attempt is None or await store.pack(attempt.source) is None

    async def close(self) -> None:
        await self._fetcher.close()

    async def fingerprint(self, work: Work, *, patient: bool = True) -> RunFingerprint | None:
        """What the run would test. None if that cannot be told; `execute` then reports any fault."""
        try:
            if rule_of(work).is_external:
                return None
            assignment, cache = assignment_for(self._config, work), self._files.source(work.repo_id)
            await self.fetch(work, patient=patient)
            in_thread, inputs, asks_why = asyncio.get_running_loop().run_in_executor, None, False
            tree = await in_thread(FETCHERS, source.tested_tree, work, cache)
            if fingerprint.is_repeatable(assignment):
                inputs = await self.store.input_digests(work.request)
                asks_why = await in_thread(FETCHERS, source.tree_mentions, cache, tree, fingerprint.ASKS_WHY)
        except (Unrunnable, GitError, OSError, Outage):
            return None
        return fingerprint.fingerprint_of(work.request, assignment, tree, inputs, asks_why)

    async def inherit(self, source_id: str, run_id: str) -> bool:
        """Give a run the artifacts of the pass that it reuses. False if that cannot be done."""
        note = f"Nothing ran: the pass of run {source_id} is reused, with its artifacts."
        try:
            return await self.store.inherit(source_id, run_id, note)
        except (OSError, Outage) as error:
            log.warning("cannot pass on a run's artifacts", run=source_id, error=str(error))
            return False

    def folder(self, run_id: str) -> RunFolder:
        """The run's folder on this machine, or its rehearsal's until it starts. See also `store`."""
        own, rehearsal = self._files.run(run_id), self._files.run(rehearsal_id(run_id))
        return rehearsal if rehearsal.path.exists() and not own.log.exists() else own

    async def pod_session(self, key: str, token: str) -> PodSession | None:
        """The session that a pod's token opens. Raises Busy if it cannot be served here yet."""
        return await self._sessions.find(key, token)

    def _runner_for(self, work: Work) -> Runner:
        if rule_of(work).is_external:
            if work.request.is_foreign:
                said = NOT_FOR_STRANGERS.format("runs in an outside system with secrets of its own")
                raise Unrunnable(said, "maintainer")
            return self._external
        return self._pool_runners[assignment_for(self._config, work).pool.runner]

    async def _run(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        if recorded := await self.store.result(work.request.id):
            # An outage may have come between the result and the end of its pods' token.
            await self.store.journal.forget(STATE, work.request.id)
            return recorded
        return await self._runner_for(work).run(work, stop, started)

    async def rehearsed(self, run_id: str) -> RunResult | None:
        """What `rehearse` returned for this run, if it has ended. It outlives a restart."""
        stored = await self.store.result(rehearsal_id(run_id))
        return stored and _as_rehearsal(stored)

    async def rehearse(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        """Run the rehearsal in the pool that `rehearsal_placement` names, on the same terms as `execute`.

        Unless the conclusion is `success`, it is the run's result. It is stored for `execute` to find.
        """
        own = replace(
            work, request=replace(work.request, id=rehearsal_id(work.request.id)), is_rehearsal=True
        )
        return _as_rehearsal(await self._to_the_end(own.request.id, self._run(own, stop, started)))

    async def _execute(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        rehearsal = await self.rehearse(work, stop, started) if rule_of(work).rehearse else None
        if rehearsal and rehearsal.conclusion != "success":
            return rehearsal
        result = await self._run(work, stop, started)
        return replace(result, rehearsal=rehearsal.rehearsal) if rehearsal else result

    async def execute(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        """Run a job to its end. After a restart call it again with the same work: `started` is called again.

        Setting `stop` cancels the run. Cancelling the task means that the server is going down.
        After an Outage, call it again too: a job that has ended is not run twice.
        A rehearsal that is still to be done comes first, and `started` is called when it starts.
        """
        return await self._to_the_end(work.request.id, self._execute(work, stop, once(started)))

    async def _to_the_end(self, run_id: str, running: Awaitable[RunResult]) -> RunResult:
        self._running.add(run_id)
        try:
            result = await running
        except RunStopped:
            result = STOPPED
        except Unrunnable as error:
            result = error.result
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
        await self.store.seal(run_id)
        return result

    async def reap(self, live_run_ids: Collection[str] | Callable[[], Awaitable[Collection[str]]]) -> None:
        """Remove what runs that are no longer wanted have left behind, and logs that are past keeping.

        `live_run_ids` is every run that is not done, including those that wait to be adopted. Where another
        replica may start runs meanwhile, give a function that reads them afresh.
        """

        async def live() -> set[str]:
            ids = (*(await live_run_ids() if callable(live_run_ids) else live_run_ids), *self._running)
            return {run_key(id) for run_id in ids for id in (run_id, rehearsal_id(run_id))}

        sites = filter(None, (Site.of(pool, self._public_url) for pool in self._config.pools.values()))
        await sweep(sites, self.store.journal, live)
        await self._external.reap(live)
        for key in set(await self.store.logs.unsealed()) - await live():
            await self.store.seal(key)
        await self.store.prune(await live(), self._config.keep_runs)
