"""Builds the parts of a server and connects them. A feature is handed only the parts that it needs."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import aiohttp

from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.github.app import App
from bot.service.cla.agreements import offered
from bot.service.controls.modes import CleanUp, ModeControl
from bot.service.dashboard.access import AccessControl
from bot.service.pulls import records
from bot.service.pulls.memberships import Memberships
from bot.service.pulls.snapshot import SnapshotSources
from bot.service.queue import store as queue_store
from bot.service.runs import store as run_store
from bot.service.runtime.context import RepoContexts
from bot.service.runtime.invalidation import InvalidationReader
from bot.service.runtime.replica import Replica
from bot.service.runtime.wakeup import Wakeup
from bot.service.shadow import store as shadow_store
from bot.store.database import Database

MODE_CLEAN_UPS: tuple[CleanUp, ...] = (
    shadow_store.after_mode_change,
    records.after_mode_change,
    run_store.after_mode_change,
    queue_store.after_mode_change,
)


class Service:
    """All the parts of one server. Only the code that starts a server or a command holds the whole."""

    def __init__(
        self,
        settings: Settings,
        config: ServerConfig,
        db: Database,
        session: aiohttp.ClientSession,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.settings, self.config, self.db, self._clock = settings, config, db, clock
        identity = (session, settings.api_url, settings.app_id, settings.private_key, config.writes_a_minute)
        self.app = App(*identity, accounts=config.served_accounts)
        self.members_app = App(*identity, permissions={"members": "read"})
        """Reads a company's team through its installation, served or not, with a token for nothing else."""
        self.wake_workers = Wakeup()
        self.replica = Replica(db, config, self.wake_workers)
        self.mode_control = ModeControl(db, config.modes, self.replica.id, self.now, MODE_CLEAN_UPS)
        self.contexts = RepoContexts(
            db, config, settings, self.app, self.mode_control, self.now, self.wake_workers
        )
        self.agreements = config.read_agreements()
        self.offered = partial(offered, config, settings, self.agreements)
        self.memberships = Memberships(db, self.replica, self.members_app)
        self.sources = SnapshotSources(self.memberships, self.offered)
        self.invalidations = InvalidationReader(
            db, self.app, self.replica, self.contexts.others_files, self.memberships.forget
        )
        self.access_control = AccessControl(db, config, settings, self.app, self.contexts, self.now)

    def now(self) -> datetime:
        """Return the time, corrected to GitHub's."""
        return datetime.fromtimestamp(self._clock() + self.app.clock.skew, UTC)
