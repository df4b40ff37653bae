"""Gives each member its place in the line, and estimates when it lands."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

from bot.model.queue.decision import Member, QueuePosition
from bot.policy.queue.costs import Costs
from bot.policy.queue.evidence import Evidence


class Estimates:
    """Estimates landings from how long each job took lately, supposing that every batch passes."""

    def __init__(self, evidence: Evidence, costs: Costs) -> None:
        self._evidence, self._costs = evidence, costs
        self._duration = cache(costs.duration)

    def span(self, jobs: Sequence[str]) -> timedelta | None:
        """Return how long these jobs take, each after its needs, or None if one has never passed."""
        ends: dict[str, timedelta] = {}
        for job in self._evidence.with_needs(jobs):
            if (duration := self._duration(job)) is None:
                return None
            ends[job] = duration + max(
                (ends[need] for need in self._evidence.needs(job)), default=timedelta()
            )
        return max(ends.values(), default=timedelta())

    def landings(self, waiting: Sequence[Member], start: datetime) -> dict[int, datetime]:
        """Estimate when each of these members lands, if their batches follow one another from `start`."""
        times: dict[int, datetime] = {}
        while waiting:
            batch = waiting[: self._costs.batch_size(waiting[: self._evidence.settings.batch])]
            span = self.span([*(job for member in batch for job in member.jobs), *self._evidence.checks])
            if span is None:
                break
            start, waiting = start + span, waiting[len(batch) :]
            times |= {member.number: start for member in batch}
        return times


def positions(
    timetable: Estimates, line: Sequence[Member], known: Mapping[int, QueuePosition], now: datetime
) -> tuple[QueuePosition, ...]:
    """Complete the positions in `known` with their places, and add those of the members that only wait."""
    under_way = [
        each.lands_at for each in known.values() if each.state in ("testing", "splitting", "landing")
    ]
    estimates: dict[int, datetime] = {}
    if all(under_way):
        waiting = [member for member in line if member.number not in known]
        estimates = timetable.landings(waiting, max([now, *filter(None, under_way)]))
    numbers = tuple(member.number for member in line)
    return tuple(
        replace(
            known.get(number) or QueuePosition(number, 0, "waiting", lands_at=estimates.get(number)),
            place=index + 1,
            ahead=numbers[:index],
        )
        for index, number in enumerate(numbers)
    )
