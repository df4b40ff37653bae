"""Keeps runs' files where every replica reaches them.

A log grows in the journal, and moves to the object store when its run ends. Objects get new names, and the
journal says which count. So a replica that has lost its lease can add only litter, which is pruned.
"""

import asyncio
import secrets
import shutil
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import structlog

from bot.jobs.artifacts import bundles
from bot.jobs.artifacts.blobs import Blob, in_thread
from bot.jobs.artifacts.folders import RESULT, JobFiles, RunFolder, run_key
from bot.jobs.artifacts.journal import SharedJournal, State
from bot.jobs.artifacts.objects import Storage
from bot.jobs.artifacts.store import ArtifactStore, Handed
from bot.jobs.artifacts.upload_parts import Parts
from bot.jobs.request import Outage, Work
from bot.jobs.source import Source

log = structlog.get_logger()
_LISTING_SECONDS = 6 * 3600
_SCRATCH_SECONDS = 3600


def _scratch_key(run_id: str) -> str:
    return f"scratch/{run_key(run_id)}/{secrets.token_hex(6)}"


class SharedArtifactStore(ArtifactStore):
    is_shared = True
    journal: SharedJournal

    def __init__(self, files: JobFiles, journal: SharedJournal, storage: Storage) -> None:
        super().__init__(files, journal)
        self._storage = storage
        self._list_after = 0.0

    async def _predates_the_store(self, run_id: str) -> bool:
        """A folder that is in use has `scratch`, and one that has been sealed is gone."""
        folder = self.files.run(run_id)
        return await asyncio.to_thread(lambda: folder.path.exists() and not folder.scratch.exists())

    async def _stored_log(self, run_id: str) -> Blob | None:
        key = await self.journal.load("log", run_id, str)
        return await self._find(key) if key else None

    async def _read_live(self, key: str, start: int, end: int) -> bytes:
        if data := await self.journal.read_log(key, start, end):
            return data
        sealed_since = await self._stored_log(key)
        return await sealed_since.part(start, end) if sealed_since else b""

    async def _live_log(self, run_id: str) -> Blob | None:
        size = await self.journal.log_size(key := run_key(run_id))
        return Blob(size, partial(self._read_live, key)) if size else None

    async def log(self, run_id: str) -> Blob | None:
        if found := await self._live_log(run_id) or await self._stored_log(run_id):
            return found
        return await super().log(run_id) if await self._predates_the_store(run_id) else None

    async def artifacts(self, run_id: str) -> dict[str, Blob] | None:
        if (names := await self.journal.load("bundles", run_id, list[str])) is None:
            return await super().artifacts(run_id) if await self._predates_the_store(run_id) else None
        found: dict[str, Blob] = {}
        for name in names:
            if (contents := await in_thread(bundles.contents, self._storage, name)) is None:
                return None
            found |= contents
        return dict(sorted(found.items(), key=lambda item: item[0].split("/")))

    async def _find(self, key: str) -> Blob | None:
        entry = await in_thread(self._storage.find, key)
        return Blob.stored(self._storage, entry) if entry else None

    def _cache_key(self, archive: Path) -> str:
        return archive.relative_to(self.files.root).as_posix()

    async def cache(self, archive: Path) -> Blob | None:
        return await self._find(self._cache_key(archive))

    async def keep_caches(self, work: Work, handed: Collection[Handed] = ()) -> None:
        def key(name: str) -> str:
            return self._cache_key(self.files.caches(work, name)[0])

        def store() -> None:
            for archive in self.files.run(work.request.id).scratch.glob("caches/*"):
                self._storage.put(key(archive.name), archive)
            for name, source in (cache for each in handed for cache in each.caches.items()):
                self._storage.copy(source, key(name))

        try:
            await in_thread(store)
        except Outage as error:
            log.warning("a run's caches are not saved", run=work.request.id, error=str(error))

    async def begin(self, run_id: str) -> None:
        await self.journal.drop_log(run_key(run_id))
        # It may have inherited these from a pass that in the end was not reused.
        await self.journal.forget("bundles", run_id)
        await self.journal.forget("log", run_id)
        await super().begin(run_id)

    async def share_log(self, run_id: str) -> None:
        folder, key = self.files.run(run_id), run_key(run_id)
        # The size is read each time: a write that was given up on may still take effect.
        while data := await asyncio.to_thread(folder.read_log, at := await self.journal.log_size(key)):
            await self.journal.append_log(key, at, data)

    async def share_source(self, run_id: str, source: Source) -> Source:
        await in_thread(self._storage.put, key := _scratch_key(run_id), Path(source.pack))
        await asyncio.to_thread(Path(source.pack).unlink, missing_ok=True)
        return replace(source, pack=key)

    async def pack(self, source: Source) -> Blob | None:
        return await self._find(source.pack) if source.pack.startswith("scratch/") else None

    async def add_to_log(
        self, run_id: str, text: bytes, kind: type[State], change: Callable[[State], bool]
    ) -> State | None:
        return await self.journal.change("attempt", run_id, kind, change, text)

    def parts(self, run_id: str, name: str) -> Parts:
        return Parts(self._storage, f"scratch/{run_key(run_id)}/{name}")

    def staging_dir(self, run_id: str) -> RunFolder:
        return self.files.run(f"staging_dir-{secrets.token_hex(8)}")

    async def hand_in(self, run_id: str, staging_dir: RunFolder) -> tuple[Handed, bytes]:
        def upload() -> tuple[Handed, bytes]:
            caches = {archive.name: _scratch_key(run_id) for archive in staging_dir.scratch.glob("caches/*")}
            for name, key in caches.items():
                self._storage.put(key, staging_dir.scratch / "caches" / name)
            names = bundles.upload(self._storage, run_key(run_id), staging_dir)
            return Handed(tuple(names), caches), staging_dir.read_log()

        return await in_thread(upload)

    async def clear(self, staging_dir: RunFolder) -> None:
        await asyncio.to_thread(shutil.rmtree, staging_dir.path, ignore_errors=True)

    async def gather(self, run_id: str, handed: Collection[Handed]) -> None:
        await self.journal.save("bundles", run_id, [name for each in handed for name in each.bundles])
        await self._fetch_log(run_id, self.files.run(run_id))

    async def _fetch_log(self, run_id: str, folder: RunFolder) -> None:
        await asyncio.to_thread(folder.create, afresh=False)
        if live := await self._live_log(run_id):
            await self._copy(live, folder)

    async def _store_log(self, run_id: str, folder: RunFolder) -> None:
        if await asyncio.to_thread(folder.log_size):
            key = f"runs/{run_key(run_id)}/log-{secrets.token_hex(6)}.txt"
            await in_thread(self._storage.put, key, folder.log)
            await self.journal.save("log", run_id, key)
        await self.journal.drop_log(run_key(run_id))

    async def _store_live_log(self, run_id: str) -> None:
        if await self._live_log(run_id):
            try:
                await self._fetch_log(run_id, staging_dir := self.staging_dir(run_id))
                await self._store_log(run_id, staging_dir)
            finally:
                await self.clear(staging_dir)

    def _drop_scratch(self, key: str) -> None:
        self._storage.delete([entry.key for entry in self._storage.under(f"scratch/{key}")])

    async def seal(self, run_id: str) -> None:
        folder = self.files.run(run_id)
        if ended_here := await asyncio.to_thread((folder.path / f"{RESULT}.json").exists):
            await self.share_log(run_id)
            if await self.journal.load("bundles", run_id, list[str]) is None:
                names = await in_thread(bundles.upload, self._storage, run_key(run_id), folder)
                await self.journal.save("bundles", run_id, names)
        # The log is safe in the journal, so the verdict need not wait for the store. A sweep tries again.
        with suppress(Outage):
            await (self._store_log(run_id, folder) if ended_here else self._store_live_log(run_id))
            await in_thread(self._drop_scratch, run_key(run_id))
        await self.clear(folder)

    async def inherit(self, source_id: str, run_id: str, note: str) -> bool:
        """Copies, so that the heir's outlast the source's."""
        if (names := await self.journal.load("bundles", source_id, list[str])) is None:
            return False
        copies = {name: bundles.new_name(run_key(run_id)) for name in names}
        for name, copy in copies.items():
            for ending in bundles.ENDINGS:
                await in_thread(self._storage.copy, name + ending, copy + ending)
        await self.journal.save("bundles", run_id, list(copies.values()))
        await self.journal.append_log(run_key(run_id), 0, f"[pullwright] {note}\n".encode())
        await self.seal(run_id)
        return True

    async def _still_listed(self, key: str) -> bool:
        load = self.journal.load
        return bool(await load("bundles", key, list[str]) or await load("log", key, str))

    async def _prune_store(self, live: Collection[str], oldest: float) -> None:
        def older(folder: str, than: float) -> list[str]:
            return [entry.key for entry in self._storage.under(folder) if entry.modified < than]

        lately = time.time() - _SCRATCH_SECONDS
        for folder, than in {"runs": oldest, "caches": oldest, "scratch": lately, "checks": lately}.items():
            for key in await in_thread(older, folder, than):
                owner = key.split("/")[1]
                if owner not in live and not (folder == "runs" and await self._still_listed(owner)):
                    await in_thread(self._storage.delete, [key])

    async def prune(self, live_run_ids: Collection[str], keep: timedelta) -> None:
        await super().prune(live_run_ids, keep)
        live = {run_key(id) for id in live_run_ids}
        if time.monotonic() >= self._list_after:
            await self._prune_store(live, time.time() - keep.total_seconds())
            self._list_after = time.monotonic() + _LISTING_SECONDS

    async def unsealed(self) -> list[str]:
        return await self.journal.live_logs()

    async def take_in(self, folder: RunFolder) -> bool:
        """Copy in an ended run from a server that had no storage. False if it is here already."""
        if await self.journal.load("bundles", key := folder.path.name, list[str]) is not None:
            return False
        await self._store_log(key, folder)
        await self.journal.save("bundles", key, await in_thread(bundles.upload, self._storage, key, folder))
        return True
