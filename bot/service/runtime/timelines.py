"""Keeps copies of long timelines in the database, so that restarts and other replicas can use them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection

from bot.github.paging import PAGE
from bot.model.pulls import Event
from bot.model.timelines import TimelineCopy
from bot.service.runtime import timeline_store
from bot.service.runtime.timeline_store import StoredTimeline, TextChange
from bot.store import deliveries
from bot.store.database import Database
from bot.text.status import MARK_START, STATUS_MARK

# GitHub can show the old text for a while after its webhook, so what one names is read more than once.
_LAG = timedelta(minutes=2)
# A timeline with too much text is read again after an edit or a deletion, but no more often than this.
RETRY_REFUSED_AFTER = timedelta(hours=1)


@dataclass(frozen=True)
class LoadedTimeline:
    """A stored copy, and the edits to it that have been announced since."""

    began: datetime
    stored: StoredTimeline | None = None
    last_delivery: int | None = None
    changes: tuple[TextChange, ...] = ()


def load(connection: Connection, repo_id: int, pull: int, now: datetime) -> LoadedTimeline:
    if (stored := timeline_store.find(connection, repo_id, pull)) is None:
        return LoadedTimeline(now)
    last = deliveries.last_serial(connection)
    changes = timeline_store.text_changes(
        connection, repo_id, pull, stored.last_delivery, stored.read_at - _LAG
    )
    return LoadedTimeline(now, stored, last, tuple(changes))


class TimelineCopies:
    """Loads and saves the timeline copies of one repository.

    A slow reader may overwrite a newer copy. That is safe: the copy is then only older.
    """

    def __init__(
        self,
        db: Database,
        repo_id: int,
        bot_login: str,
        now: Callable[[], datetime],
        preloaded: Mapping[int, LoadedTimeline],
    ) -> None:
        """`preloaded` has copies that the caller has just loaded. Each saves one transaction."""
        self._preloaded = dict(preloaded)
        self._db = db
        self._repo_id = repo_id
        self._bot_login = bot_login
        self._now = now
        self._loaded: dict[int, LoadedTimeline] = {}

    def _comments_we_change(self, events: tuple[Event, ...]) -> Iterator[str]:
        """Yield the ids of the status comment and of any comment that we posted twice.

        We edit or delete those, so they are always read again.
        """
        marks = set[str]()
        for event in events:
            if event.actor and event.actor.login == self._bot_login and event.text.startswith(MARK_START):
                mark = event.text.partition("\n")[0]
                if mark in marks or mark.startswith(STATUS_MARK):
                    yield event.id
                marks.add(mark)

    async def load(self, number: int) -> TimelineCopy:
        loaded = self._preloaded.pop(number, None) or await self._db.run(
            load, self._repo_id, number, self._now()
        )
        self._loaded[number] = loaded
        if (stored := loaded.stored) is None:
            return TimelineCopy()
        if stored.refusal:
            retry = loaded.began - stored.read_at >= RETRY_REFUSED_AFTER and await self._db.run(
                timeline_store.awaits_retry, self._repo_id, number, self._bot_login
            )
            return TimelineCopy(refusal="" if retry else stored.refusal)
        new = [change for change in loaded.changes if change.serial > stored.last_delivery]
        due = dict.fromkeys([*self._comments_we_change(stored.events), *(change.node_id for change in new)])
        # Those that were read once already only fill up the page, so that they never cost a call.
        suspects = list(due | dict.fromkeys(change.node_id for change in loaded.changes))
        deleted = frozenset(change.node_id for change in loaded.changes if change.action == "deleted")
        return TimelineCopy(stored.events, tuple(suspects[: max(PAGE, len(due))]), deleted)

    async def _put(self, number: int, events: tuple[Event, ...], refusal: str | None) -> None:
        loaded = self._loaded[number]

        def put(connection: Connection) -> None:
            last = (
                deliveries.last_serial(connection) if loaded.last_delivery is None else loaded.last_delivery
            )
            timeline_store.put(
                connection, self._repo_id, number, StoredTimeline(loaded.began, last, events, refusal)
            )

        if events or refusal:
            await self._db.run(put)
        else:
            await self._db.run(timeline_store.forget, self._repo_id, number)

    async def save(self, number: int, events: tuple[Event, ...]) -> None:
        loaded = self._loaded[number]
        stored = loaded.stored or StoredTimeline(loaded.began, 0)
        if events != stored.events or stored.refusal or (events and loaded.changes):
            await self._put(number, events, None)

    async def refuse(self, number: int, reason: str) -> None:
        await self._put(number, (), reason)
