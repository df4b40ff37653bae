"""Keeping one pull request for each pending internal change. Each record is stored before what it allows."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

import structlog

from bot.mirror import Mirror, Pending, PendingState, Refusal
from bot.model.controls import AuditEntry
from bot.model.records import ExportPull, ExportState
from bot.service.pulls import exports
from bot.service.sync.errors import ErrorCollector, SyncStep
from bot.service.sync.lookup import Mirrored
from bot.store import audit
from bot.text import mirror as text

log = structlog.get_logger()
# GitHub marks a pull request as merged some time after the push. Removing the branch first would close it.
MERGE_PATIENCE = timedelta(minutes=5)
_STATES: dict[PendingState, ExportState] = {
    PendingState.OPEN: "open",
    PendingState.LANDED: "landed",
    PendingState.ABANDONED: "abandoned",
}


class _Change:
    def __init__(self, mirrored: Mirrored, record: ExportPull, stored: ExportPull | None) -> None:
        self._mirrored, self._desk, self._service = mirrored, mirrored.desk, mirrored.visit.service
        self._record, self._stored = record, stored

    async def _store(self, record: ExportPull) -> None:
        self._record = record
        if record != self._stored:
            await self._service.db.run(exports.put, self._mirrored.repo.id, record)
            self._stored = record
            self._service.wake_workers()

    async def show(self, pending: Pending) -> None:
        """One that a person has closed stays closed until the next revision."""
        await self._store(self._record)
        record, title, body = self._record, pending.title or pending.branch, text.export_body(pending.body)
        if record.described == record.head:
            return
        # Looking first also finds the one whose opening took effect although GitHub answered with an error.
        if found := await self._desk.find(record.branch):
            await self._desk.describe(number := found.number, title, body)
        else:
            await self._store(record := replace(record, pull=None))
            number = await self._desk.open(record.branch, record.base, title, body)
        await self._store(replace(record, pull=number, described=record.head))

    async def disown(self) -> None:
        """The branch's tip is not the mirror's."""
        found = await self._desk.find(self._record.branch)
        # Once the branch is the mirror's again, its pull request is looked for or opened anew.
        record = replace(self._record, described="")
        await self._store(replace(record, pull=found.number, foreign=found.head) if found else record)

    async def end(self) -> bool:
        """False while GitHub has yet to show a landed change as merged."""
        await self._store(record := self._record)
        if found := await self._desk.find(record.branch):
            if record.state == "landed" and self._service.now() - record.at < MERGE_PATIENCE:
                return False
            await self._desk.close(found.number)
        await self._mirrored.run(record.base, lambda mirror: mirror.remove_pending(record.number))
        await self._store(replace(record, finished=True))
        return True


async def _follow(mirrored: Mirrored, base: str, pending: Pending, stored: ExportPull | None) -> bool:
    if pending.problem:
        log.warning("a pending change is held back", branch=pending.branch, detail=pending.problem)
    if pending.state == PendingState.REFUSED:
        if stored:
            await _Change(mirrored, stored, stored).disown()
        return True
    now, state = mirrored.visit.service.now(), _STATES[pending.state]
    record = stored or ExportPull(pending.number, pending.branch, base, "", "open", now)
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
        await mirrored.visit.service.db.run(audit.add, entry, once)
    await _Change(mirrored, record, stored).show(pending)
    return True


def _held_back(found: Iterable[Pending]) -> SyncStep:
    """The first leak, or else the first problem."""
    for pending in sorted(found, key=lambda pending: pending.refusal != Refusal.LEAK):
        if pending.refusal:
            return SyncStep(
                text.PENDING_REFUSED, True, pending.refusal.value, f"{pending.branch}: {pending.problem}"
            )
    return SyncStep()


async def sync(mirrored: Mirrored, base: str, errors: ErrorCollector) -> tuple[bool, SyncStep]:
    """False if something is worth another look soon; and why a change is held back, if one is."""
    db, settled = mirrored.visit.service.db, True
    stored = {one.number: one for one in await db.run(exports.unfinished, mirrored.repo.id, base)}
    found = {one.number: one for one in await mirrored.run(base, Mirror.sync_pending)}
    for number, record in stored.items():
        # The mirror no longer speaks of it: its ref is gone, and its branch is gone too or is not ours.
        state = PendingState.LANDED if record.state == "landed" else PendingState.ABANDONED
        found.setdefault(number, Pending(number, record.branch, state))
    for number, pending in found.items():
        with errors.step("export pull request", branch=pending.branch):
            settled &= await _follow(mirrored, base, pending, stored.get(number))
    return settled, _held_back(found.values())
