"""Keeps a restored backup from repeating work, and holds its live runs until GitHub is asked about them."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import Connection, delete, exists, select, update

from bot.model.decisions.restores import RestoreCompared
from bot.model.restores import Restore
from bot.model.runs import Run
from bot.model.subjects import QueueCandidate
from bot.service.runs import branch_decisions, fingerprints, schedules, starts
from bot.service.runs import store as run_store
from bot.service.runs import usage as run_usage
from bot.store import statements, tables, work_queue
from bot.store.tables import restores
from bot.store.work_queue import Key
from bot.text.starts import RESTORED

_LAST = select(restores).order_by(restores.c.restored_at.desc()).limit(1)


def last(connection: Connection) -> Restore | None:
    row = connection.execute(_LAST).first()
    return Restore(row.taken_at, row.restored_at) if row else None


def mark(connection: Connection, restore: Restore) -> None:
    """Record a restore, and drop the work that was pending in the backup, since it may have been done."""
    statements.add_new(connection, restores, [vars(restore)])
    # A comment carries its outbox id, so it is never posted twice. Other outbox items leave no such trace.
    for row in connection.execute(select(tables.errands)).all():
        if row.errand.kind != "comment":
            connection.execute(delete(tables.errands).where(tables.errands.c.serial == row.serial))
    # The pull request's next reconcile asks again, and the mirror's trailers then show what was imported.
    landings = tables.landings
    asked = (
        update(landings)
        .where(landings.c.state.in_(["wanted", "started", "waiting"]))
        .values(state="withdrawn")
    )
    for row in connection.execute(asked.returning(landings.c.repo_id, landings.c.pull)).all():
        work_queue.make_due(connection, Key("pull", row.repo_id, row.pull))
    for run in run_store.live(connection):
        if run.subject == QueueCandidate() or run.request.bisect or run.request.trial:
            # It may have ended since. The queue asks for it again if it still matters, and the others end.
            run_store.cancel(connection, run.request.id, "The database was restored from a backup.")
        run_store.report(connection, run)
    schedules.skip_to(connection, restore.restored_at)
    starts.refuse_all(connection, RESTORED)
    # Tags that were pushed since the backup then count as old, so no release is published twice.
    connection.execute(delete(tables.seen_refs))
    # With no position stored, reverts already on a public branch count as old and reopen nothing.
    connection.execute(delete(tables.mirror_branches))
    connection.execute(delete(tables.merge_queues))
    # The sweep takes a pull request for changed when it is not settled.
    connection.execute(update(tables.pulls).where(tables.pulls.c.open).values(settled_at=None))


def doubted(connection: Connection) -> set[str]:
    """The live runs that may have ended since the backup. They must not start, and must not be reaped."""
    if (restore := last(connection)) is None:
        return set()
    run, decided = tables.runs.c, tables.rulings.c
    pull_compared = exists().where(
        decided.repo_id == run.repo_id, decided.pull == run.pull, decided.id == RestoreCompared(restore).id
    )
    compared = pull_compared | (
        run_store.is_of_branch() & branch_decisions.was_compared(run.repo_id, restore)
    )
    live = (run.state.in_(["queued", "running"]), run.cancelled.is_(None))
    return set(
        connection.scalars(select(run.id).where(*live, run.created_at <= restore.restored_at, ~compared))
    )


def end(connection: Connection, run: Run, like: Run, now: datetime) -> None:
    """End a run that really ended before the restore, with no charge, no alert and no write to its check."""
    ended = {"state": "done", "result": like.result, "ended_at": now, "reported": True}
    connection.execute(update(tables.runs).where(tables.runs.c.id == run.request.id).values(ended))
    # The check does not say which tree was tested, so this is no pass to reuse.
    fingerprints.forget(connection, run)
    if run.is_admitted:
        run_usage.release(connection, run)


def stand_in(connection: Connection, stand_ins: Iterable[Run], now: datetime) -> None:
    """Store runs that are known from their checks, and end the live ones whose place they take."""
    for one in stand_ins:
        asked = one.request
        earlier = run_store.of_same_subject(connection, one)
        run_store.add(connection, asked, one.repo_id, one.pull, now)
        for run in (*earlier, one):
            same = (run.check_name, run.request.commit, run.request.base)
            if run is one or (run.state != "done" and same == (one.check_name, asked.commit, asked.base)):
                end(connection, run, one, now)
