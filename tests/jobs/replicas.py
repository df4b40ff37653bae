"""Runners as replicas have them: one database and one store, and a data folder each."""

from bot.jobs.artifacts.objects import FolderStorage
from bot.jobs.dispatch import Runners
from bot.jobs.request import Outage
from bot.service.runs.journal import DatabaseJournal
from bot.store.database import Database


class FallibleJournal(DatabaseJournal):
    is_down = False

    async def _run(self, *args):
        if self.is_down:
            raise Outage("the database is down")
        return await super()._run(*args)


class Replicas:
    def __init__(self, folder):
        self.folder, self.database = folder, Database.open(f"sqlite:///{folder}/db")
        (folder / "store").mkdir()
        self.storage = FolderStorage(folder / "store")

    def runners(self, name, config, public_url=None, **keys):
        journal = FallibleJournal(self.database)
        return Runners(config, self.folder / name, public_url, journal=journal, storage=self.storage, **keys)

    def stored(self):
        return [entry.key for part in ("runs", "scratch", "caches") for entry in self.storage.under(part)]

    def holds(self, text):
        """Whether any file of the database, the store or a replica has the text."""
        return any(path.is_file() and text.encode() in path.read_bytes() for path in self.folder.rglob("*"))


async def log_of(runners, run_id, offset=0):
    _, log = await runners.store.shown(run_id)
    return await log.part(offset) if log else b""


async def artifacts(runners, work):
    found = await runners.store.artifacts(work.request.id)
    return found and {name: (await blob.part(0)).decode() for name, blob in found.items()}
