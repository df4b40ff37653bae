"""Keeps one pull request on GitHub for each pending internal change, and one for `export_to: pull_request`.

A record is stored before the write that it describes, so that the pull request is never seen without it.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

import structlog

from bot.mirror import Mirror, Pending, PendingState, Refusal
from bot.model.controls import AuditEntry
from bot.model.mirror import EXPORT_PULL
from bot.model.records import BotPull, BotPullState
from bot.service.pulls import exports
from bot.service.sync.errors import ErrorCollector, SyncStep
from bot.service.sync.lookup import Mirrored
from bot.store import audit
from bot.text import mirror as text

log = structlog.get_logger()
# GitHub marks a pull request as merged some time after the push. Removing the branch first would close it.
MERGE_TIMEOUT = timedelta(minutes=5)
_STATES: dict[PendingState, BotPullState] = {
    PendingState.OPEN: "open",
    PendingState.LANDED: "landed",
    PendingState.ABANDONED: "abandoned",
}


class _Change:
    """One pending change, with its record and its pull request."""

    def __init__(self, mirrored: Mirrored, record: BotPull, stored: BotPull | None) -> None:
        self._mirrored, self._pulls_api, self._context = (
            mirrored,
            mirrored.pulls_api,
            mirrored.context,
        )
        self._record, self._stored = record, stored

    async def _store(self, record: BotPull) -> None:
        self._record = record
        if record != self._stored:
            await self._context.db.run(exports.put, self._mirrored.repo.id, record)
            self._stored = record
            self._context.wake_workers()

    async def show(self, pending: Pending) -> None:
        """Open or update the pull request. If a person closed it, it stays closed until a new revision."""
        await self._store(self._record)
        record, title = self._record, pending.title or pending.branch
        body = pending.body if pending.number == EXPORT_PULL else text.export_body(pending.body)
        if record.described == record.head:
            return
        # Searching first also finds one that was opened although GitHub answered with an error.
        if found := await self._pulls_api.find(record.branch):
            await self._pulls_api.describe(number := found.number, title, body)
        else:
            await self._store(record := replace(record, pull=None))
            number = await self._pulls_api.open(record.branch, record.base, title, body)
        await self._store(replace(record, pull=number, described=record.head))

    async def disown(self) -> None:
        """Record that the branch's tip is a commit that the mirror did not push."""
        found = await self._pulls_api.find(self._record.branch)
        # Once the branch is the mirror's again, its pull request is looked for or opened anew.
        record = replace(self._record, described="")
        await self._store(replace(record, pull=found.number, foreign=found.head) if found else record)

    async def end(self) -> bool:
        """Close the pull request and remove its branch. False while GitHub has yet to show it as merged."""
        await self._store(record := self._record)
        if found := await self._pulls_api.find(record.branch):
            if record.state == "landed" and self._context.now() - record.at < MERGE_TIMEOUT:
                return False
            await self._pulls_api.close(found.number)
        await self._mirrored.run(record.base, lambda mirror: mirror.remove_pending(record.number))
        await self._store(replace(record, finished=True))
        return True


async def _follow(mirrored: Mirrored, base: str, pending: Pending, stored: BotPull | None) -> bool:
    """Bring one change's pull request up to date. Returns False if that must be tried again soon."""
    if pending.problem:
        log.warning("a pending change is held back", branch=pending.branch, detail=pending.problem)
    if pending.state == PendingState.REFUSED:
        if stored:
            await _Change(mirrored, stored, stored).disown()
        return True
    now, state = mirrored.context.now(), _STATES[pending.state]
    record = stored or BotPull(pending.number, pending.branch, base, "", "open", now, purpose="export")
    record = replace(
        record,
        head=pending.head or record.head,
        state=state,
        at=record.at if record.state == state else now,
        held_back=bool(pending.problem),
    )
    if pending.state != PendingState.OPEN:
        return await _Change(mirrored, record, stored).end()
    if stored is None or stored.head != record.head:
        entry = AuditEntry(
            now, "export", "", mirrored.repo.id, record.pull, record.head, record.branch, pending.title
        )
        once = f"export:{mirrored.repo.id}:{record.branch}:{record.head}"
        await mirrored.context.db.run(audit.add, entry, once)
    await _Change(mirrored, record, stored).show(pending)
    return True


def _held_back(found: Iterable[Pending]) -> SyncStep:
    """Why a pending change was not exported: the first leak, or else the first other refusal."""
    for pending in sorted(found, key=lambda pending: pending.refusal != Refusal.LEAK):
        if pending.refusal:
            return SyncStep(
                text.PENDING_REFUSED, True, pending.refusal.value, f"{pending.branch}: {pending.problem}"
            )
    return SyncStep()


async def sync(mirrored: Mirrored, base: str, errors: ErrorCollector) -> tuple[bool, SyncStep]:
    """Sync the pending changes of a base branch with their pull requests.

    Returns whether nothing needs another sync soon, and why a change is held back if one is.
    """
    db, settled = mirrored.context.db, True
    stored = {one.number: one for one in await db.run(exports.unfinished, mirrored.repo.id, base, "export")}
    found = {one.number: one for one in await mirrored.run(base, Mirror.sync_pending)}
    if mirrored.config.export_to == "pull_request" and (
        own := await mirrored.run(base, Mirror.waiting_export)
    ):
        found[own.number] = own
    for number, record in stored.items():
        # The mirror no longer lists it: its ref is gone, and its branch is gone too or is not ours.
        state = PendingState.LANDED if record.state == "landed" else PendingState.ABANDONED
        found.setdefault(number, Pending(number, record.branch, state))
    for number, pending in found.items():
        with errors.step("export pull request", branch=pending.branch):
            settled &= await _follow(mirrored, base, pending, stored.get(number))
    return settled, _held_back(found.values())
