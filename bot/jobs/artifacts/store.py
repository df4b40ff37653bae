"""The store of runs' artifacts, caches and logs, over an object store or, by default, the data folder.

Every upload gets a new name, and the journal says which names count. So a replica that has lost its lease
can overwrite nothing: it only leaves unused objects, which are pruned.
"""

import asyncio
import hashlib
import os
import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path

import msgspec
import structlog

from bot.jobs.artifacts import bundles, timings
from bot.jobs.artifacts.blobs import Blob, in_thread
from bot.jobs.artifacts.folders import RESULT, JobFiles, RunFolder, rehearsal_id, run_key
from bot.jobs.artifacts.journal import DiskJournal, Journal, SharedJournal
from bot.jobs.artifacts.logs import Logs, SharedLogs, copy_log
from bot.jobs.artifacts.objects import FolderStorage, Storage
from bot.jobs.artifacts.upload_parts import Parts
from bot.jobs.request import Outage, Work
from bot.jobs.source import Source
from bot.model.runs import RunRequest, RunResult

log = structlog.get_logger()
_LISTING_SECONDS = 6 * 3600
_SCRATCH_SECONDS = 3600


@dataclass(frozen=True)
class WorkerUploads:
    """The names under which one VM's artifacts and caches are stored."""

    bundles: tuple[str, ...] = ()
    caches: dict[str, str] = field(default_factory=dict)


def _scratch_key(run_id: str) -> str:
    return f"scratch/{run_key(run_id)}/{secrets.token_hex(6)}"


async def _contents(storage: Storage, names: Sequence[str]) -> dict[str, Blob] | None:
    """The files in some bundles, by name. None if a bundle is missing."""
    found: dict[str, Blob] = {}
    for name in names:
        if (files := await in_thread(bundles.contents, storage, name)) is None:
            return None
        found |= files
    return dict(sorted(found.items(), key=lambda item: item[0].split("/")))


def _loose_files(folder: RunFolder) -> dict[str, Blob]:
    """The artifacts in a run's folder that are in no bundle yet. It blocks."""
    return {name: blob for name, path in folder.artifact_files().items() if (blob := Blob.on_disk(path))}


async def _digest_of(artifacts: Mapping[str, Blob]) -> str:
    """A digest of some files' names, modes and contents. It is part of stored fingerprints."""
    files = [(name, 0o100 * blob.executable, await blob.digest()) for name, blob in artifacts.items()]
    return hashlib.sha256(msgspec.json.encode([files])).hexdigest()


