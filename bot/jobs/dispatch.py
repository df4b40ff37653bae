"""The one door to the runners: find a job's pool, run it there, and tidy up."""

import asyncio
import os
from collections.abc import Collection, Iterable
from pathlib import Path

import structlog
from pydantic import ValidationError

from bot.config.jobs import JobRule
from bot.config.server import ServerConfig
from bot.jobs.assignment import assign
from bot.jobs.files import JobFiles
from bot.jobs.inputs import Job
from bot.jobs.local import LocalRunner
from bot.jobs.work import Started, Unavailable, Unrunnable, Work
from bot.model.runs import Placement, RunResult

__all__ = ["Runners", "Unrunnable", "Work"]

log = structlog.get_logger()


def _private_paths(config: ServerConfig) -> list[Path]:
    named = (os.environ.get(f"PULLWRIGHT_{name}") for name in ("PRIVATE_KEY_FILE", "CONFIG"))
    files = [secret.file for secret in config.secrets.values()]
    files += [endpoint.token.file for endpoint in config.endpoints.values() if endpoint.token]
    files += [pool.kubeconfig for pool in config.pools.values()]
    return [Path(path) for path in (*named, *files, *config.mirrors.values()) if path]


class Runners:
    def __init__(
        self, config: ServerConfig, data_dir: Path, public_url: str | None, *, private: Iterable[Path] = ()
    ) -> None:
        """`private` names more files that no local job may see, even if they lie under /usr."""
        self._config = config
        self._running: set[str] = set()
        self.files = JobFiles(data_dir)
        self._local = LocalRunner([data_dir, *private, *_private_paths(config)])

    def placement(self, repo_full_name: str, rule: JobRule) -> Placement:
        """Where the job would run, for `Run.placement`. Raises Unrunnable."""
        return assign(self._config, repo_full_name, rule, trusted=True).placement

    def pool_for(self, repo_full_name: str, rule: JobRule) -> str:
        return self.placement(repo_full_name, rule).pool

    def slots(self, pool: str) -> int:
        settings = self._config.pools[pool]
        if settings.runner == "local":
            return settings.slots or 2
        return settings.slots or (max(1, settings.chips // 4) if settings.chips else 16)

    async def _execute(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        try:
            rule = JobRule.model_validate_json(work.request.definition)
        except ValidationError:
            raise Unrunnable("This version of Pullwright cannot read the job's definition.") from None
        assignment = assign(self._config, work.full_name, rule, work.request.trusted)
        job = await asyncio.to_thread(Job.with_secrets, work, assignment, self.files)
        return await self._local.run(job, stop, started)

    async def execute(self, work: Work, stop: asyncio.Event, started: Started) -> RunResult:
        """Run a job to its end. Call it again with the same work after a restart.

        Setting `stop` cancels the run. Cancelling the task means that the server is going down.
        """
        run_id = work.request.id
        self._running.add(run_id)
        try:
            result = await self._execute(work, stop, started)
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
        await asyncio.to_thread(self.files.run(run_id).tidy)
        return result

    async def reap(self, live_run_ids: Collection[str]) -> None:
        """Remove what runs that are no longer wanted have left behind, and logs that are past keeping."""
        await asyncio.to_thread(self.files.prune, {*live_run_ids, *self._running}, self._config.keep_runs)
