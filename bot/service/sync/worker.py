"""Driving the mirror. Only a refusal's `public_reason` is stored for GitHub; its detail goes to the log."""

import random
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import structlog

from bot.mirror import Exported, Imported, ImportState, Mirror, MirrorError, PullChange, Stage, Synced
from bot.mirror.conflicts import NeedsSettling
from bot.model.pulls import Pull
from bot.model.records import Landing, LandingState
from bot.service.controls import pauses
from bot.service.controls.pauses import unless_paused
from bot.service.pulls import landings
from bot.service.sync import export_pulls
from bot.service.sync import landed as landed_exports
from bot.service.sync import status as sync_status
from bot.service.sync.errors import ErrorCollector, SyncStep
from bot.service.sync.lookup import Mirrored
from bot.service.sync.status import SyncResult
from bot.text import mirror as text
from bot.text.pauses import plain

log = structlog.get_logger()
# Each costs several runs of git. A review that lands is noticed at once anyway, from the export.
REVIEWS_CHECKED_A_PASS = 10
SOON = 5.0
LONG_BACKLOG = 20
_STATES: dict[Stage, LandingState] = {
    Stage.IN_REVIEW: "in_review",
    Stage.IMPORTED: "imported",
    Stage.LANDED: "landed",
    Stage.PARTLY_LANDED: "partly_landed",
}


async def state_of(mirrored: Mirrored, number: int, landing: Landing) -> LandingState | None:
    """How far the repositories themselves say that a commit has come; None if it is not imported."""
    return _STATES.get(await mirrored.run(landing.base, lambda mirror: mirror.stage(number, landing.commit)))


def _import_or_hand_over(mirror: Mirror, change: PullChange) -> Imported:
    """A refusal that only a maintainer can settle stands, and the change goes to a branch for them."""
    try:
        return mirror.import_pull(change)
    except NeedsSettling as refusal:
        try:
            marked = mirror.import_pull(change, mark_conflicts=True)
        except MirrorError as error:
            raise MirrorError(
                refusal.kind, f"{refusal} (that failed: {error})", refusal.public_reason
            ) from None
        if not marked.conflicts:
            return marked
        detail = f"private text has no proven place; settle {marked.review_branch}, and land it"
        raise MirrorError(refusal.kind, detail, refusal.public_reason) from None


async def import_pull(mirrored: Mirrored, pull: Pull, wanted: Landing) -> LandingState:
    change = PullChange(
        number=pull.number,
        commit=wanted.commit,
        ref=f"refs/pull/{pull.number}/head",
        title=pull.title,
        body=pull.body,
        origin=f"{pull.head_owner}:{pull.head_branch}",
        url=pull.url,
        author=pull.author.login if pull.author else "",
    )
    imported = await mirrored.run(wanted.base, lambda mirror: _import_or_hand_over(mirror, change))
    states: dict[ImportState, LandingState] = {
        ImportState.IN_REVIEW: "in_review",
        ImportState.PUBLIC_ONLY: "landed",
    }
    return states.get(imported.state, "imported")


async def _check_waiting(
    mirrored: Mirrored, branch: str, export_trouble: str, errors: ErrorCollector
) -> None:
    """Bring up to date the landings that the export has not finished."""
    service, repo_id = mirrored.visit.service, mirrored.repo.id
    waiting = await service.db.run(landings.in_state, repo_id, ["in_review", "imported"])
    reviews = [(number, one) for number, one in waiting if (one.base, one.state) == (branch, "in_review")]
    imported = [(number, one) for number, one in waiting if (one.base, one.state) == (branch, "imported")]
    if export_trouble:
        for number, landing in imported:
            await service.db.run(landings.note_trouble, repo_id, number, landing, export_trouble)
        imported = []
    for number, landing in imported + random.sample(reviews, min(len(reviews), REVIEWS_CHECKED_A_PASS)):
        with errors.step("reading a stage", pull=number) as step:
            state = await state_of(mirrored, number, landing)
        if step.reason:
            return
        reason = export_trouble if state == "imported" else ""
        if state is None:
            state, reason = (
                "failed",
                text.REVIEW_DROPPED if landing.state == "in_review" else text.IMPORT_LOST,
            )
        if (state, reason) != (landing.state, landing.reason):
            now = replace(landing, state=state, reason=reason, at=service.now())
            await service.db.run(landings.report, repo_id, number, now)


async def _rehearse(mirrored: Mirrored, branch: str, errors: ErrorCollector) -> SyncResult:
    """With nothing pushed, the operator still learns of drift and leaks, and of their mending."""
    with errors.step("trial sync", branch=branch) as step:
        await mirrored.run(branch, Mirror.export if mirrored.imports else Mirror.follow, dry_run=True)
    return SyncResult(step)


