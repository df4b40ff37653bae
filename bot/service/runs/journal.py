"""The runners as a server has them: their journal in its database, and their files in its storage."""

import asyncio
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from bot.jobs.artifacts.folders import JobFiles, run_key
from bot.jobs.artifacts.journal import DiskJournal, Edit, Name, SharedJournal
from bot.jobs.artifacts.objects import open_storage
from bot.jobs.artifacts.shared_store import SharedArtifactStore
from bot.jobs.dispatch import Runners
from bot.jobs.request import Outage, Work
from bot.service.runs import state as run_state
from bot.service.runs.workflows import GitHubActions
from bot.service.runtime import leases
from bot.service.runtime.context import Service
from bot.store.database import Database, StoreError

Params = ParamSpec("Params")
Result = TypeVar("Result")
# A run that began after the list of live ones was made is not in it.
_SPARED_SECONDS = 3600


class DatabaseJournal(SharedJournal):
    def __init__(self, database: Database, files: JobFiles) -> None:
        self._database, self._files = database, files

    async def _run(
        self,
        function: Callable[Concatenate[Connection, Params], Result],
        *args: Params.args,
        **keys: Params.kwargs,
    ) -> Result:
        try:
            return await self._database.run(function, *args, **keys)
        except StoreError as error:
            raise Outage(str(error)) from error

    def deadline(self) -> float:
        return leases.deadline()

    async def _read(self, name: Name, key: str) -> str | None:
        return await self._run(run_state.read, name, key)

    async def _edit(self, name: Name, key: str, edit: Edit, log: bytes) -> str | None:
        return await self._run(run_state.edit, name, key, edit, time.time(), log)

    async def _read_all(self, name: Name) -> dict[str, str]:
        return await self._run(run_state.read_all, name)

    async def _delete(self, name: Name, key: str) -> None:
        await self._run(run_state.forget, name, key)

    async def build_number(self, work: Work) -> int:
        floor, key = await asyncio.to_thread(self._files.builds, work.repo_id), run_key(work.request.id)
        return await self._run(run_state.build_number, work.repo_id, key, floor, time.time())

    async def expire(self, live_keys: Collection[str], files_before: float) -> None:
        lately = time.time() - _SPARED_SECONDS
        await self._run(run_state.expire, ("result", "starts", "number"), lately, live_keys)
        await self._run(run_state.expire, ("bundles", "log"), files_before, live_keys)

    async def log_size(self, key: str) -> int:
        return await self._run(run_state.log_size, key)

    async def read_log(self, key: str, start: int, end: int) -> bytes:
        return await self._run(run_state.read_log, key, start, end)

    async def append_log(self, key: str, at: int, data: bytes) -> None:
        await self._run(run_state.append_log, key, at, data)

    async def drop_log(self, key: str) -> None:
        await self._run(run_state.drop_log, key)

    async def live_logs(self) -> list[str]:
        return await self._run(run_state.live_logs)


def open_runners(service: Service) -> Runners:
    """Raises BadStorage."""
    settings = service.settings
    return Runners(
        service.config,
        settings.data_dir,
        settings.public_url,
        actions=GitHubActions(service),
        private=[*settings.secret_files, *filter(None, [settings.config])],
        journal=DatabaseJournal(service.db, JobFiles(settings.data_dir)),
        storage=open_storage(settings.storage_url) if settings.storage_url else None,
    )


async def move_files(database: Database, data_dir: Path, storage_url: str | None) -> int:
    """Bring a stopped server's data folder along, and give the number of runs whose files were copied.

    Safe to repeat. Raises BadStorage or Outage.
    """
    journal = DatabaseJournal(database, files := JobFiles(data_dir))
    await DiskJournal(files).copy_into(journal)
    for repo_id, count in files.counted_builds().items():
        await database.run(run_state.count_builds, repo_id, count, 0, time.time())
    if not storage_url:
        return 0
    keeper = SharedArtifactStore(files, journal, open_storage(storage_url))
    return sum([await keeper.take_in(folder) for folder in files.ended_runs()])