class ArtifactStore:
    """Every call may raise Outage, and is safe to repeat."""

    def __init__(
        self, files: JobFiles, journal: SharedJournal | None = None, storage: Storage | None = None
    ) -> None:
        """`storage` is one that all replicas reach, and needs a `journal`."""
        self.files = files
        self.journal: Journal = journal or DiskJournal(files)
        self.is_shared = storage is not None
        self._data_folder = FolderStorage(files.root)
        self._storage = storage or self._data_folder
        self._list_after = 0.0
        if storage is None:
            self.logs = Logs(files, self.journal)
            # It holds private repositories' source on its way to pods.
            (files.root / "scratch").mkdir(mode=0o700, parents=True, exist_ok=True)
        else:
            assert journal is not None
            self.logs = SharedLogs(files, journal, storage)

    async def _bundle_names(self, run_id: str) -> list[str] | None:
        return await self.journal.load("bundles", run_id, list[str])

    async def artifacts(self, run_id: str) -> dict[str, Blob] | None:
        """An ended run's artifacts, by name. None if they are no longer kept."""
        files = await self._kept_files(run_id)
        return files and {name: blob for name, blob in files.items() if not timings.is_times(name)}

    async def test_times(self, run_id: str) -> list[timings.TimedTest]:
        """How long each test of an ended run took, slowest first."""
        return await timings.read(await self._kept_files(run_id) or {})

    async def _kept_files(self, run_id: str) -> dict[str, Blob] | None:
        names = await self._bundle_names(run_id)
        if names is not None and (found := await _contents(self._storage, names)) is not None:
            return found
        # The run may have ended before the object store was named, or the journal may not list its files.
        if not await asyncio.to_thread((folder := self.files.run(run_id)).has_ended):
            return None
        names = names or await in_thread(self._bundle_in_place, folder)
        if names is not None:
            return await _contents(self._data_folder, names)
        loose = await in_thread(_loose_files, folder)
        bundled = await _contents(self._data_folder, await in_thread(bundles.names_in, folder))
        return None if bundled is None else loose | bundled

    def _bundle_in_place(self, folder: RunFolder) -> list[str] | None:
        """Bundle a run's loose artifacts. None if they stay loose, as they do on a full disk. It blocks."""
        try:
            return bundles.in_folder(self._data_folder, folder)
        except (OSError, Outage) as error:
            log.warning("a run's artifacts stay loose for now", run=folder.key, error=str(error))
            return None

    async def input_digests(self, request: RunRequest) -> list[str] | None:
        """A digest of the artifacts of each run that the request needs. None if some are no longer kept."""
        digests = []
        for _, run_id in request.needs:
            if (artifacts := await self.artifacts(run_id)) is None:
                return None
            digests.append(await _digest_of(artifacts))
        return digests

    async def shown(self, run_id: str) -> tuple[str, Blob | None]:
        """The id whose files a run's page shows, and that log: the run's own, or at first its rehearsal's."""
        own = await self.logs.read(run_id)
        if own is None and (rehearsed := await self.logs.read(rehearsal_id(run_id))):
            return rehearsal_id(run_id), rehearsed
        return run_id, own

    def _cache_key(self, archive: Path) -> str:
        return archive.relative_to(self.files.root).as_posix()

    async def cache(self, archive: Path) -> Blob | None:
        """Find a cache. `archive` is from `JobFiles.caches`."""
        blob = await Blob.find(self._storage, self._cache_key(archive))
        if blob and not self.is_shared:
            # On our own disk, a cache's age can count from its last use.
            await asyncio.to_thread(os.utime, archive)
        return blob

    async def save_caches(self, work: Work, uploads: Collection[WorkerUploads] = ()) -> None:
        """Save the caches of a run that passed. If that fails, the run still passes."""
        if not work.request.has_caches:
            return

        def key(name: str) -> str:
            return self._cache_key(self.files.caches(work, name)[0])

        def save() -> None:
            for archive in self.files.run(work.request.id).scratch.glob("caches/*"):
                self._storage.put(key(archive.name), archive)
            for name, source in (cache for each in uploads for cache in each.caches.items()):
                self._storage.copy(source, key(name))

        try:
            await in_thread(save)
        except Outage as error:
            log.warning("a run's caches are not saved", run=work.request.id, error=str(error))

    async def begin(self, run_id: str) -> None:
        """Give a run an empty folder on this machine, and forget what it had stored."""
        await self.logs.forget(run_id)
        # It may have inherited these from a pass that in the end was not reused.
        await self.journal.forget("bundles", run_id)
        await asyncio.to_thread((folder := self.files.run(run_id)).create, afresh=True)
        # A reader who has followed the rehearsal's log carries on in this one from the same offset.
        if rehearsed := await self.logs.read(rehearsal_id(run_id)):
            await copy_log(rehearsed, folder)
            await asyncio.to_thread(folder.note, "The rehearsal passed. The job itself starts here.")

    async def share_source(self, run_id: str, source: Source) -> Source:
        """Move the source's pack to where any replica can give it to a pod."""
        await in_thread(self._storage.put, key := _scratch_key(run_id), Path(source.pack))
        await asyncio.to_thread(Path(source.pack).unlink, missing_ok=True)
        return replace(source, pack=key)

    async def pack(self, source: Source) -> Blob | None:
        """The pack that `share_source` stored. None if it is not in this store, and must be made again."""
        return await Blob.find(self._storage, source.pack) if source.pack.startswith("scratch/") else None

    def parts(self, run_id: str, name: str) -> Parts:
        """Where a VM's output gathers until it is whole. The parts are deleted when the run is sealed."""
        return Parts(self._storage, f"scratch/{run_key(run_id)}/{name}")

    async def upload(self, run_id: str, staging_dir: RunFolder) -> WorkerUploads:
        """Store the artifacts and caches that one VM sent, from the folder where they were unpacked."""

        def put() -> WorkerUploads:
            caches = {archive.name: _scratch_key(run_id) for archive in staging_dir.scratch.glob("caches/*")}
            for name, key in caches.items():
                self._storage.put(key, staging_dir.scratch / "caches" / name)
            return WorkerUploads(tuple(bundles.upload(self._storage, run_key(run_id), staging_dir)), caches)

        return await in_thread(put)

    async def start_over(self, run_id: str) -> None:
        """Drop what a preempted attempt's VMs left in the run's folder, except the log."""
        await asyncio.to_thread(self.files.run(run_id).remove_outputs)

    async def gather(self, run_id: str, uploads: Collection[WorkerUploads]) -> None:
        """Make these uploads the run's artifacts, and bring its log to this machine."""
        await asyncio.to_thread((folder := self.files.run(run_id)).create, afresh=False)
        # A run that was adopted across an upgrade may have some VMs' artifacts unpacked in its folder.
        names = await in_thread(bundles.upload, self._storage, folder.key, folder)
        await self.journal.save("bundles", run_id, names + [one for each in uploads for one in each.bundles])
        await self.logs.fetch(run_id)

    async def record(self, run_id: str, result: RunResult) -> None:
        """Store a run's result: on this disk first, so that it outlasts a database that is down."""
        await asyncio.to_thread((folder := self.files.run(run_id)).create, afresh=False)
        await asyncio.to_thread(folder.save, RESULT, result)
        await self.journal.save(RESULT, run_id, result)

    async def result(self, run_id: str) -> RunResult | None:
        """What `record` stored for the run, if anything."""
        if recorded := await self.journal.load(RESULT, run_id, RunResult):
            return recorded
        if recorded := await asyncio.to_thread(self.files.run(run_id).load, RESULT, RunResult):
            await self.journal.save(RESULT, run_id, recorded)
        return recorded

    def _store_artifacts(self, folder: RunFolder) -> list[str] | None:
        if self.is_shared:
            return bundles.upload(self._storage, folder.key, folder)
        return self._bundle_in_place(folder)

    def _drop_scratch(self, key: str) -> None:
        self._storage.delete([entry.key for entry in self._storage.under(f"scratch/{key}")])

    async def seal(self, run_id: str) -> None:
        """Store an ended run's files for good. Afterwards a job that needs its artifacts can have them."""
        folder = self.files.run(run_id)
        if ended_here := await asyncio.to_thread((folder.path / f"{RESULT}.json").exists):
            await self.logs.publish(run_id)
            if await self._bundle_names(run_id) is None:
                names = await in_thread(self._store_artifacts, folder)
                if names is not None:
                    await self.journal.save("bundles", run_id, names)
        # The log is safe where it is, so the verdict need not wait for the store. A sweep tries again.
        with suppress(Outage):
            await self.logs.seal(run_id, ended_here)
            await in_thread(self._drop_scratch, folder.key)
        await asyncio.to_thread(folder.remove if self.is_shared else folder.tidy)

    async def inherit(self, source_id: str, run_id: str, note: str) -> bool:
        """Give a run its own copy of the artifacts of the pass that it reuses. False if they are gone."""
        if (names := await self._bundles_to_copy(source_id)) is not None:
            await self._take_copies(names, run_id, note)
        return names is not None

    async def collect(self, part_ids: Sequence[str], run_id: str, note: str) -> None:
        """Give a run its own copy of the artifacts of its parts, of which some may never have started."""
        names = [name for id in part_ids for name in await self._bundles_to_copy(id) or ()]
        await self._take_copies(names, run_id, note)

    async def _bundles_to_copy(self, source_id: str) -> list[str] | None:
        names, source = await self._bundle_names(source_id), self.files.run(source_id)
        if names is None and not self.is_shared and await asyncio.to_thread(source.has_ended):
            return await in_thread(bundles.in_folder, self._storage, source)
        return names

    async def _take_copies(self, names: Sequence[str], run_id: str, note: str) -> None:
        await asyncio.to_thread((folder := self.files.run(run_id)).create, afresh=True)
        copies = {name: bundles.new_name(folder.key) for name in names}
        for name, copy in copies.items():
            for ending in bundles.ENDINGS:
                await in_thread(self._storage.copy, name + ending, copy + ending)
        await self.journal.save("bundles", run_id, list(copies.values()))
        await asyncio.to_thread(folder.note, note)
        await self.logs.publish(run_id)
        await self.seal(run_id)

    async def take_in(self, folder: RunFolder) -> bool:
        """Copy in a run that ended before the object store was named. False if it is all here already."""
        listed = await self._bundle_names(folder.key)
        names = await in_thread(bundles.in_folder, self._data_folder, folder) if listed is None else listed
        copied = await self.logs.take_in(folder)
        for key in (name + ending for name in names for ending in bundles.ENDINGS):
            if await Blob.find(self._data_folder, key) and not await Blob.find(self._storage, key):
                await in_thread(self._storage.put, key, self.files.root / key)
                copied = True
        if listed is None:
            await self.journal.save("bundles", folder.key, names)
        return copied or listed is None

    async def _is_listed(self, key: str) -> bool:
        return bool(await self._bundle_names(key) or await self.journal.load("log", key, str))

    async def _prune_storage(self, live: Collection[str], oldest: float) -> None:
        def older(folder: str, than: float) -> list[str]:
            return [entry.key for entry in self._storage.under(folder) if entry.modified < than]

        limits = dict.fromkeys(("scratch", "checks"), time.time() - _SCRATCH_SECONDS)
        if self.is_shared:  # `JobFiles.prune` removes those in the data folder, a whole run at a time.
            limits |= {"runs": oldest, "caches": oldest}
        for folder, than in limits.items():
            for key in await in_thread(older, folder, than):
                owner = key.split("/")[1]
                if owner not in live and not (folder == "runs" and await self._is_listed(owner)):
                    await in_thread(self._storage.delete, [key])

    async def prune(self, live_run_ids: Collection[str], keep: timedelta) -> None:
        """Delete the files and caches that are older than `keep`, except those of live runs."""
        live, oldest = {run_key(id) for id in live_run_ids}, time.time() - keep.total_seconds()
        await self.journal.expire(live, oldest)
        await asyncio.to_thread(self.files.prune, live_run_ids, keep)
        if time.monotonic() >= self._list_after:
            await self._prune_storage(live, oldest)
            self._list_after = time.monotonic() + _LISTING_SECONDS
