"""The background work of notifications: check what is failing, then send each destination its messages."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import structlog
from prometheus_client import Counter

from bot.config.server.notifications import Destination
from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.github.app import App
from bot.service.controls import pauses
from bot.service.controls.modes import ModeControl
from bot.service.notifications import alerts
from bot.service.notifications import store as notice_store
from bot.service.notifications.senders import NotSent, send
from bot.service.runtime.context import Clock, RepoContexts
from bot.service.runtime.workers import back_off
from bot.store.database import Database, StoreError
from bot.store.work_queue import Key

log = structlog.get_logger()
SENT = Counter("pullwright_notifications", "Attempts to send a notification.", ["outcome"])
CHECK_EVERY_SECONDS = 15.0
LONGEST_WAIT_SECONDS = 600
IDLE_SECONDS = 60.0


async def _deliver(
    db: Database,
    settings: Settings,
    app: App,
    contexts: RepoContexts,
    mode_control: ModeControl,
    clock: Clock,
    name: str,
    destination: Destination,
) -> float:
    """Send a destination's waiting messages. Returns the seconds until it should be tried again."""
    while message := await db.run(notice_store.next_message, name, clock()):
        if message.retry_at and (wait := (message.retry_at - clock()).total_seconds()) > 0:
            return wait
        try:
            await send(db, settings, app, contexts, mode_control, destination, message)
        except StoreError:
            raise
        except Exception as error:
            # Another error's text could contain the URL.
            why = str(error) if isinstance(error, NotSent) else type(error).__name__
            wait = min(back_off(message.attempts + 1), LONGEST_WAIT_SECONDS)
            log.warning("cannot notify", destination=name, error=why, again_in=round(wait, 1))
            SENT.labels("failed").inc()
            retry_at = clock() + timedelta(seconds=wait)
            failed = replace(message, attempts=message.attempts + 1, retry_at=retry_at, error=why)
            await db.run(notice_store.note_failure, failed)
            return wait
        SENT.labels("sent").inc()
        await db.run(notice_store.note_sent, message)
    return CHECK_EVERY_SECONDS


async def notify(
    db: Database,
    config: ServerConfig,
    settings: Settings,
    app: App,
    contexts: RepoContexts,
    mode_control: ModeControl,
    clock: Clock,
    _key: Key,
) -> float:
    """Check for alerts and send them. Returns the seconds until the next check.

    Each message keeps its own retry time, so a destination that is down never parks this work.
    """
    await db.run(pauses.set_pool_names, list(config.pools))
    if not (destinations := config.notifications):
        # The row stays for a replica with a newer server file, which would get no other.
        return IDLE_SECONDS
    await db.run(alerts.check_alerts, destinations, clock())
    waits = await asyncio.gather(
        *(
            _deliver(db, settings, app, contexts, mode_control, clock, name, one)
            for name, one in destinations.items()
        ),
        return_exceptions=True,
    )
    for failure in (wait for wait in waits if isinstance(wait, BaseException)):
        raise failure
    return min(CHECK_EVERY_SECONDS, *(wait for wait in waits if isinstance(wait, float | int)))
