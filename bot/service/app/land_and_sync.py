"""The work of kind `land`: a repository's landings and merge queues, and then its mirror's sync.

Both push to the repository's branches. They share one row of the queue, so one lease covers every push.
"""

from sqlalchemy import Connection, select

from bot.service.controls.modes import ModeControl
from bot.service.landing import github_queue
from bot.service.landing.worker import LandingTurn, land_unqueued, may_land
from bot.service.pulls.snapshot import SnapshotSources
from bot.service.queue.worker import run_queues
from bot.service.runtime.context import RepoContexts
from bot.service.runtime.workers import TryAgain, back_off
from bot.service.shadow.queue import observe_queues
from bot.service.sync import store as sync_store
from bot.service.sync.errors import ErrorCollector
from bot.service.sync.worker import look_up_mirror, sync_mirror
from bot.store import repos
from bot.store.database import Database
from bot.store.tables import work
from bot.store.work_queue import Key


def _failures_in_a_row(connection: Connection, key: Key) -> int:
    query = select(work.c.failures).where(work.c.kind == key.kind, work.c.repo_id == key.repo_id)
    return connection.scalar(query) or 0


async def land_and_sync(
    db: Database, contexts: RepoContexts, mode_control: ModeControl, sources: SnapshotSources, key: Key
) -> float | None:
    """Land what is ready, and sync the mirror. Returns the seconds until this is due again, if it is."""
    if (known := await db.run(repos.find, key.repo_id)) is None:
        return None
    modes = await mode_control.read(known)
    left_behind = not modes.is_live("landing") and await db.run(github_queue.has_entries, known.id)
    if modes.mode("mirror") == "off" and modes.mode("landing") == "off" and not left_behind:
        await db.run(sync_store.keep_only_statuses, known.id, ())
        return None
    context, errors = await contexts.open(known), ErrorCollector()
    if left_behind:
        with errors.step("leaving GitHub's merge queue"):
            await github_queue.take_all_out(context)
    lookup = await look_up_mirror(context, modes, errors)
    turn = LandingTurn(context, sources, lookup, errors)
    if may_land(modes, lookup):
        with context.only_if_live("landing"):
            await db.run(github_queue.wake_if_paused, known.id)
            await land_unqueued(turn)
            await run_queues(turn)
    elif modes.mode("landing") == "shadow":
        with errors.step("the merge queue's shadow"):
            await observe_queues(context, modes)
    landed = turn.report
    sync_in = await sync_mirror(lookup.mirrored, modes, landed.imports, errors) if lookup.mirrored else None
    again_in = min((wait for wait in (*landed.retry_in, sync_in) if wait is not None), default=None)
    # Backing off for longer than a poll would let one stuck step slow down all the others.
    if errors.to_retry and (again_in is None or back_off(await db.run(_failures_in_a_row, key)) < again_in):
        raise TryAgain(f"failed: {', '.join(dict.fromkeys(errors.to_retry))}; the log has the details")
    return again_in
