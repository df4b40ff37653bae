"""Reading landings and reverts off the public branch, which still has them after a crash."""

from collections.abc import Iterable

from sqlalchemy import Connection

from bot.mirror import Exported, Mirror, Revert, Synced
from bot.model.controls import AuditEntry
from bot.model.records import DecisionRecord, OutboxItem
from bot.policy.ledger import digest
from bot.service.pulls import landings, records
from bot.service.sync import store as sync_store
from bot.service.sync.lookup import Mirrored
from bot.store import audit, decisions
from bot.text import mirror as text


def _ruling_id(revert: Revert) -> str:
    return f"reverted:{revert.public_commit}"


def enter_syncs(
    connection: Connection, mirrored: Mirrored, action: str, branch: str, commits: Iterable[Synced]
) -> None:
    now, repo_id = mirrored.visit.service.now(), mirrored.repo.id
    for one in commits:
        detail = f"internal commit {one.internal_commit}: {one.subject}"
        entry = AuditEntry(now, action, "", repo_id, None, one.public_commit, branch, detail)
        audit.add(connection, entry, f"{action}:{repo_id}:{branch}:{one.public_commit}")


def _enter(connection: Connection, mirrored: Mirrored, branch: str, exported: Exported) -> None:
    enter_syncs(connection, mirrored, "export", branch, exported.commits)
    landings.arrived(connection, mirrored.repo.id, branch, exported.landed, mirrored.visit.service.now())


async def pass_over_old_reverts(mirrored: Mirrored, branch: str) -> None:
    """Before the first export: what was reverted before the bot went live is no news."""
    service, known = mirrored.visit.service, mirrored.visit.known
    if await service.db.run(sync_store.read_up_to, known, branch) is not None:
        return
    old = await mirrored.run(branch, Mirror.recent_reverts)

    def store(connection: Connection) -> None:
        for revert in old:
            ruling = DecisionRecord(_ruling_id(revert), "old", service.now())
            decisions.add(connection, known.id, revert.number, ruling)
        sync_store.set_read_up_to(connection, known, branch, "")

    await service.db.run(store)


async def _tell_of_revert(mirrored: Mirrored, revert: Revert) -> None:
    service, key, id = mirrored.visit.service, (mirrored.repo.id, revert.number), _ruling_id(revert)
    if await service.db.run(decisions.has, *key, id):
        return
    words = text.reverted(revert.head, revert.public_commit, await mirrored.desk.reopen(revert.number))

    def store(connection: Connection) -> None:
        now = service.now()
        decisions.add(connection, *key, DecisionRecord(id, "told", now))
        records.send(connection, *key, revert.head, OutboxItem(digest(*key, id), "comment", words), now)

    await service.db.run(store)


async def read(mirrored: Mirrored, branch: str, exported: Exported) -> None:
    """`exported` is what this pass pushed, which may be more than the branch is searched for."""
    service, known = mirrored.visit.service, mirrored.visit.known
    await service.db.run(_enter, mirrored, branch, exported)
    service.wake_workers()
    if (read_up_to := await service.db.run(sync_store.read_up_to, known, branch)) is None:
        return
    tip, recent = await mirrored.run(branch, lambda mirror: mirror.recent(read_up_to))
    if tip == read_up_to:
        return
    await service.db.run(_enter, mirrored, branch, recent)
    for revert in dict.fromkeys([*exported.reverts, *reversed(recent.reverts)]):
        await _tell_of_revert(mirrored, revert)
    await service.db.run(sync_store.set_read_up_to, known, branch, tip)
