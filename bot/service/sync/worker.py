"""Keeps a repository's mirrored branches in step, and stores their status.

Only an error's `public_reason` is stored for GitHub to show. Its detail goes to the log.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import structlog

from bot.mirror import Exported, Mirror, MirrorError, Synced
from bot.model.modes import EffectiveModes
from bot.model.turns import Cause
from bot.service.controls import pauses
from bot.service.controls.pauses import unless_paused
from bot.service.pulls import landings
from bot.service.runtime.context import RepoContext
from bot.service.sync import export_pulls, landed
from bot.service.sync import status as sync_status
from bot.service.sync import store as sync_store
from bot.service.sync.errors import ErrorCollector, SyncStep
from bot.service.sync.lookup import Mirrored, MirrorLookup, find_mirror
from bot.service.sync.status import SyncResult
from bot.text.pauses import plain

log = structlog.get_logger()
SOON = 5.0
LONG_BACKLOG = 20


async def _with_matched_branches(mirrored: Mirrored) -> Mirrored:
    """Add the branches that patterns match. While a side cannot be read, they are those of the last sync."""
    config = mirrored.config
    try:
        return replace(
            mirrored, config=await mirrored.run(config.public.branch, Mirror.with_matched_branches)
        )
    except MirrorError:
        known = await mirrored.context.db.run(sync_store.statuses_of, mirrored.repo.id)
        return replace(mirrored, config=config.with_branches(status.branch for status in known))


async def look_up_mirror(context: RepoContext, modes: EffectiveModes, errors: ErrorCollector) -> MirrorLookup:
    """Find the repository's mirror. Store why it is unusable, or drop the status of branches that it lost."""
    repo_id, mirrored = context.known.id, None
    keeps_status = modes.mode("mirror") != "off"
    with errors.step("finding the mirror", repo=context.known.name) as step:
        mirrored = await find_mirror(context)
    if step.reason and keeps_status:
        await context.db.run(sync_status.note_unusable, repo_id, step, context.now())
    else:
        if mirrored and keeps_status and mirrored.config.branch_patterns:
            mirrored = await _with_matched_branches(mirrored)
        branches = mirrored.config.public_branches if mirrored and keeps_status else ()
        await context.db.run(sync_store.keep_only_statuses, repo_id, branches)
    return MirrorLookup(mirrored, step)


async def _dry_run(mirrored: Mirrored, branch: str, errors: ErrorCollector) -> SyncResult:
    """Sync without pushing, so that the operator still learns when drift or a leak appears or is fixed."""
    with errors.step("trial sync", branch=branch) as step:
        await mirrored.run(branch, Mirror.export if mirrored.imports else Mirror.follow, dry_run=True)
    return SyncResult(step)


async def _is_busy_importing(mirrored: Mirrored, branch: str, imports: SyncResult) -> bool:
    """Whether to skip a dry run while imports keep coming. Its cost grows with the unexported backlog."""
    now = mirrored.context.now()
    status = await mirrored.context.db.run(sync_status.stored, mirrored.repo.id, branch, now)
    last = now if imports.carried else status.inward.carried_at
    return (
        status.outward.behind > LONG_BACKLOG and last is not None and now - last < mirrored.config.poll_every
    )


async def _push_exports(
    mirrored: Mirrored, branch: str, errors: ErrorCollector
) -> tuple[SyncResult, Exported]:
    exported = Exported()
    with errors.step("export", branch=branch) as step:
        await landed.skip_old_reverts(mirrored, branch)
        try:
            exported = await mirrored.run(branch, Mirror.export)
        except MirrorError as error:
            exported = error.exported
            raise
    return SyncResult(step, bool(exported.commits), tried=True), exported


