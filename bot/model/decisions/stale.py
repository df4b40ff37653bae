"""Decisions about reminding an author, and closing a stale pull request."""

from datetime import datetime

from bot.model.decisions.base import Marker


class AuthorsTurnBegan(Marker):
    """The stale clock started. `earlier` counts the author's turns that ended since the last activity."""

    outcome = "began"

    def __init__(self, last_activity: datetime, earlier: int) -> None:
        self.id = f"turn:{last_activity.timestamp():.0f}:{earlier}"


class AuthorsTurnEnded(Marker):
    """The stale clock stopped, though no person had done anything."""

    outcome = "ended"

    def __init__(self, began: AuthorsTurnBegan) -> None:
        self.id = f"{began.id}:end"


class StaleReminded(Marker):
    """The author was reminded that nothing has happened since this time."""

    outcome = "reminded"

    def __init__(self, last_activity: datetime) -> None:
        self.id = f"stale:{last_activity.timestamp():.0f}"


class StaleClosed(Marker):
    """The pull request was closed because nothing followed this reminder."""

    outcome = "closed"

    def __init__(self, reminder: StaleReminded) -> None:
        self.id = f"{reminder.id}:close"
