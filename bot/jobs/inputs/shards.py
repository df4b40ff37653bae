"""Splits a job into shards, and gathers what they leave."""

import asyncio
from collections.abc import Sequence

from bot.jobs.artifacts.folders import digest
from bot.jobs.artifacts.store import ArtifactStore
from bot.jobs.inputs import file_split
from bot.jobs.inputs.job import FETCHERS
from bot.jobs.inputs.placement import rule_of
from bot.jobs.request import Work
from bot.model.runs import Run


def _key(repo_id: int, job: str) -> str:
    return f"{repo_id}-{digest(job)}"


async def _recorded(store: ArtifactStore, repo_id: int, job: str) -> dict[str, float]:
    return await store.journal.load("times", _key(repo_id, job), dict[str, float]) or {}


async def split(store: ArtifactStore, work: Work) -> list[tuple[str, ...]]:
    """Return each shard's test files; none if the job splits itself. Raises as a runner does."""
    rule = rule_of(work)
    if not rule.test_files:
        return [()] * rule.shards
    cache = store.files.source(work.repo_id)
    files = await asyncio.get_running_loop().run_in_executor(FETCHERS, file_split.matching, work, rule, cache)
    failed, present = work.request.bisect.shares if work.request.bisect else (), set(files)
    if shares := [own for share in failed if (own := tuple(name for name in share if name in present))]:
        return shares
    return file_split.divide(files, await _recorded(store, work.repo_id, work.request.job), rule.shards)


async def gather(store: ArtifactStore, parent: Run, deciding: Sequence[Run], note: str) -> None:
    """Give the parent its shards' artifacts, and record their files' times for the next split."""
    await store.collect([run.request.id for run in deciding], parent.request.id, note)
    # Untrusted code, a person's inputs or a bisect could give times that leave everybody's shards lopsided.
    if not parent.request.trusted or parent.request.start or parent.request.bisect:
        return
    measured, present = dict[str, float](), set[str]()
    for run in deciding:
        files = run.request.part.files if run.request.part else ()
        present.update(files)
        if files and run.result and run.result.conclusion == "success":
            tests = await store.test_times(run.request.id)
            measured |= await asyncio.to_thread(file_split.seconds_by_file, files, tests)
    if measured:
        known = await _recorded(store, parent.repo_id, parent.request.job) | measured
        kept = {name: seconds for name, seconds in known.items() if name in present}
        await store.journal.save("times", _key(parent.repo_id, parent.request.job), kept)
