"""Makes every handler keep to its repository's modes and pauses."""

from collections.abc import Awaitable, Callable

from sqlalchemy import Connection

from bot.model.controls import Pause
from bot.model.modes import FEATURES
from bot.service.controls import pauses
from bot.service.controls.modes import ModeControl
from bot.service.runtime.workers import Handler
from bot.service.shadow import upkeep
from bot.store import repos
from bot.store.database import Database
from bot.store.work_queue import Key


def _before_work(connection: Connection, mode_control: ModeControl, key: Key) -> tuple[bool, Pause | None]:
    """Return whether all features are off, and the repository's pause, if it has one."""
    is_off = False
    if found := repos.find_with_modes(connection, key.repo_id):
        known, effective = found[0], mode_control.in_force(connection, *found)
        if key.kind == "sweep" and effective.shadow_since:
            upkeep.on_sweep(connection, mode_control, known, effective)
        is_off = effective.is_off
    return is_off, pauses.stopping(connection, key.repo_id)


def within_controls(
    db: Database,
    mode_control: ModeControl,
    put_off: Callable[[Key, Pause], Awaitable[float]],
    handler: Handler,
    while_off: Handler | None = None,
) -> Handler:
    """Wrap a handler so that it writes nothing where no feature is live, or where there is a pause.

    Where all features are off, only `while_off` runs. Work that meets a pause, at its start or at a write,
    goes to `put_off`.
    """

    async def controlled(key: Key) -> float | None:
        if not key.repo_id:
            return await handler(key)
        is_off, pause = await db.run(_before_work, mode_control, key)
        if (work := while_off if is_off else handler) is None:
            return None
        with mode_control.only_if_live(key.repo_id, *FEATURES):
            if pause is None:
                try:
                    with pauses.unless_paused(db, key.repo_id):
                        return await work(key)
                except pauses.Paused as paused:
                    pause = paused.pause
            return await put_off(key, pause)

    return controlled
