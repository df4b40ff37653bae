"""Finds out from the repositories what has landed or been reverted. They still know after a crash."""

import random
from collections.abc import Iterable
from dataclasses import replace

from sqlalchemy import Connection

from bot.mirror import Exported, Mirror, Revert, Stage, Synced
from bot.model.controls import AuditEntry
from bot.model.decisions.landing import RevertSeen
from bot.model.digests import digest
from bot.model.records import Landing, LandingState, OutboxItem
from bot.service.pulls import landings, records
from bot.service.sync import store as sync_store
from bot.service.sync.errors import ErrorCollector, SyncStep
from bot.service.sync.lookup import Mirrored
from bot.store import audit, decisions
from bot.text import mirror as text

# Each check runs git several times. A review that lands is noticed at once anyway, from the export.
REVIEWS_CHECKED_PER_SYNC = 10
_STATES: dict[Stage, LandingState] = {
    Stage.IN_REVIEW: "in_review",
    Stage.IMPORTED: "imported",
    Stage.LANDED: "landed",
    Stage.SQUASHED: "landed",
    Stage.PARTLY_LANDED: "partly_landed",
}


async def _stage(mirrored: Mirrored, number: int, landing: Landing) -> Stage:
    return await mirrored.run(landing.base, lambda mirror: mirror.stage(number, landing.commit))


async def import_state(mirrored: Mirrored, number: int, landing: Landing) -> LandingState | None:
    """How far a commit has come according to the two repositories. None if it has not been imported."""
    return _STATES.get(await _stage(mirrored, number, landing))


async def refresh_waiting(mirrored: Mirrored, branch: str, export: SyncStep, errors: ErrorCollector) -> None:
    """Update the landings that are in internal review, or imported and not yet exported.

    `export` says why the branch cannot be exported now, if it cannot.
    """
    repo_id = mirrored.repo.id
    waiting = await mirrored.context.db.run(landings.in_state, repo_id, ["in_review", "imported"])
    reviews = [(number, one) for number, one in waiting if (one.base, one.state) == (branch, "in_review")]
    imported = [(number, one) for number, one in waiting if (one.base, one.state) == (branch, "imported")]
    if export.reason:
        for number, landing in imported:
            await mirrored.context.db.run(
                landings.set_wait_reason, repo_id, number, landing, export.reason, export.cause
            )
        imported = []
    for number, landing in imported + random.sample(reviews, min(len(reviews), REVIEWS_CHECKED_PER_SYNC)):
        with errors.step("reading a stage", pull=number) as step:
            state = _STATES.get(stage := await _stage(mirrored, number, landing))
        if step.reason:
            return
        reason, cause = (export.reason, export.cause) if state == "imported" else ("", None)
        if stage == Stage.SQUASHED:
            reason = text.EXPORT_SQUASHED
        if state is None:
            state, reason = (
                "failed",
                text.REVIEW_DROPPED if landing.state == "in_review" else text.IMPORT_LOST,
            )
        if (state, reason) != (landing.state, landing.reason):
            updated = replace(landing, state=state, reason=reason, cause=cause, at=mirrored.context.now())
            await mirrored.context.db.run(landings.report, repo_id, number, updated)


def audit_syncs(
    connection: Connection, mirrored: Mirrored, action: str, branch: str, commits: Iterable[Synced]
) -> None:
    """Add each synced commit to the audit log, once."""
    now, repo_id = mirrored.context.now(), mirrored.repo.id
    for one in commits:
        detail = f"internal commit {one.internal_commit}: {one.subject}"
        entry = AuditEntry(now, action, "", repo_id, None, one.public_commit, branch, detail)
        audit.add(connection, entry, f"{action}:{repo_id}:{branch}:{one.public_commit}")


def _store_exported(connection: Connection, mirrored: Mirrored, branch: str, exported: Exported) -> None:
    audit_syncs(connection, mirrored, "export", branch, exported.commits)
    landings.arrived(connection, mirrored.repo.id, branch, exported.landed, mirrored.context.now())


async def skip_old_reverts(mirrored: Mirrored, branch: str) -> None:
    """Before the first export, mark the reverts from before the bot went live, so none is announced."""
    known = mirrored.context.known
    if await mirrored.context.db.run(sync_store.read_up_to, known, branch) is not None:
        return
    old = await mirrored.run(branch, Mirror.recent_reverts)

    def store(connection: Connection) -> None:
        for revert in old:
            decision = RevertSeen(revert.public_commit).record(False, mirrored.context.now())
            decisions.add(connection, known.id, revert.number, decision)
        sync_store.set_read_up_to(connection, known, branch, "")

    await mirrored.context.db.run(store)


async def _announce_revert(mirrored: Mirrored, revert: Revert) -> None:
    """Reopen a reverted pull request if that is possible, and comment on it, once."""
    key = (mirrored.repo.id, revert.number)
    seen = RevertSeen(revert.public_commit)
    if await mirrored.context.db.run(decisions.has, *key, seen.id):
        return
    words = text.reverted(revert.head, revert.public_commit, await mirrored.pulls_api.reopen(revert.number))

    def store(connection: Connection) -> None:
        now = mirrored.context.now()
        decisions.add(connection, *key, seen.record(True, now))
        records.send(connection, *key, revert.head, OutboxItem(digest(*key, seen.id), "comment", words), now)

    await mirrored.context.db.run(store)


async def record_exports(mirrored: Mirrored, branch: str, exported: Exported) -> None:
    """Record the landings and announce the reverts that are new on the public branch.

    `exported` is what this sync pushed, which may reach further back than the search of the branch.
    """
    known = mirrored.context.known
    await mirrored.context.db.run(_store_exported, mirrored, branch, exported)
    mirrored.context.wake_workers()
    if (read_up_to := await mirrored.context.db.run(sync_store.read_up_to, known, branch)) is None:
        return
    tip, recent = await mirrored.run(branch, lambda mirror: mirror.recent(read_up_to))
    if tip == read_up_to:
        return
    await mirrored.context.db.run(_store_exported, mirrored, branch, recent)
    for revert in dict.fromkeys([*exported.reverts, *reversed(recent.reverts)]):
        await _announce_revert(mirrored, revert)
    await mirrored.context.db.run(sync_store.set_read_up_to, known, branch, tip)
