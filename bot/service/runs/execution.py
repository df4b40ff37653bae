"""One run's steps: search for a pass to reuse, rehearse, run, and store the result with its cost."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

import structlog

from bot.config.rules.jobs import JobRule
from bot.config.server.schema import ServerConfig
from bot.github.errors import GitHubError, Gone
from bot.jobs.dispatch import Runners, Unrunnable, Work
from bot.jobs.inputs import shards
from bot.jobs.inputs.placement import rule_of
from bot.jobs.request import STOPPED, InfrastructureDown, Outage, RunStopped, unless_stopped
from bot.model.pulls import Repo
from bot.model.runs import Placement, Run, RunResult
from bot.model.scheduling import RunFingerprint, Wait
from bot.policy.runs import flakes, reuse
from bot.policy.runs.parts import combined, deciding, first_attempts, shards_to_keep
from bot.service.runs import fingerprints, parts
from bot.service.runs import store as run_store
from bot.service.runs import usage as run_usage
from bot.service.runs.flakes import quarantines
from bot.service.runs.flakes import results as test_results
from bot.service.runs.flakes.results import Tested
from bot.service.runs.source import fetch_source
from bot.service.runs.transitions import finish, requeue, start
from bot.service.runtime import names
from bot.service.runtime.context import Clock, RepoContexts
from bot.service.runtime.wakeup import Wakeup
from bot.store.database import Database, StoreError
from bot.store.repos import KnownRepo
from bot.text.runs import about_parts

log = structlog.get_logger()
RETRY_SECONDS = 5
_FIRST_RETRY_SECONDS = 0.25
# Kueue rewords its reason whenever a quota moves, and each change of a check is a write to GitHub.
_HOLD_SHOWN_SECONDS = 300
UNINSTALLED = RunResult("cancelled", "Pullwright is no longer installed on the repository.")


class RunWork:
    """Takes one run from admission to its stored result."""

    def __init__(
        self,
        db: Database,
        config: ServerConfig,
        contexts: RepoContexts,
        clock: Clock,
        wake_workers: Wakeup,
        runners: Runners,
        run: Run,
        known: KnownRepo,
    ) -> None:
        self._db = db
        self._config = config
        self._contexts = contexts
        self._clock = clock
        self._wake_workers = wake_workers
        self._runners, self._run, self._known = runners, run, known
        self._fingerprint: RunFingerprint | None = None
        self._repo: Repo | None = None
        self._handed_over = run.is_admitted
        self._held: Wait | None = None
        self._hold_shown: Wait | None = None
        self._show_hold_after = 0.0
        self.stop = asyncio.Event()
        self.has_given_way = False
        """It could not begin, and no longer holds the place that it was admitted to."""
        self.needs_sweep = run.is_admitted
        """Its runner was interrupted, and may have left a Job or an outside run behind."""

    async def _work(self) -> Work:
        context = await self._contexts.open(self._known)
        repo, run = self._repo or await context.reader.repo(), self._run
        if repo.id != self._known.id:
            raise Gone(f"the name {self._known.name} has passed to another repository")
        if not await self._db.run(names.is_held_by, self._config, repo.name, repo.id):
            raise Unrunnable(names.TAKEN_OVER)
        self._repo = repo
        return Work(
            run.request,
            repo.id,
            repo.name,
            repo.url,
            run.pull,
            await context.remote(repo),
            on_hold=self._on_hold,
            quarantine=flakes.in_force(quarantines.rules_of(self._known), run.request.job, self._clock()),
        )

    async def _on_hold(self, reason: str) -> None:
        """Show Kueue's reason on the run's page at once, and on its check now and then."""
        wait, shown = Wait("kueue", detail=reason) if reason else None, self._hold_shown
        if wait == self._held == shown:
            return
        if wait is None or time.monotonic() >= self._show_hold_after:
            # A check is as public as its repository, and the reason names the operator's queues.
            is_private = JobRule.model_validate_json(self._run.request.definition).logs == "members"
            shown = Wait("kueue") if wait and is_private else wait
        if (wait, shown) != (self._held, self._hold_shown):
            with suppress(StoreError):
                await self._db.run(run_usage.show_wait, self._run, wait, shown, shown != self._hold_shown)
                if shown != self._hold_shown:
                    self._show_hold_after = time.monotonic() + _HOLD_SHOWN_SECONDS
                    self._wake_workers()
                self._held, self._hold_shown = wait, shown

    async def _reuse(self, work: Work) -> RunResult | None:
        """Store the run's fingerprint, and return the result of an earlier pass if one can be reused."""
        # With no fingerprint, a rehearsal, a trial or a bisect's few tests can never be taken for the job.
        run, asked = self._run, self._run.request
        if asked.part or asked.rehearsal_only or asked.bisect or asked.trial:
            return None
        with suppress(RunStopped):
            # A run that is being adopted may have pods, which a hung git host must not leave unattended.
            trying = self._runners.fingerprint(work, patient=not run.is_admitted)
            self._fingerprint = await unless_stopped(self.stop, trying)
        if (fingerprint := self._fingerprint) is None:
            await self._db.run(fingerprints.forget, run)
            return None
        await self._db.run(fingerprints.record, run, fingerprint, run.is_admitted)
        if run.is_admitted or not (fingerprint.reuse_key and run.request.reusable):
            return None
        earlier = await self._db.run(fingerprints.on_tree, run, fingerprint.tree)
        source = reuse.pass_to_reuse(
            run, fingerprint, earlier, self._config.reuse_for, self._clock(), work.quarantine
        )
        if source and await self._runners.inherit(source.request.id, run.request.id):
            return reuse.reused(source)
        return None

    async def try_reuse(self) -> None:
        """End the run with a reused pass, before it queues. On an error it queues, and tries again later."""
        try:
            if result := await self._reuse(await self._work()):
                await finish(self._db, self._clock, self._wake_workers, self._run, result)
        except (GitHubError, StoreError, Unrunnable) as error:
            log.warning("cannot look for a pass to reuse", run=self._run.request.id, error=str(error))

    async def _fetch(self, work: Work) -> None:
        async def give_way() -> None:
            if not self._handed_over:
                await self._give_way()

        if await self._runners.needs_source(work):
            await unless_stopped(self.stop, fetch_source(self._runners, work, self._work, give_way))

    async def _split(self, work: Work) -> RunResult | None:
        """Queue a parent's first parts, unless there is a pass to reuse."""
        if result := await self._reuse(work):
            return result
        before, now = await self._db.run(parts.of_run_before, self._run), self._clock()
        passed = (
            shards_to_keep(self._run, *before, self._config.reuse_for, now, work.quarantine) if before else []
        )
        if before and passed:
            shares = [one.request.part.files for one in deciding(before[1]) if one.request.part]
        else:
            shares = await unless_stopped(self.stop, shards.split(self._runners.store, work))
        requests, kept = first_attempts(work.request, rule_of(work), shares), {}
        for source in passed:
            assert source.request.part
            id = requests[source.request.part.shard - 1].id
            if await self._runners.inherit(source.request.id, id):
                kept[id] = reuse.reused(source)
        await self._db.run(parts.add_first, self._run, requests, kept, now)
        return None

    async def _gather(self, ended: Sequence[Run]) -> RunResult:
        await shards.gather(self._runners.store, self._run, deciding(ended), about_parts(ended))
        self._fingerprint = await self._db.run(fingerprints.recorded, self._run.request.id)
        self.needs_sweep = False
        return combined(ended)

    async def _execute(self, placement: Placement | None) -> RunResult | None:
        """Fetch the commits and run the job. None if the run gave up its place, or now waits for parts."""
        if placement is None and (own := await self._db.run(run_store.parts_of, [self._run.request.id])):
            return await self._gather(own) if all(part.state == "done" for part in own) else None
        try:
            await self._fetch(work := await self._work())
            if placement is None:
                return await self._split(work)
        except RunStopped:
            return STOPPED
        except (InfrastructureDown, OSError) as error:
            log.error("cannot fetch a run's commits", cause=str(error.__cause__ or error))
            said = (
                str(error) if isinstance(error, InfrastructureDown) else "The bot could not store the commit."
            )
            return RunResult("failure", said, infrastructure=True)
        except Gone:
            self.needs_sweep = True
            return UNINSTALLED
        except Unrunnable as refusal:
            self.needs_sweep = True
            return refusal.result
        if self.has_given_way:
            return None

        async def started() -> None:
            await self._db.run(start, self._run, placement, self._clock())
            self._wake_workers()

        self._handed_over = True
        step = self._runners.rehearse if placement.rehearsal else self._runners.execute
        return await self._reuse(work) or await step(work, self.stop, started)

    async def _tested(self, result: RunResult) -> Tested | None:
        """Read the run's tests for their history. A parent has none of its own: its parts gave theirs."""
        run, part = self._run, self._run.request.part
        if not flakes.is_evidence(run, result):
            return None
        if not (
            fingerprint := await self._db.run(fingerprints.recorded, part.parent if part else run.request.id)
        ):
            return None
        try:
            times = await self._runners.store.test_times(run.request.id)
        except (Outage, OSError) as error:
            log.warning("a run's tests are left out of their history", run=run.request.id, error=str(error))
            return None
        return await asyncio.to_thread(test_results.summarise, fingerprint, result, times)

    async def _give_way(self) -> None:
        await self._db.run(run_usage.release, self._run)
        self.has_given_way = True
        self._wake_workers()

    async def _sleep(self, seconds: float) -> None:
        with suppress(RunStopped):
            await unless_stopped(self.stop, asyncio.sleep(seconds))

    async def execute(self, placement: Placement | None) -> None:
        """Run the job and store its result, retrying outages. A passed rehearsal queues the run again.

        A parent has no placement. The first call queues its parts, and one after their end stores its result.
        """
        run, result, wait = self._run, None, _FIRST_RETRY_SECONDS
        structlog.contextvars.bind_contextvars(repo_id=run.repo_id, pull=run.pull)
        while True:
            try:
                if (result := result or await self._execute(placement)) is None:
                    return None
                goes_on = result.conclusion == "success" and not (result.reused or run.request.rehearsal_only)
                if placement and placement.rehearsal and goes_on:
                    return await self._db.run(requeue, run, placement)
                tested, rules = (
                    await self._tested(result) if placement else None,
                    quarantines.rules_of(self._known),
                )
                return await finish(
                    self._db, self._clock, self._wake_workers, run, result, self._fingerprint, tested, rules
                )
            except GitHubError as error:
                log.warning("cannot go on with a run yet", run=run.request.id, error=str(error))
                if self.stop.is_set():
                    result, self.needs_sweep = STOPPED, True
                elif not self._handed_over:
                    # One installation's trouble must not keep a shared pool's chips from the others.
                    with suppress(StoreError):
                        await self._give_way()
                await self._sleep(getattr(error, "seconds", RETRY_SECONDS))
                if self.has_given_way:
                    return None
            except (StoreError, Outage) as error:
                log.warning("cannot go on with a run yet", run=run.request.id, error=str(error))
                self.needs_sweep = True
                if self.stop.is_set() and result is None:
                    result = STOPPED
                await asyncio.sleep(wait)
                wait = min(RETRY_SECONDS, wait * 2)
            except Exception:
                log.exception("a runner failed", run=run.request.id)
                result = RunResult("failure", "Pullwright failed while running the job.", infrastructure=True)
                self._fingerprint, self.needs_sweep = None, True
