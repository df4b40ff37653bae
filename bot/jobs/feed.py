"""The stream that a job is sent: its plan, its source, and files from other runs."""

import json
from collections.abc import AsyncIterator, Mapping

from bot.jobs.blobs import Blob
from bot.jobs.files import run_key
from bot.jobs.inputs import Job
from bot.jobs.keeper import Keeper
from bot.jobs.source import Source
from bot.jobs.work import Unrunnable


async def needed_files(job: Job, keeper: Keeper) -> dict[str, Blob]:
    files: dict[str, Blob] = {}
    for check, run_id in job.work.request.needs:
        if (artifacts := await keeper.artifacts(run_id)) is None:
            raise Unrunnable(f"The artifacts of {check} are no longer kept. Run that job again first.")
        folder = check.replace("/", "_") if check.strip(".") else run_key(check)
        files |= {f"gfile/{folder}/{name}": blob for name, blob in artifacts.items()}
    return files


async def _cache(job: Job, keeper: Keeper, name: str) -> Blob | None:
    # A branch's run had what is withheld from this one, and may have left it in its cache.
    for archive in job.files.caches(job.work, name)[: 1 if job.assignment.withheld else None]:
        if blob := await keeper.cache(archive):
            return blob
    return None


async def _frames(plan: Mapping[str, object], files: Mapping[str, Blob]) -> AsyncIterator[bytes]:
    yield json.dumps(plan).encode() + b"\n"
    for name, blob in files.items():
        header = {"kind": "file", "name": name, "size": blob.size, "executable": blob.executable}
        yield json.dumps(header).encode() + b"\n"
        async for chunk in blob.chunks():
            yield chunk
    yield b'{"kind": "end"}\n'


async def feed(job: Job, keeper: Keeper, source: Source, pack: Blob, worker: int = 0) -> AsyncIterator[bytes]:
    """Finds every file first, so that a store which is down shows before anything is sent."""
    files = {"source.pack": pack} | await needed_files(job, keeper)
    for name in job.assignment.caches:
        if archive := await _cache(job, keeper, name):
            files[f"caches/{name}.tar~"] = archive
    return _frames(job.plan(source, worker), files)
