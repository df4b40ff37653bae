"""Dating a head's arrival, from which `trust.settle` runs. A wrong clock never makes it earlier."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from bot.model.pulls import Pull
from bot.store.pulls import Seen


def head_seen_at(pull: Pull, seen: Seen | None, delivered: Sequence[datetime], now: datetime) -> datetime:
    """When we first saw this head. A sight from before the branch was forced elsewhere does not count.

    `delivered` are the times of the deliveries that named it, and `now` is that of this look.
    """
    forced = [event for event in pull.timeline if event.kind == "force_pushed"]
    away = [event.at for event in forced if event.commit != pull.head]
    earliest = max(away) + timedelta(seconds=1) if away else pull.created_at
    # GitHub dates the last update itself, and that is no earlier than the push.
    sights = [max(now, pull.updated_at, earliest)]
    if seen and seen.head == pull.head:
        sights.append(seen.head_seen_at)
    # A plain push can bring back a head that was forced away, and has no date of its own. A delivery from
    # the head's first stay would pass for that push if our clock was ahead at the time.
    if not forced or forced[-1].commit == pull.head:
        sights += delivered
    return min(at for at in sights if not away or at >= earliest)
