"""The stored copy of a long timeline, which saves reading it again at every event."""

from dataclasses import dataclass

from bot.model.pulls import Event


@dataclass(frozen=True)
class TimelineCopy:
    events: tuple[Event, ...] = ()
    """The timeline's events. It is empty if there is no copy."""
    suspects: tuple[str, ...] = ()
    """The ids of comments and reviews that may have changed since, and are to be read again."""
    deleted: frozenset[str] = frozenset()
    """Those of the suspects whose deletion a webhook has announced."""
    refusal: str = ""
    """The limit that the last read ran into. It is kept for as long as another read would fail too."""
