"""Works out each member's place as people are told it, and when its status comment is worth an edit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from bot.model.queue.decision import QueuePosition
from bot.model.queue.places import MAX_AHEAD, PlaceInLine
from bot.model.queue.records import QueueRecord
from bot.model.records import Landing
from bot.policy.queue.waits import wait_of

MAX_EDITS = 3
"""For one stay in the queue. Each costs a read and a write, and the last is kept for the start of testing."""
LARGE_MOVE = 3
"""A place is shown anew once it has changed by this factor, and by this many places."""
LEAST_DRIFT = timedelta(minutes=15)
_UNDER_TEST = ("testing", "splitting")


def places(record: QueueRecord, members: Mapping[int, Landing] | None, now: datetime) -> list[PlaceInLine]:
    """Return the line as it is now: without those who left since `record`, and with newcomers at the back.

    A queue in shadow has no `members`, and no estimates, since nothing in it moves.
    """
    line = [one for one in record.positions if members is None or one.number in members]
    known = {one.number for one in line}
    newcomers = sorted((one.at, number) for number, one in (members or {}).items() if number not in known)
    line += [QueuePosition(number, 0, "waiting") for _, number in newcomers]
    numbers = [one.number for one in line]

    def placed(index: int, position: QueuePosition) -> PlaceInLine:
        landing = members[position.number] if members else None
        reason = landing.reason if landing else wait_of(position, record.base_state, record.base).reason
        return PlaceInLine(
            position.number,
            landing.at if landing else record.decided_at,
            now,
            index + 1,
            len(line),
            position.state,
            tuple(numbers[max(0, index - MAX_AHEAD) : index]),
            position.lands_at if landing and not reason else None,
            reason,
            record.in_shadow,
        )

    return [placed(index, position) for index, position in enumerate(line)]


def _has_moved_far(shown: PlaceInLine, present: PlaceInLine) -> bool:
    near, far = sorted((shown.place, present.place))
    return far >= near * LARGE_MOVE and far - near >= LARGE_MOVE


def _has_drifted(shown: PlaceInLine, present: PlaceInLine) -> bool:
    """Tell whether there is a first estimate, or the shown one is off by half of the wait that it gave."""
    if not (shown.lands_at and present.lands_at):
        return present.lands_at is not None
    return abs(present.lands_at - shown.lands_at) > max(LEAST_DRIFT, (shown.lands_at - shown.at) / 2)


def _to_show(shown: PlaceInLine | None, present: PlaceInLine) -> PlaceInLine | None:
    if present.state == "landing":
        return shown
    if shown is None:
        return replace(present, edits=1)
    if shown.reason != present.reason:
        # The new reason costs an edit anyway.
        return replace(present, edits=shown.edits)
    if present.state in _UNDER_TEST and shown.state not in _UNDER_TEST:
        is_due = shown.edits < MAX_EDITS
    else:
        is_due = shown.edits < MAX_EDITS - 1 and (
            _has_moved_far(shown, present) or _has_drifted(shown, present)
        )
    return replace(present, edits=shown.edits + 1) if is_due else shown


def to_show(shown: Sequence[PlaceInLine], present: Sequence[PlaceInLine]) -> tuple[PlaceInLine, ...]:
    """Return the places that the status comments are to give, which lag behind the present ones."""
    before = {(one.number, one.joined_at): one for one in shown}
    return tuple(filter(None, (_to_show(before.get((one.number, one.joined_at)), one) for one in present)))
