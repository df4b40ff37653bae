"""Keeps runs' logs, artifacts and caches in the data folder. `shared_keeper.py` uses an object store."""

import asyncio
import os
import shutil
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from bot.jobs.artifacts.blobs import Blob
from bot.jobs.artifacts.folders import RESULT, JobFiles, RunFolder, rehearsal_id, run_key
from bot.jobs.artifacts.journal import DiskJournal, Journal, State
from bot.jobs.artifacts.objects import FolderStorage
from bot.jobs.artifacts.upload_parts import Parts
from bot.jobs.inputs import fingerprint
from bot.jobs.request import Work
from bot.jobs.source import Source
from bot.model.runs import RunRequest, RunResult


@dataclass(frozen=True)
class Handed:
    """What one VM sent, if it is not in the run's folder: names in the object store."""

    bundles: tuple[str, ...] = ()
    caches: dict[str, str] = field(default_factory=dict)


class ArtifactStore:
    """Every call may raise Outage, and is safe to repeat."""

    is_shared = False

    def __init__(self, files: JobFiles, journal: Journal | None = None) -> None:
        self.files, self.journal = files, journal or DiskJournal(files)

    async def log(self, run_id: str) -> Blob | None:
        """The masked log as it is now. It only grows, unless the job starts again."""
        return await asyncio.to_thread(Blob.on_disk, self.files.run(run_id).log)

    async def artifacts(self, run_id: str) -> dict[str, Blob] | None:
        """Of a run that has ended, by name. None if they are no longer kept."""

        def listing(folder: RunFolder) -> dict[str, Blob] | None:
            blobs = {name: Blob.on_disk(path) for name, path in folder.artifact_files().items()}
            return {name: blob for name, blob in blobs.items() if blob} if folder.path.exists() else None

        return await asyncio.to_thread(listing, self.files.run(run_id))

    async def input_digests(self, request: RunRequest) -> list[str] | None:
        """One for the artifacts of each run that it needs. None if some are no longer kept."""
        digests = []
        for _, run_id in request.needs:
            if (artifacts := await self.artifacts(run_id)) is None:
                return None
            digests.append(await fingerprint.digest_of(artifacts))
        return digests

    async def shown(self, run_id: str) -> tuple[str, Blob | None]:
        """Whose files stand for the run, and that log: its own, or its rehearsal's until it starts."""
        if (own := await self.log(run_id)) is None and (rehearsed := await self.log(rehearsal_id(run_id))):
            return rehearsal_id(run_id), rehearsed
        return run_id, own

    async def cache(self, archive: Path) -> Blob | None:
        """`archive` is from `JobFiles.caches`."""
        if blob := await asyncio.to_thread(Blob.on_disk, archive):
            await asyncio.to_thread(os.utime, archive)
        return blob

    async def keep_caches(self, work: Work, handed: Collection[Handed] = ()) -> None:
        """For a run that passed."""

        def move() -> None:
            for archive in self.files.run(work.request.id).scratch.glob("caches/*"):
                target = self.files.caches(work, archive.name)[0]
                target.parent.mkdir(parents=True, exist_ok=True)
                archive.replace(target)

        await asyncio.to_thread(move)

    async def _copy(self, log: Blob, folder: RunFolder) -> None:
        await asyncio.to_thread(folder.log.unlink, missing_ok=True)
        async for chunk in log.chunks():
            await asyncio.to_thread(folder.append_log, chunk)

    async def begin(self, run_id: str) -> None:
        """Give the run an empty folder on this machine."""
        await asyncio.to_thread((folder := self.files.run(run_id)).create, afresh=True)
        # A reader who has followed the rehearsal's log carries on in this one from the same offset.
        if rehearsed := await self.log(rehearsal_id(run_id)):
            await self._copy(rehearsed, folder)
            await asyncio.to_thread(folder.note, "The rehearsal passed. The job itself starts here.")

    async def share_log(self, run_id: str) -> None:
        """Let the other replicas see what has been added to the log in this machine's folder."""

    async def share_source(self, run_id: str, source: Source) -> Source:
        """Put the pack where every replica can give it to a pod."""
        return source

    async def pack(self, source: Source) -> Blob | None:
        return await asyncio.to_thread(Blob.on_disk, Path(source.pack))

    async def add_to_log(
        self, run_id: str, text: bytes, kind: type[State], change: Callable[[State], bool]
    ) -> State | None:
        """Change the run's attempt, and if `change` agrees, add to its log."""

        def both(attempt: State) -> bool:
            if (agreed := change(attempt)) and text:
                self.files.run(run_id).append_log(text)
            return agreed

        return await self.journal.change("attempt", run_id, kind, both)

    def parts(self, run_id: str, name: str) -> Parts:
        """Where a VM's output gathers until it is whole. The parts go when the run is sealed."""
        return Parts(FolderStorage(self.files.run(run_id).scratch), f"parts/{name}")

    def staging_dir(self, run_id: str) -> RunFolder:
        """Where to unpack what a VM sends. Then call `hand_in`, and in any case `clear`."""
        return self.files.run(run_id)

    async def hand_in(self, run_id: str, staging_dir: RunFolder) -> tuple[Handed, bytes]:
        """Also gives the notes that are still to be added to the log."""
        return Handed(), b""

    async def clear(self, staging_dir: RunFolder) -> None:
        """The run's own folder stays."""

    async def start_over(self, run_id: str) -> None:
        """Drop what an attempt's VMs have sent, but for the log."""
        folder = self.files.run(run_id)
        for path in (folder.artifacts, folder.scratch / "caches", folder.scratch / "parts"):
            await asyncio.to_thread(shutil.rmtree, path, ignore_errors=True)

    async def gather(self, run_id: str, handed: Collection[Handed]) -> None:
        """An attempt in a cluster is over: bring its log to this machine, and keep its artifacts."""

    async def record(self, run_id: str, result: RunResult) -> None:
        """On this disk first, so that the result outlasts a database that is down."""
        await asyncio.to_thread((folder := self.files.run(run_id)).create, afresh=False)
        await asyncio.to_thread(folder.save, RESULT, result)
        await self.journal.save(RESULT, run_id, result)

    async def result(self, run_id: str) -> RunResult | None:
        if recorded := await self.journal.load(RESULT, run_id, RunResult):
            return recorded
        if recorded := await asyncio.to_thread(self.files.run(run_id).load, RESULT, RunResult):
            await self.journal.save(RESULT, run_id, recorded)
        return recorded

    async def seal(self, run_id: str) -> None:
        """The run has ended. Once this returns, a job that needs its artifacts can have them."""
        await asyncio.to_thread(self.files.run(run_id).tidy)

    async def unsealed(self) -> list[str]:
        """The keys of runs that `seal` has yet to finish with, live ones too."""
        return []

    async def inherit(self, source_id: str, run_id: str, note: str) -> bool:
        """Give a run the artifacts of the pass that it reuses. False if they are no longer kept."""
        folders = self.files.run(source_id), self.files.run(run_id)
        return await asyncio.to_thread(fingerprint.inherit_files, *folders, note)

    async def prune(self, live_run_ids: Collection[str], keep: timedelta) -> None:
        await self.journal.expire({run_key(id) for id in live_run_ids}, time.time() - keep.total_seconds())
        await asyncio.to_thread(self.files.prune, live_run_ids, keep)
