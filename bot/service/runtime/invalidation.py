"""What a replica learns of the others before it starts any pass: their number, and what to forget."""

import time
from dataclasses import dataclass

from sqlalchemy import Connection

from bot.service.runtime.context import Service
from bot.store import queue, replicas

MemberKey = tuple[int, str, int]
# A change is stamped a moment before its commit, so each reading overlaps the last.
_OVERLAP_SECONDS = 15


def push_to(repo: str) -> str:
    return f"push {repo.lower()}"


def _membership(key: MemberKey) -> str:
    return "member " + " ".join(map(str, key))


async def confirm_membership(service: Service, key: MemberKey, member: bool) -> None:
    """Cache what was read afresh. Another replica must not go on answering the opposite."""
    if service.replica.count > 1 and service.members.get(key) != member:
        await service.db.run(replicas.announce_change, _membership(key))
    service.members[key] = member


@dataclass(frozen=True)
class Invalidations:
    at: float
    replicas: int
    changed: dict[str, float]


class InvalidationReader:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._last = Invalidations(time.monotonic(), 1, {})
        self._rules_changed = False

    @property
    def age(self) -> float:
        """The seconds since the last reading."""
        return time.monotonic() - self._last.at

    def read(self, connection: Connection) -> Invalidations:
        now = time.monotonic()
        count = replicas.count(connection) if self._service.db.is_shared else 1
        return Invalidations(
            now, max(1, count), replicas.recent_changes(connection, now - self._last.at + _OVERLAP_SECONDS)
        )

    def heed(self, news: Invalidations) -> None:
        service = self._service
        service.replica.count = service.app.replicas = news.replicas
        fresh = {subject for subject, at in news.changed.items() if self._last.changed.get(subject) != at}
        self._last = news
        if not fresh:
            return
        for file in [key for key in service.others_files if push_to(key[2].partition(":")[0]) in fresh]:
            service.others_files.pop(file, None)
            self._rules_changed = True
        if any(subject.startswith("member ") for subject in fresh):
            for member in [key for key in service.members if _membership(key) in fresh]:
                service.members.pop(member, None)

    async def follow_up(self) -> None:
        """A file that other repositories' rules extend may have changed, and the sweep finds out whose."""
        if self._rules_changed:
            await self._service.db.run(queue.make_due, queue.Key("installations"))
            self._rules_changed = False
            self._service.wake_workers()
