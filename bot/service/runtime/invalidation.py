"""Keeps a replica in step with the others: how many are alive, and which cached answers are stale."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from sqlalchemy import Connection

from bot.github.app import App
from bot.service.runtime.others_files import OthersFiles
from bot.service.runtime.replica import Replica
from bot.store import replicas, work_queue
from bot.store.database import Database

# A change is stamped a moment before its commit, so each reading overlaps the last.
_OVERLAP_SECONDS = 15


@dataclass(frozen=True)
class Invalidations:
    at: float
    replicas: int
    changed: dict[str, float]


class InvalidationReader:
    """Learns of changes from the database, and drops the cached answers that they make stale.

    The workers call `read`, `apply` and `follow_up` before they start any work.
    """

    def __init__(
        self,
        db: Database,
        app: App,
        replica: Replica,
        others_files: OthersFiles,
        forget_memberships: Callable[[Collection[str]], None],
    ) -> None:
        self._db, self._app, self._replica = db, app, replica
        self._others_files, self._forget_memberships = others_files, forget_memberships
        self._last = Invalidations(time.monotonic(), 1, {})
        self._rules_changed = False

    @property
    def age(self) -> float:
        """The seconds since the last reading."""
        return time.monotonic() - self._last.at

    def read(self, connection: Connection) -> Invalidations:
        """Read the number of live replicas, and the changes announced since the last reading."""
        now = time.monotonic()
        count = replicas.count(connection) if self._db.is_shared else 1
        return Invalidations(
            now, max(1, count), replicas.recent_changes(connection, now - self._last.at + _OVERLAP_SECONDS)
        )

    def apply(self, found: Invalidations) -> None:
        """Update the replica count, and drop what the new changes make stale."""
        self._replica.count = self._app.replicas = found.replicas
        fresh = {subject for subject, at in found.changed.items() if self._last.changed.get(subject) != at}
        self._last = found
        if fresh:
            self._rules_changed |= self._others_files.forget(fresh)
            self._forget_memberships(fresh)

    async def follow_up(self) -> bool:
        """Ask for a sweep if a file that other repositories' rules extend may have changed. True if so."""
        if not self._rules_changed:
            return False
        await self._db.run(work_queue.make_due, work_queue.Key("installations"))
        self._rules_changed = False
        return True
