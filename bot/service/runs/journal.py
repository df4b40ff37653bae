"""Sets up a server's runners, with their journal in its database and their files in its storage."""

import time
from collections.abc import Callable, Collection, Coroutine
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.jobs.artifacts.folders import JobFiles
from bot.jobs.artifacts.journal import SharedJournal
from bot.jobs.artifacts.objects import open_storage
from bot.jobs.artifacts.store import ArtifactStore
from bot.jobs.dispatch import Runners
from bot.jobs.request import Outage
from bot.service.runs import state as run_state
from bot.service.runs.workflows import GitHubActions
from bot.service.runtime import leases
from bot.service.runtime.context import RepoContexts
from bot.store.database import Database, StoreError

Params = ParamSpec("Params")
Result = TypeVar("Result")
# A run that began after the list of live ones was made is not in it.
_SPARED_SECONDS = 3600


def _in_transaction(
    query: Callable[Concatenate[Connection, Params], Result],
) -> Callable[Concatenate["DatabaseJournal", Params], Coroutine[None, None, Result]]:
    """Turn a query into a method of the journal."""

    async def method(self: "DatabaseJournal", /, *args: Params.args, **keys: Params.kwargs) -> Result:
        return await self._run(query, *args, **keys)

    return method


class DatabaseJournal(SharedJournal):
    """The journal in the server's database. A database error is raised as Outage."""

    _read = _in_transaction(run_state.read)
    _read_all = _in_transaction(run_state.read_all)
    _edit = _in_transaction(run_state.edit)
    _delete = _in_transaction(run_state.forget)
    build_number = _in_transaction(run_state.build_number)
    log_size = _in_transaction(run_state.log_size)
    read_log = _in_transaction(run_state.read_log)
    append_log = _in_transaction(run_state.append_log)
    drop_log = _in_transaction(run_state.drop_log)
    live_logs = _in_transaction(run_state.live_logs)

    def __init__(self, database: Database) -> None:
        self._database = database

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

    async def expire(self, live_keys: Collection[str], files_before: float) -> None:
        lately = time.time() - _SPARED_SECONDS
        await self._run(run_state.expire, ("result", "starts", "number"), lately, live_keys)
        await self._run(run_state.expire, ("bundles", "log", "times"), files_before, live_keys)


def open_runners(db: Database, config: ServerConfig, settings: Settings, contexts: RepoContexts) -> Runners:
    """Build the runners from the server's settings. Raises BadStorage."""
    return Runners(
        config,
        settings.data_dir,
        settings.public_url,
        actions=GitHubActions(db, contexts),
        private=[*settings.secret_files, *filter(None, [settings.config])],
        journal=DatabaseJournal(db),
        storage=open_storage(settings.storage_url) if settings.storage_url else None,
    )


async def move_files(database: Database, data_dir: Path, storage_url: str | None) -> int:
    """Copy ended runs' files from a stopped server's data folder to its object store, and count those runs.

    Safe to repeat. Raises BadStorage or Outage.
    """
    if not storage_url:
        return 0
    files = JobFiles(data_dir)
    store = ArtifactStore(files, DatabaseJournal(database), open_storage(storage_url))
    return sum([await store.take_in(folder) for folder in files.ended_runs()])
