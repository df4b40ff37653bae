"""A place in the merge queue, in the same words for the status comment, `/why`, a page and the terminal."""

from datetime import UTC, timedelta

from bot.model.queue.decision import MemberState, Purpose
from bot.model.queue.places import PlaceInLine
from bot.text.escape import code
from bot.text.phrases import joined, moment

STATES: dict[MemberState, tuple[str, str]] = {
    "waiting": ("waiting for its turn", "muted"),
    "testing": ("being tested", "busy"),
    "splitting": ("in a failed batch", "wait"),
    "landing": ("landing", "done"),
    "held": ("held", "wait"),
    "conflicts": ("in conflict", "wait"),
    "duplicate": ("a duplicate", "wait"),
    "stalled": ("stalled", "bad"),
}
"""The words and the tone of each state."""
PURPOSES: dict[Purpose, str] = {
    "batch": "batch",
    "speculation": "ahead of its turn",
    "split": "split",
    "repeat": "repeat",
    "base": "base alone",
    "fix": "possible fix",
}
ROUNDED_TO = timedelta(minutes=5)
IN_SHADOW = "Landing is in shadow mode, so this is only what the queue would do."


def estimate(place: PlaceInLine) -> str:
    """Say when it should land, rounded up. Nothing if no past run gives a basis."""
    if place.lands_at is None:
        return ""
    if place.lands_at < place.at - ROUNDED_TO:
        return "taking longer than past runs"
    at = max(place.lands_at, place.at).astimezone(UTC)
    at += timedelta(seconds=-at.timestamp() % ROUNDED_TO.total_seconds())
    is_today = at.date() == place.at.astimezone(UTC).date()
    return f"expected to land around {at.strftime('%H:%M UTC') if is_today else moment(at)}"


def in_words(place: PlaceInLine) -> str:
    """Give the place, who is ahead, the state and the estimate, as part of a Markdown sentence."""
    # Outside a code span, each number would add a line to that pull request's timeline.
    ahead = [code(f"#{number}") for number in place.ahead]
    ahead += [f"{more:,} more"] if (more := place.place - 1 - len(ahead)) else []
    parts = (
        f"place {place.place:,} of {place.length:,}",
        f"behind {joined(ahead)}" if ahead else "",
        STATES[place.state][0],
        estimate(place),
    )
    return ", ".join(filter(None, parts))


def now(place: PlaceInLine) -> str:
    return f"Now: {in_words(place)}"


def as_of(place: PlaceInLine) -> str:
    return f"As of {moment(place.at)}: {in_words(place)}"


def where_to_look(page: str | None, takes_commands: bool) -> str:
    """The status comment's note on a place that may have changed."""
    ways = [f"see [the merge queue]({page})"] if page else []
    ways += ["comment `/why`"] if takes_commands else []
    more = f" For the present one, {joined(ways, 'or')}." if ways else ""
    return f"The place is updated here only after a large move.{more}"


def in_shadow(place: PlaceInLine, base: str) -> str:
    reason = f" {code(place.reason, 600)}." if place.reason else ""
    return f"{IN_SHADOW} In the merge queue for {code(base)}: {in_words(place)}.{reason}"
