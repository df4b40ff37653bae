"""Decides which waiting runs start now, and why the others wait. No I/O, no clock, no randomness.

Each pool has one queue. Authors take turns in it by how little they have had of the pool, and nobody is
skipped for long. Chips are kept for the first run that does not fit, and a run behind it starts only if that
cannot delay it.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from bot.model.scheduling import Booking, Capacity, PoolRequest, Reason, Usage, Wait, band, chip_hours
from bot.policy.runs.budgets import BudgetTracker

MEMORY = timedelta(hours=24)
"""How long a run that has ended counts against its author's share."""
MAX_PASSED_OVER = timedelta(hours=1)
"""An author who has waited this long with no run admitted goes ahead of those who have had less."""
OVERDUE = 2 * MAX_PASSED_OVER
"""A run that has waited this long for chips is no longer overtaken by its own author's later runs."""
QUIET = timedelta(minutes=1)
"""The least time between two changes of what a check says about the wait."""

_Party = tuple[str, int]
"""Who takes turns: an author, or a repository's default branch."""


@dataclass
class Admissions:
    start: list[str] = field(default_factory=list)
    waits: dict[str, Wait] = field(default_factory=dict)
    refusals: dict[str, Wait] = field(default_factory=dict)


def _party(of: PoolRequest | Usage) -> _Party:
    return ("branch", of.repo_id) if of.author_id is None else ("author", of.author_id)


def _weight(request: PoolRequest) -> float:
    return chip_hours(max(1, request.chips), request.timeout)


class _Queue:
    """One pool's waiting runs, in the order of their turns."""

    def __init__(self, requests: Sequence[PoolRequest], recent: Sequence[Usage], now: datetime) -> None:
        self._now = now
        self._waiting = sorted((t for t in requests if not t.admitted_at), key=lambda t: t.since)
        self._shares: defaultdict[_Party, float] = defaultdict(float)
        # When each party last had a run admitted, kept apart for runs with and without chips.
        self._served: dict[tuple[_Party, bool], datetime] = {}
        for usage in recent:
            self._count(_party(usage), usage.chip_hours > 0, usage.share, usage.last_admitted)
        for request in requests:
            if request.admitted_at:
                self._count(_party(request), request.chips > 0, _weight(request), request.admitted_at)

    def _count(self, party: _Party, with_chips: bool, share: float, at: datetime) -> None:
        self._shares[party] += share
        self._served[party, with_chips] = max(at, self._served.get((party, with_chips), at))

    def take_turn(self, request: PoolRequest) -> None:
        """Count a run against its author's share. Call it before taking the next request from the queue."""
        self._count(_party(request), request.chips > 0, _weight(request), self._now)

    def _rank(self, request: PoolRequest) -> tuple[int, float, datetime, _Party]:
        party = _party(request)
        passed_over_since = max(request.since, self._served.get((party, request.chips > 0), request.since))
        if self._now - passed_over_since >= MAX_PASSED_OVER:
            return 0, 0, passed_over_since, party
        return 1, self._shares[party], request.since, party

    def __iter__(self) -> Iterator[PoolRequest]:
        urgent = (request for request in self._waiting if request.prioritised_at)
        yield from sorted(urgent, key=lambda request: request.prioritised_at or self._now)
        own: defaultdict[_Party, deque[PoolRequest]] = defaultdict(deque)
        for request in self._waiting:
            if not (request.prioritised_at or request.goes_last):
                own[_party(request)].append(request)
        ranks = sorted(self._rank(requests[0]) for requests in own.values())
        while ranks:
            requests = own[heapq.heappop(ranks)[-1]]
            yield requests.popleft()
            if requests:
                heapq.heappush(ranks, self._rank(requests[0]))
        yield from (request for request in self._waiting if request.goes_last and not request.prioritised_at)


class _FreeCapacity:
    """What one pool has free, and what it keeps for the first run that did not fit."""

    def __init__(self, capacity: Capacity, requests: Sequence[PoolRequest], now: datetime) -> None:
        self._capacity, self._now = capacity, now
        self._held = [(t.admitted_at + t.timeout, t.chips) for t in requests if t.admitted_at]
        self._kept_until: datetime | None = None
        self._spare = 0
        self._overdue: set[_Party] = set()

    def _keep_for(self, request: PoolRequest, free: int) -> None:
        """Reserve chips for a run that does not fit yet.

        Going by the timeouts, find when it fits at the latest, and how many chips it then leaves over.
        """
        self._kept_until = self._now
        for ends_at, chips in sorted(self._held):
            if free >= request.chips:
                break
            self._kept_until, free = ends_at, free + chips
        self._spare = free - request.chips

    def admit(self, request: PoolRequest) -> Reason | None:
        """Give the run a place and return None, or return why it must wait."""
        reason = self._take(request)
        # Each later run of its author that slipped past it would start the author's wait anew, for ever.
        if reason in ("chips", "behind") and self._now - request.since >= OVERDUE:
            self._overdue.add(_party(request))
        return reason

    def _take(self, request: PoolRequest) -> Reason | None:
        full = len(self._held) >= self._capacity.slots
        if self._capacity.chips is not None and request.chips:
            free = self._capacity.chips - sum(chips for _, chips in self._held)
            if request.chips > free:
                if self._kept_until is None:
                    self._keep_for(request, free)
                return "chips"
            if not full and _party(request) in self._overdue and not request.prioritised_at:
                return "behind"
            if not full and self._kept_until and self._now + request.timeout > self._kept_until:
                if request.chips > self._spare:
                    return "behind"
                self._spare -= request.chips
        if full:
            return "slots"
        self._held.append((self._now + request.timeout, request.chips))
        return None


def schedule(
    requests: Sequence[PoolRequest],
    capacities: Mapping[str, Capacity],
    recent: Sequence[Usage],
    budgets: BudgetTracker,
    now: datetime,
) -> Admissions:
    """Decide for each waiting run whether it starts, waits or is refused.

    `requests` includes the runs that were admitted before. `recent` is the usage within `MEMORY`.
    """
    decision, by_pool = Admissions(), defaultdict[str, list[PoolRequest]](list)
    for request in requests:
        by_pool[request.pool].append(request)
        if request.admitted_at:
            budgets.set_aside(request)
    for pool, in_pool in by_pool.items():
        queue = _Queue(in_pool, [usage for usage in recent if usage.pool == pool], now)
        room, position = _FreeCapacity(capacities[pool], in_pool, now), 0
        for request in queue:
            if objection := budgets.objection(request):
                wait, refused = objection
                (decision.refusals if refused else decision.waits)[request.id] = wait
                continue
            queue.take_turn(request)
            if reason := room.admit(request):
                position += 1
                decision.waits[request.id] = Wait(reason, position)
            else:
                budgets.set_aside(request)
                decision.start.append(request.id)
    return decision


def worth_showing(booking: Booking, wait: Wait, now: datetime, siblings: int = 1) -> bool:
    """Tell whether a waiting run's check should change.

    A move within a band of positions is not worth a write to GitHub. `siblings` is how many runs of its pull
    request wait. They share its hourly writes, which are also needed for results.
    """

    def coarse(wait: Wait) -> Wait:
        # These two alternate whenever chips come free, so a check has one sentence for both.
        reason = "chips" if wait.reason == "behind" else wait.reason
        return replace(wait, reason=reason, position=wait.position and band(wait.position)[0])

    if booking.shown is None or booking.shown_at is None:
        return True
    return coarse(booking.shown) != coarse(wait) and now - booking.shown_at >= QUIET * siblings