async def _export(mirrored: Mirrored, branch: str, imports: SyncResult, errors: ErrorCollector) -> bool:
    """Export a branch and its pending changes. Returns False if it should be synced again soon."""
    settled, held_back = True, None
    if pause := await mirrored.context.db.run(pauses.stopping, mirrored.repo.id, "export"):
        busy, exported = await _is_busy_importing(mirrored, branch, imports), Exported()
        outward = SyncResult(SyncStep(plain(pause))) if busy else await _dry_run(mirrored, branch, errors)
    else:
        outward, exported = await _push_exports(mirrored, branch, errors)
    if not outward.step.reason:
        mirrored = mirrored.as_fetched
    with errors.step("reading the public branch", branch=branch):
        await landed.record_exports(mirrored, branch, exported)
    export = SyncStep(plain(pause), cause=Cause.LANDING_DELAYED) if pause else outward.step
    await landed.refresh_waiting(mirrored, branch, export, errors)
    if not pause:
        with (
            errors.step("export of pending changes", branch=branch),
            unless_paused(mirrored.context.db, mirrored.repo.id, "export"),
        ):
            settled, held_back = await export_pulls.sync(mirrored, branch, errors)
    await sync_status.record(mirrored, branch, outward, imports, held_back)
    return settled


async def _follow(mirrored: Mirrored, branch: str, errors: ErrorCollector) -> SyncResult:
    """Copy a public branch's new commits to the internal repository, where GitHub is the source of truth."""
    made = Exported().commits
    if await mirrored.context.db.run(pauses.stopping, mirrored.repo.id, "import"):
        return await _dry_run(mirrored, branch, errors)
    before = await mirrored.context.db.run(
        sync_status.stored, mirrored.repo.id, branch, mirrored.context.known.live_since
    )
    with errors.step("following the public branch", branch=branch) as step:
        try:
            made = (await mirrored.run(branch, Mirror.follow)).commits
        except MirrorError as error:
            made = error.exported.commits
            raise
    unrecorded: tuple[Synced, ...] = ()
    # A sync that crashed after its push audited nothing, and left the status as it was.
    with suppress(MirrorError):
        unrecorded = await mirrored.as_fetched.run(branch, lambda one: one.followed_since(before.checked_at))
    await mirrored.context.db.run(landed.audit_syncs, mirrored, "import", branch, [*unrecorded, *made])
    return SyncResult(step, bool(made), tried=True)


async def _sync_in_shadow(mirrored: Mirrored, errors: ErrorCollector) -> float:
    """Update the mirror's status from dry runs. Nothing is written to either repository or to GitHub."""
    for branch in mirrored.config.public_branches:
        result = await _dry_run(mirrored, branch, errors)
        outward, inward = (result, SyncResult()) if mirrored.imports else (SyncResult(), result)
        await sync_status.record(mirrored, branch, outward, inward)
    return mirrored.config.poll_every.total_seconds()


async def _sync_live(mirrored: Mirrored, imports: Mapping[str, SyncResult], errors: ErrorCollector) -> float:
    again_in = mirrored.config.poll_every.total_seconds()
    for branch in mirrored.config.public_branches:
        if not mirrored.imports:
            await sync_status.record(mirrored, branch, SyncResult(), await _follow(mirrored, branch, errors))
        elif not await _export(mirrored, branch, imports.get(branch, SyncResult()), errors):
            again_in = min(again_in, SOON)
        mirrored.context.wake_workers()
    if numbers := await mirrored.context.db.run(landings.called_off, mirrored.repo.id):
        log.warning("closed or held while in internal review; close the review to stop it", pulls=numbers)
    return again_in


async def sync_mirror(
    mirrored: Mirrored, modes: EffectiveModes, imports: Mapping[str, SyncResult], errors: ErrorCollector
) -> float | None:
    """Sync every mirrored branch as far as the mode allows. Returns the seconds until the next sync.

    `imports` says how the imports since the last sync went, by branch, for the status.
    """
    if not modes.is_live("mirror"):
        return await _sync_in_shadow(mirrored, errors) if modes.mode("mirror") == "shadow" else None
    context = mirrored.context
    # Reverts that were made while the mirror was not live are not announced.
    known = replace(context.known, live_since=modes.since("mirror", context.known.live_since))
    with context.only_if_live("mirror"):
        return await _sync_live(replace(mirrored, context=replace(context, known=known)), imports, errors)
