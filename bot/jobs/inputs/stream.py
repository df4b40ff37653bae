"""The stream that a job is sent: its plan, its source, and files from other runs."""

import hashlib
import json
from collections.abc import AsyncIterator, Mapping

from bot.jobs.artifacts.blobs import Blob
from bot.jobs.artifacts.folders import run_key
from bot.jobs.artifacts.store import ArtifactStore
from bot.jobs.inputs.job import Job
from bot.jobs.request import Unrunnable
from bot.jobs.source import Source


async def needed_files(job: Job, store: ArtifactStore) -> dict[str, Blob]:
    """The artifacts of the runs that the job needs, by their path in the job. Raises Unrunnable."""
    files: dict[str, Blob] = {}
    for check, run_id in job.work.request.needs:
        if (artifacts := await store.artifacts(run_id)) is None:
            if check in (*job.work.request.failed_needs, *job.work.request.skipped_needs):
                continue
            raise Unrunnable(
                f"The artifacts of {check} are no longer kept. Run that job again first.", "maintainer"
            )
        folder = check.replace("/", "_") if check.strip(".") else run_key(check)
        files |= {f"gfile/{folder}/{name}": blob for name, blob in artifacts.items()}
    return files


async def _cache(job: Job, store: ArtifactStore, name: str) -> Blob | None:
    # A branch's run had what is withheld from this one, and may have left it in its cache.
    for archive in job.files.caches(job.work, name)[: 1 if job.assignment.withheld else None]:
        if blob := await store.cache(archive):
            return blob
    return None


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


class Feed:
    """A job's input: a line with its plan, and then its files, each after a line that describes it.

    Offsets count from the end of the plan, since two replicas may word that differently.
    """

    def __init__(self, plan: Mapping[str, object], files: Mapping[str, Blob]) -> None:
        self.plan = _line(plan)
        self._pieces: list[bytes | Blob] = []
        for name, blob in files.items():
            header = {"kind": "file", "name": name, "size": blob.size, "executable": blob.executable}
            self._pieces += [_line(header), blob]
        self._pieces.append(_line({"kind": "end"}))
        self.size = sum(map(_size, self._pieces))
        identity = [(name, blob.size, blob.sha256 or blob.version) for name, blob in files.items()]
        self.version = hashlib.sha256(_line(identity)).hexdigest()
        """Two ranges of the stream fit together only if they have the same version."""

    async def chunks(self, start: int = 0, end: int | None = None) -> AsyncIterator[bytes]:
        """The bytes between two offsets. From offset 0, the plan comes first."""
        end = self.size if end is None else end
        if start == 0:
            yield self.plan
        for piece in self._pieces:
            if start < _size(piece) and end > 0:
                if isinstance(piece, bytes):
                    yield piece[max(0, start) : end]
                else:
                    async for chunk in piece.chunks(max(0, start), end):
                        yield chunk
            start, end = start - _size(piece), end - _size(piece)


def _size(piece: bytes | Blob) -> int:
    return len(piece) if isinstance(piece, bytes) else piece.size


async def feed(job: Job, store: ArtifactStore, source: Source, pack: Blob, worker: int = 0) -> Feed:
    """Build a job's input. It finds every file first, so an outage shows before anything is sent."""
    files = {"source.pack": pack} | await needed_files(job, store)
    for name in job.assignment.caches:
        if archive := await _cache(job, store, name):
            files[f"caches/{name}.tar~"] = archive
    return Feed(job.plan(source, worker), files)
