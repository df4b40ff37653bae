"""Reads a pull request's timeline: all of it, or only how it differs from a stored copy.

It is read from its end, back to an entry that the copy has. An older entry is read again if a webhook has
named it, or if GitHub's lists of the last updated comments and the last reviews disagree with the copy.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Protocol

from bot.github import parsing, queries
from bot.github.errors import OverLimit
from bot.github.paging import PAGE, Json, next_cursor, nodes, previous_cursor
from bot.github.partial import DELETED
from bot.model.pulls import Event
from bot.model.timelines import TimelineCopy

MAX_ENTRIES = 10_000
MAX_KEPT_CHARACTERS = 4_000_000
# Less text than this is trimmed sooner than a thread could be handed the work.
_QUICK_CHARACTERS = 20_000
_TEXTS = ("IssueComment", "PullRequestReview")

Trim = Callable[[Event], Event]
"""A function that returns an event without the text that no decision needs."""


class TimelineStore(Protocol):
    """The copies of one repository's long timelines."""

    async def load(self, number: int) -> TimelineCopy: ...

    async def save(self, number: int, events: tuple[Event, ...]) -> None:
        """Replace the copy that was last loaded. With no events, remove it."""

    async def refuse(self, number: int, reason: str) -> None: ...


class TooMuchText(OverLimit):
    """A timeline has too much text.

    Unlike a count, which the first page shows, only reading it reveals this.
    """


def check_text_limit(characters: int) -> None:
    if characters > MAX_KEPT_CHARACTERS:
        limit = f"{MAX_KEPT_CHARACTERS:,}"
        raise TooMuchText(f"the pull request has more than {limit} characters of commands and answers")


def check_entry_limit(count: int) -> None:
    if count > MAX_ENTRIES:
        raise OverLimit(f"the pull request has more than {MAX_ENTRIES:,} timeline entries")


def characters(events: Iterable[Event]) -> int:
    return sum(len(event.text) for event in events)


async def trimmed(events: Sequence[Event], trim: Trim) -> list[Event]:
    if characters(events) < _QUICK_CHARACTERS:
        return list(map(trim, events))
    return await asyncio.to_thread(lambda: list(map(trim, events)))


def _differs(node: Json, event: Event | None) -> bool:
    """Tell whether a comment or review, listed without its text, differs from our copy."""
    verdict = node.get("state", "").lower()
    if event is None:
        return bool(verdict != "pending")
    return (parsing.edited_at(node), verdict) != (event.edited_at, event.verdict)


class TimelineReader:
    """Reads one pull request's timeline once."""

    def __init__(
        self,
        query_pull: Callable[..., Awaitable[Json]],
        query_nodes: Callable[[Sequence[str]], Awaitable[Json]],
        trim: Trim,
    ) -> None:
        """Set up the reader.

        `query_nodes` returns, by id, as many of the entries asked for as fit on a page.
        """
        self._query_pull = query_pull
        self._query_nodes = query_nodes
        self._trim = trim

    async def _events(self, listed: Iterable[Json]) -> list[Event]:
        return await trimmed(parsing.timeline(listed), self._trim)

    async def _back_to(self, page: Json, known: dict[str, Event]) -> tuple[list[Event], bool]:
        """Read from this page back to a known entry.

        Return the entries, and whether they are the whole timeline.
        """
        found: list[Event] = []
        count = kept = 0
        while True:
            listed = nodes(page, "the timeline")
            events = await self._events(listed)
            found[:0] = events
            check_entry_limit(count := count + max(1, len(listed)))
            check_text_limit(kept := kept + characters(events))
            if not (before := previous_cursor(page)):
                return found, True
            if listed and listed[0]["id"] in known:
                return found, False
            # Let go of the page before the next one arrives: each can be many megabytes.
            del listed, page["nodes"]
            page = (await self._query_pull(queries.EARLIER_ENTRIES, before=before))["timelineItems"]

    async def _recently_changed(self, pull: Json, known: dict[str, Event]) -> list[Json]:
        """Return the last reviews, and the last updated comments back to one that matches our copy."""
        listed = [*nodes(pull["lastReviews"], "the reviews"), *nodes(pull["verdicts"], "the reviews")]
        page = pull["updatedComments"]
        while True:
            listed += (comments := nodes(page, "the comments"))
            check_entry_limit(len(listed) - 2 * PAGE)
            after = next_cursor(page)
            if not (after and comments and _differs(comments[-1], known.get(comments[-1]["id"]))):
                return listed
            page = (await self._query_pull(queries.UPDATED_COMMENTS, after=after))["updatedComments"]

    async def _apply(self, events: dict[str, Event], answers: Json) -> set[str]:
        """Put in the entries that were read again by id. Return the ids that GitHub no longer finds."""
        texts = (node for node in answers.values() if node["__typename"] in _TEXTS)
        events.update((event.id, event) for event in await self._events(texts))
        check_text_limit(characters(events.values()))
        return {id for id, node in answers.items() if node is DELETED and id in events}

    async def _update(
        self, pull: Json, copy: TimelineCopy, end: list[Event], answers: Json
    ) -> list[Event] | None:
        """Return the copy with its new entries and its changes, or None if they cannot be worked out."""
        known, new = {event.id: event for event in copy.events}, {event.id: event for event in end}
        # A comment that would be among the last entries, and is not, has been deleted.
        events = {
            id: event
            for id, event in known.items()
            if id not in new and not (end and event.kind == "comment" and event.at > end[0].at)
        } | new
        missing = await self._apply(events, answers)
        listed = await self._recently_changed(pull, known)
        changed = [node["id"] for node in listed if _differs(node, events.get(node["id"]))]
        rest = list(dict.fromkeys([*(id for id in copy.suspects if id not in answers), *changed]))
        while rest:
            answers = await self._query_nodes(rest)
            missing |= await self._apply(events, answers)
            del rest[: len(answers)]
        left = [event for id, event in events.items() if id not in missing]
        # "Not found" alone does not prove a deletion. Its webhook does, or GitHub's count of the comments.
        unproven = missing - copy.deleted
        counted = sum(event.kind == "comment" for event in left) >= pull["updatedComments"]["totalCount"]
        if unproven and not (counted and all(events[id].kind == "comment" for id in unproven)):
            return None
        return left

    async def read(self, pull: Json, copy: TimelineCopy, answers: Json) -> tuple[Event, ...]:
        """Return the whole timeline, in order.

        `pull` is the reply that has its last page, and `answers` the first of the copy's suspects, by id.
        """
        events: list[Event] | None
        events, is_whole = await self._back_to(pull["timelineItems"], {one.id: one for one in copy.events})
        if not is_whole:
            events = await self._update(pull, copy, events, answers)
        if events is None:
            last_page = (await self._query_pull(queries.EARLIER_ENTRIES))["timelineItems"]
            events, _ = await self._back_to(last_page, {})
        return tuple(sorted({event.id: event for event in events}.values(), key=lambda event: event.at))