async def _is_busy_importing(mirrored: Mirrored, branch: str, imports: SyncResult) -> bool:
    """A trial export costs as much as its backlog is long, so a long one waits for a lull in the imports."""
    service, now = mirrored.visit.service, mirrored.visit.service.now()
    status = await service.db.run(sync_status.stored, mirrored.repo.id, branch, now)
    last = now if imports.carried else status.inward.carried_at
    return (
        status.outward.behind > LONG_BACKLOG and last is not None and now - last < mirrored.config.poll_every
    )


async def _push_exports(
    mirrored: Mirrored, branch: str, errors: ErrorCollector
) -> tuple[SyncResult, Exported]:
    exported = Exported()
    with errors.step("export", branch=branch) as step:
        await landed_exports.pass_over_old_reverts(mirrored, branch)
        try:
            exported = await mirrored.run(branch, Mirror.export)
        except MirrorError as error:
            exported = error.exported
            raise
    return SyncResult(step, bool(exported.commits), tried=True), exported


async def _export(mirrored: Mirrored, branch: str, imports: SyncResult, errors: ErrorCollector) -> bool:
    """False if something is worth another look soon."""
    service, settled, held_back = mirrored.visit.service, True, None
    if pause := await service.db.run(pauses.stopping, mirrored.repo.id, "export"):
        busy, exported = await _is_busy_importing(mirrored, branch, imports), Exported()
        outward = SyncResult(SyncStep(plain(pause))) if busy else await _rehearse(mirrored, branch, errors)
    else:
        outward, exported = await _push_exports(mirrored, branch, errors)
    if not outward.step.reason:
        mirrored = mirrored.as_fetched
    with errors.step("reading the public branch", branch=branch):
        await landed_exports.read(mirrored, branch, exported)
    await _check_waiting(mirrored, branch, plain(pause) if pause else outward.step.reason, errors)
    if not pause:
        with (
            errors.step("export of pending changes", branch=branch),
            unless_paused(service, mirrored.repo.id, "export"),
        ):
            settled, held_back = await export_pulls.sync(mirrored, branch, errors)
    await sync_status.record(mirrored, branch, outward, imports, held_back)
    return settled


async def _follow(mirrored: Mirrored, branch: str, errors: ErrorCollector) -> SyncResult:
    service, made = mirrored.visit.service, Exported().commits
    if await service.db.run(pauses.stopping, mirrored.repo.id, "import"):
        return await _rehearse(mirrored, branch, errors)
    before = await service.db.run(
        sync_status.stored, mirrored.repo.id, branch, mirrored.visit.known.live_since
    )
    with errors.step("following the public branch", branch=branch) as step:
        try:
            made = await mirrored.run(branch, Mirror.follow)
        except MirrorError as error:
            made = error.exported.commits
            raise
    unrecorded: tuple[Synced, ...] = ()
    # A pass that died after its push left no status either.
    with suppress(MirrorError):
        unrecorded = await mirrored.as_fetched.run(branch, lambda one: one.followed_since(before.checked_at))
    await service.db.run(landed_exports.enter_syncs, mirrored, "import", branch, [*unrecorded, *made])
    return SyncResult(step, bool(made), tried=True)


async def watch(mirrored: Mirrored, errors: ErrorCollector) -> float:
    """A mirror in shadow: its status is kept, and nothing is written to either side or to GitHub."""
    for branch in mirrored.config.public_branches:
        trial = await _rehearse(mirrored, branch, errors)
        outward, inward = (trial, SyncResult()) if mirrored.imports else (SyncResult(), trial)
        await sync_status.record(mirrored, branch, outward, inward)
    return mirrored.config.poll_every.total_seconds()


async def sync(mirrored: Mirrored, imports: Mapping[str, SyncResult], errors: ErrorCollector) -> float:
    """Bring every mirrored branch in step. Returns the seconds until the next look.

    `imports` is what this pass's landings came to, by base branch.
    """
    service, again_in = mirrored.visit.service, mirrored.config.poll_every.total_seconds()
    for branch in mirrored.config.public_branches:
        if not mirrored.imports:
            await sync_status.record(mirrored, branch, SyncResult(), await _follow(mirrored, branch, errors))
        elif not await _export(mirrored, branch, imports.get(branch, SyncResult()), errors):
            again_in = min(again_in, SOON)
        service.wake_workers()
    if numbers := await service.db.run(landings.called_off, mirrored.repo.id):
        log.warning("closed or held while in internal review; close the review to stop it", pulls=numbers)
    return again_in
